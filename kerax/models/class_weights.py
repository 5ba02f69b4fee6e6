"""Turning `class_weight` into a weight for each sample."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from kerax.core import errors, tensors
from kerax.core.tensors import Tensor

ClassWeights = tuple[tuple[int, float], ...]


def checked_class_weight(class_weight: Any) -> ClassWeights:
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


def weights_by_class(class_weights: ClassWeights, y: Any, outputs: Any, weights: Any) -> Tensor:
    """The weight of each label in `y`, times `weights`. `outputs` need only have shapes."""
    if len(tensors.leaves(outputs)) != 1 or len(tensors.leaves(y)) != 1:
        raise ValueError(
            f"class_weight needs one output and one array of labels, but y is "
            f"{tensors.describe(y)}. Pass sample_weight, with an array for each output."
        )
    (labels,), (output,) = tensors.leaves(y), tensors.leaves(outputs)
    units = output.shape[-1] if len(output.shape) > 1 else 1
    table = np.ones(max(units, 2), "float32")
    for label, weight in class_weights:
        if label >= len(table):
            raise ValueError(
                f"class_weight has the key {label}, but an output of shape {output.shape} has "
                f"only the classes 0 to {len(table) - 1}. Number the classes from 0."
            )
        table[label] = weight
    if labels.ndim == len(output.shape) > 1:
        labels = labels.argmax(-1) if labels.shape[-1] > 1 else labels[..., 0]
    found = jnp.take(table, jnp.round(labels.astype("float32")).astype("int32"), mode="clip")
    if weights is None:
        return found
    weights = weights.reshape(found.shape) if weights.size == found.size else weights
    return found * weights.reshape(weights.shape + (1,) * (found.ndim - weights.ndim))
