"""Hugging Face's tables and streams as plans."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from kerax.data import plan
from kerax.data.batches import as_array
from kerax.data.plan import Pass, Plan

if TYPE_CHECKING:
    import datasets


def gatherer(table: datasets.Dataset) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    """What turns a batch of row numbers into a batch."""
    if table.format["type"] is None:
        table = table.with_format("numpy", columns=table.format["columns"])

    def gather(rows: np.ndarray) -> dict[str, np.ndarray]:
        columns = table[rows.tolist()].items()
        return {name: as_array(values, f"the column {name!r}") for name, values in columns}

    return gather


def stream(data: datasets.IterableDataset) -> Plan:
    def read(visit: Pass) -> datasets.IterableDataset:
        data.set_epoch(visit.rounds[1])
        return data

    return plan.streamed(read, batched=_was_batched(getattr(data, "_ex_iterable", None)))


def _was_batched(stage: object) -> bool:
    """`batch` leaves no public sign. Without the private one, the model's input shape decides."""
    function = getattr(stage, "function", None)
    name = getattr(getattr(function, "func", function), "__name__", "")
    if name.startswith("_batch"):
        return True
    inner = [getattr(stage, "ex_iterable", None), *getattr(stage, "ex_iterables", ())]
    return any(map(_was_batched, filter(None, inner)))
