"""A number that tells one set of rows from another, in whatever order they lie."""

import os
import zlib
from collections.abc import Iterable

import jax
import numpy as np

from kerax.data.batches import Array

_VALUES_AT_ONCE = 2**20


def of_rows(tables: Iterable[object]) -> int:
    """Each table is a structure of arrays that have the same number of rows."""
    total = 0
    for table in tables:
        arrays = jax.tree.leaves(table)
        rows = len(arrays[0])
        step = max(1, _VALUES_AT_ONCE * rows // max(sum(array.size for array in arrays), 1))
        for start in range(0, rows, step):
            hashes = np.zeros(1, "uint64")
            for array in arrays:
                hashes = _mixed(hashes + _row_hashes(array[start : start + step]))
            total += int(hashes.sum())
    return total % 2**63


def _row_hashes(rows: Array) -> np.ndarray:
    rows = np.ascontiguousarray(rows)
    if rows.dtype.kind in "OSUT":
        flat = rows.reshape(len(rows), -1).tolist()
        return np.array(
            [zlib.crc32(",".join(map(_text_of, row)).encode()) for row in flat], "uint64"
        )
    words = rows.reshape(len(rows), -1).view(f"uint{8 * min(rows.itemsize, 4)}")
    return words @ (_mixed(np.arange(1, words.shape[1] + 1, dtype="uint64")) | np.uint64(1))


def _text_of(value: object) -> str:
    """A file is known by its name, since a job that starts again may find it in another place."""
    if isinstance(value, str | bytes) and os.path.isabs(value):
        return ascii(os.path.basename(value))
    # Python's default text for an object holds its address.
    return type(value).__name__ if " at 0x" in (text := ascii(value)) else text


def _mixed(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))
