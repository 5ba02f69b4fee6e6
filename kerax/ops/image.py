"""Operations on one image or a batch of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import max_dim, min_dim

from kerax.core.seeds import SeedGenerator, key_from
from kerax.core.tensors import as_tensor, widened
from kerax.kernels.platforms import computed_once
from kerax.ops import colours, filters, warps
from kerax.ops import patches as grids
from kerax.ops._define import floats, op
from kerax.ops._tensors import saturate_cast
from kerax.support import dtypes, errors
from kerax.support.types import Tensor

__all__ = [
    "affine_transform", "crop_images", "elastic_transform", "extract_patches", "extract_patches_3d",
    "gaussian_blur", "hsv_to_rgb", "map_coordinates", "pad_images", "perspective_transform",
    "reconstruct_patches", "resize", "rgb_to_grayscale", "rgb_to_hsv", "scale_and_translate",
    "sobel_edges", "ssim",
]  # fmt: skip

FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
_RESIZE_METHODS = ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5")


def _channels_last(images: Tensor, data_format: str | None, rank: int = 2) -> Tensor:
    errors.one_of("data_format", data_format, (None, "channels_last", "channels_first"))
    if images.ndim - rank not in (1, 2):
        raise ValueError(
            f"images has shape {images.shape}. Pass one image with {rank + 1} axes or a batch with "
            f"{rank + 2}; a grayscale image needs a channel axis too."
        )
    return jnp.moveaxis(images, -rank - 1, -1) if data_format == "channels_first" else images


def _on_batch(
    function: Callable[[Tensor], Tensor], images: Tensor, data_format: str | None, rank: int = 2
) -> Tensor:
    """Calls a function of `(batch, height, width, channels)` on images in any accepted layout."""
    images, is_batch = _channels_last(images, data_format, rank), images.ndim == rank + 2
    result = function(images if is_batch else images[None])
    result = jnp.moveaxis(result, rank + 1, 1) if data_format == "channels_first" else result
    return result if is_batch else result[0]


def _sides(argument: str, value: int | Sequence[int], rank: int = 2) -> tuple[Any, ...]:
    sides = tuple(value) if isinstance(value, list | tuple) else (value,) * rank
    if len(sides) != rank or any(isinstance(size, int) and size < 1 for size in sides):
        names = ", ".join(["depth", "height", "width"][-rank:])
        raise ValueError(f"{argument} must be a positive ({names}), got {value!r}.")
    return sides


def _in_dtype_of(given: Tensor, result: Tensor) -> Tensor:
    if result.dtype == given.dtype or dtypes.is_float(given.dtype):
        return result.astype(given.dtype)
    return saturate_cast(result.round(), given.dtype)


def resized_window(
    before: Sequence[int], after: Sequence[int], crop: bool, pad: bool
) -> tuple[int, int, int, int]:
    """The top, left, height and width of what `resize` shows. Padding lies outside the image."""
    (height, width), (rows, columns) = before, after
    if crop:
        tall = max_dim(min_dim(height, width * rows // columns), 1)
        wide = max_dim(min_dim(width, height * columns // rows), 1)
        return (height - tall) // 2, (width - wide) // 2, tall, wide
    above = max_dim(width * rows // columns - height, 0) // 2 if pad else 0
    beside = max_dim(height * columns // rows - width, 0) // 2 if pad else 0
    return -above, -beside, height + 2 * above, width + 2 * beside


@op
def resize(
    images: Tensor,
    size: Sequence[int],
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """Resamples to `size`, which is (height, width), and keeps the dtype."""
    errors.one_of("interpolation", interpolation, _RESIZE_METHODS)
    errors.one_of("fill_mode", fill_mode, ("constant",))
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("crop_to_aspect_ratio and pad_to_aspect_ratio are both True. Choose one.")
    rows, columns = _sides("size", size)

    def resized(batch: Tensor) -> Tensor:
        fitting = crop_to_aspect_ratio, pad_to_aspect_ratio
        top, left, tall, wide = resized_window(batch.shape[1:3], (rows, columns), *fitting)
        if crop_to_aspect_ratio:
            batch = batch[:, top : top + tall, left : left + wide]
        elif pad_to_aspect_ratio:
            margins = (0, 0), (-top, -top), (-left, -left), (0, 0)
            batch = jnp.pad(batch, margins, constant_values=fill_value)
        shape = batch.shape[0], rows, columns, batch.shape[3]
        return _in_dtype_of(batch, jax.image.resize(batch, shape, interpolation, antialias))

    return _on_batch(resized, images, data_format)


@op
def scale_and_translate(
    images: Tensor,
    output_shape: Sequence[int],
    scale: Tensor,
    translation: Tensor,
    spatial_dims: Sequence[int],
    method: str,
    antialias: bool = True,
) -> Tensor:
    """Moves the pixel at `p` to `p * scale + translation`."""
    motion = floats(scale), floats(translation)
    return jax.image.scale_and_translate(
        images, output_shape, spatial_dims, *motion, method, antialias
    )


@op
def map_coordinates(
    inputs: Tensor,
    coordinates: Tensor,
    order: int,
    fill_mode: str = "constant",
    fill_value: float = 0,
) -> Tensor:
    """Reads `inputs` at fractional positions, one row of `coordinates` for each of its axes."""
    errors.one_of("order", order, (0, 1))
    errors.one_of("fill_mode", fill_mode, FILL_MODES)
    positions = as_tensor(coordinates)
    if order == 0 and dtypes.is_float(positions.dtype) and not dtypes.is_float(inputs.dtype):
        # At float positions, JAX passes integers through floats, which hold only 24 bits.
        positions = jax.lax.round(positions).astype(int)
    return jax.scipy.ndimage.map_coordinates(inputs, list(positions), order, fill_mode, fill_value)


@op
def affine_transform(
    images: Tensor,
    transform: Tensor,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    """Warps by `[a0, a1, a2, b0, b1, b2, c0, c1]`, given once or for each image.

    The pixel at `(x, y)` is read from `(a0 x + a1 y + a2, b0 x + b1 y + b2) / (c0 x + c1 y + 1)`.
    """
    transform = floats(transform)
    if transform.ndim not in (1, 2) or transform.shape[-1] != 8:
        raise ValueError(f"transform has shape {transform.shape}. Pass (8,) or (batch, 8).")

    def warped(batch: Tensor) -> Tensor:
        each = computed_once(jnp.broadcast_to(transform, (batch.shape[0], 8)))
        a0, a1, a2, b0, b1, b2, c0, c1 = each.T[..., None, None, None]
        y, x = jnp.indices(batch.shape[1:3], "float32")
        sources = jnp.concatenate([b0 * x + b1 * y + b2, a0 * x + a1 * y + a2], 1)
        sources /= c0 * x + c1 * y + 1
        return resampled(batch, sources, interpolation, fill_mode, fill_value)

    return _on_batch(warped, images, data_format)


@op
def perspective_transform(
    images: Tensor,
    start_points: Tensor,
    end_points: Tensor,
    interpolation: str = "bilinear",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    """Moves four `(x, y)` from `start_points` to `end_points`, given once or for each image."""
    start, end = widened(start_points), widened(end_points)
    if any(x.ndim > 3 or x.shape[-2:] != (4, 2) for x in (start, end)):
        raise ValueError(
            f"start_points and end_points have shapes {start.shape} and {end.shape}. Pass each as "
            "(4, 2) or (batch, 4, 2)."
        )
    transform = warps.homography(*jnp.broadcast_arrays(start, end))
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def resampled(
    batch: Tensor, sources: Tensor, interpolation: str, fill_mode: str, fill_value: float
) -> Tensor:
    """Reads each pixel of a channels-last batch from `sources`: `(batch, 2, height, width)`."""
    order = int(errors.one_of("interpolation", interpolation, ("nearest", "bilinear")) != "nearest")

    def read(channel: Tensor, places: Tensor) -> Tensor:
        return map_coordinates(channel, places, order, fill_mode, fill_value)

    return jax.vmap(jax.vmap(read, (2, None), 2))(computed_once(batch), sources)


@op
def elastic_transform(
    images: Tensor,
    alpha: float = 20.0,
    sigma: float = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: float = 0.0,
    seed: int | SeedGenerator | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Bends each image at random, by about `0.28 * alpha` pixels, smoothly over `sigma` pixels."""

    def bent(batch: Tensor) -> Tensor:
        sources = warps.elastic_sources(key_from(seed), batch.shape[:3], alpha, sigma)
        return resampled(batch, sources, interpolation, fill_mode, fill_value)

    return _on_batch(bent, images, data_format)


@op
def gaussian_blur(
    images: Tensor,
    kernel_size: int | Sequence[int] = (3, 3),
    sigma: float | Sequence[float] = (1.0, 1.0),
    data_format: str | None = None,
) -> Tensor:
    """Blurs by `sigma` pixels down and across, with zeros beyond the edge, and keeps the dtype."""
    sigmas, sides = floats(sigma), _sides("kernel_size", kernel_size)
    if sigmas.shape not in ((), (2,)):
        raise ValueError(f"sigma must be a number or a pair of them, got {sigma!r}.")
    down, across = map(filters.bell, sides, jnp.broadcast_to(sigmas, 2))

    def blurred(batch: Tensor) -> Tensor:
        return filters.filtered_in_frame(widened(batch), down, across, "constant")

    return _in_dtype_of(images, _on_batch(blurred, images, data_format))


@op
def sobel_edges(images: Tensor, data_format: str | None = None) -> Tensor:
    """The slopes down and across, on a new last axis, with zeros beyond the edge."""
    return _on_batch(lambda x: filters.sobel(x, "constant"), floats(images), data_format)


@op
def ssim(
    image1: Tensor,
    image2: Tensor,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    data_format: str | None = None,
) -> Tensor:
    """The structural similarity of each pair of images, whose values span `max_val`. 1 is equal."""
    given = floats(image1), floats(image2)
    a, b = (_channels_last(widened(x), data_format) for x in given)
    if a.shape[-3:] != b.shape[-3:]:
        raise ValueError(
            f"image1 and image2 have shapes {given[0].shape} and {given[1].shape}. Give both the "
            "same height, width and channels."
        )
    index = filters.similarity(a, b, max_val, filter_size, filter_sigma, k1, k2)
    return index.mean((-3, -2, -1)).astype(given[0].dtype)


def _margins(arguments: str, given: Sequence[Any], size: int, sign: int) -> tuple[int, int, int]:
    """Completes `target = size + sign * (before + after)` from two of the three unknowns."""
    before, after, target = given
    got = f"{arguments} are {before}, {after} and {target}"
    if [before, after, target].count(None) != 1:
        raise ValueError(f"{got}. Pass exactly two of them.")
    total = before + after if target is None else sign * (target - size)
    before = total - after if before is None else before
    if before < 0 or total < before or size + sign * total < 0:
        raise ValueError(f"{got}, which a side of {size} pixels cannot give. Change one of them.")
    return sign * before, sign * (total - before), 0


def _reframe(
    images: Tensor,
    verb: str,
    rows: Sequence[int | None],
    columns: Sequence[int | None],
    data_format: str | None,
) -> Tensor:
    sign = 1 if verb == "padding" else -1

    def reframed(batch: Tensor) -> Tensor:
        _, height, width, _ = batch.shape
        vertical = _margins(f"top_{verb}, bottom_{verb} and target_height", rows, height, sign)
        across = _margins(f"left_{verb}, right_{verb} and target_width", columns, width, sign)
        margins = (0, 0, 0), vertical, across, (0, 0, 0)
        return jax.lax.pad(batch, jnp.zeros((), batch.dtype), margins)

    return _on_batch(reframed, images, data_format)


@op
def pad_images(
    images: Tensor,
    top_padding: int | None = None,
    left_padding: int | None = None,
    bottom_padding: int | None = None,
    right_padding: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Adds a border of zeros. For each direction give two of the margins and the target size."""
    rows = top_padding, bottom_padding, target_height
    columns = left_padding, right_padding, target_width
    return _reframe(images, "padding", rows, columns, data_format)


@op
def crop_images(
    images: Tensor,
    top_cropping: int | None = None,
    left_cropping: int | None = None,
    bottom_cropping: int | None = None,
    right_cropping: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Cuts off a border. For each direction give two of the margins and the target size."""
    rows = top_cropping, bottom_cropping, target_height
    columns = left_cropping, right_cropping, target_width
    return _reframe(images, "cropping", rows, columns, data_format)


@op
def extract_patches(
    images: Tensor,
    size: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    dilation_rate: int | Sequence[int] = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """A grid of patches, each flattened into the channel axis. By default they do not overlap."""
    window, steps = _window_and_steps(size, strides, padding)
    cut = window, steps, _sides("dilation_rate", dilation_rate, len(window)), padding
    return _on_batch(lambda x: grids.extracted(x, *cut), images, data_format, len(window))


@op
def extract_patches_3d(
    volumes: Tensor,
    size: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    dilation_rate: int | Sequence[int] = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """`extract_patches` for `volumes`, which have a depth before their height and width."""
    window = _sides("size", size, 3)
    return extract_patches(volumes, window, strides, dilation_rate, padding, data_format)


@op
def reconstruct_patches(
    patches: Tensor,
    size: int | Sequence[int],
    output_size: Sequence[int] | None = None,
    strides: int | Sequence[int] | None = None,
    padding: str = "valid",
    data_format: str | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The reverse of `extract_patches`. Where patches overlap, `reduction` is "mean" or "sum".

    "same" `padding` needs `output_size`. Pixels that no patch holds are 0.
    """
    window, steps = _window_and_steps(size, strides, padding)
    errors.one_of("reduction", reduction, ("mean", "sum"))
    wanted = None if output_size is None else _sides("output_size", output_size, len(window))

    def joined(grid: Tensor) -> Tensor:
        if grid.shape[-1] % (area := math.prod(window)):
            raise ValueError(
                f"patches holds {grid.shape[-1]} numbers each, which size={size!r} does not "
                "divide. Pass the size and the data_format that they were extracted with."
            )
        layout = window, steps, grids.whole_size(grid.shape[1:-1], window, steps, padding, wanted)
        if all(step >= length for step, length in zip(steps, window, strict=True)):
            return grids.summed(grid, *layout)
        total = grids.summed(widened(grid), *layout)
        if reduction == "mean":
            total /= grids.summed(jnp.ones((1, *grid.shape[1:-1], area)), *layout).clip(1)
        return _in_dtype_of(grid, total)

    return _on_batch(joined, as_tensor(patches), data_format, len(window))


def _window_and_steps(
    size: int | Sequence[int], strides: int | Sequence[int] | None, padding: str
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    errors.one_of("padding", padding, ("valid", "same"))
    rank = 3 if isinstance(size, list | tuple) and len(size) == 3 else 2
    return _sides("size", size, rank), _sides("strides", size if strides is None else strides, rank)


def _three_channels(batch: Tensor) -> Tensor:
    if batch.shape[-1] != 3:
        raise ValueError(f"images has {batch.shape[-1]} channels. Pass 3, or check data_format.")
    return floats(batch)


@op
def rgb_to_grayscale(images: Tensor, data_format: str | None = None) -> Tensor:
    """One channel of brightness, in the same dtype."""

    def brightness(batch: Tensor) -> Tensor:
        if batch.shape[-1] == 1:
            return batch
        channels = jnp.split(_three_channels(batch), 3, -1)
        red, green, blue = (w * x for w, x in zip(colours.GRAY_WEIGHTS, channels, strict=True))
        return (red + green + blue).astype(batch.dtype)

    return _on_batch(brightness, images, data_format)


@op
def rgb_to_hsv(images: Tensor, data_format: str | None = None) -> Tensor:
    """Colours between 0 and 1 as hue, saturation and value, each between 0 and 1."""
    return _on_batch(lambda x: colours.to_hsv(_three_channels(x)), images, data_format)


@op
def hsv_to_rgb(images: Tensor, data_format: str | None = None) -> Tensor:
    """The reverse of `rgb_to_hsv`."""
    return _on_batch(lambda x: colours.from_hsv(_three_channels(x)), images, data_format)
