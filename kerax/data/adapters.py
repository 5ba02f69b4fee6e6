"""Sources of what Python's own protocols read: iterables, and samples or batches by index."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Iterable, Iterator, Sized
from typing import Protocol

from kerax.data import elements, plan
from kerax.data.batches import as_batch, has_rows, tuple_if_parts
from kerax.data.plan import Pass, Plan
from kerax.data.request import Loading, Request, order_of
from kerax.data.source import Source
from kerax.data.stream_source import source_of


class Table(Protocol):
    """Samples by index, as in a PyTorch `Dataset`."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> object: ...


class Batches(Protocol):
    """A `PyDataset`, ours or Keras's, or a Keras 2 `Sequence`."""

    @property
    def num_batches(self) -> int | None: ...

    def __getitem__(self, index: int, /) -> object: ...

    def on_epoch_end(self) -> None: ...


def of_iterable(data: Iterable[object], request: Request) -> Source:
    def items(_: Pass) -> Iterable[object]:
        # A generator may refill its buffer while batches that were read ahead are waiting.
        return map(copy.deepcopy, data) if request.loading.workers else data

    def origins() -> Iterator[object]:
        batches = (as_batch(item, "x") for item in data) if isinstance(data, list) else ()
        return filter(has_rows, batches)

    # It runs on the calling thread, as it would in a plain loop.
    stream, can_restart = plan.streamed(items, _length(data)), not isinstance(data, Iterator)
    source = source_of(stream, request, reads_ahead=False, can_restart=can_restart)
    source.reshuffles, source.origins = _shuffles_itself(data), origins
    return source


def of_table(data: Table, request: Request) -> Source:
    rows = plan.records(lambda i: elements.own_copy(tuple_if_parts(data[int(i)])), len(data))
    source = source_of(rows, request, is_table=True)
    source.reshuffles = _shuffles_itself(data)
    return source


def of_batches(data: Batches, request: Request) -> Source:
    def count() -> int | None:
        return _length(data) if hasattr(data, "__len__") else data.num_batches

    def fetch(index: int) -> object:
        try:
            return data[index]
        except StopIteration as error:
            raise elements.stopped(f"Batch {index} of {type(data).__name__}") from error
        except Exception as error:
            error.add_note(f"This happened in batch {index} of {type(data).__name__}.")
            raise

    def items(visit: Pass, start: int) -> Iterator[object]:
        getattr(data, "on_epoch_begin", lambda: None)()
        order = order_of(count(), request.shuffle, visit, start)
        settings = data if hasattr(data, "workers") else Loading(1, False, 10)
        with (
            contextlib.suppress(GeneratorExit),
            contextlib.closing(request.loading.parallel(fetch, order, visit, settings)) as batches,
        ):
            yield from batches
        data.on_epoch_end()

    batches = Plan(items, math.inf if count() is None else count(), batched=True)
    source = source_of(batches, request, reads_ahead=False)
    source.reshuffles = _shuffles_itself(data)
    return source


def _shuffles_itself(data: object) -> bool:
    is_sampled = "Random" in type(getattr(data, "sampler", None)).__name__
    return getattr(data, "shuffle", None) is True or is_sampled


def _length(data: object) -> int | None:
    try:
        return len(data) if isinstance(data, Sized) else None
    except (TypeError, NotImplementedError):
        return None
