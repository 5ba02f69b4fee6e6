"""Bounding boxes: their formats, their overlaps, and the targets that a detector learns.

A format is `xyxy`, `yxyx`, `xywh`, `center_xywh` or `center_yxhw`, in pixels, or with `rel_` in
front in fractions of the image.
"""

import math
from collections.abc import Mapping, Sequence
from typing import cast

import jax.numpy as jnp

from kerax.core import tensors
from kerax.core.tensors import as_tensor
from kerax.layers.images.boxes import FORMATS, corners, in_format, signed
from kerax.support import errors
from kerax.support.types import DType, Tensor, TensorLike
from kerax.symbolic import lifted

__all__ = [
    "affine_transform", "clip_to_image_size", "compute_ciou", "compute_iou", "convert_format",
    "crop", "decode_deltas_to_boxes", "encode_box_to_deltas", "pad",
]  # fmt: skip

_TINY = 1e-7
_FOUR_CORNERS = (False, False), (False, True), (True, False), (True, True)
_ENCODINGS = "center_xywh", "center_yxhw"


def _format(argument: str, name: str) -> str:
    return errors.one_of(argument, str(name).lower(), FORMATS)


def _frame(name: str, height: TensorLike | None, width: TensorLike | None) -> Tensor:
    """The `(x, y)` of the far corner, where the format needs it."""
    if not name.startswith("rel"):
        return jnp.ones(2)
    if height is None or width is None:
        raise ValueError(
            f"Boxes in {name!r} need the image's size, but the height is {height} and the width "
            f"is {width}. Pass both, or image_shape where the function takes that."
        )
    return _point(width, height)


def _point(x: TensorLike, y: TensorLike) -> Tensor:
    return jnp.stack(jnp.broadcast_arrays(as_tensor(x, "float32"), as_tensor(y, "float32")), -1)


def _size(image_shape: Sequence[int] | None) -> tuple[int | None, int | None]:
    if image_shape is None:
        return None, None
    if len(image_shape) not in (2, 3):
        raise ValueError(f"image_shape must be (height, width, channels), got {image_shape!r}.")
    return image_shape[0], image_shape[1]


def _coordinates(boxes: TensorLike, argument: str = "boxes") -> Tensor:
    array = tensors.widened(as_tensor(boxes))
    if array.shape[-1:] != (4,):
        raise ValueError(f"{argument} has shape {array.shape}. Give each box four numbers.")
    return array


def _ends(boxes: TensorLike, name: str, frame: Tensor) -> tuple[Tensor, Tensor]:
    return corners(_coordinates(boxes), name, frame)


@lifted
def convert_format(
    boxes: TensorLike | Mapping[str, TensorLike],
    source: str,
    target: str,
    height: TensorLike | None = None,
    width: TensorLike | None = None,
    dtype: DType = "float32",
) -> Tensor | dict[str, TensorLike]:
    """`boxes`, or a copy of a dict that has "boxes", from the format `source` in `target`.

    Between pixels and fractions it needs the image's `height` and `width`. The result has `dtype`.
    """
    if isinstance(boxes, Mapping):
        converted = convert_format(boxes["boxes"], source, target, height, width, dtype)
        return {**boxes, "boxes": cast(Tensor, converted)}
    names = _format("source", source), _format("target", target)
    return as_tensor(_converted(boxes, *names, height, width), dtype)


def _converted(
    boxes: TensorLike, source: str, target: str, height: TensorLike | None, width: TensorLike | None
) -> Tensor:
    if source == target:
        return _coordinates(boxes)
    if source.startswith("rel") and target.startswith("rel"):
        height = width = 1
    ends = _ends(boxes, source, _frame(source, height, width))
    return in_format(*ends, target, _frame(target, height, width))


@lifted
def clip_to_image_size(
    bounding_boxes: Mapping[str, TensorLike],
    height: TensorLike | None = None,
    width: TensorLike | None = None,
    bounding_box_format: str = "xyxy",
) -> dict[str, TensorLike]:
    """Cuts the "boxes" of `bounding_boxes` to the image. "labels" become -1 where nothing is left.

    `height` and `width` are needed if `bounding_box_format` is in pixels.
    """
    name = _format("bounding_box_format", bounding_box_format)
    if not isinstance(bounding_boxes, Mapping):
        got = tensors.describe(bounding_boxes)
        raise ValueError(f"bounding_boxes must be a dict with 'boxes', got {got}.")
    if name.startswith("rel"):
        height = width = 1
    if height is None or width is None:
        raise ValueError(f"height is {height} and width is {width}. Pass both for {name!r} boxes.")
    frame = _point(width, height)
    low, high = (jnp.clip(end, 0, frame) for end in _ends(bounding_boxes["boxes"], name, frame))
    result = {**bounding_boxes, "boxes": in_format(low, high, name, frame)}
    if (given := bounding_boxes.get("labels")) is not None:
        labels = signed(as_tensor(given))
        is_left = (high > low).all(-1, keepdims=labels.ndim == low.ndim)
        result["labels"] = jnp.where(is_left, labels, -1)
    return result


@lifted
def affine_transform(
    boxes: TensorLike,
    angle: TensorLike,
    translate_x: TensorLike,
    translate_y: TensorLike,
    scale: TensorLike,
    shear_x: TensorLike,
    shear_y: TensorLike,
    height: TensorLike,
    width: TensorLike,
    center_x: TensorLike | None = None,
    center_y: TensorLike | None = None,
    bounding_box_format: str = "xyxy",
) -> Tensor:
    """The upright boxes around `boxes`, once these are shifted, turned, slanted and scaled.

    Args:
        boxes: `(n, 4)` or `(batch, n, 4)`. Each motion is one number, or one for each image.
        angle: Degrees, counter-clockwise.
        translate_x, translate_y: Fractions of the image.
        scale: Above 1 enlarges.
        shear_x, shear_y: Degrees.
        height, width: The image's size in pixels.
        center_x, center_y: The point that stays, in fractions. The middle by default.
        bounding_box_format: That of `boxes` and of the result.
    """
    name, frame = _format("bounding_box_format", bounding_box_format), _point(width, height)
    low, high = _ends(boxes, name, frame)

    def for_boxes(value: Tensor, axes: int) -> Tensor:
        is_for_each = value.ndim > axes and low.ndim == 3
        return value[:, None] if is_for_each else value

    turn, lean_x, lean_y, zoom = (
        for_boxes(as_tensor(x, "float32"), 0) for x in (angle, shear_x, shear_y, scale)
    )
    middle = _point(*(0.5 if x is None else x for x in (center_x, center_y)))
    centre = for_boxes(middle * (frame - 1), 1)
    shift = for_boxes(_point(translate_x, translate_y) * (frame - 1), 1)
    points = jnp.stack([jnp.where(jnp.array(far), high, low) for far in _FOUR_CORNERS])
    x, y = jnp.unstack(points + shift - centre, axis=-1)
    cos, sin = jnp.cos(jnp.radians(turn)), jnp.sin(jnp.radians(turn))
    x, y = cos * x + sin * y, cos * y - sin * x
    y = y + jnp.tan(jnp.radians(lean_y)) * x
    x = x + jnp.tan(jnp.radians(lean_x)) * y
    points = jnp.stack([x * zoom, y * zoom], -1) + centre
    return in_format(points.min(0), points.max(0), name, frame)


def _in_pixels(name: str) -> str:
    if (name := _format("bounding_box_format", name)).startswith("rel"):
        raise ValueError(
            f"bounding_box_format={name!r} is in fractions of an image whose size changes here. "
            "Use convert_format to get pixels first."
        )
    return name


@lifted
def crop(
    boxes: TensorLike,
    top: TensorLike,
    left: TensorLike,
    height: TensorLike,
    width: TensorLike,
    bounding_box_format: str = "xyxy",
) -> Tensor:
    """`boxes` in the window of `height` by `width` that starts at `top` and `left`.

    `bounding_box_format` must be in pixels.
    """
    name, frame = _in_pixels(bounding_box_format), _point(width, height)
    low, high = (jnp.clip(end - _point(left, top), 0, frame) for end in _ends(boxes, name, frame))
    return in_format(low, high, name, frame)


@lifted
def pad(
    boxes: TensorLike,
    top: TensorLike,
    left: TensorLike,
    height: TensorLike | None = None,
    width: TensorLike | None = None,
    bounding_box_format: str = "xyxy",
) -> Tensor:
    """`boxes` once their image has gained margins of `top` and `left` pixels.

    `bounding_box_format` must be in pixels, so the result holds for any `height` and `width`.
    """
    name = _in_pixels(bounding_box_format)
    frame = _frame(name, height, width)
    low, high = (end + _point(left, top) for end in _ends(boxes, name, frame))
    return in_format(low, high, name, frame)


def _overlap(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    (low1, high1), (low2, high2) = first, second
    shared = jnp.maximum(jnp.minimum(high1, high2) - jnp.maximum(low1, low2), 0).prod(-1)
    union = (high1 - low1).prod(-1) + (high2 - low2).prod(-1) - shared
    return shared / jnp.where(union > 0, union, 1)


@lifted
def compute_iou(
    boxes1: TensorLike,
    boxes2: TensorLike,
    bounding_box_format: str,
    use_masking: bool = False,
    mask_val: float = -1,
    image_shape: Sequence[int] | None = None,
) -> Tensor:
    """The intersection over the union of each of `boxes1` with each of `boxes2`.

    Args:
        boxes1, boxes2: `(n, 4)` and `(m, 4)`, which give `(n, m)`. Either may have a batch axis.
        bounding_box_format: That of both.
        use_masking: Whether a box of only negative coordinates is padding.
        mask_val: The result for padding.
        image_shape: `(height, width, channels)`. The ratio is the same without it.
    """
    name = _format("bounding_box_format", bounding_box_format)
    frame = _frame(name, *_size((1, 1) if image_shape is None else image_shape))
    rows, columns = _coordinates(boxes1, "boxes1"), _coordinates(boxes2, "boxes2")
    if not {rows.ndim, columns.ndim} <= {2, 3}:
        raise ValueError(
            f"boxes1 and boxes2 have shapes {rows.shape} and {columns.shape}. Pass each as (n, 4) "
            "or (batch, n, 4)."
        )
    pairs = [corners(x, name, frame) for x in (rows[..., None, :], columns[..., None, :, :])]
    if not use_masking:
        return _overlap(*pairs)
    first, second = ((jnp.maximum(*ends) < 0).all(-1) for ends in pairs)
    return jnp.where(first | second, mask_val, _overlap(*pairs))


@lifted
def compute_ciou(
    boxes1: TensorLike,
    boxes2: TensorLike,
    bounding_box_format: str,
    image_shape: Sequence[int] | None = None,
) -> Tensor:
    """The IoU of each of `boxes1` with its partner in `boxes2`, less how far off it lies.

    That is the complete IoU, which counts the centres' distance and the proportions. A
    `bounding_box_format` in fractions needs `image_shape`.
    """
    name = _format("bounding_box_format", bounding_box_format)
    pairs = [_ends(x, name, _frame(name, *_size(image_shape))) for x in (boxes1, boxes2)]
    (low1, high1), (low2, high2) = pairs
    apart = jnp.square((low1 + high1 - low2 - high2) / 2).sum(-1)
    diagonal = jnp.square(jnp.maximum(high1, high2) - jnp.minimum(low1, low2)).sum(-1)
    first, second = (
        jnp.arctan(x[..., 0] / (x[..., 1] + _TINY)) for x in (high1 - low1, high2 - low2)
    )
    iou, skew = _overlap(*pairs), jnp.square((first - second) * 2 / math.pi)
    return iou - apart / (diagonal + _TINY) - skew**2 / (skew - iou + (1 + _TINY))


def _spread(variance: TensorLike | None) -> Tensor | float:
    return 1.0 if variance is None else _coordinates(variance, "variance")


@lifted
def encode_box_to_deltas(
    anchors: TensorLike,
    boxes: TensorLike,
    anchor_format: str,
    box_format: str,
    encoding_format: str = "center_yxhw",
    variance: TensorLike | None = None,
    image_shape: Sequence[int] | None = None,
) -> Tensor:
    """The offset of each box's centre in sizes of its anchor, and the logarithm of its growth.

    Args:
        anchors, boxes: Partners, in `anchor_format` and `box_format`.
        encoding_format: The order of the result, "center_yxhw" or "center_xywh".
        variance: Four numbers that divide the result.
        image_shape: `(height, width, channels)`, for formats in fractions.
    """
    order = errors.one_of("encoding_format", encoding_format, _ENCODINGS), *_size(image_shape)
    base = _converted(anchors, _format("anchor_format", anchor_format), *order)
    target = _converted(boxes, _format("box_format", box_format), *order)
    unit, size = jnp.maximum(base[..., 2:], _TINY), jnp.maximum(target[..., 2:], _TINY)
    deltas = [(target[..., :2] - base[..., :2]) / unit, jnp.log(size / unit)]
    return jnp.concatenate(deltas, -1) / _spread(variance)


@lifted
def decode_deltas_to_boxes(
    anchors: TensorLike | Mapping[str, TensorLike],
    boxes_delta: TensorLike | Mapping[str, TensorLike],
    anchor_format: str,
    box_format: str,
    encoded_format: str = "center_yxhw",
    variance: TensorLike | None = None,
    image_shape: Sequence[int] | None = None,
) -> Tensor | dict[str, Tensor]:
    """The reverse of `encode_box_to_deltas`.

    Args:
        anchors, boxes_delta: Partners, or two dicts of them by level.
        anchor_format, box_format: That of `anchors`, and that of the result.
        encoded_format, variance, image_shape: As they were for encoding.
    """
    order, size = errors.one_of("encoded_format", encoded_format, _ENCODINGS), _size(image_shape)

    def decoded(anchors: object, deltas: object) -> Tensor:
        base = _converted(as_tensor(anchors), _format("anchor_format", anchor_format), order, *size)
        steps = _coordinates(as_tensor(deltas), "boxes_delta") * _spread(variance)
        unit = base[..., 2:]
        boxes = [base[..., :2] + steps[..., :2] * unit, jnp.exp(steps[..., 2:]) * unit]
        return _converted(
            jnp.concatenate(boxes, -1), order, _format("box_format", box_format), *size
        )

    if isinstance(anchors, Mapping) and isinstance(boxes_delta, Mapping):
        return {level: decoded(anchors[level], boxes_delta[level]) for level in anchors}
    return decoded(anchors, boxes_delta)
