"""Keras 2's tools for images."""

from collections.abc import Sequence

import numpy as np

from kerax import ops
from kerax.preprocessing._generator import ImageDataGenerator
from kerax.support.types import Tensor
from kerax.utils.images import array_to_img, img_to_array, load_img, save_img

__all__ = [
    "ImageDataGenerator", "array_to_img", "img_to_array", "load_img", "save_img", "smart_resize",
]  # fmt: skip


def smart_resize(
    x: np.ndarray | Tensor,
    size: Sequence[int],
    interpolation: str = "bilinear",
    data_format: str = "channels_last",
) -> np.ndarray | Tensor:
    """Crops around the centre to the proportions of `size`, and resizes to it."""
    resized = ops.image.resize(
        x, size, interpolation, crop_to_aspect_ratio=True, data_format=data_format
    )
    return np.array(resized) if isinstance(x, np.ndarray) else resized
