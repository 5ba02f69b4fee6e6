"""Making one global batch a step out of what several processes read."""

from __future__ import annotations

import copy
import dataclasses
import zlib
from collections.abc import Generator
from typing import Any

import jax
import numpy as np

from kerax.core.placement import Placement
from kerax.data.array_source import ArraySource
from kerax.data.batches import count_rows, narrowed
from kerax.data.source import Block, CapacityOf, Reader, Source
from kerax.support import errors, processes
from kerax.support.types import Tensor

_ROWS_COMPARED = 256


@dataclasses.dataclass
class SharedBlock(Block):
    """One global batch. `own_rows` are those that this process was given."""

    own_rows: slice = dataclasses.field(default_factory=lambda: slice(None))


class Shares:
    """Opens a source in step with the other processes.

    Either all hold the same data and each takes its part of a batch, or each holds its own share
    and their batches are joined. A share that has ended adds no rows until all have.
    """

    def __init__(self, source: Source, placement: Placement) -> None:
        self._source, self._placement = source, placement
        self._is_same: bool | None = None if placement.splits_data else False
        self._no_rows: Any = None
        source.seed = int(processes.from_first(np.int32(source.seed)))
        for order in source.orders:
            rounds, place = order.draw
            if order.is_split and rounds:
                order.draw = tuple(processes.from_first(np.array(rounds, "int32")).tolist()), place
        if isinstance(source, ArraySource):
            self._settle(processes.gather(_checksum(source.arrays)))
            if not self._is_same and source.steps != 1:
                count, index = jax.process_count(), jax.process_index()
                source.batch_size = max(1, len(range(index, source.batch_size, count)))
                source.steps = -(-source.rows // source.batch_size)

    def _settle(self, checksums: np.ndarray) -> None:
        is_same = len(set(checksums)) == 1
        if self._is_same and not is_same:
            raise ValueError(
                "The processes began with the same batches and now have different ones. Give them "
                "the same data, or set DataParallel(auto_shard_dataset=False) for shares."
            )
        if self._is_same is None:
            self._is_same = is_same
            if not is_same:
                errors.warn(
                    "The processes were given different data, so each is taken as that process's "
                    "share. Set DataParallel(auto_shard_dataset=False) if that is meant. If it is "
                    "the same data in another order, seed the shuffle, or each row counts twice."
                )

    def open(self, pass_index: int, start: int) -> Reader:
        is_gathered = self._is_same and isinstance(self._source, ArraySource)
        return _Blocks((self._own_rows if is_gathered else self._in_step)(pass_index, start))

    def _own_rows(self, pass_index: int, start: int) -> Generator[Block]:
        """Reads no rows of the arrays but those for this process's devices."""
        order: Any = copy.copy(self._source)
        arrays, order.arrays = order.arrays, np.arange(order.rows)
        for rows in order.batches(pass_index, start):

            def spread(array: Any, rows: np.ndarray = rows) -> Tensor:
                shape, sharding = (len(rows), *array.shape[1:]), self._sharding(len(rows))

                def shard(place: Any) -> Any:
                    return narrowed(np.asarray(array[rows[place[0]]]))

                return jax.make_array_from_callback(shape, sharding, shard)

            yield SharedBlock(jax.tree.map(spread, arrays), 1, 1)

    def _sharding(self, rows: int) -> jax.sharding.NamedSharding:
        return self._placement.sharding_of_rows(rows)

    def _in_step(self, pass_index: int, start: int) -> Generator[Block]:
        reader = self._source.open(pass_index, start)
        try:
            while True:
                block = reader.read(0, lambda batch: 1)
                batch = jax.tree.map(np.asarray, block.arrays) if block else self._empty_batch()
                self._no_rows = jax.tree.map(lambda array: array[:0], batch)
                rows = count_rows(batch) if block else 0
                own = np.array([rows, _checksum(self._no_rows), _checksum(batch)], "uint32")
                counts, layouts, checksums = processes.gather(own).T
                if not counts.any():
                    return
                if len(set(layouts)) > 1:
                    raise ValueError(
                        "The processes' batches differ in shape or dtype beyond their rows, or a "
                        "share is empty. Pad to one length, and give every process some data."
                    )
                self._settle(checksums)
                yield self._joined(batch, counts.astype(int))
        finally:
            reader.close()

    def _empty_batch(self) -> Any:
        """No rows, in the form of this share's batches, even when resuming past its end."""
        if self._no_rows is None and self._source.can_restart:
            reader = self._source.open(0, 0)
            block = reader.read(0, lambda batch: 1)
            reader.close()
            return block and jax.tree.map(lambda array: np.asarray(array)[:0], block.arrays)
        return self._no_rows

    def _joined(self, batch: object, counts: np.ndarray) -> Block:
        index, total = jax.process_index(), int(counts[0] if self._is_same else counts.sum())
        first, sharding = 0 if self._is_same else int(counts[:index].sum()), self._sharding(total)
        own_rows = slice(first, first + counts[index])
        if not self._is_same and not _is_where_needed(sharding, counts):
            batch, first = jax.tree.map(lambda array: _all_rows(array, counts), batch), 0

        def spread(array: np.ndarray) -> Tensor:
            def shard(place: Any) -> np.ndarray:
                start, stop, _ = place[0].indices(total)
                return array[start - first : stop - first].copy()

            return jax.make_array_from_callback((total, *array.shape[1:]), sharding, shard)

        return SharedBlock(jax.tree.map(spread, batch), 1, 1, own_rows=own_rows)


@dataclasses.dataclass
class _Blocks:
    blocks: Generator[Block]

    def read(self, limit: int, capacity_of: CapacityOf) -> Block | None:
        return next(self.blocks, None)

    def close(self) -> None:
        self.blocks.close()


def _checksum(batch: object) -> np.uint32:
    checksum = 0
    for array in jax.tree.leaves(batch):
        sample = np.asarray(array[:: len(array) // _ROWS_COMPARED + 1])
        content = repr(sample.tolist()).encode() if sample.dtype.hasobject else sample.tobytes()
        checksum = zlib.crc32(f"{array.shape}{array.dtype}".encode() + content, checksum)
    return np.uint32(checksum)


def _is_where_needed(sharding: Any, counts: np.ndarray) -> bool:
    """Whether every device's rows were read by its own process."""
    total, ends = int(counts.sum()), np.cumsum(counts)
    for device, (rows,) in sharding.devices_indices_map((total,)).items():
        (start, stop, _), end = rows.indices(total), ends[device.process_index]
        if start < end - counts[device.process_index] or stop > end:
            return False
    return True


def _all_rows(array: np.ndarray, counts: np.ndarray) -> np.ndarray:
    padded = np.zeros((counts.max(), *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    parts = processes.gather(padded)
    return np.concatenate([part[:count] for part, count in zip(parts, counts, strict=True)])
