"""`PyDataset`: batches that the user's code makes by index."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from kerax.support import errors


class PyDataset:
    """Subclasses write `__getitem__`, which returns a whole batch, and `__len__`.

    With several `workers`, batches are made on threads, or with `use_multiprocessing` in
    processes, up to `max_queue_size` ahead.
    """

    # Keras 2's `Sequence` had no constructor to call.
    workers, use_multiprocessing, max_queue_size = 1, False, 10

    def __init__(
        self, workers: int = 1, use_multiprocessing: bool = False, max_queue_size: int = 10
    ) -> None:
        self.workers = errors.whole_number("workers", workers, 0)
        self.use_multiprocessing = use_multiprocessing
        self.max_queue_size = errors.whole_number("max_queue_size", max_queue_size)

    def __getitem__(self, index: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__(self, index).")

    @property
    def num_batches(self) -> int | None:
        """The number of batches in a pass: `len(self)`, or None if there is no end."""
        return len(self) if hasattr(self, "__len__") else None  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        count = self.num_batches
        return (self[index] for index in (itertools.count() if count is None else range(count)))

    def on_epoch_begin(self) -> None:
        """Called before each pass over the data."""

    def on_epoch_end(self) -> None:
        """Called after each pass over the data, which is the time to reshuffle."""
