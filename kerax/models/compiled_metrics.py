"""The metrics given to `compile`, as one metric whose result is a dict."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from kerax.core import tags, tensors
from kerax.core.scope import outside_scopes
from kerax.core.tensors import Tensor
from kerax.metrics import Metric, lookup
from kerax.models.compiled_loss import CompiledLoss
from kerax.models.outputs import Outputs


class _CompiledMetrics(Metric):
    """Metrics are chosen at the first update, as "accuracy" depends on the shapes."""

    def __init__(
        self,
        metrics: Any,
        weighted_metrics: Any,
        loss: CompiledLoss | None,
        outputs_of: Callable[[Any], Outputs],
    ) -> None:
        super().__init__(name="compile_metrics")
        self._requests = _Requests(metrics, weighted_metrics)
        self._loss, self._outputs_of = loss, outputs_of
        self._output_losses = loss.trackers if loss else {}
        # Each is (index of its output, whether it takes sample weights, the metric).
        self._entries: list[tuple[int, bool, Metric]] | None = None

    @property
    def metrics(self) -> list[Metric]:
        return [*self._output_losses.values(), *(entry[2] for entry in self._entries or ())]

    @property
    def is_empty(self) -> bool:
        return not (self._requests.flat or self._output_losses)

    def names(self) -> list[str]:
        if self._entries is None and not self._output_losses:
            return [_name_of(request) for request in self._requests.flat]
        return [metric.name for metric in self.metrics]

    def _choose(self, targets: list[Any], outputs: Outputs) -> list[tuple[int, bool, Metric]]:
        entries: list[tuple[int, bool, Metric]] = []
        plain, weighted = self._requests.by_output(outputs)
        for index, (name, target) in enumerate(zip(outputs.names, targets, strict=True)):
            for is_weighted, requests in ((False, plain[index]), (True, weighted[index])):
                if requests and target is None:
                    raise ValueError(
                        f"The output '{name}' has metrics, but y has no targets for it."
                    )
                for request in requests:
                    if len(outputs) > 1 and isinstance(request, Metric):
                        # Under the step's trace, the copies of its arrays would be tracers.
                        with outside_scopes():
                            request = copy.deepcopy(request)
                    metric = lookup.for_output(request, target, outputs.values[index])
                    prefix = f"{name}_" if len(outputs) > 1 else ""
                    taken = {entry[2].name for entry in entries} | {"loss"}
                    if is_weighted and prefix + metric.name in taken:
                        prefix += "weighted_"
                    options = (
                        f"{prefix}{metric.name}{f'_{n}' if n else ''}"
                        for n in range(len(taken) + 1)
                    )
                    metric.name = next(option for option in options if option not in taken)
                    entries.append((index, is_weighted, metric))
        return entries

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if not self._requests.flat:
            return
        outputs = self._outputs_of(y_pred)
        for index, facts in enumerate(self._loss.output_tags(outputs) if self._loss else ()):
            outputs.values[index] = tags.retagged(outputs.values[index], **facts)
        targets = outputs.arrays(y_true, "y")
        weights = outputs.arrays(sample_weight, "sample_weight")
        if self._entries is None:
            self._entries = self._choose(targets, outputs)
        for index, is_weighted, metric in self._entries:
            output = outputs.values[index]
            weight = _masked(weights[index] if is_weighted else None, tags.get_tag(output, "mask"))
            options = {} if weight is None else {"sample_weight": weight}
            metric.update_state(targets[index], output, **options)

    def result(self) -> dict[str, Tensor]:
        return flatten_logs({metric.name: metric.result() for metric in self.metrics})

    def reset_state(self) -> None:
        for metric in self.metrics:
            metric.reset_state()


class _Requests:
    def __init__(self, metrics: Any, weighted_metrics: Any) -> None:
        self._given = {"metrics": metrics, "weighted_metrics": weighted_metrics}
        self.flat = tensors.leaves([metrics, weighted_metrics])
        for request in self.flat:
            lookup.validate(request)

    def by_output(self, outputs: Outputs) -> list[list[list[Any]]]:
        def spread(given: Any, argument: str) -> list[Any]:
            is_list = isinstance(given, list | tuple)
            is_flat = is_list and not any(isinstance(x, list | tuple) for x in given)
            if is_flat and (len(outputs) == 1 or len(given) != len(outputs)):
                return [given] * len(outputs)
            return outputs.each(given, argument)

        return [list(map(tensors.leaves, spread(v, k))) for k, v in self._given.items()]


def _name_of(request: Any) -> str:
    return str(getattr(request, "name", None) or getattr(request, "__name__", request))


def _masked(weight: Tensor | None, mask: Tensor | None) -> Tensor | None:
    if mask is None:
        return weight
    mask = jnp.asarray(mask, "float32")
    if weight is None:
        return mask
    rank = max(mask.ndim, weight.ndim)
    mask, weight = (x.reshape(x.shape + (1,) * (rank - x.ndim)) for x in (mask, weight))
    return mask * weight


def flatten_logs(logs: dict[str, Any]) -> dict[str, Any]:
    """Spreads out the entries that are dicts themselves."""
    flat: dict[str, Any] = {}
    for name, value in logs.items():
        flat |= flatten_logs(value) if isinstance(value, dict) else {name: value}
    return flat
