"""Resizing, cropping, padding and turning."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from kerax.ops.colours import library_of
from kerax.support import errors
from kerax.support.types import Tensor
from kerax.tf._define import Own, Size, Sizes
from kerax.tf.image._placing import check_rank, image_op
from kerax.utils import resizing


class ResizeMethod:
    """The values of a resize's `method`."""

    AREA, BICUBIC, BILINEAR, GAUSSIAN = "area", "bicubic", "bilinear", "gaussian"
    LANCZOS3, LANCZOS5, MITCHELLCUBIC = "lanczos3", "lanczos5", "mitchellcubic"
    NEAREST_NEIGHBOR = "nearest"


def _sides(image: Tensor) -> tuple[int, int]:
    check_rank(image)
    return image.shape[-3], image.shape[-2]


def _check_target(argument: str, size: tuple[int, ...]) -> None:
    if not isinstance(size, tuple) or len(size) != 2 or min(size) < 1:
        raise ValueError(f"{argument} must be a positive (height, width), got {size!r}.")


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _resize_axis(images: Tensor, axis: int, length: int, method: str, antialias: bool) -> Tensor:
    sources, weights = resizing.taps(images.shape[axis], length, method, antialias)
    if method == "nearest":
        return images.take(sources[:, 0], axis)
    neighbours = images.take(sources, axis).astype("float32")
    return (neighbours * weights.reshape(weights.shape + (1,) * (-axis - 1))).sum(axis)


def _resized(images: Tensor, size: tuple[int, ...], method: str, antialias: bool) -> Tensor:
    settings = errors.one_of("method", method, resizing.METHODS), antialias
    for axis, length in zip((-3, -2), size, strict=True):
        if isinstance(images, jax.Array):
            images = _resize_axis(images, axis, length, *settings)
        else:
            rows = resizing.resize_rows(images.swapaxes(axis, 0), length, *settings)
            images = rows.swapaxes(axis, 0)
    return images


@image_op
def resize(
    images: Own, size: Sizes, method: str = "bilinear", preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Tensor:  # fmt: skip
    sides = _sides(images)
    _check_target("size", size)
    if preserve_aspect_ratio:
        before = np.array(sides, "float32")
        exact = before * (np.array(size, "float32") / before).min()
        size = tuple(exact.round().clip(1).astype(int).tolist())
    return _resized(images, size, method, antialias)


def _framed(image: Tensor, top: int, left: int, height: int, width: int) -> Tensor:
    """The window at `top` and `left`, with zeros where it lies outside the image."""
    _check_target("target_height and target_width", (height, width))
    inside = image[..., max(top, 0) : top + height, max(left, 0) : left + width, :]
    above, beside, (rows, columns) = max(-top, 0), max(-left, 0), _sides(inside)
    if (rows, columns) == (height, width):
        return inside
    margins = (above, height - rows - above), (beside, width - columns - beside), (0, 0)
    return library_of(image).pad(inside, ((0, 0), *margins)[-image.ndim :])


@image_op
def resize_with_pad(
    image: Own, target_height: Size, target_width: Size, method: str = "bilinear",
    antialias: bool = False,
) -> Tensor:  # fmt: skip
    _check_target("target_height and target_width", size := (target_height, target_width))
    before, after = np.array(_sides(image), "float32"), np.array(size, "float32")
    exact = before / (before / after).max()
    top, left = ((after - exact) / 2).astype(int).tolist()
    resized = _resized(image, tuple(exact.astype(int).clip(1).tolist()), method, antialias)
    return _framed(resized, -top, -left, *size)


@image_op
def resize_with_crop_or_pad(image: Own, target_height: Size, target_width: Size) -> Tensor:
    height, width = _sides(image)
    top, left = int((height - target_height) / 2), int((width - target_width) / 2)
    return _framed(image, top, left, target_height, target_width)


@image_op
def central_crop(image: Own, central_fraction: float) -> Tensor:
    if not 0 < (fraction := float(central_fraction)) <= 1:
        raise ValueError(f"central_fraction must be above 0 and at most 1, got {fraction}.")
    height, width = _sides(image)
    top, left = int((height - height * fraction) / 2), int((width - width * fraction) / 2)
    return _framed(image, top, left, height - 2 * top, width - 2 * left)


def _check_inside(inner: tuple[int, int], outer: tuple[int, int], offsets: tuple[int, int]) -> None:
    if not all(
        0 <= at <= big - small for small, big, at in zip(inner, outer, offsets, strict=True)
    ):
        raise ValueError(
            f"At offset_height and offset_width {offsets}, {inner} pixels do not lie within "
            f"{outer}. Change the offsets, target_height or target_width."
        )


@image_op
def crop_to_bounding_box(
    image: Own, offset_height: Size, offset_width: Size, target_height: Size, target_width: Size
) -> Tensor:
    _check_inside((target_height, target_width), _sides(image), (offset_height, offset_width))
    return _framed(image, offset_height, offset_width, target_height, target_width)


@image_op
def pad_to_bounding_box(
    image: Own, offset_height: Size, offset_width: Size, target_height: Size, target_width: Size
) -> Tensor:
    _check_inside(_sides(image), (target_height, target_width), (offset_height, offset_width))
    return _framed(image, -offset_height, -offset_width, target_height, target_width)


@image_op
def crop_at(value: Own, offsets: Own, size: Sizes) -> Tensor:
    if isinstance(value, jax.Array):
        return jax.lax.dynamic_slice(value, jnp.unstack(offsets), size)
    return value[tuple(map(slice, offsets, offsets + size))]


def _flipped(image: Tensor, axis: int) -> Tensor:
    check_rank(image)
    return library_of(image).flip(image, axis)


@image_op
def flip_left_right(image: Own) -> Tensor:
    return _flipped(image, -2)


@image_op
def flip_up_down(image: Own) -> Tensor:
    return _flipped(image, -3)


@image_op
def flip_some(image: Own, chances: Own, axis: int) -> Tensor:
    if not (chances.ndim or isinstance(chances, jax.Array)):
        return _flipped(image, axis) if chances < 0.5 else image
    is_flipped = chances[..., None, None, None] < 0.5
    return library_of(image).where(is_flipped, _flipped(image, axis), image)


@image_op
def rot90(image: Own, k: Own = 1) -> Tensor:  # type: ignore[assignment]
    height, width = _sides(image)
    turned = functools.partial(library_of(image).rot90, image, axes=(-3, -2))
    if isinstance(k, jax.core.Tracer) and height == width:
        return jax.lax.select_n((k % 4).astype("int32"), *map(turned, range(4)))
    return turned(int(k))


@image_op
def transpose_image(image: Own) -> Tensor:
    check_rank(image)
    return image.swapaxes(-3, -2)


# Saved models know a function by its own name, and tf.transpose has this one.
transpose = transpose_image

__all__ = [
    "ResizeMethod", "central_crop", "crop_to_bounding_box", "flip_left_right", "flip_up_down",
    "pad_to_bounding_box", "resize", "resize_with_crop_or_pad", "resize_with_pad", "rot90",
    "transpose",
]  # fmt: skip
