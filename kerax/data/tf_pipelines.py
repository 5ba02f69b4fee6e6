"""A `tf.data.Dataset` as a source. What it was made from shows only in private attributes."""

import functools
import math
from collections.abc import Iterator
from typing import Protocol, SupportsInt

import numpy as np

from kerax.data import plan
from kerax.data.request import Request
from kerax.data.source import Source
from kerax.data.stream_source import source_of

_CUTS = ("TakeDataset", "SkipDataset", "ShardDataset")


class Pipeline(Protocol):
    def cardinality(self) -> SupportsInt: ...

    def as_numpy_iterator(self) -> Iterator[object]: ...


def of_pipeline(data: Pipeline, request: Request) -> Source:
    size = int(data.cardinality())
    size_or_unknown = {-1: math.inf, -2: None}.get(size, size)
    stream = plan.streamed(lambda _: data.as_numpy_iterator(), size_or_unknown)
    source = source_of(stream, request, reads_ahead=False)
    source.reshuffles, source.cut_shuffles = _reshuffles(data), _cut_shuffles(data)
    source.origins = functools.partial(_origins, data)
    return source


def _kind(stage: object) -> str:
    return type(stage).__name__.lstrip("_")


def _inputs(stage: object) -> list[object]:
    is_tensorflows = type(stage).__module__.startswith("tensorflow")
    return getattr(stage, "_inputs", list)() if is_tensorflows else []


def _origins(dataset: object) -> Iterator[list[np.ndarray]]:
    if _kind(dataset) == "TensorSliceDataset":
        tensors = getattr(dataset, "_tensors", [])
        if tensors and all(tensor.dtype.name not in ("variant", "resource") for tensor in tensors):
            yield [np.asarray(tensor) for tensor in tensors]
    for stage in _inputs(dataset):
        yield from _origins(stage)


def _is_redrawn(stage: object) -> bool:
    return _kind(stage) == "ShuffleDataset" and getattr(stage, "_reshuffle_each_iteration", False)


def _reshuffles(dataset: object) -> bool:
    is_cached = _kind(dataset) == "CacheDataset"
    return not is_cached and (_is_redrawn(dataset) or any(map(_reshuffles, _inputs(dataset))))


def _cut_shuffles(dataset: object, cuts: frozenset[str] = frozenset()) -> dict[int, frozenset[str]]:
    """Each shuffle that is drawn anew for a cut, with the kinds of those cuts."""
    kind, found = _kind(dataset), dict[int, frozenset[str]]()
    if cuts and _is_redrawn(dataset):
        found[id(dataset)] = cuts
    # `enumerate` is a zip with a range.
    is_cut = kind in _CUTS or (
        kind == "FilterDataset" and _kind(_inputs(dataset)[0]) == "ZipDataset"
    )
    if not (cuts and kind in ("CacheDataset", "RepeatDataset")):
        for stage in _inputs(dataset):
            found |= _cut_shuffles(stage, cuts | {kind} if is_cut else cuts)
    return found
