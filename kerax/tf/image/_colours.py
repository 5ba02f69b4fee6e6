"""Colour spaces, ranges of values, and adjustments to them."""

import math
from collections.abc import Callable

import numpy as np

from kerax.ops import colours
from kerax.support import dtypes
from kerax.support.types import DType, Tensor
from kerax.tf._define import Operand, Own
from kerax.tf.image._placing import image_op

_LUMA = np.array([0.299, 0.587, 0.114])
# U and V are the blue and the red, less the luma, scaled to the ranges of analogue PAL.
_TO_YUV = np.stack(
    [
        _LUMA,
        (np.eye(3)[2] - _LUMA) * 0.43601035 / 0.886,
        (np.eye(3)[0] - _LUMA) * 0.61497538 / 0.701,
    ]
)


def in_dtype(image: Tensor, dtype: DType) -> Tensor:
    """Floats run from 0 to 1, and integers from 0 to their largest."""
    source, target = str(image.dtype), dtypes.asked_dtype(dtype)
    if dtypes.is_float(source) and dtypes.is_float(target):
        return image.astype(target)
    if dtypes.is_float(target):
        wide = image.astype("float64" if target == "float64" else "float32")
        return (wide * (1 / np.iinfo(source).max)).astype(target)
    limits = np.iinfo(target)
    if dtypes.is_float(source):
        wide = image.astype("float32") if source in dtypes.HALVES else image
        highest = np.nextafter(wide.dtype.type(limits.max + 1), wide.dtype.type(0))
        return (wide * (limits.max + 0.5)).clip(float(limits.min), highest).astype(target)
    shift = limits.max.bit_length() - np.iinfo(source).max.bit_length()
    image = image if limits.min else image.clip(0)
    return (image >> -shift).astype(target) if shift < 0 else image.astype(target) << shift


@image_op
def convert_image_dtype(image: Own, dtype: DType, saturate: bool = False) -> Tensor:
    """Rescales `image` for `dtype`. What does not fit is clipped even without `saturate`."""
    with dtypes.exact_for(dtypes.asked_dtype(dtype)):
        return in_dtype(image, dtype)


def _as_floats(image: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    return in_dtype(change(in_dtype(image, "float32")), image.dtype)


def _check_channels(images: Tensor, count: int = 3) -> None:
    if images.shape[-1:] != (count,):
        raise ValueError(
            f"images has shape {images.shape}. Pass {count} channels, as the last axis."
        )


@image_op
def rgb_to_hsv(images: Own) -> Tensor:
    _check_channels(images)
    return colours.to_hsv(images)


@image_op
def hsv_to_rgb(images: Own) -> Tensor:
    _check_channels(images)
    return colours.from_hsv(images)


def _mixed(images: Tensor, weights: np.ndarray) -> Tensor:
    _check_channels(images)
    if not dtypes.is_float(images.dtype):
        raise TypeError(f"images is {images.dtype}. Make floats of it with convert_image_dtype.")
    columns = weights.T.astype(images.dtype)
    return (
        images[..., :1] * columns[0] + images[..., 1:2] * columns[1] + images[..., 2:] * columns[2]
    )


@image_op
def rgb_to_yuv(images: Own) -> Tensor:
    return _mixed(images, _TO_YUV)


@image_op
def yuv_to_rgb(images: Own) -> Tensor:
    return _mixed(images, np.linalg.inv(_TO_YUV))


@image_op
def rgb_to_grayscale(images: Own) -> Tensor:
    return _as_floats(images, lambda x: _mixed(x, np.array([colours.GRAY_WEIGHTS])))


@image_op
def grayscale_to_rgb(images: Own) -> Tensor:
    _check_channels(images, 1)
    return images.repeat(3, -1)


@image_op
def adjust_brightness(image: Own, delta: Operand) -> Tensor:
    return _as_floats(image, lambda x: x + delta)


@image_op
def adjust_contrast(images: Own, contrast_factor: Operand) -> Tensor:
    def stretched(x: Tensor) -> Tensor:
        # One axis at a time, which keeps NumPy's running sums of a photograph accurate.
        mean = x.mean(-3, keepdims=True).mean(-2, keepdims=True)
        return (x - mean) * contrast_factor + mean

    return _as_floats(images, stretched)


@image_op
def adjust_gamma(image: Own, gamma: Operand = 1, gain: Operand = 1) -> Tensor:  # type: ignore[assignment]
    return _as_floats(image, lambda x: gain * x**gamma)


@image_op
def adjust_hue(image: Own, delta: Operand) -> Tensor:
    def turned(x: Tensor) -> Tensor:
        _check_channels(x)
        hue, value, spread = colours.hue_value_spread(x)
        return colours.rgb(hue + delta, value, spread)

    return _as_floats(image, turned)


@image_op
def adjust_saturation(image: Own, saturation_factor: Operand) -> Tensor:
    def saturated(x: Tensor) -> Tensor:
        _check_channels(x)
        hue, value, spread = colours.hue_value_spread(x)
        saturation = (colours.saturation(value, spread) * saturation_factor).clip(0, 1)
        return colours.rgb(hue, value, saturation * value)

    return _as_floats(image, saturated)


@image_op
def per_image_standardization(image: Own) -> Tensor:
    x, axes = image.astype("float32"), (-3, -2, -1)
    least = 1 / math.sqrt(math.prod(x.shape[-3:]))
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True).clip(least)


__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_gamma", "adjust_hue", "adjust_saturation",
    "convert_image_dtype", "grayscale_to_rgb", "hsv_to_rgb", "per_image_standardization",
    "rgb_to_grayscale", "rgb_to_hsv", "rgb_to_yuv", "yuv_to_rgb",
]  # fmt: skip
