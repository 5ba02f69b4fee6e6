"""Encoding labels, scaling rows and padding sequences."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeGuard

import jax
import numpy as np

from kerax import ops
from kerax.core import tracing
from kerax.keras2.old_arguments import old_names
from kerax.support import errors
from kerax.support.types import DType, HasArray, Tensor, TensorLike
from kerax.symbolic import KerasTensor, tf_graph


def _has_no_values(x: object) -> TypeGuard[Tensor | KerasTensor]:
    return isinstance(x, KerasTensor) or tracing.is_traced(x) or tf_graph.is_in_graph(x)


@old_names(y="x")
def to_categorical(
    x: TensorLike | KerasTensor, num_classes: int | None = None, dtype: DType | None = None
) -> Any:
    """One-hot rows for class numbers. A last axis of size one is replaced, not kept."""
    if _has_no_values(x):
        depth = errors.whole_number("num_classes", num_classes)
        return ops.one_hot(x[..., 0] if x.ndim > 1 and x.shape[-1] == 1 else x, depth, dtype=dtype)
    try:
        given = np.asarray(x, "float64")
    except ValueError as error:
        raise ValueError(f"x must hold class numbers: {error}. Number the classes first.") from None
    given = given[..., 0] if given.ndim > 1 and given.shape[-1] == 1 else given
    if (invalid := ~np.isfinite(given) | (given < 0) | (given != np.floor(given))).any():
        raise ValueError(f"x holds {given[invalid][0]:g}. Number the classes 0, 1, 2 and so on.")
    labels = given.astype("int64")
    needed = int(labels.max(initial=-1)) + 1
    depth = errors.whole_number("num_classes", num_classes) if num_classes else needed
    if depth < needed:
        raise ValueError(
            f"x holds the class {needed - 1}, but num_classes is {depth}. Number the classes from "
            f"0, or pass num_classes={needed}."
        )
    if isinstance(x, jax.Array):
        return ops.one_hot(labels, depth, dtype=dtype)
    rows = np.zeros((*labels.shape, depth), dtype)
    np.put_along_axis(rows, labels[..., None], 1, axis=-1)
    return rows


def normalize(x: TensorLike | KerasTensor, axis: int | None = -1, order: float = 2) -> Any:
    """Divides by the norm along `axis`, and leaves rows of zeros as they are."""
    if isinstance(x, jax.Array) or _has_no_values(x):
        return ops.normalize(x, axis=axis, order=order)
    rows = np.asarray(x)
    norms = np.linalg.norm(rows, order, axis, keepdims=True)
    return rows / np.where(norms == 0, 1, norms)


def pad_sequences(
    sequences: Iterable[Sequence[object] | HasArray],
    maxlen: int | None = None,
    dtype: DType = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: object = 0.0,
) -> np.ndarray:
    """Pads and cuts sequences to one length, at their start ("pre") or their end ("post")."""
    errors.one_of("padding", padding, ("pre", "post"))
    errors.one_of("truncating", truncating, ("pre", "post"))
    if isinstance(value, str) and np.dtype(dtype).kind not in "OSUT":
        raise ValueError(f"value={value!r} does not fit dtype={dtype!r}. Pass dtype=object.")
    # Strings get their width at the end, once the longest is known.
    storage = object if np.dtype(dtype).kind in "SU" else dtype
    rows = [_as_row(index, sequence, storage) for index, sequence in enumerate(sequences)]
    if maxlen is None:
        maxlen = max(map(len, rows), default=0)
    length = errors.whole_number("maxlen", maxlen, 0)
    step_shape = next((row.shape[1:] for row in rows if len(row)), ())
    padded = np.full((len(rows), length, *step_shape), value, storage)
    for index, row in enumerate(rows):
        if len(row) and row.shape[1:] != step_shape:
            raise ValueError(
                f"sequences[{index}] has steps of shape {row.shape[1:]}, but earlier ones have "
                f"{step_shape}. Only the number of steps may differ."
            )
        if kept := min(len(row), length):
            start = length - kept if padding == "pre" else 0
            padded[index, start : start + kept] = row[-kept:] if truncating == "pre" else row[:kept]
    return padded.astype(dtype, copy=False)


def _as_row(index: int, sequence: object, dtype: DType) -> np.ndarray:
    try:
        row = np.asarray(sequence, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"sequences[{index}] cannot be read as {np.dtype(dtype)}: {error}. Turn words into "
            "numbers first, or pass another dtype."
        ) from None
    if row.ndim == 0:
        raise ValueError(
            f"sequences[{index}] is {sequence!r}, not a sequence. Put a single sequence in a list."
        )
    return row
