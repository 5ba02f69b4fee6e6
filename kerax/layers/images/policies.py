"""Augmentations that are made of others."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar, Unpack

import jax
import jax.numpy as jnp

from kerax.core import tracing
from kerax.core.seeds import key_from
from kerax.core.tensors import widened
from kerax.layers.images import boxes, color, detail, geometry, tones
from kerax.layers.images.base import (
    Factor,
    ImageOptions,
    _Augmentation,
    gamma_logs,
    per_image,
    range_of,
    value_range_of,
)
from kerax.support import errors
from kerax.support.types import Tensor

T = TypeVar("T")
_Operation = _Augmentation | tones.AutoContrast | tones.Equalization
# How many of the operations move pixels, and how many AugMix has without `all_ops`.
_MOVERS, _BASIC = 3, 7


class RandomColorJitter(_Augmentation):
    """Applies `RandomBrightness`, `RandomContrast`, `RandomSaturation` and `RandomHue` in turn.

    `brightness_factor`, `contrast_factor`, `saturation_factor` and `hue_factor` are their factors,
    and None leaves one out.
    """

    _moves_pixels, _rows = False, 8

    def __init__(
        self,
        value_range: Sequence[float] = (0, 255),
        brightness_factor: Factor | None = None,
        contrast_factor: Factor | None = None,
        saturation_factor: Factor | None = None,
        hue_factor: Factor | None = None,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.value_range = value_range_of(value_range)
        self.brightness_factor, self.contrast_factor = brightness_factor, contrast_factor
        self.saturation_factor, self.hue_factor = saturation_factor, hue_factor
        kinds = (
            color.RandomBrightness,
            color.RandomContrast,
            color.RandomSaturation,
            color.RandomHue,
        )
        names = "brightness_factor", "contrast_factor", "saturation_factor", "hue_factor"
        self._operations: list[_Augmentation] = []
        for kind, name in zip(kinds, names, strict=True):
            if (factor := getattr(self, name)) is not None:
                range_of(name, factor, (0 if name == "hue_factor" else -1, 1))
                self._operations.append(kind(factor, value_range, seed=0))

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        for at, operation in enumerate(self._operations):
            images = operation._augment(images, draws[2 * at :])
        return images


def _looped(step: Callable[..., T], value: T, *columns: Tensor) -> T:
    """Compiled, `step` is traced once. Otherwise JAX's loop would compile at every call."""
    if tracing.is_traced(columns[0]):
        return jax.lax.scan(lambda carried, row: (step(carried, *row), None), value, columns)[0]
    for row in zip(*columns, strict=True):
        value = step(value, *row)
    return value


class _Policy(_Augmentation):
    """Draws have the shape `(steps, 4, batch)`. A step's last row holds its operation's number."""

    def __init__(
        self,
        value_range: Sequence[float],
        factor: Factor,
        interpolation: str,
        seed: int | None,
        data_format: str | None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.value_range, self.interpolation = value_range_of(value_range), interpolation
        self.factor = least, most = range_of("factor", factor, (0, 1), from_zero=True)
        # Their own generators are never used. Those that move pixels come first.
        self._operations: list[_Operation] = [
            geometry.RandomShear(self.factor, self.factor, interpolation, seed=0),
            geometry.RandomTranslation(self.factor, self.factor, "reflect", interpolation, seed=0),
            geometry.RandomRotation(self.factor, "reflect", interpolation, seed=0),
            color.RandomPosterization(
                [round(8 - 7 * x) for x in (most, least)], value_range, seed=0
            ),
            color.Solarization(self.factor, (1 - most, 1 - least), value_range, seed=0),
            tones.AutoContrast(value_range),
            tones.Equalization(value_range),
            color.RandomBrightness(self.factor, value_range, seed=0),
            color.RandomColorDegeneration(self.factor, value_range, seed=0),
            color.RandomContrast(self.factor, value_range, seed=0),
            detail.RandomSharpness(((1 + least) / 2, (1 + most) / 2), value_range, seed=0),
        ]

    def _steps(self, steps: int, count: int, first: int, stop: int) -> Tensor:
        draws = jax.random.uniform(key_from(self.generator), (steps, 4, count), "float32")
        return draws.at[:, 3].set(first + jnp.floor(draws[:, 3] * (stop - first)))

    def _chain(
        self, value: T, draws: Tensor, apply: Callable[[_Operation, T, Tensor], T], among: int
    ) -> T:
        """Takes the steps. An operation that is not `among` the first few changes nothing."""
        branches = [functools.partial(apply, each) for each in self._operations[:among]]
        choices: list[Callable[[T, Tensor], T]] = [*branches, lambda value, _: value]

        def step(value: T, rows: Tensor) -> T:
            # The first image chooses for the batch, so that only one operation is computed.
            number = rows[3, :1].sum().astype(int).clip(max=len(branches))
            if tracing.is_traced(number):
                return jax.lax.switch(number, choices, value, rows)
            return choices[int(number)](value, rows)

        return _looped(step, value, draws)

    def _changed(self, images: Tensor, draws: Tensor) -> Tensor:
        def apply(operation: _Operation, images: Tensor, rows: Tensor) -> Tensor:
            return operation._augment(images, rows).astype(images.dtype)

        return self._chain(widened(images), draws, apply, len(self._operations))


class RandAugment(_Policy):
    """Applies `num_ops` operations, chosen for each batch among eleven that warp or recolour.

    Each image's strength is drawn from 0 to `factor`, or within a pair.
    """

    def __init__(
        self,
        value_range: Sequence[float] = (0, 255),
        num_ops: int = 2,
        factor: Factor = 0.5,
        interpolation: str = "bilinear",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(value_range, factor, interpolation, seed, data_format, **kwargs)
        self.num_ops = errors.whole_number("num_ops", num_ops, 0)

    def _draw(self, count: int, is_annotated: bool) -> Tensor:
        return self._steps(self.num_ops, count, 0, len(self._operations))

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        return self._changed(images, draws)

    def _move_masks(self, masks: Tensor, draws: Tensor) -> Tensor:
        return self._chain(masks, draws, lambda each, *given: each._move_masks(*given), _MOVERS)

    def _move_boxes(
        self, found: boxes.Found, images: Tensor, draws: Tensor, size: Sequence[int]
    ) -> boxes.Found:
        def apply(operation: _Operation, found: boxes.Found, rows: Tensor) -> boxes.Found:
            return boxes.moved(
                found, self._box_format, operation._origins(images, rows), size, size
            )

        # Standing still gives them the dtypes that every step must keep.
        start = boxes.moved(found, self._box_format, [1, 0, 0, 0, 1, 0], size, size)
        return self._chain(start, draws, apply, _MOVERS)


class AugMix(_Policy):
    """Blends each image with copies of it that went through chains of `RandAugment`'s operations.

    Given masks or boxes it only recolours, since a blend of warps shows an object in many places.

    Args:
        num_chains: The number of copies.
        chain_depth: The most operations in a chain.
        factor: Each image's strength is drawn from 0 to this, or within a pair.
        alpha: That of the Dirichlet shares of the copies, and of the Beta share of the original.
        all_ops: False leaves out brightness, contrast, colour and sharpness.
    """

    _moves_pixels = False

    def __init__(
        self,
        value_range: Sequence[float] = (0, 255),
        num_chains: int = 3,
        chain_depth: int = 3,
        factor: Factor = 0.3,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: str = "bilinear",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Unpack[ImageOptions],
    ) -> None:
        super().__init__(value_range, factor, interpolation, seed, data_format, **kwargs)
        self.num_chains = errors.whole_number("num_chains", num_chains)
        self.chain_depth = errors.whole_number("chain_depth", chain_depth, 0)
        self.alpha, self.all_ops = errors.in_range("alpha", alpha, 0), all_ops
        self._operations = self._operations[: None if all_ops else _BASIC]

    def _draw(self, count: int, is_annotated: bool) -> Tensor:
        steps = self.num_chains * self.chain_depth
        return self._steps(steps, count, _MOVERS * is_annotated, len(self._operations) + 1)

    def _augment(self, images: Tensor, draws: Tensor) -> Tensor:
        images, logs = widened(images), gamma_logs(self.alpha, draws, self.num_chains + 2)
        kept, shares = jax.nn.sigmoid(logs[0] - logs[1]), jax.nn.softmax(logs[2:], 0)
        chains = draws.reshape(self.num_chains, self.chain_depth, *draws.shape[1:])

        def add(total: Tensor, chain: Tensor, share: Tensor) -> Tensor:
            return total + per_image(share) * self._changed(images, chain)

        blend = _looped(add, per_image(kept) * images, chains, shares * (1 - kept))
        return blend.clip(*self.value_range)
