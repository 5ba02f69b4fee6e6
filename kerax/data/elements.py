"""The elements of a `Dataset`: tuples and dicts of NumPy values, in which a list is one array."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from kerax.core import tensors
from kerax.data.batches import alters, as_array
from kerax.support import dtypes
from kerax.support.types import DType

# A shape as users give it. None or -1 stands for any size, and None alone for any shape.
Sizes: TypeAlias = int | Sequence[int | None] | None


@dataclasses.dataclass
class TensorSpec:
    """The shape and dtype of one array in an element. None stands for any size."""

    shape: Sizes
    dtype: DType = "float32"
    name: str | None = None

    def __post_init__(self) -> None:
        self.shape, self.dtype = as_shape(self.shape), dtypes.standardize_dtype(self.dtype)


def as_shape(shape: Sizes) -> tuple[int | None, ...] | None:
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    sizes = [shape] if isinstance(shape, int) else shape
    return tuple(None if size is None or size < 0 else int(size) for size in sizes)


def fits(shape: tuple[int, ...], wanted: Sequence[int | None]) -> bool:
    same_rank = len(shape) == len(wanted)
    return same_rank and all(w in (None, size) for size, w in zip(shape, wanted, strict=True))


def map_leaves(function: Callable[..., Any], element: object, *rest: object) -> Any:
    """Maps over tuples and dicts, keeping their order. A leaf in `rest` serves a whole branch."""
    if isinstance(element, np.ndarray | np.generic):
        return function(element, *rest)
    if isinstance(element, tuple):
        parts = [map_leaves(function, x, *_parts(rest, i)) for i, x in enumerate(element)]
        return type(element)(*parts) if hasattr(element, "_fields") else tuple(parts)
    if isinstance(element, Mapping):
        return {key: map_leaves(function, x, *_parts(rest, key)) for key, x in element.items()}
    return None if element is None else function(element, *rest)


def _parts(branches: tuple[Any, ...], key: Any) -> list[Any]:
    return [x[key] if isinstance(x, tuple | list | Mapping) else x for x in branches]


def leaves(element: object) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, element)
    return found


def rows_at(arrays: object, index: int | np.ndarray) -> object:
    return map_leaves(lambda array: array[index], arrays)


def as_value(leaf: object, what: str = "an element") -> Any:
    """A NumPy array or scalar. Python numbers get 32 bits where they fit, as in `tf.data`."""
    if type(leaf) is np.ndarray and leaf.ndim and not leaf.dtype.hasobject:
        return leaf
    if isinstance(leaf, np.generic | str | bytes) or hasattr(leaf, "_plan"):
        return leaf
    array = np.asarray(as_array(leaf, what))
    if isinstance(leaf, list | int | float) and array.size:
        first = tensors.first_element(leaf)
        if array.dtype.kind == "f" and type(first) in (int, float):
            array = array.astype(dtypes.floatx())
        elif array.dtype.kind == "i" and type(first) is int and np.abs(array).max() < 2**31:
            array = array.astype("int32")
    return array if array.ndim else array[()]


def lasting_value(leaf: object, what: str = "an element") -> object:
    """`as_value`, safe from later changes. A file that is mapped into memory stays in place."""
    value = owner = as_value(leaf, what)
    while isinstance(owner, np.ndarray) and not isinstance(owner, np.memmap):
        owner = owner.base
    is_safe = isinstance(owner, np.memmap) or isinstance(leaf, jax.Array | list)
    return value if is_safe or not isinstance(value, np.ndarray) else value.copy()


def as_element(value: object) -> object:
    return map_leaves(as_value, value)


def own_copy(value: object) -> object:
    """An element that shares no memory with `value`, so that either may be changed in place."""

    def copy(leaf: object) -> object:
        leaf = leaf if type(leaf) is np.ndarray else as_value(leaf)
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

    return map_leaves(copy, value)


def call(function: Callable[..., Any], element: object) -> Any:
    """Calls a user's function on an element, with a plain tuple spread over its arguments."""
    element = own_copy(element)
    try:
        result = function(*element) if type(element) is tuple else function(element)
    except StopIteration as error:
        raise stopped(function) from error
    # The function may fill the same buffer again for the next element.
    return map_leaves(_unshared, tuple(result) if isinstance(result, list) else result)


def _unshared(leaf: object) -> object:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def stopped(function: object) -> RuntimeError:
    return RuntimeError(
        f"{getattr(function, '__qualname__', function)} raised StopIteration, which would look "
        "like the end of the data. Give the next() in it a default, or raise another error."
    )


def conform(spec: TensorSpec, value: object) -> np.ndarray | np.generic:
    """`value` in the dtype of `spec`, whose shape it must have."""
    dtype, shape = dtypes.standardize_dtype(spec.dtype), as_shape(spec.shape)
    if dtype != "string" and not dtypes.fits(np.asarray(value), dtype):
        raise ValueError(f"it has values that do not fit {dtype}")
    array = np.array(value, object if dtype == "string" else dtype)
    if shape is not None and not fits(array.shape, shape):
        raise ValueError(f"it has shape {array.shape} where {shape} is declared")
    return array if array.ndim else array[()]


def columns(rows: Sequence[Any], join: Callable[..., Any], *settings: object) -> Any:
    """Joins the values that `rows` have at each place of their structure."""
    first = rows[0]
    if isinstance(first, tuple):
        parts = [
            columns(column, join, *_parts(settings, i))
            for i, column in enumerate(zip(*rows, strict=True))
        ]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    if isinstance(first, dict):
        return {k: columns([row[k] for row in rows], join, *_parts(settings, k)) for k in first}
    return None if all(row is None for row in rows) else join(rows, *settings)


def stack(values: Sequence[Any]) -> np.ndarray:
    if isinstance(values[0], str | bytes):
        return np.array([x.item() if isinstance(x, np.generic) else x for x in values], object)
    try:
        array = np.array(values)
    except ValueError:
        shapes = [np.shape(value) for value in values]
        odd = next(row for row, shape in enumerate(shapes) if shape != shapes[0])
        raise ValueError(
            f"Row {odd} of a batch has shape {shapes[odd]}, but row 0 has shape {shapes[0]}. "
            "Resize the elements to one shape, or use padded_batch."
        ) from None
    return np.array(values, object) if alters(array, values) else array


def pad_and_stack(values: Sequence[Any], padded_shape: Sizes, fill: object) -> np.ndarray:
    if not np.ndim(values[0]):
        return stack(values)
    longest = tuple(map(max, zip(*(value.shape for value in values), strict=True)))
    wanted = as_shape(padded_shape) or (None,) * len(longest)
    shape = tuple(n if w is None else w for n, w in zip(longest, wanted, strict=False))
    if len(wanted) != len(longest) or any(np.greater(longest, shape)):
        raise ValueError(
            f"Elements with shapes up to {longest} do not fit the padded shape {wanted}. "
            "Truncate them with map, or pad to a larger shape."
        )
    # An empty list has no dtype of its own.
    kinds = {value.dtype for value in values if value.size} or {values[0].dtype}
    is_text = any(kind.kind in "OSUT" for kind in kinds)
    fill = ("" if is_text else 0) if fill is None else fill
    dtype = np.dtype(object) if is_text else _common_dtype(kinds, fill)
    batch = np.full((len(values), *shape), fill, dtype)
    for row, value in zip(batch, values, strict=True):
        row[tuple(map(slice, value.shape))] = value
    return batch


def _common_dtype(kinds: set[np.dtype], fill: object) -> np.dtype:
    dtype = np.result_type(*kinds)
    if dtype.kind in "biu" and np.asarray(fill).astype(dtype) != fill:
        raise ValueError(
            f"padding_values={fill!r} does not fit elements of dtype {dtype}. Cast them with map "
            "first, or pad with another value."
        )
    return dtype
