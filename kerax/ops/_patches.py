"""Channels-first images as columns of patches, and back."""

import jax.numpy as jnp

from kerax.ops._define import op
from kerax.ops.windows import PerAxis, Window, per_axis
from kerax.support.types import Tensor


def _pixels(
    sides: tuple[int, ...], size: PerAxis, dilation: PerAxis, pads: tuple[int, ...], stride: PerAxis
) -> tuple[Tensor, Tensor]:
    """Rows and columns in the padded image, by (kernel row, kernel column, patch row, column)."""
    shape = (1, *(side + 2 * pad for side, pad in zip(sides, pads, strict=True)), 1)
    steps, gaps = per_axis("stride", stride, 2), per_axis("dilation", dilation, 2)
    window = Window.over(shape, "kernel_size", size, steps, "valid", gaps)
    axes = zip(window.size, gaps, window.positions(shape), steps, strict=True)
    rows, columns = (
        jnp.arange(n)[:, None] * gap + jnp.arange(count) * step for n, gap, count, step in axes
    )
    return rows[:, None, :, None], columns[None, :, None, :]


@op
def unfold(
    x: Tensor,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """`(batch, channels, height, width)` as `(batch, channels * kernel's area, patches)`."""
    if x.ndim != 4:
        raise ValueError(f"x has shape {x.shape}. Pass (batch, channels, height, width) images.")
    pads = per_axis("padding", padding, 2, 0)
    rows, columns = _pixels(x.shape[2:], kernel_size, dilation, pads, stride)
    patches = jnp.pad(x, [(pad, pad) for pad in (0, 0, *pads)])[:, :, rows, columns]
    batch, channels, height, width, down, across = patches.shape
    return patches.reshape(batch, channels * height * width, down * across)


@op
def fold(
    x: Tensor,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """Puts the patches of `unfold` back in images of `output_size`, adding where they overlap."""
    sides, pads = per_axis("output_size", output_size, 2), per_axis("padding", padding, 2, 0)
    rows, columns = _pixels(sides, kernel_size, dilation, pads, stride)
    grid = jnp.broadcast_shapes(rows.shape, columns.shape)
    area, count = grid[0] * grid[1], grid[2] * grid[3]
    if x.ndim != 3 or x.shape[1] % area or x.shape[2] != count:
        raise ValueError(
            f"x has shape {x.shape}, but output_size={output_size} with this kernel needs (batch, "
            f"channels * {area}, {count}). Pass the settings that unfold was given."
        )
    (height, width), (top, left), leading = sides, pads, (x.shape[0], x.shape[1] // area)
    images = jnp.zeros((*leading, height + 2 * top, width + 2 * left), x.dtype)
    images = images.at[:, :, rows, columns].add(x.reshape(*leading, *grid))
    return images[:, :, top : top + height, left : left + width]
