"""Layers that crop, pad or enlarge the spatial axes."""

import numbers
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias, Unpack

import jax
import jax.numpy as jnp

from kerax.core import tensors
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.ops import windows
from kerax.ops.windows import PerAxis
from kerax.support import errors
from kerax.support.types import Tensor

# One number for all sides, one for each axis, or `(before, after)` for each axis.
_Margins: TypeAlias = int | Sequence[PerAxis]

_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5")


class _Spatial(Layer):
    rank: ClassVar[int]

    def _describe_axes(self, data_format: str | None) -> None:
        self.data_format = windows.data_format_of(data_format)
        self._axes = windows.spatial_axes(self.rank, data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def _margins(self, argument: str, value: _Margins) -> Sequence[PerAxis]:
        """`(before, after)` for each axis. A sequence has one axis, and so just the one pair."""
        if self.rank == 1:
            return windows.per_axis(argument, value, 2, 0)
        each: Any = [value] * self.rank if isinstance(value, numbers.Real) else value
        if not hasattr(each, "__len__") or len(each) != self.rank:
            raise ValueError(
                f"{argument} must be an integer, {self.rank} integers or {self.rank} pairs of "
                f"(before, after), got {value!r}."
            )
        return tuple(windows.per_axis(argument, margin, 2, 0) for margin in each)

    def _by_axis(self, values: Any) -> dict[int, Any]:
        return dict(zip(self._axes, [values] if self.rank == 1 else values, strict=True))


class _Cropping(_Spatial):
    cropping: Sequence[PerAxis]

    def call(self, inputs: Tensor) -> Tensor:
        outputs = inputs
        for axis, (before, after) in self._by_axis(self.cropping).items():
            size = inputs.shape[axis]
            if isinstance(size, int) and before + after >= size:
                raise ValueError(
                    f"cropping={self.cropping} leaves nothing of axis {axis} of an input of shape "
                    f"{tensors.shape_of(inputs)}. Crop less."
                )
            outputs = jax.lax.slice_in_dim(outputs, before, size - after, axis=axis)
        return outputs


class Cropping1D(_Cropping):
    """Cuts steps off the start and the end of a sequence."""

    rank = 1

    def __init__(self, cropping: PerAxis = (1, 1), **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.cropping = self._margins("cropping", cropping)
        self._describe_axes(None)


class Cropping2D(_Cropping):
    """Cuts `((top, bottom), (left, right))` off an image."""

    rank = 2

    def __init__(
        self, cropping: _Margins = 0, data_format: str | None = None, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.cropping = self._margins("cropping", cropping)
        self._describe_axes(data_format)


class Cropping3D(_Cropping):
    """Cuts `(before, after)` off each axis of a volume."""

    rank = 3

    def __init__(
        self, cropping: _Margins = 1, data_format: str | None = None, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.cropping = self._margins("cropping", cropping)
        self._describe_axes(data_format)


class _ZeroPadding(_Spatial):
    def __init__(
        self, padding: _Margins = 1, data_format: str | None = None, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.padding = self._margins("padding", padding)
        self._describe_axes(data_format)

    def call(self, inputs: Tensor) -> Tensor:
        margins = self._by_axis(self.padding)
        return jnp.pad(inputs, [margins.get(axis, (0, 0)) for axis in range(inputs.ndim)])


class ZeroPadding1D(_ZeroPadding):
    """Adds steps of zeros at the start and the end of a sequence."""

    rank = 1


class ZeroPadding2D(_ZeroPadding):
    """Adds `((top, bottom), (left, right))` zeros around an image."""

    rank = 2


class ZeroPadding3D(_ZeroPadding):
    """Adds `(before, after)` zeros to each axis of a volume."""

    rank = 3


class _UpSampling(_Spatial):
    size: PerAxis

    def call(self, inputs: Tensor) -> Tensor:
        for axis, factor in self._by_axis(self.size).items():
            inputs = jnp.repeat(inputs, factor, axis)
        return inputs


class UpSampling1D(_UpSampling):
    """Repeats each step of a sequence `size` times."""

    rank = 1

    def __init__(self, size: int = 2, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        (self.size,) = windows.per_axis("size", size, 1)
        self._describe_axes(None)


class UpSampling2D(_UpSampling):
    """Makes an image `size` times as high and as wide."""

    rank = 2

    def __init__(
        self,
        size: PerAxis = (2, 2),
        data_format: str | None = None,
        interpolation: str = "nearest",
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.size = windows.per_axis("size", size, 2)
        self.interpolation = errors.one_of("interpolation", interpolation.lower(), _INTERPOLATIONS)
        self._describe_axes(data_format)

    def call(self, inputs: Tensor) -> Tensor:
        if self.interpolation == "nearest":
            return super().call(inputs)
        factors = self._by_axis(self.size)
        shape = [size * factors.get(axis, 1) for axis, size in enumerate(inputs.shape)]
        return jax.image.resize(inputs, shape, self.interpolation, antialias=False)


class UpSampling3D(_UpSampling):
    """Repeats each voxel of a volume `size` times along each axis."""

    rank = 3

    def __init__(
        self,
        size: PerAxis = (2, 2, 2),
        data_format: str | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.size = windows.per_axis("size", size, 3)
        self._describe_axes(data_format)
