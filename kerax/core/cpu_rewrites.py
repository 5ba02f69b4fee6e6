"""Faster forms of the operations that XLA's CPU backend is slow at, swapped into a traced step.

They are swapped in after differentiation, so wrapped modules gain as much as our layers do.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import tracing

Array = jax.Array

_MAX_SHIFTS = 49
_MAX_PATCH_BYTES = 2**26
# With fewer channels, XLA's convolution leaves its vector registers mostly empty.
_FEW_CHANNELS = 8
_KERNEL_GRADIENTS_ARE_SLOW = jax.__version_info__ < (0, 12)


def rewritten(jaxpr: Any) -> Any:
    rules: dict[str, Callable[..., Any]] = {
        "conv_general_dilated": _convolution,
        "select_and_scatter_add": _max_pool_gradient,
    }
    if jax.device_count() == 1:  # Merged axes could not stay split.
        rules["dot_general"] = _dense_gradient
    return tracing.with_replacements(jaxpr, rules)


def is_slow_in_a_loop(jaxpr: Any) -> bool:
    return any(map(_is_grouped, (equation.params for equation in tracing.equations(jaxpr))))


def _is_grouped(settings: dict[str, Any]) -> bool:
    return bool(settings.get("feature_group_count", 1) * settings.get("batch_group_count", 1) > 1)


def _convolution(**settings: Any) -> Callable[..., Array] | None:
    """In a loop, XLA has a fast convolution only for channels last, which gradients are not."""
    if _is_grouped(settings) or not settings["window_strides"]:
        return None
    lhs_axes, rhs_axes, out_axes = settings["dimension_numbers"]

    def convolve(x: Array, kernel: Array) -> Array:
        x = x.transpose(lhs_axes[0], *lhs_axes[2:], lhs_axes[1])
        kernel = kernel.transpose(*rhs_axes[2:], rhs_axes[1], rhs_axes[0])
        result = _as_product(x, kernel, settings)
        result = _channels_last(x, kernel, settings) if result is None else result
        return result.transpose(np.argsort((out_axes[0], *out_axes[2:], out_axes[1])).tolist())

    return convolve


def _channels_last(x: Array, kernel: Array, settings: dict[str, Any]) -> Array:
    last = x.ndim - 1
    data_axes, kernel_axes = (0, last, *range(1, last)), (last, last - 1, *range(last - 1))
    layout = jax.lax.ConvDimensionNumbers(data_axes, kernel_axes, data_axes)
    # The barriers keep XLA from folding the transposes back in.
    operands = jax.lax.optimization_barrier((x, kernel))
    settings = {**settings, "dimension_numbers": layout}
    result = jax.lax.conv_general_dilated(*operands, **settings)
    return jax.lax.optimization_barrier(result)


def _as_product(x: Array, kernel: Array, settings: dict[str, Any]) -> Array | None:
    """Shifted copies of `x` times a matrix, where that is the faster."""
    strides, dilation, pads = (settings[k] for k in ("window_strides", "rhs_dilation", "padding"))
    window = kernel.shape[:-2]
    axes = zip(x.shape[1:-1], pads, window, dilation, strides, strict=True)
    positions = [
        (n + sum(pad) - (size - 1) * gap - 1) // step + 1 for n, pad, size, gap, step in axes
    ]
    copied = x.shape[0] * x.shape[-1] * math.prod((*window, *positions)) * x.dtype.itemsize
    if (
        set(settings["lhs_dilation"]) != {1}
        or min(positions) < 1
        or not 0 < copied <= _MAX_PATCH_BYTES
    ):
        return None
    # In a kernel's gradient, batch and channels swap roles, and so do window and positions.
    is_gradient = settings["dimension_numbers"].lhs_spec[0] != 0
    channels, shifts = (len(x), positions) if is_gradient else (x.shape[-1], window)
    pays = channels < _FEW_CHANNELS or (is_gradient and _KERNEL_GRADIENTS_ARE_SLOW)
    if not pays or math.prod(shifts) > _MAX_SHIFTS:
        return None
    x = jax.lax.pad(x, x.dtype.type(0), [(0, 0, 0), *((a, b, 0) for a, b in pads), (0, 0, 0)])
    options = {name: settings[name] for name in ("precision", "preferred_element_type")}
    filters = kernel.shape[-1]
    if not is_gradient:
        patches = _patches(x, window, dilation, positions, strides)
        result = jnp.matmul(patches, kernel.reshape(-1, filters), **options)
        return result.reshape(len(x), *positions, filters)
    patches = _patches(x.swapaxes(0, -1), positions, strides, window, dilation)
    result = jnp.matmul(patches.T, jnp.moveaxis(kernel, -2, 0).reshape(-1, filters), **options)
    return jnp.moveaxis(result.reshape(*positions, channels, filters), -2, 0)


def _patches(
    x: Array,
    window: Sequence[int],
    gaps: Sequence[int],
    counts: Sequence[int],
    steps: Sequence[int],
) -> Array:
    """A row for each sample and position, holding the window there."""

    def shifted(offsets: Sequence[int]) -> Array:
        starts = np.multiply(offsets, gaps).tolist()
        stops = [i + (n - 1) * step + 1 for i, n, step in zip(starts, counts, steps, strict=True)]
        return jax.lax.slice(x, (0, *starts, 0), (len(x), *stops, x.shape[-1]), (1, *steps, 1))

    patches = jnp.concatenate([shifted(at) for at in itertools.product(*map(range, window))], -1)
    return patches.reshape(-1, patches.shape[-1])


def _dense_gradient(dimension_numbers: Any, **settings: Any) -> Callable[..., Array] | None:
    """A sum over several leading axes, for which XLA would first transpose a whole operand."""
    (left, right), (batch, _) = dimension_numbers
    count = len(left)
    if batch or count < 2 or not tuple(left) == tuple(right) == tuple(range(count)):
        return None

    def multiply(*operands: Array) -> Array:
        a, b = (x.reshape(math.prod(x.shape[:count]), math.prod(x.shape[count:])) for x in operands)
        result = jax.lax.dot_general(a, b, (((0,), (0,)), ((), ())), **settings)
        return result.reshape(operands[0].shape[count:] + operands[1].shape[count:])

    return multiply


def _max_pool_gradient(
    select_prim: Any, window_dimensions: Any, window_strides: Any, padding: Any
) -> Callable[..., Array] | None:
    """Windows that tile their input are a reshape. The first of tied maxima gets the gradient."""
    window = tuple(window_dimensions)
    is_tiling = window == tuple(window_strides) and math.prod(window) <= _MAX_SHIFTS
    if select_prim is not jax.lax.ge_p or not is_tiling:
        return None

    def spread(gradient: Array, x: Array) -> Array:
        tiled = [count * size for count, size in zip(gradient.shape, window, strict=True)]
        axes = zip(padding, x.shape, tiled, strict=True)
        margins = [(before, total - size - before, 0) for (before, _), size, total in axes]
        x = jax.lax.pad(x, x.dtype.type(-np.inf), margins)
        tiles = x.reshape(_interleaved(gradient.shape, window))
        offsets = itertools.product(*map(range, window))
        parts = [tiles[_interleaved([slice(None)] * x.ndim, at)] for at in offsets]
        largest, winner = functools.reduce(jnp.maximum, parts), jnp.zeros(gradient.shape, "int8")
        for index in reversed(range(len(parts))):
            winner = jnp.where(parts[index] == largest, np.int8(index), winner)
        places = np.arange(len(parts), dtype="int8").reshape(_interleaved([1] * x.ndim, window))
        per_tile = _interleaved(gradient.shape, [1] * x.ndim)
        result = jnp.where(winner.reshape(per_tile) == places, gradient.reshape(per_tile), 0)
        return jax.lax.pad(
            result.reshape(tiled), x.dtype.type(0), [(-a, -b, 0) for a, b, _ in margins]
        )

    return spread


def _interleaved(first: Sequence[Any], second: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(itertools.chain.from_iterable(zip(first, second, strict=True)))
