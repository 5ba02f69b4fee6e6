"""The layer that gives every image the same number of boxes."""

from collections.abc import Mapping
from typing import Unpack

import jax.numpy as jnp

from kerax.layers.images import boxes
from kerax.layers.images.base import FormatOptions, Images, _ImageLayer
from kerax.support import errors
from kerax.support.types import Tensor


class MaxNumBoundingBoxes(_ImageLayer):
    """Cuts each image's "bounding_boxes" to `max_number`, or pads them with `fill_value`.

    Padding is dropped before any box is.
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
        return {**result, "bounding_boxes": boxes.changed(entry, batch_shape, self._fitted)}

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        return images

    def _fitted(self, found: boxes.Found) -> boxes.Found:
        count = found["boxes"].shape[1]
        if count <= self.max_number:
            return {
                key: boxes.padded(x, self.max_number, 1, self.fill_value)
                for key, x in found.items()
            }
        order = jnp.argsort(boxes.is_padding(found), axis=1, stable=True)[:, : self.max_number]
        return boxes.taken(found, (jnp.arange(order.shape[0])[:, None], order))
