"""The form of a dense kernel's gradient that XLA's CPU backend runs fastest."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypedDict, Unpack

import jax

Array = jax.Array

# From 0.12 on, a long sum is up to twice as fast in blocks. Before, it is several times slower.
_BLOCKS_PAY = jax.__version_info__ >= (0, 12)
_BLOCK_SIZES = range(512, 127, -1)
# Operands that fit the cache gain nothing.
_CACHED_VALUES = 2**20


class Precision(TypedDict, total=False):
    precision: jax.lax.PrecisionLike
    preferred_element_type: jax.typing.DTypeLike | None
    out_sharding: jax.sharding.NamedSharding | None


def faster_form(
    dimension_numbers: jax.lax.DotDimensionNumbers, **settings: Unpack[Precision]
) -> Callable[..., Array] | None:
    """A sum over leading axes. For several, XLA would first transpose a whole operand."""
    (left, right), (batch, _) = dimension_numbers
    count = len(left)
    if batch or not count or not tuple(left) == tuple(right) == tuple(range(count)):
        return None

    def multiply(*operands: Array) -> Array:
        a, b = (x.reshape(math.prod(x.shape[:count]), math.prod(x.shape[count:])) for x in operands)
        result = summed_over_rows(a, b, **settings)
        return result.reshape(operands[0].shape[count:] + operands[1].shape[count:])

    return multiply


def summed_over_rows(a: Array, b: Array, **settings: Unpack[Precision]) -> Array:
    """`a.T @ b`."""
    size = _block_size(len(a), a.shape[1], b.shape[1]) if a.dtype == b.dtype == "float32" else None
    if size is None:
        return jax.lax.dot_general(a, b, (((0,), (0,)), ((), ())), **settings)
    a, b = (x.reshape(len(x) // size, size, x.shape[1]) for x in (a, b))
    parts = jax.lax.dot_general(a, b, (((1,), (1,)), ((0,), (0,))), **settings)
    # The barrier keeps XLA from merging the two sums again.
    return jax.lax.optimization_barrier(parts).sum(0)


def _block_size(rows: int, width: int, other_width: int) -> int | None:
    is_large = rows >= 2 * _BLOCK_SIZES[0] and rows * (width + other_width) > _CACHED_VALUES
    # Blocks of the batch could not stay split across devices.
    if not _BLOCKS_PAY or not is_large or jax.device_count() > 1:
        return None
    size = next((size for size in _BLOCK_SIZES if rows % size == 0), None)
    # The blocks' results must take no more memory than the operands do.
    return size if size and width * other_width <= size * (width + other_width) else None
