"""Looking into a Grain pipeline, and keeping the slices of a shuffled one apart."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import grain

Stage: TypeAlias = "grain.MapDataset | grain.IterDataset"


def stages_of(data: Stage) -> list[Stage]:
    return [data, *(stage for parent in data.parents for stage in stages_of(parent))]


def has_stage(pipeline: list[Stage], word: str) -> bool:
    return any(word in type(stage).__name__ for stage in pipeline)


def with_steady_slices(data: Stage, reshuffles: bool) -> Stage:
    """In later epochs Grain would cut each slice from a new shuffle, and so from other rows."""
    pipeline = stages_of(data)
    if not (has_stage(pipeline, "Slice") and has_stage(pipeline, "Shuffle")):
        return data
    if has_stage([data], "Slice") and not has_stage(pipeline, "Repeat"):
        steady = _in_first_order(data)
        return steady.shuffle(0) if reshuffles and len(data) else steady
    return _with_parents(data, [with_steady_slices(each, reshuffles) for each in data.parents])


def _in_first_order(data: grain.MapDataset) -> grain.MapDataset:
    """Only the shuffles stay in their first epoch, so that `random_map` still draws anew."""
    import grain

    if not has_stage(stages_of(data), "Shuffle"):
        return data
    parents = [_in_first_order(parent) for parent in data.parents]
    if not has_stage([data], "Shuffle"):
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
