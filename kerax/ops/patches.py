"""A channels-last batch with any number of spatial axes as a grid of patches, and back."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.core import max_dim

from kerax.support.types import Tensor


def extracted(
    batch: Tensor, window: Sequence[int], steps: Sequence[int], rate: Sequence[int], padding: str
) -> Tensor:
    axes = "DHW"[-len(window) :]
    grid = jax.lax.conv_general_dilated_patches(
        batch,
        window,
        steps,
        padding.upper(),
        rhs_dilation=rate,
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        precision=jax.lax.Precision.HIGHEST,
    )
    by_channel = grid.reshape(*grid.shape[:-1], batch.shape[-1], math.prod(window))
    return by_channel.swapaxes(-1, -2).reshape(grid.shape)


def whole_size(
    grid: Sequence[int],
    window: Sequence[int],
    steps: Sequence[int],
    padding: str,
    given: Sequence[int] | None,
) -> tuple[int, ...]:
    """The size of the image that a grid was cut from."""
    covered = tuple((n - 1) * step + k for n, k, step in zip(grid, window, steps, strict=True))
    if given is None and padding == "valid":
        return covered
    least = tuple((n - 1) * step + 1 for n, step in zip(grid, steps, strict=True))
    most = tuple(n * step for n, step in zip(grid, steps, strict=True))
    least, most = (covered, covered) if padding == "valid" else (least, most)
    if given is None or not all(
        not isinstance(low, int) or low <= side <= high
        for low, side, high in zip(least, given, most, strict=True)
    ):
        fitting = least if least == most else f"from {least} to {most}"
        raise ValueError(
            f"output_size is {given}, but with padding={padding!r} these patches make {fitting}. "
            "Pass such a size, and the size and strides that they were extracted with."
        )
    return tuple(given)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def summed(
    grid: Tensor, window: Sequence[int], steps: Sequence[int], size: Sequence[int]
) -> Tensor:
    """Adds each patch where it was cut out, one axis after another."""
    rank = len(window)
    total = grid.reshape(*grid.shape[:-1], *window, grid.shape[-1] // math.prod(window))
    for axis, (length, step, side) in enumerate(zip(window, steps, size, strict=True), 1):
        span = (total.shape[axis] - 1) * step + 1
        start = -(max_dim(span - 1 + length - side, 0) // 2)
        placed = []
        for at, part in enumerate(jnp.unstack(total, axis=rank + 1)):
            margins = [(0, 0, 0)] * part.ndim
            margins[axis] = start + at, side - span - start - at, step - 1
            placed.append(jax.lax.pad(part, jnp.zeros((), part.dtype), margins))
        total = functools.reduce(jnp.add, placed)
    return total
