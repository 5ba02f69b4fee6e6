"""Reading what users give a preprocessing layer: lists, frames, tensors and datasets."""

import itertools
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np

from kerax.core import host, tensors
from kerax.core.variable import Variable
from kerax.support import errors
from kerax.support.types import Tensor
from kerax.symbolic import shapes

Array: TypeAlias = np.ndarray | Tensor
Column: TypeAlias = Array | host.HostColumn


def as_column(value: object) -> Any:
    """One array. Text from a list stays in objects, which are not padded to the longest."""
    if isinstance(value, jax.Array | shapes.Placeholder | host.HostColumn):
        return value
    if isinstance(value, Mapping):
        raise TypeError(
            f"One column is needed, got a dict with the keys {list(value)}. Pick one, as in "
            "dataset.map(lambda x, y: x[key])."
        )
    if hasattr(value, "row_splits") and hasattr(value, "to_list"):
        return np.array(value.to_list(), object)
    if any(isinstance(leaf, jax.Array | Variable) for leaf in tensors.leaves(value)):
        return tensors.as_tensor(value)
    if hasattr(value, "__array__"):
        return np.asarray(value)
    objects = np.array(value, object)
    are_numbers = all(isinstance(x, numbers.Number | np.bool_) for x in objects.flat)
    return np.asarray(value) if are_numbers else objects


def as_bytes(column: np.ndarray, encoding: str = "utf-8") -> list[bytes]:
    """A column's strings, flattened."""
    values = column.ravel().tolist()
    for position, value in enumerate(values):
        if isinstance(value, str):
            values[position] = value.encode(encoding, "surrogateescape")
        elif not isinstance(value, bytes):
            raise _refusal(column, position, "strings", 'fillna("")')
    return values


def as_integers(column: np.ndarray) -> list[int]:
    """A column's numbers, flattened and without their fractions."""
    if column.dtype.kind in "iu":
        return column.ravel().tolist()
    return list(map(int, require_numbers(column).ravel().tolist()))


def require_numbers(column: np.ndarray, finite: bool = True) -> np.ndarray:
    if column.dtype.kind in "OSUT":
        for position, value in enumerate(column.flat):
            if not isinstance(value, numbers.Number | np.bool_):
                raise _refusal(column, position, "numbers", "fillna(0)")
    floats = column.astype("float64") if column.dtype.kind == "O" else column
    if finite and not (is_finite := np.isfinite(floats)).all():
        raise _refusal(column, int(is_finite.argmin()), "finite numbers", "fillna(0)")
    return column


def _refusal(column: np.ndarray, position: int, needed: str, filling: str) -> ValueError:
    row, *within = np.unravel_index(position, column.shape or (1,))
    place = f"row {row}" + (f", column {within[-1]}" if within and column.shape[-1] > 1 else "")
    return ValueError(
        f"The data must hold {needed}, but has {column.item(position)!r} in {place}. Fill in "
        f"missing values, as {filling} does, convert other types, and pad rows to one length."
    )


def batches_of(data: Any, batch_size: int | None, steps: int | None) -> Iterator[np.ndarray]:
    """The inputs in an array, or in each item of a dataset, without their targets."""
    steps = None if steps is None else errors.whole_number("steps", steps)
    if is_one_column(data):
        column = np.atleast_1d(np.asarray(as_column(data)))
        size = errors.whole_number("batch_size", batch_size or (32 if steps else len(column) or 1))
        data = (column[start : start + size] for start in range(0, len(column), size))
    elif batch_size is not None:
        raise ValueError(f"batch_size={batch_size} is for arrays. Batch the dataset itself.")
    elif isinstance(data, Mapping):
        as_column(data)
    elif not isinstance(data, Iterable) and hasattr(data, "__len__"):
        data = map(data.__getitem__, range(len(data)))
    elif steps is None and hasattr(data, "cardinality") and int(data.cardinality()) == -1:
        raise ValueError("The data repeats for ever, so steps must say where to stop.")
    for item in itertools.islice(data, steps):
        is_parts = isinstance(item, tuple) or (isinstance(item, list) and not is_one_column(item))
        yield np.asarray(as_column(item[0] if is_parts else item))


def is_one_column(data: object) -> bool:
    """Whether `data` is an array, a scalar or nested lists of scalars."""
    if isinstance(data, list | tuple):
        first = data[0] if data else None
        is_pair = isinstance(first, tuple) and len(set(map(type, first))) > 1
        return not is_pair and not getattr(first, "ndim", 0) and is_one_column(first)
    is_scalar = data is None or isinstance(data, str | bytes | numbers.Number)
    return is_scalar or hasattr(data, "__array__") or hasattr(data, "row_splits")
