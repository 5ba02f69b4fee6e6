"""Augmentations that blur, sharpen or hide what an image shows."""

from collections.abc import Sequence
from typing import Unpack

import jax
import jax.numpy as jnp
import numpy as np

from kerax.layers.images.base import (
    Factor,
    ImageOptions,
    between,
    by_chance,
    key_in,
    per_image,
    random_patch,
    range_of,
    sides_of,
    within_patch,
)
from kerax.layers.images.color import _Graded
from kerax.ops import filters
from kerax.support.types import Tensor


class RandomSharpness(_Graded):
    """Blurs (0) or sharpens (1) each image by an amount within `factor`: 0.5 changes nothing."""

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        ones = np.ones(3, "float32")
        smooth = (filters.filtered_in_frame(images, ones, ones, "edge") + 4 * images) / 13
        strength = per_image(2 * between(self.factor, draws[0]))
        return jnp.clip(smooth + strength * (images - smooth), *self.value_range)


class RandomGaussianBlur(_Graded):
    """Blurs each image, with a probability drawn from 0 to `factor`.

    Args:
        kernel_size: An odd number of pixels, or a (height, width).
        sigma: Each direction's blur in pixels is drawn from 0 to this, or within a pair.
    """

    _rows = 4

    def __init__(
        self,
        factor: Factor = 1.0,
        kernel_size: int | Sequence[int] = 3,
        sigma: Factor = 1.0,
        value_range: Sequence[float] = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(factor, value_range, data_format, seed, **kwargs)
        self.kernel_size = sides_of("kernel_size", kernel_size)
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"kernel_size={kernel_size!r} would shift the image. Make it odd.")
        self.sigma = range_of("sigma", sigma, (0, np.inf), from_zero=True)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        sigmas = (per_image(between(self.sigma, row)) for row in draws[2:])
        down, across = map(filters.bell, self.kernel_size, sigmas)
        blurred = filters.filtered_in_frame(images, down, across, "edge")
        chosen = per_image(by_chance(self.factor, draws))
        return jnp.where(chosen, blurred, images).clip(*self.value_range)


class RandomErasing(_Graded):
    """Covers a rectangle of each image, with a probability drawn from 0 to `factor`.

    Args:
        scale: The least and the most of the image's area to cover.
        fill_value: A number, one for each channel, or None for noise.
    """

    _rows = 6

    def __init__(
        self,
        factor: Factor = 1.0,
        scale: Factor = (0.02, 0.33),
        fill_value: float | Sequence[float] | None = None,
        value_range: Sequence[float] = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(factor, value_range, data_format, seed, **kwargs)
        self.scale = range_of("scale", scale, (0, 1), from_zero=True)
        given = np.asarray(0 if fill_value is None else fill_value)
        if given.ndim > 1 or given.dtype.kind not in "iuf":
            raise ValueError(
                f"fill_value must be a number, one for each channel, or None, got {fill_value!r}."
            )
        self.fill_value = fill_value

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        if self.fill_value is None:
            fill = jax.random.normal(key_in(draws), images.shape, "float32") * self.value_range[1]
        elif (fill := jnp.array(self.fill_value, "float32")).shape not in ((), images.shape[3:]):
            raise ValueError(
                f"fill_value is {self.fill_value}, but the images have {images.shape[3]} channels. "
                "Pass one number, or one for each channel."
            )
        sides = jnp.sqrt(between(self.scale, draws[2:4])) * by_chance(self.factor, draws)
        covered = within_patch(images, *random_patch(images, sides, draws[4:]))
        return jnp.where(covered, fill.clip(*self.value_range), images)
