"""How a model asks for a stream to be read: in which batches and order, and on which workers."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from kerax.data import workers
from kerax.data.plan import Pass
from kerax.support import errors

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Loading:
    """How a model wants a stream read. None leaves a setting to the data."""

    workers: int | None = None
    use_multiprocessing: bool | None = None
    max_queue_size: int | None = None
    is_training: bool = False

    def __post_init__(self) -> None:
        for name, minimum in {"workers": 0, "max_queue_size": 1}.items():
            if getattr(self, name) is not None:
                errors.whole_number(name, getattr(self, name), minimum)

    def parallel(
        self, fetch: Callable[[int], T], indices: Iterable[int], visit: Pass, own: object = None
    ) -> Generator[T]:
        """Fetches with these settings, or else with the attributes of `own`."""

        def setting(name: str, default: int) -> int:
            given = getattr(self, name)
            return getattr(own, name, default) if given is None else given

        def fetch_seeded(index: int) -> T:
            # Forked workers would otherwise all draw the same numbers.
            workers.seed_globals(entropy, *visit.rounds, index)
            return fetch(index)

        count, depth = int(setting("workers", workers.AUTOTUNE)), setting("max_queue_size", 10)
        if count > 0 and setting("use_multiprocessing", False):
            entropy = np.random.randint(2**31)
            return workers.in_processes(fetch_seeded, indices, count, depth)
        return workers.in_threads(fetch, indices, count, depth)


class Request(NamedTuple):
    """What the caller asks of the data. `argument` is what errors call it."""

    argument: str
    shuffle: bool
    loading: Loading
    batch_size: int | None
    # The argument that gave `batch_size`. Without one, that is only for data not yet batched.
    size_argument: str | None
    # Those of one sample's inputs, where the model knows them.
    shapes: tuple[tuple[int | None, ...], ...]


def order_of(count: int | None, shuffle: bool, visit: Pass, start: int) -> Iterable[int]:
    """The indices of a pass over `count` elements, or over endless ones, from position `start`."""
    if count is None:
        return itertools.count(start)
    if not shuffle:
        return range(start, count)
    return map(int, np.random.default_rng(visit.rounds).permutation(count)[start:])
