"""Reading batches on another thread, never past those that the engine has asked for."""

from __future__ import annotations

import collections
import queue
import threading
import time
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import jax

from kerax.data import workers
from kerax.data.source import Block, CapacityOf, StackingReader

# Batches cross threads in chunks, since each crossing costs as much as a small training step.
_MAX_CHUNK_SECONDS = 0.05
_MAX_CHUNK_BYTES = 2**22


class _Chunk(NamedTuple):
    batches: list[Any]
    ending: BaseException | None = None
    # Set if the thread waits, in the middle of the next batch, for these to be run by it.
    run: Callable[[Block], None] | None = None


class ReadAhead(StackingReader):
    """Stopping at the engine's limit keeps a stream in step with epochs and batch callbacks."""

    def __init__(self, batches: Generator[Any], max_chunk: int) -> None:
        super().__init__(self._chunked())
        self._unread, self._max_chunk, self._allowed = batches, max_chunk, 0
        self._pool = workers.thread_pool(1, draws_aside=False)
        self._chunks: queue.SimpleQueue[_Chunk] = queue.SimpleQueue()
        self._go_on = threading.Semaphore(0)
        self._thread: int | None = None
        self._gathered: list[Any] = []
        self._has_waited = self._is_closed = False

    def read(self, limit: int, capacity_of: CapacityOf) -> Block | None:
        self._allowed = limit - (self._held_back is not None)
        return super().read(limit, capacity_of)

    def catch_up(self, run: Callable[[Block], None]) -> None:
        if threading.get_ident() != self._thread:
            if workers.is_reading_thread():
                # A stage that has a buffer of its own must not fall behind by ours as well.
                self._max_chunk = 1
            super().catch_up(run)
        elif not (self._has_waited or self._is_closed):
            self._has_waited = True
            self._hand_over(run=run)
            self._go_on.acquire()

    def _chunked(self) -> Generator[Any]:
        ready: collections.deque[Any] = collections.deque()
        # One batch comes alone, so that the engine knows what to watch before more are read.
        self._pool.submit(self._gather, 1)
        is_first, is_coming = True, True
        while True:
            if not is_coming:
                self._pool.submit(self._gather, max(self._allowed, 1))
            batches, ending, run = self._chunks.get()
            ready.extend(batches)
            wanted = self._allowed - len(ready)
            if is_coming := wanted > 0 and not (is_first or ending or run):
                self._pool.submit(self._gather, wanted)
            while ready:
                self._allowed -= 1
                yield ready.popleft()
            if isinstance(ending, StopIteration):
                return
            if ending:
                raise ending
            if run:
                super().catch_up(run)
                self._go_on.release()
                is_coming = True
            else:
                is_first = False

    def _gather(self, wanted: int) -> None:
        self._thread, deadline = threading.get_ident(), time.monotonic() + _MAX_CHUNK_SECONDS
        count = 0
        try:
            while not count or (
                count < min(wanted, self._max_chunk) and time.monotonic() < deadline
            ):
                self._has_waited = False
                batch = next(self._unread)
                self._gathered.append(batch)
                if not count:
                    size = max(sum(array.nbytes for array in jax.tree.leaves(batch)), 1)
                    wanted = min(wanted, _MAX_CHUNK_BYTES // size)
                count += 1
        except BaseException as ending:
            return self._hand_over(ending)
        self._hand_over()

    def _hand_over(
        self, ending: BaseException | None = None, run: Callable[[Block], None] | None = None
    ) -> None:
        batches, self._gathered = self._gathered, []
        self._chunks.put(_Chunk(batches, ending, run))

    def close(self) -> None:
        self._is_closed = True
        self._go_on.release()
        super().close()
        self._pool.shutdown(cancel_futures=True)
        self._unread.close()
