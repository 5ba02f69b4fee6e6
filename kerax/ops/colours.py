"""Hue, saturation and brightness of channels-last arrays, in NumPy or in JAX as they come."""

from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from kerax.support.types import Tensor

GRAY_WEIGHTS = 0.2989, 0.587, 0.114


def library_of(image: Tensor) -> ModuleType:
    return jnp if isinstance(image, jax.Array) else np


def _fraction(x: Tensor) -> Tensor:
    # NumPy's % is many times slower.
    return x - library_of(x).floor(x)


def hue_value_spread(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The spread is the distance from the highest channel, which is the value, to the lowest."""
    xp, red, green, blue = library_of(images), images[..., :1], images[..., 1:2], images[..., 2:]
    value = xp.maximum(xp.maximum(red, green), blue)
    spread = value - xp.minimum(xp.minimum(red, green), blue)
    from_green = xp.where(value == green, blue - red + 2 * spread, red - green + 4 * spread)
    sixths = xp.where(value == red, green - blue, from_green) / xp.where(spread > 0, spread, 1)
    return _fraction(sixths / 6), value, spread


def rgb(hue: Tensor, value: Tensor, spread: Tensor) -> Tensor:
    sectors = (6 * _fraction(hue + start / 6) for start in (5, 3, 1))
    channels = [value - spread * (2 - abs(sector - 2)).clip(0, 1) for sector in sectors]
    return library_of(hue).concatenate(channels, -1)


def saturation(value: Tensor, spread: Tensor) -> Tensor:
    return spread / library_of(value).where(value > 0, value, np.inf)


def to_hsv(images: Tensor) -> Tensor:
    hue, value, spread = hue_value_spread(images)
    return library_of(images).concatenate([hue, saturation(value, spread), value], -1)


def from_hsv(images: Tensor) -> Tensor:
    return rgb(images[..., :1], images[..., 2:], images[..., 1:2] * images[..., 2:])
