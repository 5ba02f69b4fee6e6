"""`Trail`: the states that a stream has been in, so that a resumed run need not read it again."""

import collections
import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

# A state that is slow to get is noted less often, to keep its cost to this share of the time.
_SHARE_OF_TIME = 0.05

# Opens a stream in a state, or at its start. Gives its elements, and what tells its state, if any.
Opener = Callable[[str | None], tuple[Iterator[object], Callable[[], str | None]]]


class Mark(NamedTuple):
    """The state just before the batch with this number in its pass."""

    batch: int
    state: str


class Trail:
    """The stream is read ahead, so its present state is not that of the batches taken."""

    def __init__(self) -> None:
        self.elements_per_batch = 1
        self._marks: collections.deque[Mark] = collections.deque()
        self._offered: Mark | None = None

    def follow(self, opener: Opener, start: int) -> Iterator[object]:
        """A pass from element number `start`, which is reached by reading unless a mark is near."""
        size, mark = self.elements_per_batch, self._offered
        self._marks = collections.deque([mark] if mark else [])
        items, get_state = opener(mark.state if mark else None)
        cost, due = math.inf, 0.0
        for count, item in enumerate(items, 1 + (mark.batch * size if mark else 0)):
            if count > start:
                yield item
            if count >= start and not count % size and (now := time.perf_counter()) >= due:
                if (state := get_state()) is not None:
                    self._marks.append(Mark(count // size, state))
                cost = min(cost, time.perf_counter() - now)
                due = now + cost / _SHARE_OF_TIME

    def nearest(self, batch: int) -> Mark | None:
        """The last mark from which `batch` can be reached."""
        # A copy, since the reading thread may add one meanwhile.
        return max((mark for mark in self._marks.copy() if mark.batch <= batch), default=None)

    def forget_before(self, batch: int) -> None:
        marks = self._marks
        while len(marks) > 1 and marks[1].batch <= batch:
            marks.popleft()

    @contextlib.contextmanager
    def starting_from(self, mark: Mark) -> Iterator[None]:
        """For a pass that begins inside. Whoever offers a mark must check what comes of it."""
        self._offered = mark
        try:
            yield
        finally:
            self._offered = None
