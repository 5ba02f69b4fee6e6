"""Images between files, Pillow and arrays."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import IO, TYPE_CHECKING

import numpy as np

from kerax.support import dtypes, errors
from kerax.support.files import PathLike, atomic_write
from kerax.support.types import DType, TensorLike

if TYPE_CHECKING:
    from PIL.Image import Image

Size = int | Sequence[int] | np.ndarray

COLOR_MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
_FILTERS = "nearest", "bilinear", "bicubic", "hamming", "box", "lanczos"


def pillow() -> ModuleType:
    return errors.import_extra("PIL.Image", "images")


def channel_axis(data_format: str | None) -> int:
    """Where an image, or a batch of images, has its channels."""
    errors.one_of("data_format", data_format, (None, "channels_last", "channels_first"))
    return -3 if data_format == "channels_first" else -1


def height_and_width(argument: str, size: Size) -> tuple[int, int]:
    sides = [size, size] if np.ndim(size) == 0 else np.asarray(size, object).tolist()
    if len(sides) != 2:
        raise ValueError(f"{argument} must be (height, width), without channels, got {size!r}.")
    return errors.whole_number(argument, sides[0]), errors.whole_number(argument, sides[1])


def decode(source: PathLike | IO[bytes], color_mode: str, keep_depth: bool = False) -> Image:
    """Reads a file as a Pillow image with 8 bits a channel, or with `keep_depth` as deep grey."""
    mode, library = COLOR_MODES[errors.one_of("color_mode", color_mode, COLOR_MODES)], pillow()
    try:
        with library.open(source) as opened:
            image = opened.copy()
            image.format = opened.format
    except (FileNotFoundError, PermissionError):
        raise
    except (OSError, SyntaxError, ValueError, library.DecompressionBombError) as error:
        raise ValueError(
            f"'{source}' cannot be read as an image: {error}. Replace or remove the file."
        ) from error
    if image.mode.startswith("I"):
        if keep_depth and mode == "L":
            return image
        # Pillow would clip to 8 bits, which turns the picture white.
        shifted = np.asarray(image) >> (_depth(image) - 8)
        image = library.fromarray(shifted.clip(0, 255).astype("uint8"))
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


def _depth(image: Image) -> int:
    """The bits of deep grey. A file of 32-bit integers states no range, so its values tell."""
    if image.mode != "I" or image.format in ("PNG", "PPM"):
        return 16
    used = int(np.asarray(image).max(initial=0)).bit_length()
    return 8 if used <= 8 else max(used, 16)


def load_img(
    path: PathLike | IO[bytes],
    color_mode: str = "rgb",
    target_size: Size | None = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
    grayscale: bool = False,
) -> Image:
    """Reads a path or a binary stream as a Pillow image, resized to `(height, width)`.

    `keep_aspect_ratio` crops around the centre instead of stretching.
    """
    errors.one_of("interpolation", interpolation, _FILTERS)
    if not isinstance(path, str | bytes | os.PathLike) and not hasattr(path, "read"):
        raise TypeError(f"path must be a path or a binary stream, got {path!r:.60}.")
    image = decode(path, "grayscale" if grayscale else color_mode, keep_depth=True)
    if target_size is None:
        return image
    # Scripts pass a model's input shape, channels included.
    sides = np.asarray(target_size, object)[:2] if np.shape(target_size) == (3,) else target_size
    rows, columns = height_and_width("target_size", sides)
    box = None
    if keep_aspect_ratio:
        down, across = centre_crop(image.height, image.width, rows, columns)
        box = across.start, down.start, across.stop, down.stop
    return image.resize((columns, rows), pillow().Resampling[interpolation.upper()], box)


def centre_crop(height: int, width: int, rows: int, columns: int) -> tuple[slice, slice]:
    """The largest middle part of an image that has the proportions of `rows` by `columns`."""
    tall = max(min(height, width * rows // columns), 1)
    wide = max(min(width, height * columns // rows), 1)
    top, left = (height - tall) // 2, (width - wide) // 2
    return slice(top, top + tall), slice(left, left + wide)


def img_to_array(
    img: Image | TensorLike, data_format: str | None = None, dtype: DType | None = None
) -> np.ndarray:
    """The pixels as floats with three axes. A grey image gets a channel axis."""
    pixels = np.asarray(img, dtype or dtypes.floatx())
    if pixels.ndim not in (2, 3):
        raise ValueError(f"img has shape {pixels.shape}. Pass one image, with 2 or 3 axes.")
    return np.moveaxis(np.atleast_3d(pixels), -1, channel_axis(data_format))


def array_to_img(
    x: TensorLike, data_format: str | None = None, scale: bool = True, dtype: DType | None = None
) -> Image:
    """A Pillow image. `scale` stretches the values to run from 0 to 255."""
    pixels, axis = np.asarray(x, dtype or dtypes.floatx()), channel_axis(data_format)
    if pixels.ndim != 3 or pixels.shape[axis] not in (1, 3, 4):
        raise ValueError(
            f"x has shape {pixels.shape}. Pass one image with 1, 3 or 4 channels; a grey image "
            "needs a channel axis too."
        )
    pixels = np.moveaxis(pixels, axis, -1)
    if scale:
        pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1) * 255
    pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    is_deep_grey = pixels.ndim == 2 and pixels.max() > 255
    whole = pixels.astype("int32") if is_deep_grey else pixels.clip(0, 255).astype("uint8")
    return pillow().fromarray(whole)


def save_img(
    path: PathLike | IO[bytes],
    x: TensorLike,
    data_format: str | None = None,
    file_format: str | None = None,
    scale: bool = True,
    **kwargs: object,
) -> None:
    """Writes an array as an image, to a path or a binary stream. `kwargs` go to Pillow's `save`."""
    image = array_to_img(x, data_format, scale)
    formats = {suffix[1:]: name for suffix, name in pillow().registered_extensions().items()}
    wanted = (file_format or ("" if hasattr(path, "write") else Path(path).suffix[1:])).lower()
    name = formats[errors.one_of("file_format", wanted, formats)]
    if name == "JPEG" and image.mode == "RGBA":
        errors.warn("JPEG has no transparency, so the fourth channel is dropped. PNG keeps it.")
        image = image.convert("RGB")
    if hasattr(path, "write"):
        image.save(path, name, **kwargs)
    else:
        with atomic_write(path) as draft:
            image.save(draft, name, **kwargs)
