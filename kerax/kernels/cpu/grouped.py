"""Depthwise and grouped convolutions, for which XLA's CPU backend has only a plain loop.

All arrays have their channels last. Narrow groups become multiply-adds with the groups as the
innermost axis, which fills the vector registers. Wide ones are ordinary convolutions, one by one.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp

from kerax.kernels.cpu.sliding import Sliding
from kerax.support.dtypes import at_least_float32

Array = jax.Array

_MAX_NARROW_PAIRS = 16
_MAX_TERMS = 256
# Positions that one pass sums in registers. A reduction would first store every product.
_SUMMED_AT_ONCE = 32


def convolve(
    x: Array, kernel: Array, sliding: Sliding, groups: int, dense: Callable[[Array, Array], Array]
) -> Array:
    """`x` has `groups` sets of channels. `dense` convolves one of them."""
    *window, width, filters = kernel.shape
    if not _is_narrow(width, filters // groups, window):
        return _group_by_group(dense, _split(x, -1, groups), _split(kernel, -1, groups))
    counts = sliding.counts(x.shape[1:-1], window)
    x = jax.lax.optimization_barrier(sliding.padded(_groups_last(x, groups)))
    kernel = _groups_last(kernel, groups)
    terms = (
        at_least_float32(sliding.shifted(x, at, counts)[..., channel, None, :])
        * at_least_float32(kernel[*at, channel])
        for at in itertools.product(*map(range, window))
        for channel in range(width)
    )
    # Without the barrier, each reader of the result would compute it again.
    return jax.lax.optimization_barrier(_groups_first(_total(terms)))


def kernel_gradient(
    x: Array, upstream: Array, sliding: Sliding, groups: int, dense: Callable[[Array, Array], Array]
) -> Array:
    """`x` is `(channels, *positions, batch)`, and `upstream` is `(*positions, batch, filters)`."""
    counts = upstream.shape[:-2]
    window = sliding.counts(x.shape[1:-1], counts)
    if not _is_narrow(len(x) // groups, upstream.shape[-1] // groups, window):
        return _group_by_group(dense, _split(x, 0, groups), _split(upstream, -1, groups))
    x = jax.lax.optimization_barrier(sliding.padded(_groups_last(x.swapaxes(0, -1), groups)))
    rows = x.reshape(-1, x.shape[-2], 1, groups)
    upstream = _groups_last(jnp.moveaxis(upstream, -2, 0), groups)
    upstream = jax.lax.optimization_barrier(upstream).reshape(-1, 1, 1, *upstream.shape[-2:])
    starts, offsets = sliding.of_forward().positions(x.shape, window, counts)

    def summed(first: int, stop: int, size: int) -> Array:
        at = jax.lax.optimization_barrier(starts[first:stop]).reshape(-1, size, 1)
        factors = upstream[first:stop].reshape(-1, size, *upstream.shape[1:])
        terms = (
            at_least_float32(_rows_at(rows, at[:, index] + offsets))
            * at_least_float32(factors[:, index])
            for index in range(size)
        )
        return jax.lax.optimization_barrier(_total(terms)).sum(0)

    rest = len(starts) % _SUMMED_AT_ONCE
    cut = len(starts) - rest
    parts = [(0, cut, _SUMMED_AT_ONCE), (cut, len(starts), rest)]
    result = _groups_first(_total(summed(*part) for part in parts if part[0] < part[1]))
    return jnp.moveaxis(result.reshape(*window, *result.shape[1:]), -2, 0)


def _is_narrow(width: int, filters: int, window: Iterable[int]) -> bool:
    return width * filters <= _MAX_NARROW_PAIRS and width * math.prod(window) <= _MAX_TERMS


def _split(x: Array, axis: int, groups: int) -> Array:
    axis %= x.ndim
    return jnp.moveaxis(x.reshape(*x.shape[:axis], groups, -1, *x.shape[axis + 1 :]), axis, 0)


def _group_by_group(dense: Callable[[Array, Array], Array], x: Array, kernel: Array) -> Array:
    results = jnp.moveaxis(jax.lax.map(lambda pair: dense(*pair), (x, kernel)), 0, -2)
    return results.reshape(*results.shape[:-2], -1)


def _groups_last(x: Array, groups: int) -> Array:
    return x.reshape(*x.shape[:-1], groups, -1).mT


def _groups_first(x: Array) -> Array:
    return x.mT.reshape(*x.shape[:-2], -1)


def _rows_at(rows: Array, indices: Array) -> Array:
    axes = jax.lax.GatherDimensionNumbers(tuple(range(2, rows.ndim + 1)), (0,), (0,))
    sizes = (1, *rows.shape[1:])
    return jax.lax.gather(rows, indices[..., None], axes, sizes, mode="promise_in_bounds")


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)
