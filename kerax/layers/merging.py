"""Layers that join a list of tensors into one."""

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeAlias, Unpack

import jax
import jax.numpy as jnp

from kerax.core import tensors
from kerax.layers.layer import Layer
from kerax.layers.normalization import unit_length
from kerax.layers.options import LayerOptions
from kerax.layers.record import Traits
from kerax.support.types import Axes, Tensor, TensorLike

_Masks: TypeAlias = Sequence[Tensor | None] | None


class _Merge(Layer):
    supports_masking = True
    _takes_two: ClassVar[bool] = False

    def _checked(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        is_list = isinstance(inputs, list | tuple) and all(hasattr(x, "shape") for x in inputs)
        if not is_list or not inputs or (self._takes_two and len(inputs) != 2):
            raise ValueError(
                f"{type(self).__name__} takes a list of {'two ' * self._takes_two}tensors, got "
                f"{tensors.describe(inputs)}. Call it as layer([first, second])."
            )
        return list(inputs)

    def _mismatch(self, inputs: Sequence[Tensor], need: str) -> ValueError:
        shapes = ", ".join(str(tensors.shape_of(x)) for x in inputs)
        return ValueError(
            f"{type(self).__name__} needs inputs {need}, got shapes {shapes}. Reshape, crop or "
            "project them to match."
        )

    def compute_mask(self, inputs: Sequence[Tensor], mask: _Masks = None) -> Tensor | None:
        """A position is real if it is real in any input."""
        if mask is None or any(each is None for each in mask):
            return None
        return functools.reduce(
            jnp.logical_or, _aligned([each for each in mask if each is not None])
        )


def _aligned(arrays: Sequence[Tensor]) -> list[Tensor]:
    """Gives all arrays one rank, by adding axes after the batch axis."""
    rank = max(x.ndim for x in arrays)
    return [
        jnp.expand_dims(x, range(1, 1 + rank - x.ndim)) if 0 < x.ndim < rank else x for x in arrays
    ]


class _Elementwise(_Merge):
    def _operands(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        operands = _aligned(self._checked(inputs))
        try:
            jnp.broadcast_shapes(*(x.shape for x in operands))
        except (TypeError, ValueError):
            raise self._mismatch(inputs, "whose sizes are equal or 1 on each axis") from None
        return operands


class Add(_Elementwise):
    """The sum of a list of tensors."""

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return functools.reduce(jnp.add, self._operands(inputs))


class Subtract(_Elementwise):
    """The first of two tensors minus the second."""

    _takes_two = True

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return jnp.subtract(*self._operands(inputs))


class Average(_Elementwise):
    """The mean of a list of tensors."""

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return functools.reduce(jnp.add, self._operands(inputs)) / len(inputs)


class _SkipsMasked(_Elementwise):
    def _fold(
        self, combine: Callable[..., Tensor], inputs: Sequence[Tensor], masks: _Masks
    ) -> tuple[Tensor, Tensor | None]:
        """Combines only what is real, and also returns where anything was."""
        operands = self._operands(inputs)
        if masks is None:
            return functools.reduce(combine, operands), None
        reals = _aligned(
            [
                jnp.ones(x.shape, bool) if mask is None else _per_value(mask, x)
                for x, mask in zip(inputs, masks, strict=True)
            ]
        )
        result, any_real = operands[0], reals[0]
        for x, real in zip(operands[1:], reals[1:], strict=True):
            result = jnp.where(real, jnp.where(any_real, combine(result, x), x), result)
            any_real |= real
        return result, any_real


def _per_value(mask: Tensor, x: Tensor) -> Tensor:
    return jnp.broadcast_to(jnp.expand_dims(mask, range(mask.ndim, x.ndim)), x.shape).astype(bool)


class Multiply(_SkipsMasked):
    """The product of a list of tensors, leaving out masked values."""

    def call(self, inputs: Sequence[Tensor], mask: _Masks = None) -> Tensor:
        product, real = self._fold(jnp.multiply, inputs, mask)
        return product if real is None else jnp.where(real, product, 0)


class Maximum(_SkipsMasked):
    """The element-wise largest of a list of tensors, leaving out masked values."""

    def call(self, inputs: Sequence[Tensor], mask: _Masks = None) -> Tensor:
        return self._fold(jnp.maximum, inputs, mask)[0]


class Minimum(_SkipsMasked):
    """The element-wise smallest of a list of tensors, leaving out masked values."""

    def call(self, inputs: Sequence[Tensor], mask: _Masks = None) -> Tensor:
        return self._fold(jnp.minimum, inputs, mask)[0]


@Traits(moves_values=True)
class Concatenate(_Merge):
    """Joins a list of tensors along `axis`."""

    def __init__(self, axis: int = -1, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        if not isinstance(axis, int):
            raise TypeError(
                f"axis must be an integer, got {axis!r}. Call the layer as Concatenate()([a, b])."
            )
        self.axis = axis

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        inputs = self._checked(inputs)
        try:
            return jnp.concatenate(inputs, self.axis)
        except (TypeError, ValueError):
            raise self._mismatch(inputs, f"that differ only on axis {self.axis}") from None

    def compute_mask(self, inputs: Sequence[Tensor], mask: _Masks = None) -> Tensor | None:
        """A position is real if any of its features comes from a real one."""
        if mask is None or all(each is None for each in mask):
            return None
        reals = [
            jnp.ones(x.shape, bool) if each is None else _per_value(each, x)
            for x, each in zip(inputs, mask, strict=True)
        ]
        return jnp.concatenate(reals, self.axis).any(-1)


class _DotOptions(LayerOptions, total=False):
    normalize: bool


class Dot(_Merge):
    """The dot product of two tensors over `axes`, sample by sample. `normalize` gives cosines."""

    _takes_two = True

    def __init__(self, axes: Axes, normalize: bool = False, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        pair = axes if isinstance(axes, list | tuple) else (axes, axes)
        if len(pair) != 2 or not all(isinstance(axis, int) for axis in pair):
            raise ValueError(f"axes must be an integer, or one for each input, got {axes!r}.")
        self.axes, self.normalize = axes, normalize

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        x, y = self._checked(inputs)
        given = (self.axes, self.axes) if isinstance(self.axes, int) else self.axes
        i, j = (axis + z.ndim * (axis < 0) for axis, z in zip(given, (x, y), strict=True))
        if not (0 < i < x.ndim and 0 < j < y.ndim) or x.shape[i] != y.shape[j]:
            raise self._mismatch(inputs, f"of one size on axes={self.axes}, which cannot be 0")
        if self.normalize:
            x, y = (unit_length(z, n).astype(self.compute_dtype) for z, n in ((x, i), (y, j)))
        product = jax.vmap(functools.partial(jnp.tensordot, axes=(i - 1, j - 1)))(x, y)
        return product[:, None] if product.ndim == 1 else product

    def compute_mask(self, inputs: Sequence[Tensor], mask: _Masks = None) -> None:
        """The product has no mask."""


def add(inputs: Sequence[TensorLike], **kwargs: Unpack[LayerOptions]) -> Tensor:
    """Calls a new `Add` layer."""
    return Add(**kwargs)(inputs)


def subtract(inputs: Sequence[TensorLike], **kwargs: Unpack[LayerOptions]) -> Tensor:
    """Calls a new `Subtract` layer."""
    return Subtract(**kwargs)(inputs)


def multiply(inputs: Sequence[TensorLike], **kwargs: Unpack[LayerOptions]) -> Tensor:
    """Calls a new `Multiply` layer."""
    return Multiply(**kwargs)(inputs)


def average(inputs: Sequence[TensorLike], **kwargs: Unpack[LayerOptions]) -> Tensor:
    """Calls a new `Average` layer."""
    return Average(**kwargs)(inputs)


def maximum(inputs: Sequence[TensorLike], **kwargs: Unpack[LayerOptions]) -> Tensor:
    """Calls a new `Maximum` layer."""
    return Maximum(**kwargs)(inputs)


def minimum(inputs: Sequence[TensorLike], **kwargs: Unpack[LayerOptions]) -> Tensor:
    """Calls a new `Minimum` layer."""
    return Minimum(**kwargs)(inputs)


def concatenate(
    inputs: Sequence[TensorLike], axis: int = -1, **kwargs: Unpack[LayerOptions]
) -> Tensor:
    """Calls a new `Concatenate` layer."""
    return Concatenate(axis, **kwargs)(inputs)


def dot(inputs: Sequence[TensorLike], axes: Axes = -1, **kwargs: Unpack[_DotOptions]) -> Tensor:
    """Calls a new `Dot` layer."""
    return Dot(axes, **kwargs)(inputs)
