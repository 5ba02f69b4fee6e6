"""What image layers share: their layouts, their mode, and the ranges that they draw from."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import tensors
from kerax.core.seeds import SeedGenerator, key_from
from kerax.core.tensors import Tensor, as_tensor
from kerax.layers.layer import Layer
from kerax.ops import windows

Range = tuple[float, float]


class _ImageLayer(Layer):
    """Takes one image, a batch, or a dict with "images", whose other entries pass through."""

    _moves_pixels = True

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = windows.data_format_of(data_format)

    def call(self, data: Any, training: bool | None = True) -> Any:
        if isinstance(data, Mapping):
            tied = data.keys() & {"bounding_boxes", "segmentation_masks"}
            if "images" not in data or (tied and self._moves_pixels):
                raise ValueError(
                    f"'{self.name}' got a dict with the keys {list(data)}. It needs 'images', and "
                    "cannot move boxes or masks with them: join a mask to its image as a channel."
                )
            return {**data, "images": _ImageLayer.call(self, data["images"], training)}
        if getattr(data, "ndim", None) not in (3, 4):
            raise ValueError(
                f"'{self.name}' takes one image with 3 axes or a batch with 4, got "
                f"{tensors.describe(data)}. A grayscale image needs a channel axis too."
            )
        batch = data if data.ndim == 4 else data[None]
        batch = windows.with_channels_last(
            lambda images: self._transform(images, training), batch, self.data_format
        )
        return batch if data.ndim == 4 else batch[0]

    def _transform(self, images: Tensor, training: bool | None) -> Tensor:
        """The result for images of shape `(batch, height, width, channels)`."""
        raise NotImplementedError


class _Augmentation(_ImageLayer):
    def __init__(self, seed: int | None, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.seed = seed
        self.generator = SeedGenerator(seed)

    def _transform(self, images: Tensor, training: bool | None) -> Tensor:
        images = as_tensor(images, self.compute_dtype)
        if not training:
            return images
        # One call of the generator serves all of a layer's draws, which compiles fastest.
        draws = jax.random.uniform(key_from(self.generator), (3, images.shape[0]), "float32")
        return self._augment(images, draws).astype(self.compute_dtype)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        """`draws` has three rows of uniform numbers in [0, 1), with a column for each image."""
        raise NotImplementedError


def range_of(
    argument: str, value: Any, limits: Range = (-math.inf, math.inf), from_zero: bool = False
) -> Range:
    """A pair as it is, and a number `x` as `(-x, x)`, or as `(0, x)` if `from_zero`."""
    pair = value
    if isinstance(value, numbers.Real):
        pair = (0, value) if from_zero else (-abs(float(value)), abs(float(value)))
    is_pair = isinstance(pair, list | tuple) and len(pair) == 2
    given = pair if pair is value else [value]
    if not is_pair or not all(
        isinstance(x, numbers.Real) and limits[0] <= float(x) <= limits[1] for x in given
    ):
        within = f" from {limits[0]} to {limits[1]}" if math.isfinite(limits[0]) else ""
        raise ValueError(f"{argument} must be a number or a pair of them{within}, got {value!r}.")
    return pair[0], pair[1]


def between(bounds: Range, draws: Tensor) -> Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * draws


def random_sign(draws: Tensor) -> Tensor:
    return jnp.where(draws < 0.5, -1.0, 1.0)


def per_image(values: Tensor) -> Tensor:
    return values[:, None, None, None]
