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
    import grain

    pipeline = stages_of(data)
    if not (has_stage(pipeline, "Slice") and has_stage(pipeline, "Shuffle")):
        return data
    if has_stage([data], "Slice") and not has_stage(pipeline, "Repeat"):
        steady = grain.MapDataset.source(data)
        return steady.shuffle(0) if reshuffles and len(data) else steady
    # Grain has no public way to give a stage other parents.
    twin = copy.copy(data)
    twin._parents = tuple(with_steady_slices(parent, reshuffles) for parent in data.parents)
    return twin
