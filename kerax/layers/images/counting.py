"""The layer that gives every image the same number of boxes."""

from collections.abc import Mapping
from typing import Unpack

import jax.numpy as jnp
import numpy as np

from kerax.layers.images import boxes
from kerax.layers.images.base import FormatOptions, Images, _ImageLayer
from kerax.support import errors
from kerax.support.types import Tensor


class MaxNumBoundingBoxes(_ImageLayer):
    """Cuts each image's "bounding_boxes" to `max_number`, or pads them with `fill_value`.

    Padding is dropped before any box is. "boxes" and "labels" may be lists of differing lengths.
    """

    _moves_pixels = False

    def __init__(
        self, max_number: int, fill_value: int = -1, **kwargs: Unpack[FormatOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.max_number, self.fill_value = errors.whole_number("max_number", max_number), fill_value

    def call(self, data: Images, training: bool | None = True) -> Images:
        result = super().call(data, training)
        if not isinstance(result, Mapping) or (entry := result.get("bounding_boxes")) is None:
            return result
        batch_shape = result["images"].shape[:-3]
        if batch_shape and isinstance(entry, Mapping) and isinstance(entry.get("boxes"), list):
            entry = {key: self._of_one_length(rows, key) for key, rows in entry.items()}
        return {**result, "bounding_boxes": boxes.changed(entry, batch_shape, self._fitted)}

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        return images

    def _fitted(self, found: boxes.Found) -> boxes.Found:
        count = found["boxes"].shape[1]
        if count <= self.max_number:
            return {key: self._padded(x, self.max_number, 1) for key, x in found.items()}
        order = jnp.argsort(boxes.is_padding(found), axis=1, stable=True)[:, : self.max_number]
        return boxes.taken(found, (jnp.arange(order.shape[0])[:, None], order))

    def _padded(self, values: Tensor, count: int, axis: int) -> Tensor:
        margins = [(0, count - n if at == axis else 0) for at, n in enumerate(values.shape)]
        return jnp.pad(boxes.signed(values), margins, constant_values=self.fill_value)

    def _of_one_length(self, rows: object, key: str) -> object:
        if not isinstance(rows, list) or not all(np.iterable(row) for row in rows):
            return rows
        arrays = [jnp.asarray(row, "float32" if key == "boxes" else None) for row in rows]
        longest = max(arrays, key=len)
        # An empty list says nothing of the shape and dtype of what it would hold.
        filled = [array if len(array) else longest[:0] for array in arrays]
        stack = jnp.stack([self._padded(array, len(longest), 0) for array in filled])
        return stack.reshape(len(rows), -1, 4) if key == "boxes" else stack
