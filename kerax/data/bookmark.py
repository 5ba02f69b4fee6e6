"""Where a run has got to in its data, as a checkpoint keeps it."""

import contextlib
import random
import zlib
from typing import NamedTuple

import jax
import numpy as np

from kerax.data.feed import Feed, Span
from kerax.data.source import Block, CapacityOf
from kerax.data.trail import Mark
from kerax.support import errors, processes
from kerax.support.types import Config


class _Landmark(NamedTuple):
    """A batch, which is the first of `span`, and its place in the feed."""

    pass_index: int
    offset: int
    taken: int
    span: Span


class Bookmark:
    """The position in the training data and in the validation data."""

    def __init__(self, training: Feed, validation: Feed | None) -> None:
        self.training, self.validation = training, validation
        self._latest: _Landmark | None = None
        self._first_of_pass: _Landmark | None = None
        # Where the feeds have yet to go.
        self._pending: Config | None = None

    @property
    def latest_block(self) -> Block | None:
        return self._latest.span.block if self._latest else None

    def note(self, span: Span) -> None:
        """Takes the batches that the training feed has just moved past."""
        feed, count = self.training, span.stop - span.start
        last = span._replace(start=span.stop - 1)
        self._latest = _Landmark(feed.pass_index, feed.offset - 1, feed.taken - 1, last)
        if feed.offset == count:
            self._first_of_pass = _Landmark(feed.pass_index, 0, feed.taken - count, span)

    def get_state(self) -> Config:
        def position(feed: Feed) -> list[int]:
            return [feed.source.seed, feed.pass_index, feed.offset, feed.taken]

        # A resumed run reads one batch again, the cheapest to reach, to see that it is the same.
        landmark = self._latest if self.training.offset else self._first_of_pass
        # Each process of a job has a state of its own, and a checkpoint holds only the first's.
        trail = None if self.training.shares else self.training.source.trail
        mark = trail.nearest(landmark.offset) if trail and landmark else None
        return self._pending or {
            "training": position(self.training),
            "validation": self.validation and position(self.validation),
            "splits": [order.draw for order in self.training.source.orders if order.is_split],
            "landmark": landmark and [*landmark[:-1], _fingerprint(landmark.span)],
            "mark": mark and list(mark),
        }

    def set_state(self, state: Config) -> None:
        """Reads no data, since a run may be restored only to look at its weights."""
        self._pending = state

    def seek(self, capacity_of: CapacityOf) -> None:
        """Moves the feeds to what `set_state` was given. This can take long, for a generator."""
        state, feed = self._pending, self.training
        if state is None:
            return
        self._first_of_pass = None
        feed.source.seed, *position = state["training"]
        splits = [order for order in feed.source.orders if order.is_split]
        for order, draw in zip(splits, state.get("splits", ()), strict=False):
            order.draw = draw
        if state["landmark"]:
            *place, fingerprint = state["landmark"]
            span = _jump(feed, state, capacity_of)
            if not span and _move(feed, *place):
                span = feed.peek(0, capacity_of)
            if not (span and _fingerprint(span) == fingerprint):
                errors.warn(
                    "The data gives other batches than before the checkpoint, so from here on the "
                    "run differs from an unbroken one; all else is restored. For an exact resume "
                    "pass the same arrays, Dataset or Grain pipeline, or a new, seeded generator."
                )
            if span:
                feed.advance(1)
                self.note(span._replace(stop=span.start + 1))
        if [feed.pass_index, feed.offset, feed.taken] != position or not state["landmark"]:
            _move(feed, *position)
        if self.validation and state["validation"]:
            self.validation.source.seed, *position = state["validation"]
            _move(self.validation, *position)
        self._pending = None


def _fingerprint(span: Span) -> int:
    crc = 0
    for array in jax.tree.leaves(span.block.arrays):
        batch = processes.to_host(array[span.start] if span.block.capacity > 1 else array)
        crc = zlib.crc32(batch.tobytes(), crc)
    return crc


def _jump(feed: Feed, state: Config, capacity_of: CapacityOf) -> Span | None:
    """The landmark, if the stream's own state leads to it."""
    if not (state.get("mark") and feed.source.trail) or feed.shares:
        return None
    *place, fingerprint = state["landmark"]
    _move(feed, *place)
    pythons, numpys = random.getstate(), np.random.get_state(legacy=False)
    # A changed pipeline may fail in any way. A fault of the data comes again when it is read anew.
    with contextlib.suppress(Exception), feed.source.trail.starting_from(Mark(*state["mark"])):
        if (span := feed.peek(0, capacity_of)) and _fingerprint(span) == fingerprint:
            return span
    # Reading from the start must make the draws that it made the first time.
    feed.close()
    random.setstate(pythons)
    np.random.set_state(numpys)
    return None


def _move(feed: Feed, pass_index: int, offset: int, taken: int) -> bool:
    """Whether the position was reached. A generator can only be read forwards."""
    if feed.source.can_restart:
        feed.seek(pass_index, offset)
        feed.taken = taken
    while feed.taken < taken and feed.peek(0, lambda _: 1):
        feed.advance(1)
    if feed.pass_index < pass_index:
        feed.seek(pass_index)
    return feed.taken == taken
