"""Layers that spread an image's values over their range, in training and outside it alike."""

import functools
from collections.abc import Sequence
from typing import Unpack

import jax
import jax.numpy as jnp

from kerax.core.tensors import widened
from kerax.layers.images.base import (
    FormatOptions,
    ImageOptions,
    _ImageLayer,
    levels_of,
    places_in,
    sides_of,
    value_range_of,
)
from kerax.support import errors
from kerax.support.types import Tensor


class _Toning(_ImageLayer):
    _moves_pixels = False

    def __init__(
        self, value_range: Sequence[float] = (0, 255), **kwargs: Unpack[FormatOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.value_range = value_range_of(value_range)

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        return self._augment(widened(images), draws).astype(self.compute_dtype)

    def _augment(self, images: Tensor, draws: Tensor | None) -> Tensor:
        raise NotImplementedError


class AutoContrast(_Toning):
    """Stretches each channel of each image to fill `value_range`. A flat channel stays."""

    def _augment(self, images: Tensor, draws: Tensor | None) -> Tensor:
        low, high = self.value_range
        darkest = images.min((1, 2), keepdims=True)
        spread = images.max((1, 2), keepdims=True) - darkest
        shares = (images - darkest) / jnp.where(spread > 0, spread, 1)
        return jnp.where(spread > 0, low + (high - low) * shares, images)


class Equalization(_Toning):
    """Evens out the histogram, of `bins` bins over `value_range`, of each image's channels."""

    def __init__(
        self,
        value_range: Sequence[float] = (0, 255),
        bins: int = 256,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(value_range, data_format=data_format, **kwargs)
        self.bins = errors.whole_number("bins", bins)

    def _augment(self, images: Tensor, draws: Tensor | None) -> Tensor:
        low, high = self.value_range
        evened, is_flat = _equalized(levels_of(images, self.value_range, self.bins), self.bins)
        return jnp.where(is_flat, images, low + evened * ((high - low) / 255))


@functools.partial(jax.jit, static_argnums=1)
def _equalized(levels: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """Values from 0 to 255, and which channels have only one level."""
    which, _, _, channel = places_in(levels)
    counts = jnp.zeros((levels.shape[0], levels.shape[3], bins), "int32")
    ranks = counts.at[which, channel, levels].add(1).cumsum(-1)
    darkest = ranks[which, channel, levels.min((1, 2), keepdims=True)]
    others = ranks[which, channel, bins - 1] - darkest
    return jnp.round(
        (ranks[which, channel, levels] - darkest) * 255.0 / others.clip(1)
    ), others == 0


class ContrastLimitedAdaptiveHistogramEqualization(_Toning):
    """Equalizes each tile of a grid, and blends between the tiles. Integer images stay integers.

    Args:
        value_range: The lowest and the highest value.
        clip_limit: The most that a bin may hold, in multiples of the mean. 0 sets no limit.
        tile_grid_size: The number of tiles down and across.
    """

    def __init__(
        self,
        value_range: Sequence[float] = (0, 255),
        clip_limit: float = 4.0,
        tile_grid_size: Sequence[int] = (8, 8),
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(value_range, data_format=data_format, **kwargs)
        self.clip_limit = errors.in_range("clip_limit", clip_limit, 0)
        self.tile_grid_size = sides_of("tile_grid_size", tile_grid_size)

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        low, high = self.value_range
        levels = levels_of(images, self.value_range)
        shares = _equalized_in_tiles(levels, tuple(self.tile_grid_size), self.clip_limit)
        result = low + (high - low) * shares
        is_whole = jnp.issubdtype(images.dtype, jnp.integer)
        return (result.round() if is_whole else result).astype(images.dtype)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _equalized_in_tiles(levels: Tensor, grid: tuple[int, int], limit: float) -> Tensor:
    count, height, width, channels = levels.shape
    tall, wide = -(-height // grid[0]), -(-width // grid[1])
    margins = (0, 0), (0, tall * grid[0] - height), (0, wide * grid[1] - width), (0, 0)
    padded = jnp.pad(levels, margins, "symmetric")
    which, y, x, channel = places_in(padded)
    tally = jnp.zeros((count, *grid, channels, 256), "int32")
    shares = tally.at[which, y // tall, x // wide, channel, padded].add(1) / (tall * wide)
    if limit:
        kept = jnp.minimum(shares, limit / 256)
        shares = kept + (shares - kept).mean(-1, keepdims=True)
    above_black = shares.cumsum(-1) - shares[..., :1]
    tables = above_black / jnp.maximum(above_black[..., -1:], 1e-12)

    def nearest_tiles(places: Tensor, side: int, tiles: int) -> list[tuple[Tensor, Tensor]]:
        position = (places / side - 0.5).clip(0, tiles - 1)
        first = position.astype("int32")
        return [(first, 1 - position + first), ((first + 1).clip(max=tiles - 1), position - first)]

    return functools.reduce(
        jnp.add,
        [
            down * across * tables[which, row, column, channel, levels]
            for row, down in nearest_tiles(y[:, :height], tall, grid[0])
            for column, across in nearest_tiles(x[:, :, :width], wide, grid[1])
        ],
    )
