"""Augmentations that change colours and leave each pixel in its place."""

from collections.abc import Sequence
from typing import ClassVar, Unpack

import jax.numpy as jnp

from kerax.layers.images.base import (
    Factor,
    FormatOptions,
    ImageOptions,
    Range,
    _Augmentation,
    between,
    per_image,
    random_sign,
    range_of,
)
from kerax.ops import image
from kerax.support import errors
from kerax.support.types import Tensor


class _Recolouring(_Augmentation):
    _moves_pixels = False
    _limits: ClassVar[Range] = (-1, 1)
    _from_zero: ClassVar[bool] = False

    def __init__(
        self,
        factor: Factor,
        value_range: Sequence[float] = (0, 255),
        seed: int | None = None,
        **kwargs: Unpack[FormatOptions],
    ) -> None:
        super().__init__(seed, **kwargs)
        self.factor = range_of("factor", factor, self._limits, self._from_zero)
        if not isinstance(value_range, list | tuple) or len(set(value_range)) != 2:
            raise ValueError(f"value_range must be a pair such as (0, 255), got {value_range!r}.")
        self.value_range = min(value_range), max(value_range)


class RandomBrightness(_Recolouring):
    """Adds up to `factor` of `value_range` to each image, or takes as much away."""

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        low, high = self.value_range
        return jnp.clip(
            images + per_image(between(self.factor, draws[0])) * (high - low), low, high
        )


class RandomContrast(_Recolouring):
    """Scales each channel about its mean by `1 - a` to `1 + b`. One `factor` is both."""

    def __init__(
        self,
        factor: Factor,
        value_range: Sequence[float] = (0, 255),
        seed: int | None = None,
        **kwargs: Unpack[FormatOptions],
    ) -> None:
        super().__init__(factor, value_range, seed, **kwargs)
        if not isinstance(factor, list | tuple):
            self.factor = self.factor[1], self.factor[1]

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        scale = per_image(between((1 - self.factor[0], 1 + self.factor[1]), draws[0]))
        mean = images.mean((1, 2), keepdims=True)
        return jnp.clip(mean + (images - mean) * scale, *self.value_range)


class RandomInvert(_Recolouring):
    """Turns each image into its negative, with a probability drawn from 0 to `factor`."""

    _limits, _from_zero = (0, 1), True

    def __init__(
        self,
        factor: Factor = 1.0,
        value_range: Sequence[float] = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(factor, value_range, seed, data_format=data_format, **kwargs)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        chosen = per_image(draws[1] < between(self.factor, draws[0]))
        return jnp.where(chosen, sum(self.value_range) - images, images)


class _InHsv(_Recolouring):
    def __init__(
        self,
        factor: Factor,
        value_range: Sequence[float] = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(factor, value_range, seed, data_format=data_format, **kwargs)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        low, high = self.value_range
        hue, saturation, value = jnp.split(image.rgb_to_hsv((images - low) / (high - low)), 3, -1)
        hsv = jnp.concatenate([*self._adjust(hue, saturation, draws), value], -1)
        return jnp.clip(low + (high - low) * image.hsv_to_rgb(hsv), low, high)

    def _adjust(self, hue: Tensor, saturation: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class RandomSaturation(_InHsv):
    """Multiplies saturation by `f / (1 - f)` for `f` within `factor`: 0.5 changes nothing."""

    def _adjust(self, hue: Tensor, saturation: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        share = per_image(between(self.factor, draws[0]))
        return hue, jnp.clip(saturation * share / jnp.maximum(1 - share, 1e-7), 0, 1)


class RandomHue(_InHsv):
    """Turns the colour wheel of each image either way, by up to `factor` of a half turn."""

    _limits, _from_zero = (0, 1), True

    def _adjust(self, hue: Tensor, saturation: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        turn = random_sign(draws[1]) * between(self.factor, draws[0]) / 2
        return (hue + per_image(turn)) % 1, saturation


class RandomGrayscale(_Augmentation):
    """Makes each image gray with probability `factor`, keeping its three channels."""

    _moves_pixels = False

    def __init__(
        self,
        factor: float = 0.5,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = errors.in_range("factor", factor, 0, 1)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        return jnp.where(per_image(draws[0] < self.factor), image.rgb_to_grayscale(images), images)
