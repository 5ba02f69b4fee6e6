"""Pooling over any number of spatial axes."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core.tensors import as_tensor
from kerax.ops import windows
from kerax.ops.windows import PerAxis, Window
from kerax.support import dtypes
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import lifted


@lifted
def max_pool(
    inputs: TensorLike,
    pool_size: PerAxis,
    strides: PerAxis | None = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """The largest value in each window. `strides` defaults to `pool_size`."""

    def pool(x: Tensor) -> Tensor:
        window = _window(x, pool_size, strides, padding)
        lowest = -np.inf if dtypes.is_float(x.dtype) else jnp.iinfo(x.dtype).min
        return _reduce(x, window, jax.lax.max, lowest)

    return windows.with_channels_last(pool, inputs, data_format)


@lifted
def average_pool(
    inputs: TensorLike,
    pool_size: PerAxis,
    strides: PerAxis | None = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """The mean of each window, not counting padding. `strides` defaults to `pool_size`."""

    def pool(x: Tensor) -> Tensor:
        x = x if dtypes.is_float(x.dtype) else as_tensor(x, float)
        window = _window(x, pool_size, strides, padding)
        count: Tensor | int = math.prod(window.size)
        if any(pad != (0, 0) for pad in window.pads):
            count = _reduce(jnp.ones((1, *x.shape[1:-1], 1), x.dtype), window, jax.lax.add, 0)
        return _reduce(x, window, jax.lax.add, 0) / count

    return windows.with_channels_last(pool, inputs, data_format)


@lifted
def adaptive_max_pool(
    inputs: TensorLike, output_size: PerAxis, data_format: str | None = None
) -> Tensor:
    """The largest value in each of `output_size` windows that cover `inputs` of any size."""
    return _adaptive(lambda x, axis, where: x.max(axis), inputs, output_size, data_format)


@lifted
def adaptive_average_pool(
    inputs: TensorLike, output_size: PerAxis, data_format: str | None = None
) -> Tensor:
    """The mean of each of `output_size` windows that cover `inputs` of any size."""
    return _adaptive(jnp.mean, inputs, output_size, data_format)


def _adaptive(
    reduce: Callable[..., Tensor], inputs: TensorLike, output_size: PerAxis, data_format: str | None
) -> Tensor:
    def pool(x: Tensor) -> Tensor:
        for axis, count in enumerate(windows.per_axis("output_size", output_size, x.ndim - 2), 1):
            size, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
            if isinstance(size, int) and size % count == 0:
                x = reduce(x.reshape(*before, count, size // count, *after), axis + 1, where=None)
                continue
            # Window i runs from i * size / count to the next, both rounded outwards. The
            # product is taken in two parts, since it may not fit 32 bits.
            at = jnp.arange(count + 1)[:, None]
            whole, rest = at * (size // count), at * (size % count)
            starts, ends = (whole + rest // count)[:-1], (whole - -rest // count)[1:]
            places = starts + jnp.arange(size // count + 2)
            is_inside = (places < ends).reshape(*places.shape, *[1] * len(after))
            taken = jnp.take(x, jnp.minimum(places, ends - 1), axis, mode="clip")
            x = reduce(taken, axis + 1, where=is_inside)
        return x

    return windows.with_channels_last(pool, inputs, data_format)


def _window(x: Tensor, pool_size: PerAxis, strides: PerAxis | None, padding: str) -> Window:
    strides = pool_size if strides is None else strides
    return Window.over(x.shape, "pool_size", pool_size, strides, windows.padding_of(padding))


def _reduce(
    x: Tensor, window: Window, combine: Callable[[Tensor, Tensor], Tensor], start: float
) -> Tensor:
    size, strides = (1, *window.size, 1), (1, *window.strides, 1)
    pads = ((0, 0), *window.pads, (0, 0))
    return jax.lax.reduce_window(x, np.array(start, x.dtype), combine, size, strides, pads)
