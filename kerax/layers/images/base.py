"""What image layers share: their layouts, their mode, and the ranges that they draw from."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Unpack

import jax
import jax.numpy as jnp

from kerax.configs.arguments import config_rules
from kerax.core import tensors
from kerax.core.seeds import SeedGenerator, key_from
from kerax.core.tensors import as_tensor
from kerax.layers import tf_data
from kerax.layers.images import boxes
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.ops import windows
from kerax.support import dtypes, errors
from kerax.support.types import Nest, Tensor, TensorLike

Range = tuple[float, float]
# A range, or one number that stands for one.
Factor = float | Sequence[float]
Images = Tensor | Mapping[str, Any]


class ImageOptions(LayerOptions, total=False):
    """For a layer that names `data_format` itself."""

    bounding_box_format: str | None


class FormatOptions(ImageOptions, total=False):
    data_format: str | None


@config_rules(omit=("bounding_box_format",), if_set=("activity_regularizer", "bounding_box_format"))
class _ImageLayer(Layer):
    """Takes one image, a batch, or a dict with "images".

    The dict's "segmentation_masks" and "bounding_boxes" follow the images. The rest passes through.
    """

    _moves_pixels = True
    # True for layers that measure in pixels, and so cannot move a mask of another resolution.
    _counts_pixels = False

    def __init__(
        self,
        data_format: str | None = None,
        bounding_box_format: str | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.data_format = windows.data_format_of(data_format)
        if bounding_box_format is not None:
            errors.one_of("bounding_box_format", str(bounding_box_format).lower(), boxes.FORMATS)
        self.bounding_box_format = bounding_box_format
        # Only images are cast: coordinates and class ids would not survive half precision.
        self._casts_images, self.autocast = self.autocast, False

    def call(self, data: Images, training: bool | None = True) -> Images:
        data = tf_data.with_dense_boxes(data)
        given = images_in(data, self.name)
        if getattr(given, "ndim", None) not in (3, 4):
            raise ValueError(
                f"'{self.name}' takes one image with 3 axes or a batch with 4, got "
                f"{tensors.describe(given)}. A grayscale image needs a channel axis too."
            )
        if self._casts_images and dtypes.is_float(given.dtype):
            given = as_tensor(given, self.compute_dtype)
        images = self._as_batch(given)
        draws = self._draw(images.shape[0], is_annotated(data)) if training else None
        result = self._transform(images, draws)
        shown = self._from_batch(result, given.ndim)
        if not isinstance(data, Mapping):
            return shown
        entries = {**data, "images": shown}
        if self._moves_pixels and (masks := data.get("segmentation_masks")) is not None:
            entries["segmentation_masks"] = self._masks_after(as_tensor(masks), given, draws)
        if self._moves_pixels and (entry := data.get("bounding_boxes")) is not None:

            def move(found: boxes.Found) -> boxes.Found:
                if self._rests(draws):
                    return {}
                return self._move_boxes(found, images, draws, result.shape[1:3])

            entries["bounding_boxes"] = boxes.changed(entry, given.shape[:-3], move)
        if draws is not None and (labels := data.get("labels")) is not None:
            entries["labels"] = self._labels_after(labels, images, draws, given.ndim == 4)
        return entries

    @property
    def _box_format(self) -> str:
        if self.bounding_box_format is None:
            raise ValueError(
                f"'{self.name}' got bounding_boxes, but has bounding_box_format=None. Create it "
                f"with one of: {', '.join(boxes.FORMATS)}."
            )
        return self.bounding_box_format.lower()

    def _as_batch(self, pixels: Tensor) -> Tensor:
        batch = as_tensor(pixels if pixels.ndim == 4 else pixels[None])
        return batch if self.data_format == "channels_last" else jnp.moveaxis(batch, 1, -1)

    def _from_batch(self, batch: Tensor, ndim: int) -> Tensor:
        batch = batch if self.data_format == "channels_last" else jnp.moveaxis(batch, -1, 1)
        return batch if ndim == 4 else batch[0]

    def _masks_after(self, masks: Tensor, images: Tensor, draws: Tensor | None) -> Tensor:
        axis = -1 if self.data_format == "channels_last" else -3
        is_bare = masks.ndim == images.ndim - 1
        full = jnp.expand_dims(masks, axis) if is_bare else masks
        fits = full.ndim == images.ndim and full.shape[:-3] == images.shape[:-3]
        if fits:
            sides = slice(-3, -1) if axis == -1 else slice(-2, None)
            (rows, columns), (height, width) = full.shape[sides], images.shape[sides]
            fits = rows * width == columns * height and (rows == height or not self._counts_pixels)
        if not fits:
            raise ValueError(
                f"segmentation_masks has shape {masks.shape} for images of shape {images.shape}. "
                f"Give each image a mask of its height and width, as {self.data_format!r} or "
                "without a channel axis."
            )
        if self._rests(draws):
            return masks
        moved = self._from_batch(self._move_masks(self._as_batch(full), draws), images.ndim)
        return moved.squeeze(axis) if is_bare else moved

    def _draw(self, count: int, is_annotated: bool) -> Tensor | None:
        """The random numbers of a call in training, which images, masks and boxes share."""
        return None

    def _rests(self, draws: Tensor | None) -> bool:
        return False

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        """The result for images of shape `(batch, height, width, channels)`."""
        raise NotImplementedError

    def _move_masks(self, masks: Tensor, draws: Any) -> Tensor:
        """Moves pixels as `_transform` does, but mixes none, and fills with 0.

        Here and for boxes, `draws` is None only for a layer that does not rest then.
        """
        raise NotImplementedError

    def _move_boxes(
        self, found: boxes.Found, images: Tensor, draws: Any, size: Sequence[int]
    ) -> boxes.Found:
        """`size` is the (height, width) of the result."""
        origins = self._origins(images, draws)
        return boxes.moved(found, self._box_format, origins, images.shape[1:3], size)

    def _labels_after(
        self, labels: Nest[TensorLike], images: Tensor, draws: Tensor, is_batch: bool
    ) -> Nest[TensorLike]:
        return labels

    def _origins(self, images: Tensor, draws: Any) -> boxes.Origins:
        raise NotImplementedError


class _Augmentation(_ImageLayer):
    _rows: ClassVar[int] = 3

    def __init__(
        self, seed: int | None, data_format: str | None = None, **kwargs: Unpack[ImageOptions]
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.seed = seed
        self.generator = SeedGenerator(seed)

    def _draw(self, count: int, is_annotated: bool) -> Tensor:
        # One call of the generator serves all of a layer's draws, which compiles fastest.
        return jax.random.uniform(key_from(self.generator), (self._rows, count), "float32")

    def _rests(self, draws: Tensor | None) -> bool:
        return draws is None

    def _transform(self, images: Tensor, draws: Tensor | None) -> Tensor:
        images = as_tensor(images, self.compute_dtype)
        return images if draws is None else self._augment(images, draws).astype(self.compute_dtype)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        """`draws` has `_rows` rows of uniform numbers in [0, 1), with a column for each image."""
        raise NotImplementedError


def images_in(data: Images, layer_name: str) -> Tensor:
    if isinstance(data, Mapping) and "images" not in data:
        raise ValueError(
            f"'{layer_name}' got a dict with the keys {list(data)}. It needs 'images'."
        )
    return data["images"] if isinstance(data, Mapping) else data


def is_annotated(data: object) -> bool:
    keys = "segmentation_masks", "bounding_boxes"
    return isinstance(data, Mapping) and any(data.get(key) is not None for key in keys)


def value_range_of(value: Sequence[float]) -> Range:
    if not isinstance(value, list | tuple) or not len(value) == len(set(value)) == 2:
        raise ValueError(f"value_range must be a pair such as (0, 255), got {value!r}.")
    return min(value), max(value)


def sides_of(argument: str, value: int | Sequence[int]) -> tuple[int, int]:
    pair = value if isinstance(value, list | tuple) else (value, value)
    if len(pair) != 2:
        raise ValueError(f"{argument} must be a number or a (height, width), got {value!r}.")
    return errors.whole_number(argument, pair[0]), errors.whole_number(argument, pair[1])


def range_of(
    argument: str, value: Factor, limits: Range = (-math.inf, math.inf), from_zero: bool = False
) -> Range:
    """A pair as it is, and a number `x` as `(-x, x)`, or as `(0, x)` if `from_zero`."""
    pair: object = value
    if isinstance(value, numbers.Real):
        pair = (0, value) if from_zero else (-abs(float(value)), abs(float(value)))
    if (
        not isinstance(pair, list | tuple)
        or len(pair) != 2
        or not all(
            isinstance(x, numbers.Real) and limits[0] <= float(x) <= limits[1]
            for x in (pair if pair is value else [value])
        )
    ):
        within = f" from {limits[0]} to {limits[1]}" if math.isfinite(limits[0]) else ""
        raise ValueError(f"{argument} must be a number or a pair of them{within}, got {value!r}.")
    return pair[0], pair[1]


def between(bounds: Range, draws: Tensor) -> Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * draws


def by_chance(bounds: Range, draws: Tensor) -> Tensor:
    """True with a probability within `bounds`. It uses the first two rows."""
    return draws[1] < between(bounds, draws[0])


def key_in(draws: Tensor) -> Tensor:
    """A key that follows from `draws`, for noise that images and masks must share."""
    bits = jax.lax.bitcast_convert_type(draws, "uint32")
    return key_from(jnp.stack([bits.sum(), (bits * bits).sum()]))


def gamma_logs(alpha: Tensor | float, draws: Tensor, rows: int) -> Tensor:
    """A column for each image. Its softmax follows a Dirichlet, or for two rows a Beta."""
    shape = rows, draws.shape[-1]
    return jax.random.loggamma(key_in(draws), jnp.maximum(alpha, 1e-6), shape, "float32")


def places_in(images: Tensor) -> list[Tensor]:
    """The indices along each axis, which broadcast. `jnp.indices` needs known sizes."""
    axes = range(images.ndim)
    return [jnp.expand_dims(jnp.arange(images.shape[a]), [b for b in axes if b != a]) for a in axes]


def levels_of(images: Tensor, value_range: Range, count: int = 256) -> Tensor:
    """Values as integers below `count`."""
    low, high = value_range
    # Rounding may leave a whole level, such as 255 * (3 / 255), just short.
    levels = (tensors.widened(images) - low) * ((count - 1) / (high - low)) + 1e-3
    return levels.clip(0, count - 1).astype("int32")


def random_patch(images: Tensor, sides: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """Its first and last `(x, y)` in whole pixels. `sides` and `draws` have rows for x and y."""
    frame, start = boxes.frame_of(images.shape[1:3]), draws * (1 - sides)
    return (start.T * frame).round(), ((start + sides).T * frame).round()


def within_patch(images: Tensor, start: Tensor, end: Tensor) -> Tensor:
    _, y, x, _ = places_in(images)
    (left, top), (right, bottom) = (map(per_image, corner.T) for corner in (start, end))
    return (x >= left) & (x < right) & (y >= top) & (y < bottom)


def random_sign(draws: Tensor) -> Tensor:
    return jnp.where(draws < 0.5, -1.0, 1.0)


def per_image(values: Tensor) -> Tensor:
    return values[:, None, None, None]
