"""Batches from a generator or any other iterable."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from kerax.data.batches import as_arrays, count_rows, is_array_like
from kerax.data.source import Source


class IterableSource(Source):
    """An iterable whose items are batches. An iterator lasts for a single pass."""

    def __init__(self, iterable: Iterable[Any], argument: str) -> None:
        self._iterable, self._argument = iterable, argument
        self.can_restart = not isinstance(iterable, Iterator)
        self.steps = len(iterable) if isinstance(iterable, Sized) else None

    def batches(self, pass_index: int, start: int) -> Iterator[Any]:
        for batch in itertools.islice(self._iterable, start, None):
            is_parts = isinstance(batch, tuple) or (
                isinstance(batch, list) and not is_array_like(batch)
            )
            if is_parts:
                batch = tuple(as_arrays(part, self._argument) for part in batch)
            else:
                batch = as_arrays(batch, self._argument)
            count_rows(batch, f"Each batch of {self._argument}")
            yield batch
