"""Layers that set the scale of an image's values, or its height and width."""

from collections.abc import Mapping
from types import ModuleType
from typing import Unpack

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import tensors
from kerax.core.tensors import as_tensor
from kerax.core.variable import Variable
from kerax.layers.images.base import ImageOptions, Images, _Augmentation, _ImageLayer, images_in
from kerax.layers.images.boxes import Origins
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions, LayerSettings
from kerax.ops import image
from kerax.support import dtypes, errors
from kerax.support.types import Tensor, TensorLike

INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5")
# Top, left, height and width. Each image may have its own top and left.
Window = tuple[Tensor | int, Tensor | int, int, int]


class Rescaling(Layer):
    """Computes `inputs * scale + offset`. Either may hold one number for each channel.

    Of a dict, it changes only "images".
    """

    supports_masking = True

    def __init__(
        self, scale: TensorLike, offset: TensorLike = 0.0, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.scale, self.offset = scale, offset
        # `call` casts the images, and must leave the boxes and masks beside them as they are.
        self.autocast = False

    def call(self, inputs: Images) -> Images:
        given = images_in(inputs, self.name), self.scale, self.offset
        images, scale, offset = (as_tensor(x, self._wide_dtype) for x in given)
        result = (images * scale + offset).astype(self.compute_dtype)
        return {**inputs, "images": result} if isinstance(inputs, Mapping) else result

    def _in_tensorflow(self, tf: ModuleType, inputs: object) -> object:
        """Saves a `tf.data` pipeline a call into Python, which takes far longer than this."""
        if any(isinstance(x, Variable) for x in tensors.leaves((self.scale, self.offset))):
            return None
        scale, offset = (np.asarray(x, self._wide_dtype) for x in (self.scale, self.offset))
        return tf.cast(tf.cast(inputs, self._wide_dtype) * scale + offset, self.compute_dtype)

    @property
    def _wide_dtype(self) -> str:
        """What is scaled down often does not fit 16 bits before."""
        return "float32" if self.compute_dtype in dtypes.HALVES else self.compute_dtype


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
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.height, self.width = _size(height, width)
        self.interpolation = errors.one_of("interpolation", interpolation, INTERPOLATIONS)
        self.crop_to_aspect_ratio = crop_to_aspect_ratio
        self.pad_to_aspect_ratio = pad_to_aspect_ratio
        self.fill_mode = errors.one_of("fill_mode", fill_mode, ("constant",))
        self.fill_value, self.antialias = fill_value, antialias

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        resized = self._resize(images, self.interpolation, self.fill_value)
        if jnp.issubdtype(images.dtype, jnp.integer) and dtypes.is_float(resized.dtype):
            limits = jnp.iinfo(images.dtype)
            resized = jnp.clip(jnp.round(resized), float(limits.min), float(limits.max))
        return resized.astype(images.dtype)

    def _move_masks(self, masks: Tensor, draws: Tensor | None) -> Tensor:
        return self._resize(masks, "nearest", 0)

    def _origins(self, images: Tensor, draws: Tensor | None) -> Origins:
        size = self.height, self.width
        fitting = self.crop_to_aspect_ratio, self.pad_to_aspect_ratio
        return origins_in(image.resized_window(images.shape[1:3], size, *fitting), *size)

    def _resize(self, images: Tensor, interpolation: str, fill_value: float) -> Tensor:
        return image.resize(
            images,
            (self.height, self.width),
            interpolation,
            self.antialias,
            self.crop_to_aspect_ratio,
            self.pad_to_aspect_ratio,
            fill_value=fill_value,
        )


class CenterCrop(_ImageLayer):
    """Cuts out the middle of images. One that is too small is cut to proportion and enlarged."""

    _counts_pixels = True

    def __init__(
        self,
        height: int,
        width: int,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.height, self.width = _size(height, width)

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        return _middle(as_tensor(images, self.compute_dtype), self.height, self.width, "bilinear")

    def _move_masks(self, masks: Tensor, draws: Tensor | None) -> Tensor:
        return _middle(masks, self.height, self.width, "nearest")

    def _origins(self, images: Tensor, draws: Tensor | None) -> Origins:
        return origins_in(_middle_window(images, self.height, self.width), self.height, self.width)


class _CropOptions(LayerSettings, total=False):
    bounding_box_format: str | None


class RandomCrop(_Augmentation):
    """Cuts a window out of each image: at a random place in training, and otherwise the middle."""

    _counts_pixels = True

    def __init__(
        self,
        height: int,
        width: int,
        seed: int | None = None,
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Unpack[_CropOptions],
    ) -> None:
        super().__init__(seed, data_format, name=name, **kwargs)
        self.height, self.width = _size(height, width)

    def _rests(self, draws: Tensor | None) -> bool:
        return False

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        return self._crop(as_tensor(images, self.compute_dtype), draws, "bilinear")

    def _move_masks(self, masks: Tensor, draws: Tensor | None) -> Tensor:
        return self._crop(masks, draws, "nearest")

    def _origins(self, images: Tensor, draws: Tensor | None) -> Origins:
        return origins_in(self._window(images, draws), self.height, self.width)

    def _window(self, images: Tensor, draws: Tensor | None) -> Window:
        if draws is None:
            return _middle_window(images, self.height, self.width)
        _, height, width, _ = images.shape
        tall, wide = min(self.height, height), min(self.width, width)
        tops = (draws[0] * (height - tall + 1)).astype(int)
        lefts = (draws[1] * (width - wide + 1)).astype(int)
        return tops, lefts, tall, wide

    def _crop(self, images: Tensor, draws: Tensor | None, interpolation: str) -> Tensor:
        if draws is None:
            return _middle(images, self.height, self.width, interpolation)
        tops, lefts, tall, wide = self._window(images, draws)
        size = tall, wide, images.shape[3]
        cut = jax.vmap(lambda one, top, left: jax.lax.dynamic_slice(one, (top, left, 0), size))
        return image.resize(cut(images, tops, lefts), (self.height, self.width), interpolation)


def origins_in(window: Window, rows: int, columns: int) -> Origins:
    """For a window that is resized to `rows` by `columns`."""
    top, left, tall, wide = window
    return [wide / columns, 0, left, 0, tall / rows, top]


def _size(height: int, width: int) -> tuple[int, int]:
    return errors.whole_number("height", height), errors.whole_number("width", width)


def _middle_window(images: Tensor, height: int, width: int) -> Window:
    top, left = (images.shape[1] - height) // 2, (images.shape[2] - width) // 2
    if top < 0 or left < 0:
        return image.resized_window(images.shape[1:3], (height, width), crop=True, pad=False)
    return top, left, height, width


def _middle(images: Tensor, height: int, width: int, interpolation: str) -> Tensor:
    top, left, tall, wide = _middle_window(images, height, width)
    cut = images[:, top : top + tall, left : left + wide]
    fits = (tall, wide) == (height, width)
    return cut if fits else image.resize(cut, (height, width), interpolation)
