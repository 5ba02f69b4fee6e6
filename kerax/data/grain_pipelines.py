"""Grain's pipelines as sources, which keep their position and whose slices keep their rows."""

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import math
import operator
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, TypeAlias

from kerax.data.plan import Pass, Plan
from kerax.data.request import Request, order_of
from kerax.data.source import Source
from kerax.data.stream_source import source_of
from kerax.data.trail import Trail

if TYPE_CHECKING:
    import grain

Stage: TypeAlias = "grain.MapDataset | grain.IterDataset"
Cursor: TypeAlias = "grain.DatasetIterator | grain.DataLoaderIterator"

# Grain gives an endless dataset the largest length, which batching and sharding then divide.
_ENDLESS = 2**40


def by_index(data: grain.MapDataset, request: Request) -> Source:
    pipeline, count = _stages_of(data), None if len(data) >= _ENDLESS else len(data)
    is_batched, has_gaps = _has_stage(pipeline, "Batch"), _has_stage(pipeline, "Filter")
    steady, trail = _with_steady_slices(data, request.shuffle), Trail()

    def open_at(visit: Pass, position: int) -> tuple[Iterator[object], Callable[[], str]]:
        # Past its length, a Grain dataset goes on into its next epoch, shuffled anew.
        offset = visit.rounds[1] * (count or 0)
        order = order_of(count, request.shuffle and not is_batched, visit, position)
        fetched = visit.owns(request.loading.parallel(lambda i: steady[offset + i], order, visit))

        def present() -> Iterator[object]:
            nonlocal position
            for item in fetched:
                position += 1
                if item is not None:
                    yield item

        return present(), lambda: str(position)

    def items(visit: Pass, start: int) -> Iterator[object]:
        if has_gaps:
            return trail.follow(lambda state: open_at(visit, int(state or 0)), start)
        return open_at(visit, start)[0]

    size = math.inf if count is None else None if has_gaps else count
    plan = Plan(items, size, batched=is_batched)
    return source_of(plan, request, trail=trail if has_gaps else None)


def in_sequence(data: grain.IterDataset | grain.DataLoader, request: Request) -> Source:
    # Grain shows these things only through private attributes, and we can do without each.
    inner = data if hasattr(data, "parents") else getattr(data, "_dataset", None)
    pipeline = _stages_of(inner) if hasattr(inner, "parents") else []
    sizes = (len(stage) for stage in pipeline if hasattr(stage, "__len__"))
    outer = itertools.takewhile(lambda stage: not hasattr(stage, "__len__"), pipeline)
    repeats = any(getattr(stage, "_num_epochs", 1) is None for stage in outer)
    is_endless = (repeats or next(sizes, 0) >= _ENDLESS) and not _has_stage(pipeline, "Limit")
    steady, trail = _with_steady_slices(data, request.shuffle) if inner is data else data, Trail()

    def read(start: int) -> Generator[object]:
        cursor = iter(steady)

        def open_at(state: str | None) -> tuple[Iterator[object], Callable[[], str | None]]:
            if state is not None:
                _restore(cursor, state, is_loader=inner is not data)
            return cursor, lambda: _state_of(cursor)

        closable = cursor if hasattr(cursor, "close") else getattr(cursor, "_iterator", None)
        try:
            yield from trail.follow(open_at, start)
        finally:
            getattr(closable, "close", lambda: None)()

    size, is_batched = math.inf if is_endless else None, _has_stage(pipeline, "Batch")
    plan = Plan(lambda visit, start: visit.owns(read(start)), size, batched=is_batched or None)
    return source_of(plan, request, trail=trail)


def _state_of(cursor: Cursor) -> str | None:
    # A stage of the user's may have no state, or one that is not JSON. It is then read again.
    with contextlib.suppress(Exception):
        state = cursor.get_state()
        is_text = isinstance(state, bytes)
        return state.decode() if is_text else json.dumps(state, default=operator.index)
    return None


def _restore(cursor: Cursor, text: str, is_loader: bool) -> None:
    state = json.loads(text)
    if is_loader:
        # A loader knows these two by their `repr`, which for most classes holds an address.
        own = json.loads(cursor.get_state())
        state |= {key: own[key] for key in ("data_source", "sampler") if key in own}
    cursor.set_state(json.dumps(state).encode() if is_loader else state)


def _stages_of(data: Stage) -> list[Stage]:
    return [data, *(stage for parent in data.parents for stage in _stages_of(parent))]


def _has_stage(pipeline: list[Stage], word: str) -> bool:
    return any(word in type(stage).__name__ for stage in pipeline)


def _with_steady_slices(data: Stage, reshuffles: bool) -> Stage:
    """In later epochs Grain would cut each slice from a new shuffle, and so from other rows."""
    pipeline = _stages_of(data)
    if not (_has_stage(pipeline, "Slice") and _has_stage(pipeline, "Shuffle")):
        return data
    if _has_stage([data], "Slice") and not _has_stage(pipeline, "Repeat"):
        steady = _in_first_order(data)
        return steady.shuffle(0) if reshuffles and len(data) else steady
    return _with_parents(data, [_with_steady_slices(each, reshuffles) for each in data.parents])


def _in_first_order(data: grain.MapDataset) -> grain.MapDataset:
    """Only the shuffles stay in their first epoch, so that `random_map` still draws anew."""
    import grain

    if not _has_stage(_stages_of(data), "Shuffle"):
        return data
    parents = [_in_first_order(parent) for parent in data.parents]
    if not _has_stage([data], "Shuffle"):
        return _with_parents(data, parents)
    count = len(data)
    numbers = grain.MapDataset.range(count)
    order = _with_parents(data, [numbers])
    return numbers.map_with_index(lambda i, at: parents[0][i - i % count + order[at]])


def _with_parents(stage: Stage, parents: list[Stage]) -> Stage:
    # Grain has no public way to do this.
    twin = copy.copy(stage)
    twin._parents = tuple(parents)
    return twin
