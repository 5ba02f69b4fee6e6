"""Batches from a pipeline, a generator or any other stream."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from kerax.core import seeds, tensors
from kerax.data import batching, elements, stages
from kerax.data.array_source import ArraySource
from kerax.data.batches import (
    DEFAULT_BATCH_SIZE,
    Array,
    Batch,
    as_batch,
    count_rows,
    has_rows,
    tuple_if_parts,
    unpack_x_y_sample_weight,
)
from kerax.data.plan import Pass, Plan, streamed
from kerax.data.read_ahead import ReadAhead
from kerax.data.request import Request
from kerax.data.source import Reader, Source
from kerax.data.trail import Trail
from kerax.support import errors

Shapes = Sequence[tuple[int | None, ...]]

_MAX_BATCHES_AHEAD = 256


def source_of(
    plan: Plan,
    request: Request,
    *,
    is_table: bool = False,
    gather: Callable[[np.ndarray], object] | None = None,
    reads_ahead: bool = True,
    can_restart: bool = True,
    own_seeds: Iterator[int] | None = None,
    trail: Trail | None = None,
) -> Source:
    """The plan's elements, batched like arrays if it `is_table` or proves to give samples.

    `gather` turns a batch of indices into a batch. Data that decides its order has `own_seeds`.
    """
    argument, shuffle, loading, batch_size, size_argument, shapes = request
    seed = seeds.draw_seed() if shuffle else 0
    if batch_size and not is_table and not plan.batched:
        plan, is_table = _look_at_first(plan, request, can_restart)
    length, promised = None if plan.size == math.inf else plan.size, None
    if is_table:
        size = batch_size or DEFAULT_BATCH_SIZE
        plan = _in_batches(plan, size, shuffle)
        plan = stages.mapped(plan, gather, 1) if gather else plan
        if trail:
            trail.elements_per_batch = size
    elif batch_size and size_argument:
        promised = size_argument, batch_size
    source: Source
    if plan.cut_from and plan.size and (not promised or plan.cut_from[1] == batch_size):
        source = CutSource(plan, argument)
    else:
        source = StreamSource(plan, argument, shapes, promised)
        if reads_ahead if loading.workers is None else loading.workers:
            source.read_ahead = int(loading.max_queue_size or _MAX_BATCHES_AHEAD)
    source.seed = next(own_seeds) if own_seeds and not (is_table and shuffle) else seed
    source.length, source.can_restart, source.trail = length, can_restart, trail
    return source


def _look_at_first(plan: Plan, request: Request, can_restart: bool) -> tuple[Plan, bool]:
    """Finds out whether a stream gives samples. What it takes from an iterator it puts back."""
    with contextlib.closing(plan.run(0, 0)) as items:
        first = [as_batch(item, request.argument) for item in itertools.islice(items, 1)]
    is_presumed = plan.batched is False and not request.shapes
    if not can_restart:
        rest = itertools.chain(first, plan.run(0, 0))
        plan = streamed(lambda _: rest)
    return plan, any(is_presumed or _is_sample(item, request.shapes) for item in first)


def _in_batches(rows: Plan, batch_size: int, shuffle: bool) -> Plan:
    """Batches a stream of samples, shuffled if they can be read in any order."""
    if rows.fetch is None:
        samples = rows

        def items(visit: Pass, start: int) -> Iterator[object]:
            return (elements.own_copy(tuple_if_parts(x)) for x in samples.read(visit, start))

        rows = Plan(items, rows.size)
    elif shuffle and rows.size != math.inf:
        rows = stages.shuffled(rows, sys.maxsize, None, True)
    return batching.batched(rows, batch_size, False)


class _ReadInOrder(Source):
    def batches(self, pass_index: int, start: int) -> Generator[Any]:
        raise NotImplementedError

    def open(self, pass_index: int, start: int) -> Reader:
        if self.read_ahead:
            return ReadAhead(self.batches(pass_index, start), self.read_ahead)
        return super().open(pass_index, start)


class DerivedSource(_ReadInOrder):
    """Subclasses write `batches`, and make one of each batch of `source`, whose facts they keep."""

    def __init__(self, source: Source) -> None:
        for fact in Source.__annotations__:
            setattr(self, fact, getattr(source, fact))


class StreamSource(_ReadInOrder):
    """The batches of a plan."""

    def __init__(
        self, plan: Plan, argument: str, shapes: Shapes, promised: tuple[str, int] | None
    ) -> None:
        self._plan, self._argument, self._shapes, self._promised = plan, argument, shapes, promised
        self.is_endless = plan.size == math.inf
        self.steps = None if self.is_endless else plan.size
        # Gets a batch as the user made it, while a frame's columns still have their names.
        self.arrange: Callable[[object], object] = lambda item: item

    def batches(self, pass_index: int, start: int) -> Generator[Any]:
        with contextlib.closing(self._plan.run(self.seed, pass_index, start=start)) as items:
            first = [self._as_batch(item) for item in itertools.islice(items, 1)]
            if first and not self._plan.batched and _is_sample(first[0], self._shapes):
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

    def _as_batch(self, item: object) -> Batch:
        return as_batch(self.arrange(item), self._argument)

    def _check_size(
        self, first: list[Batch], items: Iterator[object], name: str, size: int
    ) -> None:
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


class CutSource(ArraySource):
    """A pipeline that only orders and batches arrays, read by whole blocks as arrays are."""

    def __init__(self, plan: Plan, argument: str) -> None:
        assert plan.cut_from
        self._rows, batch_size = plan.cut_from
        super().__init__(self._rows.arrays, batch_size, False, argument)
        self.steps, self._count = plan.size, min(self._rows.size, plan.size * batch_size)

    def _order(self, pass_index: int) -> np.ndarray:
        return self._rows.indices(self._count, self.seed, pass_index)


def _is_plain(batch: object) -> bool:
    """The quick check for the commonest batch: a tuple of NumPy arrays of one length."""
    if type(batch) is not tuple or not batch or type(batch[0]) is not np.ndarray:
        return False
    rows = batch[0].shape[:1]
    return all(
        type(x) is np.ndarray and x.shape[:1] == rows != () and x.dtype.kind != "O" for x in batch
    )


def _is_sample(item: Batch, shapes: Shapes) -> bool:
    """Whether `item` cannot be a batch, or has just the `shapes` of one of the model's samples."""
    if not has_rows(item):
        return True
    has_parts = not isinstance(item, tuple) or len(item) <= 3
    inputs = jax.tree.leaves(unpack_x_y_sample_weight(item)[0]) if has_parts else []

    def is_one_row(array: Array, shape: tuple[int | None, ...]) -> bool:
        lacks_last_axis = shape[-1:] == (1,) and elements.fits(array.shape[1:], shape[:-1])
        is_text = array.dtype.kind in "OSUT"
        return elements.fits(array.shape, shape) and not lacks_last_axis and not is_text

    return 0 < len(inputs) == len(shapes) and all(map(is_one_row, inputs, shapes))
