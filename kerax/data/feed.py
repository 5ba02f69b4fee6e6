"""`Feed`: a position in a source."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from kerax.data.source import Block, CapacityOf, Reader, Source, StackingReader


class Span(NamedTuple):
    """The batches from `start` up to `stop` of a block."""

    block: Block
    start: int
    stop: int


class Opener(Protocol):
    def open(self, pass_index: int, start: int) -> Reader: ...


class Feed:
    """Hands out a source's batches. Its position counts those taken, not those read ahead."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.pass_index = self.offset = self.taken = 0
        # What opens the source in its place, in a job of several processes.
        self.shares: Opener | None = None
        # Set once the source has shown that each batch depends on the step before.
        self.is_in_step = False
        self._reader: Reader | None = None
        self._rest: Span | None = None

    def peek(self, read_ahead: int, capacity_of: CapacityOf) -> Span | None:
        """The next batches that share a block, or None at the end of the pass."""
        if self._rest is None:
            self._reader = self._reader or (self.shares or self.source).open(
                self.pass_index, self.offset
            )
            if self.source.trail:
                self.source.trail.forget_before(self.offset - 1)
            block = self._reader.read(read_ahead, capacity_of)
            self._rest = Span(block, 0, block.count) if block else None
        return self._rest

    def catch_up(self, run: Callable[[Block], None]) -> None:
        """For a source in the middle of a read: has `run` take the batches that it gave before."""
        if isinstance(self._reader, StackingReader):
            self._reader.catch_up(run)

    def after_each_batch(self, look: Callable[[], None] | None) -> None:
        """Has `look` called whenever the source has run on this thread to fill a block."""
        if type(self._reader) is StackingReader:
            self._reader.look = look

    def advance(self, count: int) -> None:
        assert self._rest is not None
        block, start, stop = self._rest
        self._rest = Span(block, start + count, stop) if start + count < stop else None
        self.offset += count
        self.taken += count

    def seek(self, pass_index: int, offset: int = 0) -> None:
        self.close()
        self.pass_index, self.offset = pass_index, offset

    def close(self) -> None:
        reader, self._reader, self._rest = self._reader, None, None
        if reader:
            reader.close()
