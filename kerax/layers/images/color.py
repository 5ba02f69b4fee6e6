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
    by_chance,
    levels_of,
    per_image,
    random_sign,
    range_of,
    value_range_of,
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
        self.value_range = value_range_of(value_range)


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
        chosen = per_image(by_chance(self.factor, draws))
        return jnp.where(chosen, sum(self.value_range) - images, images)


class _Graded(_Recolouring):
    """One number as `factor` is the top of a range that starts at 0."""

    _limits, _from_zero = (0, 1), True

    def __init__(
        self,
        factor: Factor,
        value_range: Sequence[float] = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(factor, value_range, seed, data_format=data_format, **kwargs)


class _InHsv(_Graded):
    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        low, high = self.value_range
        hue, saturation, value = jnp.split(image.rgb_to_hsv((images - low) / (high - low)), 3, -1)
        hsv = jnp.concatenate([*self._adjust(hue, saturation, draws), value], -1)
        return jnp.clip(low + (high - low) * image.hsv_to_rgb(hsv), low, high)

    def _adjust(self, hue: Tensor, saturation: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


class RandomSaturation(_InHsv):
    """Multiplies saturation by `f / (1 - f)` for `f` within `factor`: 0.5 changes nothing."""

    # Saved configs may hold a pair that starts below 0.
    _limits = (-1, 1)

    def _adjust(self, hue: Tensor, saturation: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        share = per_image(between(self.factor, draws[0]))
        return hue, jnp.clip(saturation * share / jnp.maximum(1 - share, 1e-7), 0, 1)


class RandomHue(_InHsv):
    """Turns the colour wheel of each image either way, by up to `factor` of a half turn."""

    def _adjust(self, hue: Tensor, saturation: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        turn = random_sign(draws[1]) * between(self.factor, draws[0]) / 2
        return (hue + per_image(turn)) % 1, saturation


class RandomColorDegeneration(_Graded):
    """Blends each image with its gray form, by a share from 0 to `factor` or within a pair."""

    _limits = (-1, 1)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        share = per_image(between(self.factor, draws[0]))
        faded = images + share * (image.rgb_to_grayscale(images) - images)
        return faded.clip(*self.value_range)


class RandomPosterization(_Graded):
    """Keeps from 1 to `factor` of each value's 8 bits, or a number of them within a pair."""

    _limits = (1, 8)

    def __init__(
        self,
        factor: Factor,
        value_range: Sequence[float] = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(factor, value_range, data_format, seed, **kwargs)
        fewest, most = (errors.whole_number("factor", max(x, 1)) for x in sorted(self.factor))
        self.factor = fewest, most

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        (fewest, most), (low, high) = self.factor, self.value_range
        dropped = per_image(int(8 - most) + (draws[0] * (most - fewest + 1)).astype("int32"))
        kept = levels_of(images, self.value_range) >> dropped << dropped
        return low + kept * ((high - low) / 255)


class Solarization(_Augmentation):
    """Brightens each image by `addition_factor`, and inverts values from `threshold_factor` up.

    Both are shares of `value_range`, drawn from 0 to a number or within a pair.
    """

    _moves_pixels = False

    def __init__(
        self,
        addition_factor: Factor = 0.0,
        threshold_factor: Factor = 0.0,
        value_range: Sequence[float] = (0, 255),
        seed: int | None = None,
        **kwargs: Unpack[FormatOptions],
    ) -> None:
        super().__init__(seed, **kwargs)
        self.addition_factor = range_of("addition_factor", addition_factor, (0, 1), True)
        self.threshold_factor = range_of("threshold_factor", threshold_factor, (0, 1), True)
        self.value_range = value_range_of(value_range)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        low, high = self.value_range
        addition = per_image(between(self.addition_factor, draws[0]))
        threshold = per_image(between(self.threshold_factor, draws[1]))
        raised = jnp.clip(images + addition * (high - low), low, high)
        is_inverted = (raised >= between(self.value_range, threshold)) & (threshold < 1)
        return jnp.where(is_inverted, low + high - raised, raised)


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
