"""`Source`: batches that can be read in passes, and stacked into blocks for fused steps."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import jax
import numpy as np

from kerax.core import tensors
from kerax.data.batches import all_numbers, narrowed

# How many batches like the given one the engine wants in a block.
CapacityOf = Callable[[Any], int]

# A slow source hands over what it has after this long, so that the device is not left waiting.
_MAX_SECONDS_PER_BLOCK = 0.05


@dataclasses.dataclass
class Block:
    """`count` batches of one shape, stacked along a new axis of length `capacity`.

    The fixed length lets one compiled loop serve any count. With capacity 1 there is no new axis.
    """

    arrays: Any
    count: int
    capacity: int
    # What the engine has prepared for running this block.
    staged: Any = None


class Reader(Protocol):
    """One pass over a source."""

    def read(self, limit: int, capacity_of: CapacityOf) -> Block | None:
        """The next batches, or None at the end.

        A stream reads no more than `limit` of them, and 0 asks it for one batch on its own.
        """

    def close(self) -> None: ...


class Source:
    """Subclasses write `batches`. A pass's order depends only on `seed` and the pass's index."""

    steps: int | None = None
    is_endless = False
    can_restart = True
    seed = 0

    def batches(self, pass_index: int, start: int) -> Iterator[Any]:
        """One pass from batch number `start`, as structures of arrays."""
        raise NotImplementedError

    def open(self, pass_index: int, start: int) -> Reader:
        return StackingReader(self.batches(pass_index, start))


class StackingReader:
    """Copies a stream's batches into blocks."""

    def __init__(self, batches: Iterator[Any]) -> None:
        self._batches = batches
        self._held_back: Any = None
        self._failure: BaseException | None = None

    def _next(self) -> Any:
        if self._failure:
            raise self._failure
        held_back, self._held_back = self._held_back, None
        return next(self._batches, None) if held_back is None else held_back

    def read(self, limit: int, capacity_of: CapacityOf) -> Block | None:
        first = self._next()
        if first is None:
            return None
        arrays, structure = tensors.flatten(first)
        on_host = all(isinstance(array, np.ndarray) for array in arrays)
        if any(array.dtype.kind in "OSUTM" for array in arrays):
            first = all_numbers(first)
        capacity = capacity_of(jax.tree.map(narrowed, first)) if on_host and limit else 1
        if capacity == 1:
            return Block(jax.tree.map(lambda x: narrowed(_own_copy(x)), first), 1, 1)
        layout = [(array.shape, array.dtype) for array in arrays]
        stacks = [np.zeros((capacity, *shape), dtype) for shape, dtype in layout]
        count, deadline = 0, time.monotonic() + _MAX_SECONDS_PER_BLOCK
        while True:
            for stack, array in zip(stacks, arrays, strict=True):
                stack[count] = array
            count += 1
            if count == min(limit, capacity) or time.monotonic() > deadline:
                break
            try:
                batch = self._next()
            except BaseException as failure:
                # The batches before the failure are trained on, as they would be unfused.
                self._failure = failure
                break
            arrays, its_structure = jax.tree.flatten(batch)
            if structure != its_structure or [(x.shape, x.dtype) for x in arrays] != layout:
                self._held_back = batch
                break
        return Block(jax.tree.unflatten(structure, map(narrowed, stacks)), count, capacity)

    def close(self) -> None:
        getattr(self._batches, "close", lambda: None)()


def _own_copy(array: Any) -> Any:
    # A generator may refill its buffer while the device is still reading it.
    return array.copy() if isinstance(array, np.ndarray) else array
