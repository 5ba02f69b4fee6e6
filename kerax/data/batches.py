"""The forms that a batch takes, and the host arrays inside it."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sized
from typing import Any, TypeAlias, TypeVar

import jax
import numpy as np

from kerax.core import tensors
from kerax.support import dtypes
from kerax.support.types import Nest

Array: TypeAlias = np.ndarray | jax.Array
Batch: TypeAlias = Nest[Array]
A = TypeVar("A", bound=Array)

DEFAULT_BATCH_SIZE = 32
LABEL_KEYS = ("label", "labels")
_ALIGNMENT = 64


def pack_x_y_sample_weight(x: object, y: object = None, sample_weight: object = None) -> Any:
    """The batch that `train_step` gets: `x`, `(x, y)` or `(x, y, sample_weight)`."""
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    return (x,) if isinstance(x, list | tuple) else x


def unpack_x_y_sample_weight(data: object) -> tuple[Any, Any, Any]:
    """Splits a batch into inputs, targets and weights, with None for what it lacks."""
    if isinstance(data, dict) and (key := next((k for k in LABEL_KEYS if k in data), None)):
        return {name: value for name, value in data.items() if name != key}, data[key], None
    if not isinstance(data, list | tuple):
        return data, None, None
    if not 1 <= len(data) <= 3:
        raise ValueError(
            f"A batch must be x, (x, y) or (x, y, sample_weight), got {len(data)} parts: "
            f"{tensors.describe(data)}. Put several inputs in a tuple of their own: ((a, b), y)."
        )
    x, y, weights = (*data, None, None)[:3]
    return x, None if isinstance(y, tuple) and not y else y, weights


def is_array_like(value: object) -> bool:
    """Whether `value` is one array: it converts itself, or it is a nested list of scalars."""
    if isinstance(value, list | tuple) and value:
        return isinstance(tensors.first_element(value), int | float | str | bytes | np.generic)
    return hasattr(value, "__array__") or hasattr(value, "toarray") or _is_table_column(value)


def _is_table_column(value: object) -> bool:
    """Hugging Face's `table["x"]`, which reads its rows one at a time unless it is sliced."""
    return type(value).__name__ == "Column" and type(value).__module__.startswith("datasets.")


def as_arrays(tree: object, argument: str) -> Batch:
    """A structure of array-likes as a structure of NumPy or JAX arrays, copying none of them."""

    def convert(path: jax.tree_util.KeyPath, leaf: object) -> Batch:
        if isinstance(leaf, Mapping):
            return as_arrays(dict(leaf), argument)
        return as_array(leaf, argument + jax.tree_util.keystr(path))

    return jax.tree.map_with_path(convert, tree, is_leaf=is_array_like)


def tuple_if_parts(item: object) -> object:
    return tuple(item) if isinstance(item, list) and not is_array_like(item) else item


def as_batch(item: object, argument: str) -> Batch:
    if isinstance(parts := tuple_if_parts(item), tuple):
        return tuple(as_arrays(part, argument) for part in parts)
    return as_arrays(item, argument)


def as_array(value: Any, what: str) -> Any:
    if isinstance(value, jax.Array) and jax.default_backend() != "cpu":
        return value
    if _is_table_column(value):
        return as_array(value[:], what)
    if hasattr(value, "iloc"):
        return _from_pandas(value, what)
    if np.ma.is_masked(value):
        return np.where(value.mask, np.nan, value.data)
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    if isinstance(value, list) and value and isinstance(value[0], str | bytes):
        # NumPy's own string types would give every row the size of the longest.
        return np.array(value, object)
    try:
        array = value.toarray() if hasattr(value, "toarray") else np.asarray(value)
    except ValueError as error:
        raise _ragged(value, what) from error
    if isinstance(value, list) and alters(array, value):
        return np.array(value, object)
    holds_rows = array.dtype.kind == "O" and array.ndim == 1 and array.size and np.ndim(array[0])
    return as_array(list(array), what) if holds_rows else array


def alters(array: np.ndarray, values: Iterable[object]) -> bool:
    """Whether a NaN among `values` has become the text "nan", or rounded long integers."""
    if array.ndim != 1:
        return False
    if array.dtype.kind in "SU":
        return any(isinstance(x, float | np.floating) for x in values)
    is_long = array.dtype == np.float64 and (np.abs(array) >= 2**53).any()
    return bool(is_long) and any(isinstance(x, int | np.integer) for x in values)


def _ragged(rows: Iterable[object], what: str) -> ValueError:
    lengths = [len(row) if isinstance(row, Sized) else None for row in rows]
    odd = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
    detail = "" if odd is None else f": row 0 has {lengths[0]} and row {odd} has {lengths[odd]}"
    return ValueError(f"The rows of {what} differ in length{detail}. Pad them to one length first.")


def _from_pandas(table: Any, what: str) -> np.ndarray:
    array = table.to_numpy()
    if array.dtype.kind == "f" and alters(array, table):
        array = table.astype(object).to_numpy()
    if array.dtype.kind != "O":
        return array
    # Columns of several dtypes, or with missing values, come out as objects.
    array = np.where(table.isna().to_numpy(), np.nan, array)
    if table.ndim == 1:
        return as_array(array, what)
    odd = {name: _first_non_number(array[:, i]) for i, name in enumerate(table.columns)}
    text = {name: table.iloc[at[0], i] for i, (name, at) in enumerate(odd.items()) if at}
    if text and len(text) < len(odd):
        raise ValueError(
            f"{what} has values that are not numbers in the columns {list(text)}, such as "
            f"{next(iter(text.values()))!r}. Drop those columns or encode them, as "
            "pandas.get_dummies does, or pass dict(frame) to a model with an input for each."
        )
    return array if text else array.astype(dtypes.floatx())


def _first_non_number(array: np.ndarray) -> tuple[int, ...] | None:
    is_number = (isinstance(x, numbers.Number | np.bool_) for x in array.flat)
    at = next((index for index, number in enumerate(is_number) if not number), None)
    return None if at is None else tuple(map(int, np.unravel_index(at, array.shape)))


def as_numbers(array: A, what: str) -> A | np.ndarray:
    """An array that holds no text, dates or other objects."""
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "OSUTM":
        return array
    if (at := _first_non_number(array)) is None:
        return array.astype(dtypes.floatx())
    place = "".join(f" {word} {i}," for word, i in zip(("in row", "column"), at, strict=False))
    raise ValueError(
        f"{what} holds {array.item(at)!r:.60}{place} where numbers are needed. Encode text as "
        "numbers first, with StringLookup or TextVectorization, and fill in missing values."
    )


def all_numbers(batch: Batch) -> Batch:
    """`as_numbers` on each array of a batch, which errors name as in x['age']."""
    if not isinstance(batch, tuple) or len(batch) > 3:
        return _parts_as_numbers((batch,))[0]
    return _parts_as_numbers(tuple(batch))


def _parts_as_numbers(parts: tuple[Batch, ...]) -> tuple[Batch, ...]:

    def convert(path: jax.tree_util.KeyPath, array: Array) -> Array:
        part = ("x", "y", "sample_weight")[path[0].idx]
        return as_numbers(array, part + jax.tree_util.keystr(path[1:]))

    return jax.tree.map_with_path(convert, parts)


def narrowed(array: Any) -> Any:
    """An array in a dtype that JAX holds."""
    if not isinstance(array, np.ndarray):
        return array
    return dtypes.narrow(as_numbers(array, "The data"))


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype, zeroed: bool = False) -> np.ndarray:
    """An array that JAX on a CPU takes without a copy, so it must not change once handed over."""
    if dtype.hasobject:
        return np.zeros(shape, dtype)
    raw = (np.zeros if zeroed else np.empty)(
        math.prod(shape) * dtype.itemsize + _ALIGNMENT, "uint8"
    )
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _ALIGNMENT)


def has_rows(batch: object) -> bool:
    """Whether all arrays of `batch` have one length, as those of a single sample may not."""
    lengths = {array.shape[:1] for array in jax.tree.leaves(batch)}
    return len(lengths) <= 1 and () not in lengths


def count_rows(batch: object, argument: str = "A batch") -> int:
    """The length that all arrays of a batch share."""
    lengths = {len(x) if getattr(x, "ndim", 0) else None for x in jax.tree.leaves(batch)}
    if len(lengths) != 1 or None in lengths:
        raise ValueError(
            f"{argument} must hold arrays with the same number of rows, got "
            f"{tensors.describe(batch)}. Give every array one row for each sample."
        )
    return int(lengths.pop() or 0)
