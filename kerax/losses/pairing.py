"""Lining up targets, outputs, masks and weights, and refusing shapes that would only broadcast."""

from collections.abc import Callable
from typing import TypeAlias, TypeGuard

import jax.numpy as jnp

from kerax.core import checks, tags
from kerax.core.tensors import as_tensor, leaves
from kerax.support import dtypes
from kerax.support.types import DType, Nest, Tensor, TensorLike

LOGIT_TAGS = ("softmax_of", "sigmoid_of")

# Targets or outputs. A user's own function may take a structure of them, or no targets at all.
Arrays: TypeAlias = Nest[TensorLike] | None


def keeping_tags(array: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """`change(array)` with the array's tags, for a cast or a reshape."""
    changed = change(array)
    if changed is array:
        return array
    facts = tags.tags_of(array)
    logits = {name: change(facts[name]) for name in LOGIT_TAGS if facts.get(name) is not None}
    return tags.tag(changed, **facts | logits)


def wide_float(dtype: DType | None = None) -> str:
    """The dtype to compute in: never less than float32."""
    return dtypes.storage_dtype("float64" if "float64" in (str(dtype), dtypes.floatx()) else "f4")


def as_float(value: TensorLike) -> Tensor:
    array = as_tensor(value)
    return keeping_tags(array, lambda x: as_tensor(x, wide_float(array.dtype)))


def is_one_array(value: object) -> TypeGuard[TensorLike]:
    """Whether `value` is an array or a list of numbers, as opposed to a structure of arrays."""
    if isinstance(value, list | tuple):
        return not any(getattr(leaf, "ndim", 0) for leaf in leaves(value))
    return hasattr(value, "shape") or isinstance(value, range | int | float)


def same_rank(y_true: Tensor, y_pred: Tensor, *weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """Settles a last axis of size 1 that only one of the two has.

    Losses average over the last axis, so it stays for rows, and for steps that have weights.
    """
    short, long = sorted((y_true.shape, y_pred.shape), key=len)
    if not short or len(long) != len(short) + 1 or long[-1] != 1:
        return y_true, y_pred
    keep = len(short) == 1 or any(w is not None and w.ndim >= len(short) for w in weights)

    def settled(x: Tensor) -> Tensor:
        if keep:
            return x[..., None] if x.ndim == len(short) else x
        return x if x.ndim == len(short) else x[..., 0]

    return settled(y_true), keeping_tags(y_pred, settled)


def has_class_ids(y_true: Tensor, y_pred: Tensor) -> bool:
    """Whether the targets hold one number where the output holds one for each class."""
    rows = tuple(y_pred.shape[:-1])
    return bool(rows) and y_pred.shape[-1] != 1 and tuple(y_true.shape) in (rows, (*rows, 1))


def elementwise(
    y_true: TensorLike, y_pred: TensorLike, for_ids: str | None = None
) -> tuple[Tensor, Tensor]:
    """Both as floats of one shape. `for_ids` names what to use instead with integer labels."""
    true, pred = same_rank(as_float(y_true), as_float(y_pred))
    if true.shape == pred.shape or _is_shared(true, pred) or _is_shared(pred, true):
        return true, pred
    remedy = "Give the last layer one unit for each target, or reshape the targets."
    if for_ids and has_class_ids(true, pred):
        remedy = f"For integer labels use {for_ids}, or one-hot encode them with to_categorical."
    raise mismatch(as_tensor(y_true), as_tensor(y_pred), remedy)


def _is_shared(one: Tensor, batch: Tensor) -> bool:
    """A scalar, or a single sample that is set against a whole batch."""
    if one.ndim == 0 or batch.ndim == 0:
        return one.ndim == 0
    return one.shape[0] != batch.shape[0] and one.shape in (batch.shape[1:], (1, *batch.shape[1:]))


def class_ids(y_true: TensorLike, y_pred: Tensor, for_one_hot: str, axis: int = -1) -> Tensor:
    """Labels with the output's shape less its class axis."""
    labels, rows = as_tensor(y_true), list(y_pred.shape)
    rows.pop(axis)
    with_axis = list(y_pred.shape)
    with_axis[axis] = 1
    if list(labels.shape) in (rows, with_axis, [*rows, 1]):
        return labels.reshape(rows)
    if labels.shape == y_pred.shape:
        raise mismatch(labels, y_pred, f"For one-hot targets use {for_one_hot}.")
    raise mismatch(labels, y_pred, f"Integer labels for this output have shape {tuple(rows)}.")


def mismatch(y_true: Tensor, y_pred: Tensor, remedy: str) -> ValueError:
    return ValueError(
        f"Targets of shape {y_true.shape} do not pair up with outputs of shape {y_pred.shape}. "
        + remedy
    )


def spread(weights: TensorLike, shape: tuple[int, ...]) -> Tensor:
    """Weights or a mask, repeated along the trailing axes of `shape` that they lack."""
    weights = as_tensor(weights)
    aligned = trimmed(weights, len(shape))
    if not leads(aligned, shape):
        raise ValueError(
            f"sample_weight or the mask has shape {weights.shape}, but there are values of shape "
            f"{shape} to weigh. Give one weight for each sample, or for each step of each sample."
        )
    return jnp.broadcast_to(
        aligned.reshape(aligned.shape + (1,) * (len(shape) - aligned.ndim)), shape
    )


def weighted(values: Tensor, weights: Tensor | None) -> Tensor:
    """`values * weights`, in which a weight of 0 hides even a NaN."""
    if weights is None:
        return values
    weights = spread(weights, values.shape)
    return jnp.where(weights == 0, 0, values * weights)


def trimmed(weights: Tensor, rank: int) -> Tensor:
    """Weights without the trailing axes of size 1 that lie beyond `rank`."""
    while weights.ndim > rank and weights.shape[-1] == 1:
        weights = weights[..., 0]
    return weights


def leads(weights: Tensor, shape: tuple[int, ...]) -> bool:
    sizes = zip(weights.shape, shape, strict=False)
    return weights.ndim <= len(shape) and all(own in (1, size) for own, size in sizes)


def spread_mask(mask: Tensor | bool, shape: tuple[int, ...]) -> Tensor:
    """Like `spread`. A value that covers several steps is real if any of them is."""
    mask = as_tensor(mask, "bool")
    return spread(mask.any(tuple(range(len(shape), mask.ndim))), shape)


def unless_masked(valid: Tensor, y_pred: Tensor) -> Tensor:
    """`valid`, and True wherever the output is padding."""
    mask = tags.get_tag(y_pred, "mask")
    return (
        valid
        if mask is None or not leads(mask, valid.shape)
        else valid | ~spread_mask(mask, valid.shape)
    )


def advise_against(wrong: Tensor, values: Tensor, y_pred: Tensor, message: str) -> None:
    """Warns of one of `values` where `wrong` holds and the output is not padding."""
    checks.advise(unless_masked(~wrong, y_pred), values, message)


def masking_unweighted(y_pred: Tensor, weights: Tensor | None) -> Tensor:
    """The output with positions of weight 0 masked too, which exempts their labels from checks."""
    if weights is None or not 0 < weights.ndim < y_pred.ndim or not leads(weights, y_pred.shape):
        return y_pred
    real, mask = spread(weights != 0, y_pred.shape[:-1]), tags.get_tag(y_pred, "mask")
    return tags.retagged(
        y_pred, mask=real if mask is None else real & spread_mask(mask, real.shape)
    )
