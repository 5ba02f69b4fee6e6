"""A 3x3 convolution by tiles of 2x2 results, in 16 products a tile where the direct sum takes 36.

This is Winograd's F(2x2, 3x3). It only adds and halves, so it rounds about as the direct sum does,
and a result reads nothing outside its own window. Larger tiles lose both properties.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from kerax.kernels.cpu import chunks
from kerax.kernels.cpu.sliding import Sliding

Array = jax.Array
_barrier = jax.lax.optimization_barrier

# With fewer channels, mixing the inputs takes longer than the products that it saves.
_MIN_CHANNELS = 32
# With fewer tiles in the batch, mixing the kernel does.
_MIN_TILES = 48
# Less work than this would not earn back the longer compile.
_MIN_PRODUCTS = 2**24
_CHUNK_TILES = 512
# A chunk is at least a sample, and one that overflows the cache pays only with many channels.
_MAX_TILES_A_CHANNEL = 32
_MAX_SAMPLE_VALUES = 2**25
_ROUNDING = 2**-20

# Along an axis, a tile's four inputs become d0 - d2, d1 + d2, d2 - d1 and d1 - d3.
_TERMS = (((0, 1, 2, 1), (1, 1, 1, 1)), ((2, 2, 1, 3), (-1, 1, -1, -1)))
_OF_RESULTS = np.array([[1, 1, 1, 0], [0, 1, -1, -1]], "float32")
_OF_TAPS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], "float32")
_OF_WINDOW = np.kron(_OF_TAPS, _OF_TAPS)


def pays(samples: int, counts: Sequence[int], channels: int, filters: int) -> bool:
    """For results of `counts` positions a sample."""
    tiles, width = math.prod(_tile_counts(counts)), min(channels, filters)
    return (
        width >= _MIN_CHANNELS
        and min(counts) >= 4
        and samples * tiles >= max(_MIN_TILES, _MIN_PRODUCTS / (16 * channels * filters))
        and tiles
        <= min(_MAX_TILES_A_CHANNEL * width, _MAX_SAMPLE_VALUES / (16 * (channels + filters)))
    )


def convolve(
    x: Array, kernel: Array, sliding: Sliding, direct: Callable[[Array, Array], Array]
) -> Array:
    """By tiles, unless that could show in more than the rounding, and then by `direct`."""

    def by_tiles(x: Array, kernel: Array) -> Array:
        mixed = _barrier((_OF_WINDOW @ kernel.reshape(9, -1)).reshape(16, *kernel.shape[2:]))
        size = _chunk_size(sliding.counts(x.shape[1:3], (3, 3)))
        return chunks.mapped(lambda x: _convolve_chunk(x, mixed, sliding), x, size)

    @jax.custom_jvp
    def either(x: Array, kernel: Array) -> Array:
        # A masked kernel's zeros would cancel only nearly, and an infinity would become NaN.
        is_ordinary = jnp.isfinite(x.sum() + kernel.sum()) & (jnp.abs(kernel).min() > 0)
        return jax.lax.cond(is_ordinary, by_tiles, direct, x, kernel)

    def derivative(operands: Sequence[Array], tangents: Sequence[Array]) -> tuple[Array, Array]:
        """For a tape around a compiled call. A gather's own gradient is slow."""
        (x, kernel), (dx, dkernel), terms = operands, tangents, []
        if not isinstance(dx, SymbolicZero):
            terms.append(jax.jvp(lambda x: direct(x, kernel), [x], [dx])[1])
        if not isinstance(dkernel, SymbolicZero):
            terms.append(jax.jvp(lambda kernel: direct(x, kernel), [kernel], [dkernel])[1])
        return either(x, kernel), functools.reduce(jnp.add, terms)

    either.defjvp(derivative, symbolic_zeros=True)
    return either(x, kernel)


def kernel_gradient(x: Array, upstream: Array, sliding: Sliding) -> Array:
    product = functools.partial(_mixed_gradient, sliding=sliding)
    mixed = chunks.summed(product, (x, upstream), _chunk_size(upstream.shape[1:3]))
    sums = _barrier(mixed).reshape(16, -1)
    taps = _OF_WINDOW.T @ sums
    # A tap that met no data is left with rounding alone, which Adam would blow up to a step.
    taps = jnp.where(jnp.abs(taps) < _ROUNDING * jnp.abs(sums).max(0, keepdims=True), 0, taps)
    return taps.reshape(3, 3, *mixed.shape[1:])


def _convolve_chunk(x: Array, mixed_kernel: Array, sliding: Sliding) -> Array:
    height, width = counts = sliding.counts(x.shape[1:3], (3, 3))
    products = _barrier(_mixed_tiles(x, sliding, counts) @ mixed_kernel)
    tiles = products.reshape(4, 4, len(x), *_tile_counts(counts), -1)
    signs = np.array([1, -1], "float32").reshape(2, 1, 1, 1, 1, 1)
    for _ in counts:  # `_OF_RESULTS` along each axis, without its zeros.
        tiles = (tiles[:2] + signs * (tiles[1:3] + tiles[2:])).swapaxes(0, 1)
    rows = tiles.transpose(2, 3, 0, 4, 1, 5)
    return rows.reshape(len(x), height + height % 2, width + width % 2, -1)[:, :height, :width]


def _mixed_gradient(x: Array, upstream: Array, sliding: Sliding) -> Array:
    counts, filters = upstream.shape[1:3], upstream.shape[3]
    even = _barrier(jnp.pad(upstream, [(0, 0), *((0, n % 2) for n in counts), (0, 0)]))
    tiles = even.reshape(-1, 2, even.shape[2] // 2, 2, filters)
    mixed = sum(
        np.kron(_OF_RESULTS[i], _OF_RESULTS[j]).reshape(16, 1, 1, 1) * tiles[None, :, i, :, j]
        for i, j in itertools.product(range(2), repeat=2)
    )
    mixed = _barrier(jnp.reshape(mixed, (16, -1, filters)))
    return jnp.einsum("ptc,ptf->pcf", _mixed_tiles(x, sliding, counts), mixed)


def _mixed_tiles(x: Array, sliding: Sliding, counts: Sequence[int]) -> Array:
    """The 16 sums of each tile's 4x4 inputs, as (16, tiles, channels)."""
    padding = tuple((a, b + n % 2) for (a, b), n in zip(sliding.padding, counts, strict=True))
    by_tile = sliding._replace(padding=padding, strides=(2, 2))
    padded = _barrier(by_tile.padded(x))
    starts, _ = by_tile.positions(padded.shape, (4, 4), _tile_counts(counts))
    pixels, terms = padded.reshape(-1, x.shape[-1]), []
    for (rows, row_signs), (columns, column_signs) in itertools.product(_TERMS, repeat=2):
        offsets = np.add.outer(np.multiply(rows, padded.shape[2]), columns).reshape(16, 1)
        values = pixels.at[starts[None] + offsets].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
        terms.append(np.kron(row_signs, column_signs).astype("float32").reshape(16, 1, 1) * values)
    return _barrier((terms[0] + terms[1]) + (terms[2] + terms[3]))


def _tile_counts(counts: Sequence[int]) -> list[int]:
    return [-(-count // 2) for count in counts]


def _chunk_size(counts: Sequence[int]) -> int:
    return max(1, _CHUNK_TILES // math.prod(_tile_counts(counts)))
