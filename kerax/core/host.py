"""Data that JAX cannot hold, such as text and 64-bit ids, as a traced step sees it.

A layer asks for a function of such a column. The function runs on the host ahead of the step, and
the trace is given its result.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import jax
import numpy as np

from kerax.core import tags
from kerax.support.types import DType


class Recipe(NamedTuple):
    """`function` of a batch's array number `column`, given or relieved of a last axis of size one
    to have `ndim` axes. With `picks` it gets only the values at these positions, in this shape.
    """

    column: int
    ndim: int
    picks: tuple[tuple[int, ...], tuple[int, ...]] | None
    function: Callable[[np.ndarray], Any]

    def compute(self, columns: Sequence[Any]) -> Any:
        column = np.asarray(columns[self.column])
        if self.picks is None:
            return self.function(column.reshape((*column.shape, 1)[: self.ndim]))
        positions, shape = self.picks
        rows = len(column)
        return self.function(column.reshape(rows, -1)[:, positions].reshape(rows, *shape))


# Gives a recipe's result, which has this shape (None for a length that varies) and dtype.
ResultOf = Callable[[Recipe, tuple[Any, ...], str], Any]


class HostColumn:
    """Stands for array number `column` of a batch. Indexing picks values within its rows."""

    dtype = "string"

    def __init__(
        self, column: int, shape: Sequence[Any], result_of: ResultOf, positions: Any = None
    ) -> None:
        self.shape, self.ndim = tuple(shape), len(shape)
        self._column, self._result_of, self._positions = column, result_of, positions

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> HostColumn:
        every = np.arange(int(math.prod(self.shape[1:]))).reshape(1, *self.shape[1:])
        positions = (every if self._positions is None else self._positions)[index]
        if (index[0] if isinstance(index, tuple) else index) not in (..., slice(None)):
            self.__array__()
        shape = self.shape[0], *positions.shape[1:]
        return HostColumn(self._column, shape, self._result_of, positions)

    def apply(self, function: Callable[[np.ndarray], Any], shape: Any, dtype: str) -> Any:
        picks = None if self._positions is None else (tuple(self._positions.flat), self.shape[1:])
        return self._result_of(Recipe(self._column, self.ndim, picks, function), shape, dtype)

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"Text of shape {self.shape} is used where numbers are needed. In a model, text can "
            "only be indexed as x[:, i] and given to TextVectorization, StringLookup, Hashing or "
            "HashedCrossing. Declare its Input with dtype='string', and encode labels beforehand."
        )

    __jax_array__ = __array__


@dataclasses.dataclass
class Rows:
    """A result too large or too uneven to keep as one array: `take(rows, length)` makes a batch.

    `lengths` has each row's own length, or is None if batches have one width anyway.
    """

    take: Callable[[np.ndarray, int], np.ndarray]
    count: int
    lengths: np.ndarray | None

    def longest(self, rows: Any = ...) -> int:
        return 0 if self.lengths is None else int(self.lengths[rows].max(initial=0))

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.take(np.arange(self.count), self.longest()), dtype)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class _Origin:
    size: int
    with_shape: Callable[[Any], Any]


def with_origin(array: Any, with_shape: Callable[[Any], Any]) -> Any:
    """Notes on a device array how to get at the host values that it was narrowed from."""
    return tags.tag(array, origin=_Origin(array.size, with_shape))


def origin_of(array: Any) -> Any:
    """The host values behind an array if they are known, and otherwise the array."""
    origin = tags.get_tag(array, "origin")
    return origin.with_shape(array.shape) if origin and origin.size == array.size else array


def is_text(array: Any) -> bool:
    if not isinstance(array, np.ndarray) or array.dtype.kind != "O":
        return isinstance(array, np.ndarray) and array.dtype.kind in "SUT"
    return any(isinstance(value, str | bytes) for value in array.flat)
