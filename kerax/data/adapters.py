"""Other libraries' datasets as plans, recognised without importing those libraries."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import math
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from kerax.data import (
    batching,
    elements,
    grain_pipelines,
    hugging_face,
    plan,
    stages,
    tf_pipelines,
    tfds,
    workers,
)
from kerax.data.batches import is_array_like
from kerax.data.dataset import Dataset
from kerax.data.grain_pipelines import has_stage
from kerax.data.plan import Pass, Plan
from kerax.support import errors

# Grain gives an endless dataset the largest length, which batching and sharding then divide.
_ENDLESS = 2**40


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
        self, fetch: Callable[[int], Any], indices: Iterable[int], visit: Pass, own: Any = None
    ) -> Generator[Any]:
        """Fetches with these settings, or else with the attributes of `own`."""

        def setting(name: str, default: Any) -> Any:
            given = getattr(self, name)
            return getattr(own, name, default) if given is None else given

        def fetch_seeded(index: int) -> Any:
            # Forked workers would otherwise all draw the same numbers.
            workers.seed_globals(entropy, *visit.rounds, index)
            return fetch(index)

        count, depth = int(setting("workers", workers.AUTOTUNE)), setting("max_queue_size", 10)
        if count > 0 and setting("use_multiprocessing", False):
            entropy = np.random.randint(2**31)
            return workers.in_processes(fetch_seeded, indices, count, depth)
        return workers.in_threads(fetch, indices, count, depth)


class Stream(NamedTuple):
    plan: Plan
    # Pipelines are read ahead. Generators and loaders run where they would in a plain loop.
    reads_ahead: bool = True
    # Whether it is a table of samples, to be batched like arrays.
    is_table: bool = False
    # What turns a batch of indices into a batch.
    gather: Callable[[Any], Any] | None = None


def stream_of(data: Any, shuffle: bool, loading: Loading, argument: str) -> Stream:
    kinds = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(data).__mro__}
    if isinstance(data, Dataset):
        return Stream(data._plan)
    if isinstance(data, Mapping):
        raise TypeError(
            f"{argument} is a {type(data).__name__} of {list(data)} whose values are not all "
            f"arrays. If these are splits, pass one of them, as in {argument}['train']."
        )
    if ("tensorflow_datasets", "DatasetBuilder") in kinds:
        return Stream(tfds.default_split(data, loading.is_training), is_table=True)
    if ("tensorflow_datasets", "BaseDataSource") in kinds:
        keys = data.dataset_info.supervised_keys
        return Stream(tfds.examples(data, keys), is_table=True)
    if ("grain", "MapDataset") in kinds:
        return Stream(_grain_by_index(data, shuffle, loading))
    if kinds & {("grain", "IterDataset"), ("grain", "DataLoader")}:
        return Stream(_grain_in_sequence(data, shuffle))
    if ("datasets", "Dataset") in kinds:
        rows = plan.rows_of(np.arange(len(data)), "The dataset")
        return Stream(rows, is_table=True, gather=hugging_face.gatherer(data))
    if ("datasets", "IterableDataset") in kinds:
        rows = hugging_face.stream(data)
        return Stream(rows, is_table=not rows.batched)
    if ("tensorflow", "DatasetV2") in kinds:
        size = int(data.cardinality())
        size_or_unknown = {-1: math.inf, -2: None}.get(size, size)
        return Stream(plan.streamed(lambda _: data.as_numpy_iterator(), size_or_unknown), False)
    if ("torch", "Dataset") in kinds and ("torch", "IterableDataset") not in kinds:
        rows = plan.records(lambda i: elements.own_copy(_tuple_if_parts(data[int(i)])), len(data))
        return Stream(rows, is_table=True)
    if hasattr(data, "on_epoch_end") and hasattr(data, "__getitem__"):
        return Stream(_batches_by_index(data, shuffle, loading), False)
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise TypeError(f"{argument} must be arrays, a dataset or a generator, got {data!r:.200}.")
    # A generator may refill its buffer while batches that were read ahead are waiting.
    items = (lambda _: map(copy.deepcopy, data)) if loading.workers else (lambda _: data)
    return Stream(plan.streamed(items, _length(data)), False)


def reshuffles(data: object) -> bool:
    """Whether each reading of `data` gives its rows in another order."""
    if isinstance(data, Dataset):
        return data._lineage.reshuffles
    has_own_shuffle = getattr(data, "shuffle", None) is True
    is_sampled = "Random" in type(getattr(data, "sampler", None)).__name__
    return has_own_shuffle or is_sampled or tf_pipelines.reshuffles(data)


def _length(data: Any) -> int | None:
    try:
        return len(data)
    except (TypeError, NotImplementedError):
        return None


def _tuple_if_parts(item: Any) -> Any:
    return tuple(item) if isinstance(item, list) and not is_array_like(item) else item


def _batches_by_index(data: Any, shuffle: bool, loading: Loading) -> Plan:
    """A `PyDataset`, ours or Keras's, or a Keras 2 `Sequence`."""

    def count() -> int | None:
        return _length(data) if hasattr(data, "__len__") else data.num_batches

    def fetch(index: int) -> Any:
        try:
            return data[index]
        except StopIteration as error:
            raise elements.stopped(f"Batch {index} of {type(data).__name__}") from error
        except Exception as error:
            error.add_note(f"This happened in batch {index} of {type(data).__name__}.")
            raise

    def items(visit: Pass, start: int) -> Iterator[Any]:
        getattr(data, "on_epoch_begin", lambda: None)()
        order = _order(count(), shuffle, visit, start)
        settings = data if hasattr(data, "workers") else Loading(1, False, 10)
        with (
            contextlib.suppress(GeneratorExit),
            contextlib.closing(loading.parallel(fetch, order, visit, settings)) as batches,
        ):
            yield from batches
        data.on_epoch_end()

    return Plan(items, math.inf if count() is None else count(), batched=True)


def _order(count: int | None, shuffle: bool, visit: Pass, start: int) -> Iterable[int]:
    if count is None:
        return itertools.count(start)
    if not shuffle:
        return range(start, count)
    return map(int, np.random.default_rng(visit.rounds).permutation(count)[start:])


def _grain_by_index(data: Any, shuffle: bool, loading: Loading) -> Plan:
    pipeline, count = grain_pipelines.stages_of(data), None if len(data) >= _ENDLESS else len(data)
    is_batched, has_gaps = has_stage(pipeline, "Batch"), has_stage(pipeline, "Filter")
    data = grain_pipelines.with_steady_slices(data, shuffle)

    def items(visit: Pass, start: int) -> Iterator[Any]:
        # Past its length, a Grain dataset goes on into its next epoch, shuffled anew.
        offset = visit.rounds[1] * (count or 0)
        order = _order(count, shuffle and not is_batched, visit, 0 if has_gaps else start)
        fetched = visit.owns(loading.parallel(lambda index: data[offset + index], order, visit))
        present = (item for item in fetched if item is not None)
        return itertools.islice(present, start if has_gaps else 0, None)

    return Plan(
        items, math.inf if count is None else None if has_gaps else count, batched=is_batched
    )


def _grain_in_sequence(data: Any, shuffle: bool) -> Plan:
    # Grain shows these things only through private attributes, and we can do without each.
    inner = data if hasattr(data, "parents") else getattr(data, "_dataset", None)
    pipeline = grain_pipelines.stages_of(inner) if hasattr(inner, "parents") else []
    sizes = (len(stage) for stage in pipeline if hasattr(stage, "__len__"))
    outer = itertools.takewhile(lambda stage: not hasattr(stage, "__len__"), pipeline)
    repeats = any(getattr(stage, "_num_epochs", 1) is None for stage in outer)
    is_endless = (repeats or next(sizes, 0) >= _ENDLESS) and not has_stage(pipeline, "Limit")

    if inner is data:
        data = grain_pipelines.with_steady_slices(data, shuffle)

    def read(_: Pass) -> Generator[Any]:
        iterator = iter(data)
        closable = iterator if hasattr(iterator, "close") else getattr(iterator, "_iterator", None)
        try:
            yield from iterator
        finally:
            getattr(closable, "close", lambda: None)()

    size, is_batched = math.inf if is_endless else None, has_stage(pipeline, "Batch")
    return plan.streamed(lambda visit: visit.owns(read(visit)), size, is_batched or None)


def in_batches(stream: Stream, batch_size: int, shuffle: bool) -> Plan:
    """Batches a stream of samples, shuffled if they can be read in any order."""
    rows = stream.plan
    if rows.fetch is None:
        samples = rows

        def items(visit: Pass, start: int) -> Iterator[Any]:
            return (elements.own_copy(_tuple_if_parts(x)) for x in samples.read(visit, start))

        rows = Plan(items, rows.size)
    elif shuffle and rows.size != math.inf:
        rows = stages.shuffled(rows, sys.maxsize, None, True)
    batches = batching.batched(rows, batch_size, False)
    return stages.mapped(batches, stream.gather, 1) if stream.gather else batches
