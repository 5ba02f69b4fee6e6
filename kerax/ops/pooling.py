"""Pooling over any number of spatial axes."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core.tensors import as_tensor
from kerax.ops import windows
from kerax.ops.windows import Window
from kerax.support import dtypes
from kerax.support.types import Tensor
from kerax.symbolic import lifted


@lifted
def max_pool(
    inputs: Tensor,
    pool_size: Any,
    strides: Any = None,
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
    inputs: Tensor,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """The mean of each window, not counting padding. `strides` defaults to `pool_size`."""

    def pool(x: Tensor) -> Tensor:
        x = x if dtypes.is_float(x.dtype) else as_tensor(x, float)
        window = _window(x, pool_size, strides, padding)
        count: Any = math.prod(window.size)
        if any(pad != (0, 0) for pad in window.pads):
            count = _reduce(jnp.ones((1, *x.shape[1:-1], 1), x.dtype), window, jax.lax.add, 0)
        return _reduce(x, window, jax.lax.add, 0) / count

    return windows.with_channels_last(pool, inputs, data_format)


def _window(x: Tensor, pool_size: Any, strides: Any, padding: str) -> Window:
    strides = pool_size if strides is None else strides
    return Window.over(x.shape, "pool_size", pool_size, strides, windows.padding_of(padding))


def _reduce(x: Tensor, window: Window, combine: Any, start: Any) -> Tensor:
    size, strides = (1, *window.size, 1), (1, *window.strides, 1)
    pads = ((0, 0), *window.pads, (0, 0))
    return jax.lax.reduce_window(x, np.array(start, x.dtype), combine, size, strides, pads)
