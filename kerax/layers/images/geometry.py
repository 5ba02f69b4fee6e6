"""Augmentations that move pixels."""

import functools
import math
from collections.abc import Sequence
from typing import ClassVar, Unpack

import jax
import jax.numpy as jnp

from kerax.core import tracing
from kerax.layers import tf_data
from kerax.layers.images.base import (
    Factor,
    FormatOptions,
    ImageOptions,
    _Augmentation,
    between,
    per_image,
    random_sign,
    range_of,
)
from kerax.layers.images.boxes import Origins
from kerax.layers.images.sizing import INTERPOLATIONS, origins_in
from kerax.ops import image
from kerax.support import errors
from kerax.support.types import Tensor

WARP_INTERPOLATIONS = ("nearest", "bilinear")
_Sources = Sequence[Tensor | float]


class RandomFlip(_Augmentation):
    """Mirrors each image with probability one half, in each direction that `mode` names."""

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        modes = "horizontal", "vertical", "horizontal_and_vertical"
        self.mode = errors.one_of("mode", mode, modes)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        for axis, is_flipped in self._flips(draws).items():
            images = _flipped(images, is_flipped, axis)
        return images

    def _move_masks(self, masks: Tensor, draws: Tensor) -> Tensor:
        return self._augment(masks, draws)

    def _origins(self, images: Tensor, draws: Tensor) -> Origins:
        y, x = (self._flips(draws).get(axis, 0) for axis in (1, 2))
        return [1 - 2 * x, 0, x * images.shape[2], 0, 1 - 2 * y, y * images.shape[1]]

    def _flips(self, draws: Tensor) -> dict[int, Tensor]:
        directions = enumerate(("vertical", "horizontal"), 1)
        return {axis: draws[axis] < 0.5 for axis, name in directions if name in self.mode}


@functools.partial(jax.jit, static_argnums=2)
def _flipped(images: Tensor, is_flipped: Tensor, axis: int) -> Tensor:
    return jnp.where(per_image(is_flipped), jnp.flip(images, axis), images)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _warp(
    images: Tensor, sources: _Sources, interpolation: str, fill_mode: str, fill_value: float
) -> Tensor:
    """Reads pixel `(x, y)` from `(a x + b y + c, d x + e y + f)`, given `a` to `f`."""
    transform = jnp.stack(jnp.broadcast_arrays(*sources, 0.0, 0.0), -1)
    return image.affine_transform(images, transform, interpolation, fill_mode, fill_value)


@jax.jit
def _about_centre(
    images: Tensor, a: Tensor | float, b: Tensor | float, d: Tensor | float, e: Tensor | float
) -> _Sources:
    y, x = ((jnp.asarray(size) - 1) / 2 for size in images.shape[1:3])
    return [a, b, x - a * x - b * y, d, e, y - d * x - e * y]


def _from_corner(sources: _Sources) -> Origins:
    """Warps measure from the middle of the first pixel, and boxes from its corner."""
    a, b, c, d, e, f = sources
    return [a, b, c + (1 - a - b) / 2, d, e, f + (1 - d - e) / 2]


class _Warp(_Augmentation):
    def __init__(
        self,
        fill_mode: str,
        interpolation: str,
        seed: int | None,
        fill_value: float,
        data_format: str | None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        fill_modes = "reflect", "wrap", "constant", "nearest"
        self.fill_mode = errors.one_of("fill_mode", fill_mode, fill_modes)
        self.interpolation = errors.one_of("interpolation", interpolation, WARP_INTERPOLATIONS)
        self.fill_value = fill_value

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        sources = self._sources(images, draws)
        return _warp(images, sources, self.interpolation, self.fill_mode, self.fill_value)

    def _move_masks(self, masks: Tensor, draws: Tensor) -> Tensor:
        return _warp(masks, self._sources(masks, draws), "nearest", self.fill_mode, 0)

    def _origins(self, images: Tensor, draws: Tensor) -> Origins:
        return _from_corner(self._sources(images, draws))

    def _sources(self, images: Tensor, draws: Tensor) -> _Sources:
        raise NotImplementedError


class RandomRotation(_Warp):
    """Turns each image counter-clockwise by up to `factor` of a full turn, or within a pair."""

    def __init__(
        self,
        factor: Factor,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, data_format, **kwargs)
        self.factor = range_of("factor", factor, (-1, 1))

    def _sources(self, images: Tensor, draws: Tensor) -> _Sources:
        angle = 2 * math.pi * between(self.factor, draws[0])
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return _about_centre(images, cos, -sin, sin, cos)


class RandomZoom(_Warp):
    """Zooms each image out (positive factors) or in; without `width_factor`, in proportion."""

    def __init__(
        self,
        height_factor: Factor,
        width_factor: Factor | None = None,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, data_format, **kwargs)
        self.height_factor, self.width_factor = height_factor, width_factor
        self._heights = range_of("height_factor", height_factor, (-1, 1))
        self._widths = (
            None if width_factor is None else range_of("width_factor", width_factor, (-1, 1))
        )

    def _sources(self, images: Tensor, draws: Tensor) -> _Sources:
        tall = 1 + between(self._heights, draws[0])
        wide = 1 + between(self._widths, draws[1]) if self._widths else tall
        return _about_centre(images, wide, 0.0, 0.0, tall)


class RandomTranslation(_Warp):
    """Shifts each image down and right (positive factors) by shares of its height and width."""

    def __init__(
        self,
        height_factor: Factor,
        width_factor: Factor,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, data_format, **kwargs)
        self.height_factor, self.width_factor = height_factor, width_factor
        self._heights = range_of("height_factor", height_factor, (-1, 1))
        self._widths = range_of("width_factor", width_factor, (-1, 1))

    def _sources(self, images: Tensor, draws: Tensor) -> _Sources:
        down = between(self._heights, draws[0]) * images.shape[1]
        right = between(self._widths, draws[1]) * images.shape[2]
        return [1.0, 0.0, -right, 0.0, 1.0, -down]


class RandomShear(_Warp):
    """Slants each image, one way or the other, by up to `x_factor` and `y_factor`."""

    def __init__(
        self,
        x_factor: Factor = 0.0,
        y_factor: Factor = 0.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, data_format, **kwargs)
        self.x_factor, self.y_factor = x_factor, y_factor
        self._xs = range_of("x_factor", x_factor, (0, 1), from_zero=True)
        self._ys = range_of("y_factor", y_factor, (0, 1), from_zero=True)

    def _sources(self, images: Tensor, draws: Tensor) -> _Sources:
        sign = random_sign(draws[2])
        x, y = sign * between(self._xs, draws[0]), sign * between(self._ys, draws[1])
        return [1.0, x, 0.0, y, 1.0, 0.0]


def _has_fixed_frame(draws: Tensor) -> bool:
    return tracing.is_traced(draws) and not tf_data.trial_growth.get()


class _Stretch(_Augmentation):
    _axis: ClassVar[int]
    _draws_size = True

    def __init__(
        self,
        factor: Factor,
        interpolation: str = "bilinear",
        seed: int | None = None,
        **kwargs: Unpack[FormatOptions],
    ) -> None:
        super().__init__(seed, **kwargs)
        self.factor = range_of("factor", factor)
        if min(self.factor) <= -1:
            raise ValueError(f"factor={factor!r} could leave no pixels. Keep it above -1.")
        self.interpolation = errors.one_of("interpolation", interpolation, INTERPOLATIONS)
        self._warned = False

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        if _has_fixed_frame(draws):
            self._report_fixed_frame()
        return self._stretch(images, draws, self.interpolation)

    def _move_masks(self, masks: Tensor, draws: Tensor) -> Tensor:
        return self._stretch(masks, draws, "nearest")

    def _origins(self, images: Tensor, draws: Tensor) -> Origins:
        if _has_fixed_frame(draws):
            return _from_corner(self._sources(images, draws))
        _, height, width, _ = images.shape
        return origins_in((0, 0, height, width), *self._size(images, draws))

    def _stretch(self, images: Tensor, draws: Tensor, interpolation: str) -> Tensor:
        if _has_fixed_frame(draws):
            return _warp(images, self._sources(images, draws), interpolation, "reflect", 0.0)
        return image.resize(images, self._size(images, draws), interpolation)

    def _size(self, images: Tensor, draws: Tensor) -> list[int]:
        size, stretch = list(images.shape[1:3]), 1 + between(self.factor, draws[0])
        side, growth = size[self._axis], tf_data.trial_growth.get()
        size[self._axis] = side + growth if growth else max(int(side * stretch[0]), 1)
        return size

    def _sources(self, images: Tensor, draws: Tensor) -> _Sources:
        stretch = 1 + between(self.factor, draws[0])
        wide, tall = (1 / stretch, 1.0) if self._axis else (1.0, 1 / stretch)
        return _about_centre(images, wide, 0.0, 0.0, tall)

    def _report_fixed_frame(self) -> None:
        problem = f"'{self.name}' cannot change the size of images in a compiled step"
        if self.interpolation not in WARP_INTERPOLATIONS:
            raise ValueError(
                f"{problem}, and cannot stretch them there with interpolation="
                f"{self.interpolation!r}. Use 'bilinear', or call the layer on the data beforehand."
            )
        if not self._warned:
            self._warned = True
            errors.warn(
                f"{problem}, so it stretches each within its frame, as RandomZoom does. Call it "
                "on the data beforehand to change their size."
            )


class RandomHeight(_Stretch):
    """Resizes a batch to a random height. Compiled, it stretches each image within its frame."""

    _axis = 0


class RandomWidth(_Stretch):
    """Resizes a batch to a random width. Compiled, it stretches each image within its frame."""

    _axis = 1
