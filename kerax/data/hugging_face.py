"""Hugging Face's tables and streams as sources."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from kerax.data import plan
from kerax.data.batches import as_array
from kerax.data.plan import Pass
from kerax.data.request import Request
from kerax.data.source import Source
from kerax.data.stream_source import source_of

if TYPE_CHECKING:
    import datasets


def of_table(table: datasets.Dataset, request: Request) -> Source:
    if table.format["type"] is None:
        table = table.with_format("numpy", columns=table.format["columns"])

    def gather(rows: np.ndarray) -> dict[str, np.ndarray]:
        columns = table[rows.tolist()].items()
        return {name: as_array(values, f"the column {name!r}") for name, values in columns}

    numbers = plan.rows_of(np.arange(len(table)), "The dataset")
    return source_of(numbers, request, is_table=True, gather=gather)


def of_iterable(data: datasets.IterableDataset, request: Request) -> Source:
    def read(visit: Pass) -> datasets.IterableDataset:
        data.set_epoch(visit.rounds[1])
        return data

    is_batched = _was_batched(getattr(data, "_ex_iterable", None))
    return source_of(plan.streamed(read, batched=is_batched), request, is_table=not is_batched)


def _was_batched(stage: object) -> bool:
    """`batch` leaves no public sign. Without the private one, the model's input shape decides."""
    function = getattr(stage, "function", None)
    name = getattr(getattr(function, "func", function), "__name__", "")
    if name.startswith("_batch"):
        return True
    inner = [getattr(stage, "ex_iterable", None), *getattr(stage, "ex_iterables", ())]
    return any(map(_was_batched, filter(None, inner)))
