"""Batches from a pipeline, a generator or any other stream."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
import numpy as np

from kerax.core import tensors
from kerax.data import elements
from kerax.data.array_source import ArraySource
from kerax.data.batches import as_arrays, count_rows, is_array_like, unpack_x_y_sample_weight
from kerax.data.plan import Plan
from kerax.data.read_ahead import ReadAhead
from kerax.data.source import Reader, Source
from kerax.support import errors

Shapes = Sequence[tuple[int | None, ...]]


class StreamSource(Source):
    """The batches of a plan. `read_ahead` is how many another thread may read at a time."""

    def __init__(
        self, plan: Plan, argument: str, shapes: Shapes, promised: tuple[str, int] | None
    ) -> None:
        self._plan, self._argument, self._shapes, self._promised = plan, argument, shapes, promised
        self.is_endless = plan.size == math.inf
        self.steps = None if self.is_endless else plan.size
        self.read_ahead = 0
        # Gets a batch as the user made it, while a frame's columns still have their names.
        self.arrange: Callable[[object], object] = lambda item: item

    def batches(self, pass_index: int, start: int) -> Generator[Any]:
        with contextlib.closing(self._plan.run(self.seed, pass_index, start=start)) as items:
            first = [self._as_batch(item) for item in itertools.islice(items, 1)]
            if first and not self._plan.batched and is_sample(first[0], self._shapes):
                raise ValueError(
                    f"{self._argument} gives single samples, such as {tensors.describe(first[0])}"
                    ", or arrays that differ in their number of rows. Batch it, or pass batch_size."
                )
            if first and self._promised and not start:
                self._check_size(first, items, *self._promised)
            for index, item in enumerate(itertools.chain(first, items), start):
                if _is_plain(item):
                    yield item
                    continue
                batch = self._as_batch(item)
                count_rows(batch, f"Batch {index} of {self._argument}")
                yield batch

    def _as_batch(self, item: object) -> Any:
        return as_batch(self.arrange(item), self._argument)

    def _check_size(self, first: list[Any], items: Any, name: str, size: int) -> None:
        rows = count_rows(first[0], f"Each batch of {self._argument}")
        if rows < size or self.can_restart:
            # The first batch may be the remainder, since shuffling can put that anywhere.
            first[0] = jax.tree.map(np.array, first[0])
            first += [self._as_batch(item) for item in itertools.islice(items, 1)]
            rows = max(rows, count_rows(first[1]) if first[1:] else size)
        if rows != size:
            errors.warn(
                f"{name}={size} does not apply to {self._argument}, which already comes in batches "
                f"of {rows}. Leave {name} out, or batch the data by {size}."
            )

    def open(self, pass_index: int, start: int) -> Reader:
        if self.read_ahead:
            return ReadAhead(self.batches(pass_index, start), self.read_ahead)
        return super().open(pass_index, start)


class CutSource(ArraySource):
    """A pipeline that only orders and batches arrays, read by whole blocks as arrays are."""

    def __init__(self, plan: Plan, argument: str) -> None:
        assert plan.cut_from
        self._rows, batch_size = plan.cut_from
        super().__init__(self._rows.arrays, batch_size, False, argument)
        self.steps, self._count = plan.size, min(self._rows.size, plan.size * batch_size)

    def _order(self, pass_index: int) -> np.ndarray:
        return self._rows.indices(self._count, self.seed, pass_index)


def _is_plain(batch: Any) -> bool:
    """The quick check for the commonest batch: a tuple of NumPy arrays of one length."""
    if type(batch) is not tuple or not batch or type(batch[0]) is not np.ndarray:
        return False
    rows = batch[0].shape[:1]
    return all(
        type(x) is np.ndarray and x.shape[:1] == rows != () and x.dtype.kind != "O" for x in batch
    )


def as_batch(item: Any, argument: str) -> Any:
    if isinstance(item, tuple) or (isinstance(item, list) and not is_array_like(item)):
        return tuple(as_arrays(part, argument) for part in item)
    return as_arrays(item, argument)


def is_sample(item: Any, shapes: Shapes) -> bool:
    """Whether `item` cannot be a batch, or has just the `shapes` of one of the model's samples."""
    lengths = {array.shape[:1] for array in jax.tree.leaves(item)}
    if len(lengths) > 1 or () in lengths:
        return True
    has_parts = not isinstance(item, tuple) or len(item) <= 3
    inputs = jax.tree.leaves(unpack_x_y_sample_weight(item)[0]) if has_parts else []

    def is_one_row(array: Any, shape: tuple[int | None, ...]) -> bool:
        lacks_last_axis = shape[-1:] == (1,) and elements.fits(array.shape[1:], shape[:-1])
        is_text = array.dtype.kind in "OSUT"
        return elements.fits(array.shape, shape) and not lacks_last_axis and not is_text

    return 0 < len(inputs) == len(shapes) and all(map(is_one_row, inputs, shapes))
