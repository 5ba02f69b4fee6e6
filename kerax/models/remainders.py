"""The digits that targets lose in float32, which travel beside each batch of a report."""

import contextlib
from collections.abc import Generator
from typing import NamedTuple

import jax
import numpy as np

from kerax.data.array_source import ArraySource
from kerax.data.batches import Batch, all_numbers, unpack_x_y_sample_weight
from kerax.data.source import Source
from kerax.data.stream_source import DerivedSource
from kerax.models import host_stage


class WithRemainders(NamedTuple):
    batch: Batch
    # Laid out as the targets are, or None if float32 holds every value of their types.
    remainders: Batch | None


def beside_batches(source: Source) -> Source:
    """The source, with each batch as a `WithRemainders`."""
    if isinstance(source, ArraySource) and jax.process_count() > 1:
        # Processes share out arrays in another way than streams.
        source.arrays = _with_remainders(source.arrays)  # type: ignore[assignment]
        return source
    return _Stream(source)


class _Stream(DerivedSource):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._source = source

    def batches(self, pass_index: int, start: int) -> Generator[WithRemainders]:
        self._source.seed = self.seed
        with contextlib.closing(self._source.batches(pass_index, start)) as batches:  # type: ignore[type-var]
            yield from map(_with_remainders, batches)


def _with_remainders(batch: Batch) -> WithRemainders:
    batch = all_numbers(batch)
    targets = unpack_x_y_sample_weight(host_stage.numbers_of(batch))[1]
    may_lose = any(map(_may_lose_digits, jax.tree.leaves(targets)))
    return WithRemainders(batch, jax.tree.map(_remainder, targets) if may_lose else None)


def _may_lose_digits(array: np.ndarray) -> bool:
    return array.dtype.kind in "iuf" and not np.can_cast(array.dtype, "float32")


@np.errstate(all="ignore")
def _remainder(array: np.ndarray) -> np.ndarray:
    if not _may_lose_digits(array):
        return np.zeros(array.shape, "float32")
    exact = np.asarray(array, "float64")
    return np.where(np.isfinite(exact), exact - exact.astype("float32"), 0).astype("float32")
