"""Augmentations that move pixels by more than an affine map."""

from collections.abc import Sequence
from typing import Unpack

import jax.numpy as jnp

from kerax.layers.images import boxes
from kerax.layers.images.base import (
    Factor,
    ImageOptions,
    _Augmentation,
    between,
    by_chance,
    key_in,
    per_image,
    range_of,
    value_range_of,
)
from kerax.layers.images.geometry import WARP_INTERPOLATIONS
from kerax.ops import image, warps
from kerax.support import errors
from kerax.support.types import Tensor


class _Bending(_Augmentation):
    def __init__(
        self,
        factor: Factor,
        interpolation: str,
        fill_value: float,
        seed: int | None,
        data_format: str | None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = range_of("factor", factor, (0, 1), from_zero=True)
        self.interpolation = errors.one_of("interpolation", interpolation, WARP_INTERPOLATIONS)
        self.fill_value = fill_value

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        bent = self._bent(images, draws, self.interpolation, self.fill_value)
        return jnp.where(per_image(by_chance(self.factor, draws)), bent, images)

    def _move_masks(self, masks: Tensor, draws: Tensor) -> Tensor:
        bent = self._bent(masks, draws, "nearest", 0)
        return jnp.where(per_image(by_chance(self.factor, draws)), bent, masks)

    def _bent(self, images: Tensor, draws: Tensor, interpolation: str, fill: float) -> Tensor:
        raise NotImplementedError


class RandomPerspective(_Bending):
    """Shows each image as from another angle, with a probability drawn from 0 to `factor`.

    Each corner's distances from the top left one change by up to half of `scale`.
    """

    _rows = 10

    def __init__(
        self,
        factor: Factor = 1.0,
        scale: float = 1.0,
        interpolation: str = "bilinear",
        fill_value: float = 0.0,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(factor, interpolation, fill_value, seed, data_format, **kwargs)
        self.scale = errors.in_range("scale", scale, 0, 1)

    def _bent(self, images: Tensor, draws: Tensor, interpolation: str, fill: float) -> Tensor:
        # Warps measure from the middle of the first pixel.
        start, end = (points - 0.5 for points in self._corners(images, draws))
        return image.perspective_transform(images, start, end, interpolation, fill)

    def _origins(self, images: Tensor, draws: Tensor) -> boxes.Origins:
        return list(warps.homography(*self._corners(images, draws)).T)

    def _corners(self, images: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        changes = (draws[2:] - 0.5) * self.scale * by_chance(self.factor, draws)
        start = jnp.array([[0, 0], [1, 0], [0, 1], [1, 1]], "float32")
        end = start * (1 + changes.T.reshape(-1, 4, 2))
        # The far corner must stay beyond the line between its neighbours, or the image tears.
        reach = end[:, 3, :1] / end[:, 1, :1] + end[:, 3, 1:] / end[:, 2, 1:]
        end = end.at[:, 3].set(end[:, 3] * jnp.maximum(1.1 / reach, 1))
        frame = boxes.frame_of(images.shape[1:3])
        return jnp.broadcast_to(start * frame, end.shape), end * frame


class RandomElasticTransform(_Bending):
    """Bends each image smoothly, with a probability drawn from 0 to `factor`.

    The strength is drawn from 0 to `scale`. At 1, pixels move by about 3% of the longer side.
    """

    _counts_pixels = True

    def __init__(
        self,
        factor: Factor = 1.0,
        scale: Factor = 1.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        value_range: Sequence[float] = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(factor, interpolation, fill_value, seed, data_format, **kwargs)
        self.scale = range_of("scale", scale, (0, 1), from_zero=True)
        self.fill_mode = errors.one_of("fill_mode", fill_mode, image.FILL_MODES)
        self.value_range = value_range_of(value_range)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        return super()._augment(images, draws).clip(*self.value_range)

    def _bent(self, images: Tensor, draws: Tensor, interpolation: str, fill: float) -> Tensor:
        sources = self._sources(images, draws)
        return image.resampled(images, sources, interpolation, self.fill_mode, fill)

    def _move_boxes(
        self, found: boxes.Found, images: Tensor, draws: Tensor, size: Sequence[int]
    ) -> boxes.Found:
        chosen = by_chance(self.factor, draws)
        return boxes.bent(found, self._box_format, self._sources(images, draws), chosen)

    def _sources(self, images: Tensor, draws: Tensor) -> Tensor:
        strength, sides = (
            per_image(between(self.scale, draws[2])),
            boxes.frame_of(images.shape[1:3]),
        )
        alpha, sigma = strength * sides.max() / 10, strength * sides.min() / 20
        return warps.elastic_sources(key_in(draws), images.shape[:3], alpha, sigma)
