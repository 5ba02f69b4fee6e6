"""Drawing boxes and masks into the pixels of images."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from kerax.layers.images import boxes as box_lists
from kerax.support import errors
from kerax.support.types import TensorLike
from kerax.utils.bounding_boxes import convert_format

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw

Color: TypeAlias = Sequence[int]
Boxes: TypeAlias = Mapping[str, TensorLike]

_FONT_SIZE = 28
# Class n has n times this colour, modulo 255.
_COLOR_STEP = np.array([1, 127, 31])


def is_channels_first(data_format: str | None) -> bool:
    choices = "channels_last", "channels_first"
    return errors.one_of("data_format", data_format or choices[0], choices) == choices[1]


def as_pictures(
    images: TensorLike, data_format: str | None, value_range: Sequence[float] | None = None
) -> np.ndarray:
    """A new batch of RGB or RGBA bytes. Without a range, floats up to 1 are taken for fractions."""
    given = np.asarray(images)
    pixels = (
        np.moveaxis(given, 1, -1) if given.ndim == 4 and is_channels_first(data_format) else given
    )
    if pixels.ndim != 4 or pixels.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"images has shape {given.shape}. Pass a batch of images with 1, 3 or 4 channels, laid "
            "out as data_format says. For one image, pass image[None]."
        )
    if value_range is None:
        are_fractions = pixels.dtype.kind not in "iu" and not (pixels > 1).any()
        value_range = 0, 1 if are_fractions else 255
    if np.shape(value_range) != (2,) or not value_range[0] < value_range[1]:
        raise ValueError(f"value_range must be (lowest, highest), got {value_range!r}.")
    low, high = map(float, value_range)
    scaled = np.nan_to_num((pixels.astype("float64") - low) * (255 / (high - low)))
    return scaled.clip(0, 255).astype("uint8").repeat(3 if pixels.shape[-1] == 1 else 1, -1)


def rgb(argument: str, color: Color | None) -> tuple[int, ...]:
    values = np.asarray(color)
    if (
        values.shape != (3,)
        or values.dtype.kind not in "iuf"
        or not ((values >= 0) & (values <= 255)).all()
    ):
        raise ValueError(f"{argument} must be red, green and blue from 0 to 255, got {color!r}.")
    return tuple(map(int, values))


def draw_bounding_boxes(
    images: TensorLike,
    bounding_boxes: Boxes,
    bounding_box_format: str,
    class_mapping: Mapping[int, str] | None = None,
    color: Color = (128, 128, 128),
    line_thickness: int = 2,
    text_thickness: int | None = 1,
    font_scale: float = 1.0,
    data_format: str | None = None,
) -> np.ndarray:
    """Copies of the images with their boxes drawn in, as bytes with the channels last.

    Args:
        images: A batch, from 0 to 255, or as floats from 0 to 1.
        bounding_boxes: "boxes", "labels" and perhaps "confidences". A negative label is padding.
        bounding_box_format: How the boxes are given, such as "xyxy" or "rel_xywh".
        class_mapping: Names by label. A box whose label has one is captioned.
        color: Red, green and blue, from 0 to 255.
        line_thickness: In pixels. A negative one fills the boxes.
        text_thickness: The weight of the captions. With None it is that of the lines.
        font_scale: The size of the captions, whose capitals are 20 pixels high at 1.
        data_format: "channels_last", the default, or "channels_first".
    """
    pillow, pens = (errors.import_extra(f"PIL.{name}", "images") for name in ("Image", "ImageDraw"))
    pictures, color = as_pictures(images, data_format), rgb("color", color)
    errors.one_of("bounding_box_format", str(bounding_box_format).lower(), box_lists.FORMATS)
    line = errors.whole_number("line_thickness", line_thickness, -1)
    weight = errors.whole_number("text_thickness", text_thickness or max(line, 1))
    size = max(1, _FONT_SIZE * errors.in_range("font_scale", font_scale, 0))
    boxes, given = box_lists.checked(bounding_boxes, pictures.shape[:1])
    corners = np.asarray(convert_format(boxes, bounding_box_format, "xyxy", *pictures.shape[1:3]))
    labels = np.asarray(given)
    if labels.ndim == corners.ndim:
        labels = (
            np.where((labels < 0).all(-1), -1, labels.argmax(-1))
            if labels.shape[-1] > 1
            else labels[..., 0]
        )
    scores = bounding_boxes.get("confidences")
    confidences = None if scores is None else np.asarray(scores)
    if confidences is not None and confidences.shape != labels.shape:
        raise ValueError(
            f"bounding_boxes has 'confidences' of shape {confidences.shape}. Pass {labels.shape}."
        )
    is_drawn = (labels >= 0) & np.isfinite(corners).all(-1)
    # An odd width, so that a line lies evenly about its edge.
    reach = (line + 1) // 2 if line > 1 else 0
    for index, picture in enumerate(pictures):
        pen = pens.Draw(canvas := pillow.fromarray(picture))
        for place in np.flatnonzero(is_drawn[index]):
            ends = np.sort(corners[index, place].reshape(2, 2), 0).clip(-1e6, 1e6).astype(int)
            frame = (ends + np.array([[-reach], [reach]])).ravel().tolist()
            pen.rectangle(frame, color if line < 0 else None, color, 2 * reach + 1)
            if (name := (class_mapping or {}).get(int(labels[index, place]))) is not None:
                sure = "" if confidences is None else f" | {confidences[index, place]:.2f}"
                _caption(pen, f"{name}{sure}", ends, reach, size, weight, color)
        pictures[index] = np.asarray(canvas)
    return pictures


def _caption(
    pen: ImageDraw, text: str, ends: np.ndarray, reach: int, size: float, weight: int, color: Color
) -> None:
    """Above the box if there is room and else inside, and within the picture's sides."""
    (width, height), (x, y) = pen.im.size, ends[0].tolist()
    if (ends[1] < 0).any() or x >= width or y >= height:
        return
    *_, right, bottom = pen.textbbox((0, 0), text, font_size=size)
    above = y - reach - bottom - weight - 1
    x, y = (x, above) if above >= 0 else (x + reach + 2, max(y + reach, 0))
    x = max(0, min(x, width - right - weight))
    for dx, dy in itertools.product(range(weight), repeat=2):
        pen.text((x + dx, y + dy), text, tuple(color), font_size=size)


def draw_segmentation_masks(
    images: TensorLike,
    segmentation_masks: TensorLike,
    num_classes: int | None = None,
    color_mapping: Mapping[int, Color] | Sequence[Color] | None = None,
    alpha: float = 0.8,
    blend: bool = True,
    ignore_index: int = -1,
    data_format: str | None = None,
) -> np.ndarray:
    """Copies of the images with each class's pixels coloured, as bytes with the channels last.

    Args:
        images: A batch, from 0 to 255, or as floats from 0 to 1.
        segmentation_masks: The class of each pixel, with or without an axis for one channel.
        num_classes: Only the classes from 0 up to this are drawn.
        color_mapping: Red, green and blue for each class.
        alpha: How opaque the colours are, from 0 to 1.
        blend: With False they are wholly opaque.
        ignore_index: A class that is not drawn.
        data_format: "channels_last", the default, or "channels_first".
    """
    pictures, masks = as_pictures(images, data_format), np.asarray(segmentation_masks)
    alpha = errors.in_range("alpha", alpha, 0, 1) if blend else 1
    shape = pictures.shape[:3]
    if masks.shape not in (shape, (*shape, 1), (shape[0], 1, *shape[1:])):
        raise ValueError(
            f"The masks have shape {masks.shape}, but the images need a class for each of {shape}. "
            "For scores or one-hot masks, pass their argmax over the classes."
        )
    ids = np.nan_to_num(masks).astype("int64")
    if (fractions := masks[ids != masks]).size:
        raise ValueError(
            f"The masks hold {fractions[0]}, which is no class. Round or threshold them."
        )
    limit = np.inf if num_classes is None else errors.whole_number("num_classes", num_classes)
    ids = ids.reshape(shape)
    is_drawn = (ids != ignore_index) & (ids >= 0) & (ids < limit)
    classes, places = np.unique(ids[is_drawn], return_inverse=True)
    colors = classes[:, None] * _COLOR_STEP % 255
    if color_mapping is not None:
        given = (
            color_mapping if isinstance(color_mapping, Mapping) else dict(enumerate(color_mapping))
        )
        for index, label in enumerate(classes.tolist()):
            colors[index] = rgb(f"color_mapping[{label}]", given.get(label))
    pixels = pictures[..., :3]
    pixels[is_drawn] = pixels[is_drawn] + alpha * (colors[places] - pixels[is_drawn])
    return pictures
