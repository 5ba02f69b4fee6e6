"""Augmentations that make one sample out of several of a batch, labels included."""

import functools
from collections.abc import Mapping, Sequence
from typing import Unpack

import jax
import jax.numpy as jnp

from kerax.core import checks, tags, tensors
from kerax.core.tensors import as_tensor
from kerax.layers import calling, invocation
from kerax.layers.images import boxes
from kerax.layers.images.base import (
    Factor,
    ImageOptions,
    _Augmentation,
    between,
    gamma_logs,
    is_annotated,
    per_image,
    places_in,
    random_patch,
    range_of,
    within_patch,
)
from kerax.layers.options import LayerOptions
from kerax.support import errors
from kerax.support.types import Nest, Tensor, TensorLike

# For each part of the results, the image of the batch that it comes from, and its share.
Parts = list[tuple[Tensor, Tensor]]


class _Mixing(_Augmentation):
    _counts_pixels = True

    def _move_masks(self, masks: Tensor, draws: Tensor) -> Tensor:
        return self._augment(masks, draws)

    def _labels_after(
        self, labels: Nest[TensorLike], images: Tensor, draws: Tensor, is_batch: bool
    ) -> Nest[TensorLike]:
        parts = self._parts(images, draws)

        def mixed(given: TensorLike) -> Tensor:
            values = as_tensor(given)
            if is_batch and values.shape[:1] != images.shape[:1]:
                raise ValueError(
                    f"labels has shape {values.shape} for {images.shape[0]} images. Give each "
                    "image a row."
                )
            rows = _mixable("labels", values, values.ndim > is_batch and values.shape[-1] != 1)
            return _blend(rows, parts) if is_batch else rows

        is_row = isinstance(labels, list) and not any(map(jnp.ndim, tensors.leaves(labels)))
        return mixed(as_tensor(labels)) if is_row else tensors.tree_map(mixed, labels)

    def _parts(self, images: Tensor, draws: Tensor) -> Parts:
        raise NotImplementedError


@invocation.call_on_arrays.register(_Mixing)
def _call_with_labels(layer: _Mixing, /, *args: object, **kwargs: object) -> object:
    arguments = calling.Arguments(layer.call, args, kwargs)
    data = arguments.first
    has_targets = isinstance(data, Mapping) and ("labels" in data or is_annotated(data))
    if not has_targets and arguments.settle_training():
        problem = (
            f"{type(layer).__name__} got images without their labels, which would stay unmixed. "
            "Call it on {'images': x, 'labels': y} in the dataset's map, after batch. If there are "
            "no labels, pass 'labels': None."
        )
        if calling.is_training():
            raise ValueError(problem)
        errors.warn(problem)
    return invocation.run_call(layer, *args, **kwargs)


def _mixable(name: str, values: Tensor, has_classes: bool) -> Tensor:
    """As floats. Integers but 0 and 1 are refused: the mean of two ids is a third class or none."""
    is_share = (values >= 0) & (values <= 1)
    if jnp.issubdtype(values.dtype, jnp.integer) or tags.get_tag(values, "is_whole"):
        message = (
            f"{name} holds {{value}}, and class ids cannot be mixed. Make them one-hot, as with "
            "utils.to_categorical, or cast them if they are quantities."
        )
        checks.require(is_share, values, message)
    elif not has_classes:
        message = f"{name} holds only whole numbers, such as {{value}}, and is being mixed."
        checks.advise(
            is_share | (values % 1 != 0).any(), values, f"{message} Make class ids one-hot first."
        )
    return values if jnp.issubdtype(values.dtype, jnp.floating) else values.astype("float32")


def _blend(values: Tensor, parts: Parts) -> Tensor:
    axes = tuple(range(1, values.ndim))
    terms = (values[source] * jnp.expand_dims(share, axes) for source, share in parts)
    return functools.reduce(jnp.add, terms).astype(values.dtype)


def _partners(draws: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's own number, and that of the image which it is mixed with."""
    return jnp.arange(draws.shape[1]), jnp.argsort(draws[0])


def _beta(alpha: Tensor | float, draws: Tensor) -> Tensor:
    return jax.nn.softmax(gamma_logs(alpha, draws, 2), 0)[0]


class MixUp(_Mixing):
    """Blends each image and its "labels" with another's, by a share from Beta(`alpha`, `alpha`)."""

    _counts_pixels = False

    def __init__(
        self,
        alpha: float = 0.2,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.alpha = errors.in_range("alpha", alpha, 0)

    def _draw(self, count: int, is_annotated: bool) -> Tensor:
        draws = super()._draw(count, is_annotated)
        return draws.at[1].set(_beta(self.alpha, draws))

    def _parts(self, images: Tensor, draws: Tensor) -> Parts:
        return list(zip(_partners(draws), (draws[1], 1 - draws[1]), strict=True))

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        return _blend(images, self._parts(images, draws))

    def _masks_after(self, masks: Tensor, images: Tensor, draws: Tensor | None) -> Tensor:
        if draws is not None:
            axis = -1 if self.data_format == "channels_last" else -3
            has_classes = masks.ndim == images.ndim and masks.shape[axis] != 1
            masks = _mixable("segmentation_masks", masks, has_classes)
        return super()._masks_after(masks, images, draws)

    def _move_boxes(
        self, found: boxes.Found, images: Tensor, draws: Tensor, size: Sequence[int]
    ) -> boxes.Found:
        own, partners = _partners(draws)
        others = boxes.taken(found, partners)
        is_new = jnp.expand_dims(own != partners, tuple(range(1, others["labels"].ndim)))
        others["labels"] = jnp.where(is_new, boxes.signed(others["labels"]), -1)
        return boxes.joined([found, others])


class CutMix(_Mixing):
    """Pastes a rectangle of another image into each, and mixes "labels" by the pixels' shares.

    The share follows Beta(a, a), for an `a` from 0 to `factor` or within a pair.
    """

    _rows = 4

    def __init__(
        self,
        factor: Factor = 1.0,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = range_of("factor", factor, (0, 1), from_zero=True)

    def _draw(self, count: int, is_annotated: bool) -> Tensor:
        draws = super()._draw(count, is_annotated)
        return draws.at[1].set(_beta(between(self.factor, draws[1]), draws))

    def _patch(self, images: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        side = jnp.sqrt(draws[1]) * jnp.not_equal(*_partners(draws))
        return random_patch(images, side[None], draws[2:])

    def _parts(self, images: Tensor, draws: Tensor) -> Parts:
        start, end = self._patch(images, draws)
        share = ((end - start) / boxes.frame_of(images.shape[1:3])).prod(-1)
        return list(zip(_partners(draws), (1 - share, share), strict=True))

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        pasted = within_patch(images, *self._patch(images, draws))
        return jnp.where(pasted, images[_partners(draws)[1]], images)

    def _move_boxes(
        self, found: boxes.Found, images: Tensor, draws: Tensor, size: Sequence[int]
    ) -> boxes.Found:
        start, end = (corner[:, None] for corner in self._patch(images, draws))

        def around(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            covers = (start <= low) & (end >= high)
            # A box shrinks only where the patch hides one of its sides whole.
            across = covers[..., ::-1]
            first = jnp.where(across & (start <= low), jnp.maximum(low, end), low)
            last = jnp.where(across & (end >= high), jnp.minimum(high, start), high)
            return first, last, ~covers.all(-1)

        def inside(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            first, last = jnp.maximum(low, start), jnp.minimum(high, end)
            return first, last, (last > first).all(-1)

        others = boxes.taken(found, _partners(draws)[1])
        pairs = (found, around), (others, inside)
        return boxes.joined([boxes.relocated(x, self._box_format, size, size, f) for x, f in pairs])


class Mosaic(_Mixing):
    """Joins each image with three others at a point, and mixes "labels" by the pixels' shares.

    The point's coordinates, as fractions of the image, lie within `offset`, or from 0 to it.
    """

    _rows = 5

    def __init__(
        self,
        offset: Factor = (0.25, 0.75),
        seed: int | None = None,
        bounding_box_format: str | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(seed, data_format, bounding_box_format=bounding_box_format, **kwargs)
        self.offset = range_of("offset", offset, (0, 1), from_zero=True)

    def _layout(self, images: Tensor, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The images of the four quarters in reading order, and the x and y where they meet."""
        count, height, width, _ = images.shape
        sources = jnp.vstack([jnp.arange(count), (draws[2:] * count).astype(int)])
        x, y = between(self.offset, draws[:2])
        return sources, (x * width).round().astype(int), (y * height).round().astype(int)

    def _parts(self, images: Tensor, draws: Tensor) -> Parts:
        sources, x, y = self._layout(images, draws)
        left, top = x / images.shape[2], y / images.shape[1]
        shares = [tall * wide for tall in (top, 1 - top) for wide in (left, 1 - left)]
        return list(zip(sources, shares, strict=True))

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        sources, x, y = self._layout(images, draws)
        which, rows, columns, _ = places_in(images)
        down, across = rows - per_image(y), columns - per_image(x)
        source = sources[2 * (down >= 0) + (across >= 0), which]
        # Above and left of the point, negative indices count from the far edges.
        return images[source[..., 0], down[..., 0], across[..., 0]]

    def _move_boxes(
        self, found: boxes.Found, images: Tensor, draws: Tensor, size: Sequence[int]
    ) -> boxes.Found:
        sources, x, y = self._layout(images, draws)
        shifts = [[1, 0, a - x, 0, 1, b - y] for b in (size[0], 0) for a in (size[1], 0)]
        return boxes.joined(
            [
                boxes.moved(boxes.taken(found, source), self._box_format, shift, size, size)
                for source, shift in zip(sources, shifts, strict=True)
            ]
        )
