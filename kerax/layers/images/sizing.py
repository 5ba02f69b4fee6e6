"""Layers that set the scale of an image's values, or its height and width."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import dtypes, errors, tensors
from kerax.core.tensors import Tensor, as_tensor
from kerax.core.variable import Variable
from kerax.layers.images.base import _Augmentation, _ImageLayer
from kerax.layers.layer import Layer
from kerax.ops import image

INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5")


class Rescaling(Layer):
    """Computes `inputs * scale + offset`. Either may hold one number for each channel."""

    supports_masking = True

    def __init__(self, scale: Any, offset: Any = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale, self.offset = scale, offset

    def call(self, inputs: Tensor) -> Tensor:
        inputs, scale, offset = (
            as_tensor(x, self.compute_dtype) for x in (inputs, self.scale, self.offset)
        )
        return inputs * scale + offset

    def _in_tensorflow(self, tf: Any, inputs: Any) -> Any:
        """Saves a `tf.data` pipeline a call into Python, which takes far longer than this."""
        if any(isinstance(x, Variable) for x in tensors.leaves((self.scale, self.offset))):
            return None
        scale, offset = (np.asarray(x, self.compute_dtype) for x in (self.scale, self.offset))
        return tf.cast(inputs, self.compute_dtype) * scale + offset


class Resizing(_ImageLayer):
    """Resamples images to `height` by `width`. Integer images stay integers."""

    def __init__(
        self,
        height: int,
        width: int,
        interpolation: str = "bilinear",
        crop_to_aspect_ratio: bool = False,
        pad_to_aspect_ratio: bool = False,
        fill_mode: str = "constant",
        fill_value: float = 0.0,
        antialias: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.height, self.width = _size(height, width)
        self.interpolation = errors.one_of("interpolation", interpolation, INTERPOLATIONS)
        self.crop_to_aspect_ratio = crop_to_aspect_ratio
        self.pad_to_aspect_ratio = pad_to_aspect_ratio
        self.fill_mode = errors.one_of("fill_mode", fill_mode, ("constant",))
        self.fill_value, self.antialias = fill_value, antialias

    def _transform(self, images: Tensor, training: bool | None) -> Tensor:
        resized = image.resize(
            images,
            (self.height, self.width),
            self.interpolation,
            self.antialias,
            self.crop_to_aspect_ratio,
            self.pad_to_aspect_ratio,
            fill_value=self.fill_value,
        )
        if jnp.issubdtype(images.dtype, jnp.integer) and dtypes.is_float(resized.dtype):
            limits = jnp.iinfo(images.dtype)
            resized = jnp.clip(jnp.round(resized), float(limits.min), float(limits.max))
        return resized.astype(images.dtype)


class CenterCrop(_ImageLayer):
    """Cuts out the middle of images. One that is too small is cut to proportion and enlarged."""

    def __init__(
        self, height: int, width: int, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.height, self.width = _size(height, width)

    def _transform(self, images: Tensor, training: bool | None) -> Tensor:
        return _middle(as_tensor(images, self.compute_dtype), self.height, self.width)


class RandomCrop(_Augmentation):
    """Cuts a window out of each image: at a random place in training, and otherwise the middle."""

    def __init__(
        self,
        height: int,
        width: int,
        seed: int | None = None,
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, name=name, **kwargs)
        self.height, self.width = _size(height, width)

    def _transform(self, images: Tensor, training: bool | None) -> Tensor:
        return _middle(super()._transform(images, training), self.height, self.width)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        _, height, width, channels = images.shape
        size = min(self.height, height), min(self.width, width), channels
        tops = (draws[0] * (height - size[0] + 1)).astype(int)
        lefts = (draws[1] * (width - size[1] + 1)).astype(int)
        cut = jax.vmap(lambda one, top, left: jax.lax.dynamic_slice(one, (top, left, 0), size))
        return image.resize(cut(images, tops, lefts), (self.height, self.width))


def _size(height: Any, width: Any) -> tuple[int, int]:
    return errors.whole_number("height", height), errors.whole_number("width", width)


def _middle(images: Tensor, height: int, width: int) -> Tensor:
    top, left = (images.shape[1] - height) // 2, (images.shape[2] - width) // 2
    if top < 0 or left < 0:
        return image.resize(images, (height, width), crop_to_aspect_ratio=True)
    return images[:, top : top + height, left : left + width]
