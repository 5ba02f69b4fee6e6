"""Bounding boxes: their formats, and where they lie once their image has moved."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import tensors
from kerax.core.tensors import as_tensor
from kerax.support import dtypes
from kerax.support.types import DType, Tensor

_IN_PIXELS = "xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw"
FORMATS = (*_IN_PIXELS, *(f"rel_{name}" for name in _IN_PIXELS))

# `a` to `f`, each given once or for each image: the point `(x, y)` of the result shows the point
# `(a x + b y + c, d x + e y + f)` of the original. Both are in pixels from the top left corner.
# With `g` and `h` too, that point is divided by `g x + h y + 1`.
Origins = Sequence[Tensor | float]
# "boxes", "labels" and whatever else has a value for each box, all of shape `(batch, n, ...)`.
Found = dict[str, Tensor]
# From the lowest and highest `(x, y)` of boxes to their new ones, and whether each still shows.
Locate = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]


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


def changed(
    entry: Mapping[str, object], batch_shape: tuple[int, ...], change: Callable[[Found], Found]
) -> dict[str, object]:
    """The "bounding_boxes" entry of a dict, for a batch or for one image, after `change`."""
    if batch_shape and isinstance(entry, Mapping) and isinstance(entry.get("boxes"), list):
        entry = {key: _of_one_length(rows, key) for key, rows in entry.items()}
    boxes, labels = checked(entry, batch_shape)
    found = {"boxes": boxes, "labels": labels}
    for key, value in entry.items():
        if isinstance(value, jax.Array) and value.shape[: boxes.ndim - 1] == boxes.shape[:-1]:
            found[key] = value
    result = change({key: x if batch_shape else x[None] for key, x in found.items()})
    return {**entry, **{key: x if batch_shape else x[0] for key, x in result.items()}}


def padded(values: Tensor, count: int, axis: int, fill: int = -1) -> Tensor:
    margins = [(0, count - n if at == axis else 0) for at, n in enumerate(values.shape)]
    return jnp.pad(signed(values), margins, constant_values=fill)


def _of_one_length(rows: object, key: str) -> object:
    if not isinstance(rows, list) or not all(np.iterable(row) for row in rows):
        return rows
    if any(isinstance(leaf, str) for leaf in tensors.leaves(rows)):
        return rows
    arrays = [jnp.asarray(row, "float32" if key == "boxes" else None) for row in rows]
    longest = max(arrays, key=len)
    # An empty list says nothing of the shape and dtype of what it would hold.
    filled = [array if len(array) else longest[:0] for array in arrays]
    stack = jnp.stack([padded(array, len(longest), 0) for array in filled])
    return stack.reshape(len(rows), -1, 4) if key == "boxes" else stack


def taken(found: Found, index: Tensor | tuple[Tensor, Tensor]) -> Found:
    return {key: values[index] for key, values in found.items()}


def joined(parts: Sequence[Found]) -> Found:
    return {key: jnp.concatenate([part[key] for part in parts], 1) for key in parts[0]}


def is_padding(found: Found) -> Tensor:
    is_negative = found["labels"] < 0
    return is_negative.all(-1) if is_negative.ndim == 3 else is_negative


def frame_of(size: Sequence[int], dtype: DType = "float32") -> Tensor:
    """A (height, width) as the `(x, y)` of the far corner."""
    return jnp.array([size[1], size[0]], dtype)


def relocated(
    found: Found, box_format: str, before: Sequence[int], after: Sequence[int], locate: Locate
) -> Found:
    """The boxes where `locate` puts them, as a frame's (height, width) goes `before` to `after`.

    Padding, whose label is negative, stays as it is. A box that no longer shows becomes padding.
    """
    boxes, labels = found["boxes"], found["labels"]
    dtype = jnp.promote_types(boxes.dtype, "float32")
    ends = corners(boxes.astype(dtype), box_format, frame_of(before, dtype))
    low, high, is_seen = locate(jnp.minimum(*ends), jnp.maximum(*ends))
    result = in_format(low, high, box_format, frame_of(after, dtype))
    result = jnp.where(
        is_padding(found)[..., None], boxes, jnp.where(is_seen[..., None], result, 0)
    )
    is_seen = is_seen[..., None] if labels.ndim == 3 else is_seen
    return found | {
        "boxes": result.astype(boxes.dtype) if dtypes.is_float(boxes.dtype) else result,
        "labels": jnp.where(is_seen | (labels < 0), signed(labels), -1),
    }


@functools.partial(jax.jit, static_argnums=1)
def moved(
    found: Found, box_format: str, origins: Origins, before: Sequence[int], after: Sequence[int]
) -> Found:
    """Boxes around what shows of each box, once its image is warped."""

    def locate(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        numbers = jnp.broadcast_arrays(*[*origins, 0, 0][:8], 1)
        maps = jnp.stack(numbers, -1).astype(low.dtype).reshape(-1, 1, 3, 3)
        shown = jnp.vectorize(_part_in_frame, signature="(2),(2),(3,3),(2),(2)->(2),(2),()")
        return shown(low, high, maps, frame_of(before, low.dtype), frame_of(after, low.dtype))

    return relocated(found, box_format, before, after, locate)


@functools.partial(jax.jit, static_argnums=1)
def bent(found: Found, box_format: str, sources: Tensor, is_bent: Tensor) -> Found:
    """Boxes around the pixels that are read from each box, given the row and column they read."""
    size = sources.shape[2:]
    frame, read = frame_of(size), jnp.moveaxis(sources[:, ::-1], 1, -1).round()
    places = jnp.stack(jnp.indices(size, "float32")[::-1], -1)

    def extent(box: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        low, high = (end[:, None, None] for end in box)
        is_in = ((read + 1 > low.clip(0)) & (read < high.clip(max=frame))).all(-1, keepdims=True)
        return jnp.where(is_in, places, frame).min((1, 2)), jnp.where(is_in, places + 1, 0).max(
            (1, 2)
        )

    def locate(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # One box of each image at a time, since each is compared with every pixel.
        ends = jax.lax.map(extent, (low.swapaxes(0, 1), high.swapaxes(0, 1)))
        pairs = zip(ends, (low, high), strict=True)
        first, last = (jnp.where(is_bent[:, None, None], a.swapaxes(0, 1), b) for a, b in pairs)
        return first, last, (last >= first).all(-1)

    return relocated(found, box_format, size, size, locate)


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

    # The polygon is where eight half planes overlap: `edges @ (x, y, 1) >= 0`.
    def sides(matrix: Tensor, least: Tensor, most: Tensor) -> Tensor:
        return jnp.vstack(
            [matrix[:2] - least[:, None] * matrix[2], most[:, None] * matrix[2] - matrix[:2]]
        )

    frame = sides(jnp.eye(3, dtype=low.dtype), 0 * new, new)
    edges = jnp.vstack([frame, sides(origins, jnp.maximum(low, 0), jnp.minimum(high, old))])
    # Its corners are among the crossings of their edges. Parallel edges give no number,
    # and opposite ones are left out.
    pairs = jnp.array([(i, j) for i, j in itertools.combinations(range(8), 2) if j != i ^ 2])
    crossings = jnp.cross(edges[pairs[:, 0]], edges[pairs[:, 1]])
    points = crossings[:, :2] / crossings[:, 2:]
    rounding = 2e-6 * (old + new).sum()
    inwards = (points[:, None] * edges[:, :2]).sum(-1) + edges[:, 2]
    is_corner = (inwards >= -rounding).all(-1, keepdims=True)
    first = jnp.clip(jnp.where(is_corner, points, jnp.inf).min(0), 0, new)
    last = jnp.clip(jnp.where(is_corner, points, -jnp.inf).max(0), 0, new)
    only_touches = (high > low).all() & (last - first <= rounding).any()
    return first, last, is_corner.any() & ~only_touches
