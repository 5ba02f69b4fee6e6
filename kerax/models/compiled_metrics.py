"""The metrics given to `compile`, as one metric whose result is a dict."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from kerax.configs import registry
from kerax.core import tags, tensors
from kerax.core.scope import written_by
from kerax.core.variable import outside_scopes
from kerax.losses.conventions import Convention
from kerax.metrics import Metric, MetricLike, lookup
from kerax.metrics.base import weights_of
from kerax.models.compiled_loss import CompiledLoss
from kerax.models.label_columns import needs_a_column
from kerax.models.outputs import Outputs
from kerax.optimizers import norms
from kerax.support.types import Nest, Tensor


class _CompiledMetrics(Metric):
    """Metrics are chosen at the first update, as "accuracy" depends on the shapes."""

    def __init__(
        self,
        metrics: Nest[MetricLike | None],
        weighted_metrics: Nest[MetricLike | None],
        loss: CompiledLoss | None,
        outputs_of: Callable[[Any], Outputs],
    ) -> None:
        super().__init__(name="compile_metrics")
        self._requests = _Requests(metrics, weighted_metrics)
        self._loss, self._outputs_of = loss, outputs_of
        self._output_losses = loss.trackers if loss else {}
        # Each is (index of its output, whether it takes sample weights, the metric).
        self._entries: list[tuple[int, bool, Metric]] | None = None
        self._conventions: dict[int, Convention] = {}
        # By a metric's name and the rank of its targets.
        self._columns: dict[tuple[str, int], bool] = {}

    @property
    def metrics(self) -> list[Metric]:
        losses = self._loss.logged_trackers() if self._loss else []
        return [*losses, *(entry[2] for entry in self._entries or ())]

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
                    metric = lookup.for_output(request, *self._classes_last(index, target, outputs))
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

    def update_state(self, y_true: object, y_pred: Any, sample_weight: object = None) -> None:
        if not self._requests.flat:
            return
        outputs = self._outputs_of(y_pred)
        targets = outputs.arrays(y_true, "y")
        weights = outputs.arrays(sample_weight, "sample_weight")
        if self._entries is None and self._loss:
            self._conventions = self._loss.conventions(targets, outputs)
        masks = [tags.get_tag(output, "mask") for output in outputs.values]
        for index, convention in self._conventions.items():
            outputs.values[index] = convention.tagged(targets[index], outputs.values[index])
        if self._entries is None:
            self._entries = self._choose(targets, outputs)
        for index, is_weighted, metric in self._entries:
            target, output = targets[index], outputs.values[index]
            if _takes_classes_last(metric):
                target, output = self._classes_last(index, target, outputs)
            if (key := (metric.name, getattr(target, "ndim", 0))) not in self._columns:
                self._columns[key] = needs_a_column(metric, target, output)
            target = target[:, None] if self._columns[key] else target
            given = weights[index] if is_weighted else None
            is_due = given is not None or masks[index] is not None
            update = functools.partial(metric.update_state, target, output)
            update(**_weighing(metric, update, weights_of(given, output), is_due))

    def _classes_last(self, index: int, target: Tensor, outputs: Outputs) -> tuple[Tensor, Tensor]:
        pair, convention = (target, outputs.values[index]), self._conventions.get(index)
        return convention.with_classes_last(*pair) if convention else pair

    def result(self) -> dict[str, Tensor]:
        return flatten_logs({metric.name: metric.result() for metric in self.metrics})

    def reset_state(self) -> None:
        for metric in self.metrics:
            metric.reset_state()


class _Requests:
    def __init__(
        self, metrics: Nest[MetricLike | None], weighted_metrics: Nest[MetricLike | None]
    ) -> None:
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


def without_gradient_norm(
    metrics: Nest[MetricLike | None],
) -> tuple[Nest[MetricLike | None], norms.GradientNorm | None]:
    """The metrics of the outputs, and the one of the gradients if it is asked for among them."""

    def is_norm(request: object) -> bool:
        return isinstance(request, str) and request == norms.NAME

    def rest(node: Nest[MetricLike | None]) -> Nest[MetricLike | None]:
        if isinstance(node, list | tuple):
            return [rest(each) for each in node if not is_norm(each)]
        if isinstance(node, dict):
            return {key: rest(each) for key, each in node.items()}
        return None if is_norm(node) else node

    if registry.find_custom(norms.NAME) or not any(map(is_norm, tensors.leaves(metrics))):
        return metrics, None
    return rest(metrics), norms.GradientNorm(norms.NAME)


def _name_of(request: object) -> str:
    return str(getattr(request, "name", None) or getattr(request, "__name__", request))


def _takes_classes_last(metric: Metric) -> bool:
    """Users' own code gets the output as it is, and so does a metric that was given an axis."""
    function = vars(metric).get("fn") or vars(metric).get("record")
    is_ours = registry.is_built_in(type(metric)) and not vars(metric).get("_fn_kwargs")
    is_ours = is_ours and (function is None or registry.is_built_in(function))
    return is_ours and getattr(function or metric, "axis", -1) == -1


def _weighing(
    metric: Metric, update: Callable[..., object], weight: Tensor | None, is_due: bool
) -> dict[str, Tensor]:
    """Ignored labels alone make no weight `is_due`, since a metric can see and skip those."""
    if weight is None:
        return {}
    options = {"sample_weight": weight}
    if not (is_due or registry.is_built_in(type(metric))):
        try:
            written_by(lambda: update(**options))
        except (TypeError, ValueError):
            return {}
    try:
        inspect.signature(update).bind_partial(**options)
    except TypeError:
        raise TypeError(
            f"The metric '{metric.name}' has to skip padding or weigh samples, "
            "but its update_state takes no sample_weight. Add that argument and apply it."
        ) from None
    return options


def flatten_logs(logs: dict[str, Any]) -> dict[str, Any]:
    """Spreads out the entries that are dicts themselves."""
    flat: dict[str, Any] = {}
    for name, value in logs.items():
        flat |= flatten_logs(value) if isinstance(value, dict) else {name: value}
    return flat
