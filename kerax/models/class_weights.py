"""Turning `class_weight` into a weight for each sample."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from kerax.core import tensors
from kerax.core.variable import Variable
from kerax.support import dtypes, errors
from kerax.support.types import Nest, Tensor

ClassWeights = tuple[tuple[int, float], ...]


def checked_class_weight(class_weight: object) -> ClassWeights:
    if class_weight is None:
        return ()
    if not isinstance(class_weight, Mapping):
        raise TypeError(
            f"class_weight must be a dict from class index to weight, got {class_weight!r}. "
            "For a list of weights write dict(enumerate(weights))."
        )
    return tuple(
        (
            errors.whole_number(
                "Each key of class_weight", int(k) if isinstance(k, bool | np.bool_) else k, 0
            ),
            float(errors.in_range(f"class_weight[{k}]", weight, 0)),
        )
        for k, weight in class_weight.items()
    )


class ClassWeightTable:
    """Holds the weights in variables, so that other values for the same classes compile nothing."""

    def __init__(self) -> None:
        self._by_classes: dict[tuple[int, ...], Variable] = {}

    def variable_for(self, classes: tuple[int, ...]) -> Variable:
        if classes not in self._by_classes:
            ones, dtype = np.ones(len(classes)), dtypes.wide_floatx()
            self._by_classes[classes] = Variable(ones, None, dtype, False, False, "class_weight")
        return self._by_classes[classes]

    @contextlib.contextmanager
    def holding(self, class_weights: ClassWeights) -> Iterator[None]:
        """A callback may train with other weights in the middle of a `fit`."""
        if not class_weights:
            yield
            return
        variable = self.variable_for(classes_of(class_weights))
        before = variable.value
        variable.assign([weight for _, weight in class_weights])
        try:
            yield
        finally:
            variable.assign(before)


def classes_of(class_weights: ClassWeights) -> tuple[int, ...]:
    return tuple(label for label, _ in class_weights)


def weights_by_class(
    classes: tuple[int, ...],
    values: Tensor,
    y: Nest[Tensor] | None,
    outputs: object,
    weights: Any,
) -> Tensor:
    """The weight of each label in `y`, times `weights`. `outputs` need only have shapes."""
    if len(tensors.leaves(outputs)) != 1 or len(tensors.leaves(y)) != 1:
        raise ValueError(
            f"class_weight needs one output and one array of labels, but y is "
            f"{tensors.describe(y)}. Pass sample_weight, with an array for each output."
        )
    (labels,), (output,) = tensors.leaves(y), tensors.leaves(outputs)
    units = output.shape[-1] if len(output.shape) > 1 else 1
    table = jnp.ones(max(units, 2), values.dtype)
    for label in classes:
        if label >= len(table):
            raise ValueError(
                f"class_weight has the key {label}, but an output of shape {output.shape} has "
                f"only the classes 0 to {len(table) - 1}. Number the classes from 0."
            )
    table = table.at[np.array(classes)].set(values)
    if labels.ndim == len(output.shape) > 1:
        labels = labels.argmax(-1) if labels.shape[-1] > 1 else labels[..., 0]
    found = jnp.take(table, jnp.round(labels * 1).astype("int32"), mode="clip")
    if weights is None:
        return found
    weights = weights.reshape(found.shape) if weights.size == found.size else weights
    return found * weights.reshape(weights.shape + (1,) * (found.ndim - weights.ndim))
