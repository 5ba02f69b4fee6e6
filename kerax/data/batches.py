"""The forms that a batch takes, and the host arrays inside it."""

from typing import Any

import jax
import numpy as np

from kerax.core import dtypes, tensors

_LABEL_KEYS = ("label", "labels")


def pack_x_y_sample_weight(x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """The batch that `train_step` gets: `x`, `(x, y)` or `(x, y, sample_weight)`."""
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    return (x,) if isinstance(x, list | tuple) else x


def unpack_x_y_sample_weight(data: Any) -> tuple[Any, Any, Any]:
    """Splits a batch into inputs, targets and weights, with None for what it lacks."""
    if isinstance(data, dict) and (key := next((k for k in _LABEL_KEYS if k in data), None)):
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


def is_array_like(value: Any) -> bool:
    """Whether `value` is one array: it converts itself, or it is a nested list of scalars."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
        if not isinstance(value, list | tuple):
            return isinstance(value, int | float | str | bytes | np.generic)
    return hasattr(value, "__array__")


def as_arrays(tree: Any, argument: str) -> Any:
    """A structure of array-likes as a structure of NumPy or JAX arrays, copying none of them."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array) and jax.default_backend() != "cpu":
            return leaf
        try:
            return np.asarray(leaf)
        except ValueError as error:
            raise ValueError(
                f"The rows of {argument} differ in length. Pad them to one length first."
            ) from error

    return jax.tree.map(convert, tree, is_leaf=is_array_like)


def narrowed(array: Any) -> Any:
    """An array in a dtype that JAX holds."""
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.kind in "OSUT":
        try:
            return array.astype("float32") if array.dtype.kind == "O" else _refuse_text(array)
        except (TypeError, ValueError):
            _refuse_text(array)
    return dtypes.narrow(array, "The data")


def _refuse_text(array: np.ndarray) -> None:
    raise ValueError(
        f"The data holds values such as {array.flat[0]!r} where numbers are needed. Encode text "
        "as numbers first, and pad rows to one length."
    ) from None


def count_rows(batch: Any, argument: str = "A batch") -> int:
    """The length that all arrays of a batch share."""
    lengths = {array.shape[0] if array.ndim else None for array in jax.tree.leaves(batch)}
    if len(lengths) != 1 or None in lengths:
        raise ValueError(
            f"{argument} must hold arrays with the same number of rows, got "
            f"{tensors.describe(batch)}. Give every array one row for each sample."
        )
    return int(lengths.pop() or 0)
