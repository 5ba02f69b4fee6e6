"""The losses given to `compile`, and the running figures for them."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from kerax import metrics
from kerax.configs import registry
from kerax.core import tags, tensors
from kerax.losses import LossLike
from kerax.losses.base import as_loss
from kerax.losses.conventions import Convention, Facts, declared
from kerax.models.outputs import Outputs
from kerax.support.types import Nest, Tensor


def _is_one_loss(node: object) -> bool:
    is_config = isinstance(node, dict) and "class_name" in node
    return is_config or not isinstance(node, list | tuple | dict)


class CompiledLoss:
    """The weighted sum of one loss for each output."""

    def __init__(self, loss: Nest[LossLike | None], loss_weights: Nest[float] | None) -> None:
        self._losses = jax.tree.map(lambda x: x and as_loss(x), loss, is_leaf=_is_one_loss)
        self.loss_weights = loss_weights
        self.trackers: dict[str, Any] = {}
        self._written = list(loss) if isinstance(loss, dict) else []
        self._logged_order: list[str] = []

    def logged_trackers(self) -> list[metrics.Metric]:
        """For a dict of outputs they follow the dict of losses as written, or else sorted keys."""
        names = dict.fromkeys([*self._logged_order, *self.trackers])
        return [self.trackers[name] for name in names if name in self.trackers]

    def __call__(
        self,
        y: Nest[Tensor] | None,
        y_pred: Nest[Tensor],
        outputs: Outputs,
        sample_weight: Nest[Tensor] | None,
    ) -> list[tuple[Tensor, Tensor | None]]:
        """Each weighted loss, beside the count it is a mean of where that is not the batch."""
        if y is None:
            raise ValueError(
                "The model was compiled with a loss, but the data has no targets. Pass y, or have "
                "each batch be (x, y)."
            )
        if _is_one_loss(self._losses) and not outputs.pairs_with(y):
            return [self._jointly(y, y_pred, outputs, sample_weight)]
        if isinstance(y_pred, dict):
            self._logged_order = [*self._written, *sorted(outputs.names)]
        shares = []
        for name, value, loss, factor, target, weight in zip(
            outputs.names,
            outputs.values,
            outputs.each(self._losses, "loss"),
            outputs.each(self.loss_weights, "loss_weights"),
            outputs.arrays(y, "y"),
            outputs.arrays(sample_weight, "sample_weight"),
            strict=True,
        ):
            if loss is None:
                continue
            if target is None:
                raise ValueError(f"The output '{name}' has a loss, but y has no targets for it.")
            result = loss(target, value, weight)
            count = tags.get_tag(result, "count")
            # Unreduced values are averaged, as in TensorFlow's logs.
            result = jnp.mean(result) if jnp.ndim(result) else result
            if len(outputs) > 1:
                if name not in self.trackers:
                    self.trackers[name] = metrics.Mean(name=f"{name}_loss")
                self.trackers[name].update_state(result, len(target) if count is None else count)
            shares.append((result if factor is None else result * factor, count))
        return shares

    def _jointly(
        self,
        y: Nest[Tensor] | None,
        y_pred: Nest[Tensor],
        outputs: Outputs,
        sample_weight: Nest[Tensor] | None,
    ) -> Any:
        """A loss of the user's own gets all targets and all outputs where they do not pair up."""
        if registry.is_built_in(getattr(self._losses, "fn", self._losses)) or self.loss_weights:
            raise ValueError(
                f"The model returns {tensors.describe(y_pred)}, but y is {tensors.describe(y)}. "
                f"Give targets for each of the outputs {outputs.names}, or pass loss as a list "
                "with None for an output that has no loss."
            )
        return jnp.mean(self._losses(y, y_pred, sample_weight)), None

    def output_tags(self, outputs: Outputs) -> list[Facts]:
        return [declared(loss) if loss else {} for loss in outputs.each(self._losses, "loss")]

    def conventions(self, targets: list[Tensor], outputs: Outputs) -> dict[int, Convention]:
        """How each output that has a loss and targets is read, by its index."""
        rows = zip(outputs.each(self._losses, "loss"), targets, outputs.values, strict=True)
        return {
            index: Convention(loss, target, value)
            for index, (loss, target, value) in enumerate(rows)
            if loss and hasattr(target, "shape")
        }

    def is_for_classes(self) -> bool:
        return _is_one_loss(self._losses) and "are_logits" in declared(self._losses)


class _LossTracker(metrics.Mean):
    """The mean loss. A part that is a mean over tokens is weighted by tokens, not by rows."""

    def __init__(self, name: str = "loss") -> None:
        super().__init__(name=name)
        self._parts: list[Any] = []

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        shares = tags.get_tag(values, "shares") or [(values, None)]
        counted = [share for share in shares if share[1] is not None]
        self._parts += [metrics.Mean() for _ in counted[len(self._parts) :]]
        for part, (value, count) in zip(self._parts, counted, strict=False):
            part.update_state(value, count)
        super().update_state(sum(value for value, count in shares if count is None), sample_weight)

    def result(self) -> Tensor:
        return sum((part.result() for part in self._parts), super().result())

    def reset_state(self) -> None:
        super().reset_state()
        for part in self._parts:
            part.reset_state()
