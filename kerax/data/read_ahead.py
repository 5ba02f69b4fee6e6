"""Reading batches on another thread, never past those that the engine has asked for."""

from __future__ import annotations

import collections
import concurrent.futures
import time
from collections.abc import Generator
from typing import Any

import jax

from kerax.data.source import Block, CapacityOf, StackingReader

# Batches cross threads in chunks, since each crossing costs as much as a small training step.
_MAX_CHUNK_SECONDS = 0.05
_MAX_CHUNK_BYTES = 2**22


class ReadAhead(StackingReader):
    """Stopping at the engine's limit keeps a stream in step with epochs and batch callbacks."""

    def __init__(self, batches: Generator[Any], max_chunk: int) -> None:
        super().__init__(self._chunked())
        self._unread, self._max_chunk, self._allowed = batches, max_chunk, 0
        self._pool = concurrent.futures.ThreadPoolExecutor(1, "kerax-data")

    def read(self, limit: int, capacity_of: CapacityOf) -> Block | None:
        self._allowed = limit - (self._held_back is not None)
        return super().read(limit, capacity_of)

    def _chunked(self) -> Generator[Any]:
        ready: collections.deque[Any] = collections.deque()
        coming = None
        while True:
            if not ready:
                wanted = max(self._allowed, 1)
                chunk, ending = (coming or self._pool.submit(self._chunk, wanted)).result()
                ready.extend(chunk)
                if ending:
                    yield from ready
                    if isinstance(ending, StopIteration):
                        return
                    raise ending
                wanted = self._allowed - len(ready)
                coming = self._pool.submit(self._chunk, wanted) if wanted > 0 else None
            self._allowed -= 1
            yield ready.popleft()

    def _chunk(self, wanted: int) -> tuple[list[Any], BaseException | None]:
        deadline = time.monotonic() + _MAX_CHUNK_SECONDS
        chunk: list[Any] = []
        try:
            chunk.append(next(self._unread))
            size = sum(array.nbytes for array in jax.tree.leaves(chunk))
            wanted = min(wanted, self._max_chunk, _MAX_CHUNK_BYTES // max(size, 1))
            while len(chunk) < wanted and time.monotonic() < deadline:
                chunk.append(next(self._unread))
        except BaseException as ending:
            return chunk, ending
        return chunk, None

    def close(self) -> None:
        super().close()
        self._pool.shutdown(cancel_futures=True)
        self._unread.close()
