"""Bounding boxes: their formats, and where they lie once their image has moved."""

import functools
import itertools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp

from kerax.core import tensors
from kerax.core.tensors import as_tensor
from kerax.support import dtypes
from kerax.support.types import Tensor

_IN_PIXELS = "xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw"
FORMATS = (*_IN_PIXELS, *(f"rel_{name}" for name in _IN_PIXELS))

# `a` to `f`, each given once or for each image: the point `(x, y)` of the result shows the point
# `(a x + b y + c, d x + e y + f)` of the original. Both are in pixels from the top left corner.
Origins = Sequence[Tensor | float]


def checked(entry: object, batch_shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The boxes and the labels in the "bounding_boxes" entry of a dict."""
    if not isinstance(entry, Mapping) or not entry.keys() >= {"boxes", "labels"}:
        got = f"the keys {list(entry)}" if isinstance(entry, Mapping) else tensors.describe(entry)
        raise ValueError(f"bounding_boxes must be a dict with 'boxes' and 'labels', got {got}.")
    boxes, labels = as_tensor(entry["boxes"]), as_tensor(entry["labels"])
    is_list = boxes.ndim > 1 and boxes.shape[:-2] == batch_shape and boxes.shape[-1] == 4
    if not is_list or boxes.shape[:-1] not in (labels.shape, labels.shape[:-1]):
        lead = "".join(f"{size}, " for size in batch_shape)
        raise ValueError(
            f"bounding_boxes has 'boxes' of shape {boxes.shape} and 'labels' of shape "
            f"{labels.shape}. Pass ({lead}n, 4) and ({lead}n), padded with the label -1."
        )
    return boxes, labels


@functools.partial(jax.jit, static_argnums=2)
def moved(
    boxes: Tensor,
    labels: Tensor,
    box_format: str,
    origins: Origins,
    before: tuple[int, int],
    after: tuple[int, int],
) -> dict[str, Tensor]:
    """Boxes around what shows of each box, in a frame whose (height, width) was `before`.

    Padding, whose label is negative, stays as it is. A box that has left the frame becomes padding.
    """
    dtype = jnp.promote_types(boxes.dtype, "float32")
    old, new = (jnp.array(size[::-1], dtype) for size in (before, after))
    maps = jnp.stack(jnp.broadcast_arrays(*origins), -1).astype(dtype).reshape(-1, 1, 2, 3)
    ends = corners(boxes.astype(dtype), box_format, old)
    low, high = jnp.minimum(*ends), jnp.maximum(*ends)
    shown = jnp.vectorize(_part_in_frame, signature="(2),(2),(2,3),(2),(2)->(2),(2),()")
    low, high, is_seen = shown(low, high, maps if boxes.ndim == 3 else maps[0], old, new)
    result = jnp.where(is_seen[..., None], in_format(low, high, box_format, new), 0)
    is_padding = labels < 0
    if labels.ndim == boxes.ndim:
        is_padding, is_seen = is_padding.all(-1), is_seen[..., None]
    result = jnp.where(is_padding[..., None], boxes, result)
    return {
        "boxes": result.astype(boxes.dtype) if dtypes.is_float(boxes.dtype) else result,
        "labels": jnp.where(is_seen | (labels < 0), signed(labels), -1),
    }


def signed(labels: Tensor) -> Tensor:
    """In a dtype that can hold the -1 of padding."""
    return labels.astype(jnp.promote_types(labels.dtype, "int8"))


def corners(boxes: Tensor, box_format: str, frame: Tensor) -> tuple[Tensor, Tensor]:
    """The first and the last `(x, y)` of each box in pixels, given the frame's (width, height)."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if box_format.endswith(("yxyx", "yxhw")):
        first, second = first[..., ::-1], second[..., ::-1]
    if "center" in box_format:
        first, second = first - second / 2, first + second / 2
    elif box_format.endswith("xywh"):
        second = first + second
    unit = frame if box_format.startswith("rel") else 1
    return first * unit, second * unit


def in_format(low: Tensor, high: Tensor, box_format: str, frame: Tensor) -> Tensor:
    first = (low + high) / 2 if "center" in box_format else low
    second = high - low if "w" in box_format else high
    pairs = jnp.stack([first, second], -2) / (frame if box_format.startswith("rel") else 1)
    pairs = pairs[..., ::-1] if box_format.endswith(("yxyx", "yxhw")) else pairs
    return pairs.reshape(*low.shape[:-1], 4)


def _part_in_frame(
    low: Tensor, high: Tensor, origins: Tensor, old: Tensor, new: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The extent of the polygon in which one moved box and the frame overlap, and if they do.

    Clipping the extent of a turned box would instead take in much that is not part of the box.
    """
    # The polygon is where four strips overlap: `least <= normals @ (x, y) <= most`.
    normals = jnp.concatenate([jnp.eye(2, dtype=low.dtype), origins[:, :2]])
    least = jnp.concatenate([0 * new, jnp.maximum(low, 0) - origins[:, 2]])
    most = jnp.concatenate([new, jnp.minimum(high, old) - origins[:, 2]])
    # Its corners are among the crossings of their eight edges. Parallel edges give no number.
    edges = jnp.column_stack([jnp.tile(normals, (2, 1)), -jnp.concatenate([least, most])])
    pairs = jnp.array([(i, j) for i, j in itertools.combinations(range(8), 2) if j != i + 4])
    crossings = jnp.cross(edges[pairs[:, 0]], edges[pairs[:, 1]])
    points = crossings[:, :2] / crossings[:, 2:]
    rounding = 2e-6 * (old + new).sum()
    across = (points[:, None] * normals).sum(-1)
    is_corner = ((across >= least - rounding) & (across <= most + rounding)).all(-1, keepdims=True)
    first = jnp.clip(jnp.where(is_corner, points, jnp.inf).min(0), 0, new)
    last = jnp.clip(jnp.where(is_corner, points, -jnp.inf).max(0), 0, new)
    only_touches = (high > low).all() & (last - first <= rounding).any()
    return first, last, is_corner.any() & ~only_touches
