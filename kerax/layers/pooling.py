"""Pooling layers, over windows or over whole spatial axes."""

from collections.abc import Callable
from typing import ClassVar, Unpack

import jax.numpy as jnp

from kerax.core.tensors import widened
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions, LayerSettings
from kerax.ops import pooling, windows
from kerax.ops.windows import PerAxis
from kerax.support.types import Tensor


class _Pooling(Layer):
    rank: ClassVar[int]

    def __init__(
        self,
        pool_size: PerAxis = 2,
        strides: PerAxis | None = None,
        padding: str = "valid",
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Unpack[LayerSettings],
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = windows.per_axis("pool_size", pool_size, self.rank)
        strides = pool_size if strides is None else strides
        self.strides = windows.per_axis("strides", strides, self.rank)
        self.padding = windows.padding_of(padding)
        self.data_format = windows.data_format_of(data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)


class _MaxPooling(_Pooling):
    def call(self, inputs: Tensor) -> Tensor:
        window = self.pool_size, self.strides, self.padding, self.data_format
        return pooling.max_pool(inputs, *window)


class _AveragePooling(_Pooling):
    def call(self, inputs: Tensor) -> Tensor:
        window = self.pool_size, self.strides, self.padding, self.data_format
        return pooling.average_pool(inputs, *window)


class _AdaptivePooling(Layer):
    rank: ClassVar[int]

    def __init__(
        self, output_size: PerAxis, data_format: str | None = None, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.output_size = windows.per_axis("output_size", output_size, self.rank)
        self.data_format = windows.data_format_of(data_format)
        self.input_spec = InputSpec(ndim=self.rank + 2)


class _AdaptiveMaxPooling(_AdaptivePooling):
    def call(self, inputs: Tensor) -> Tensor:
        return pooling.adaptive_max_pool(inputs, self.output_size, self.data_format)


class _AdaptiveAveragePooling(_AdaptivePooling):
    def call(self, inputs: Tensor) -> Tensor:
        return pooling.adaptive_average_pool(inputs, self.output_size, self.data_format)


class _GlobalPooling(Layer):
    rank: ClassVar[int]

    def __init__(
        self, data_format: str | None = None, keepdims: bool = False, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.data_format = windows.data_format_of(data_format)
        self.keepdims = keepdims
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def _reduce(self, reduction: Callable[..., Tensor], inputs: Tensor) -> Tensor:
        axes = windows.spatial_axes(self.rank, self.data_format)
        return reduction(inputs, axes, keepdims=self.keepdims)


class _GlobalMaxPooling(_GlobalPooling):
    def call(self, inputs: Tensor) -> Tensor:
        return self._reduce(jnp.max, inputs)


class _GlobalAveragePooling(_GlobalPooling):
    def call(self, inputs: Tensor) -> Tensor:
        return self._reduce(jnp.mean, inputs)


class GlobalAveragePooling1D(_GlobalPooling):
    """The mean of each channel over the steps of a sequence that are not masked."""

    rank = 1

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return self._reduce(jnp.mean, inputs)
        real = jnp.expand_dims(mask, windows.channel_axis(self.data_format)).astype(bool)
        # A sequence that is all padding gives zeros, since one NaN would spread to every weight.
        count = jnp.maximum(self._reduce(jnp.sum, real), 1)
        mean = self._reduce(jnp.sum, jnp.where(real, widened(inputs), 0)) / count
        return mean.astype(jnp.result_type(inputs, float))


class MaxPooling1D(_MaxPooling):
    """The largest value in each window of a sequence."""

    rank = 1


class MaxPooling2D(_MaxPooling):
    """The largest value in each window of an image."""

    rank = 2


class MaxPooling3D(_MaxPooling):
    """The largest value in each window of a volume."""

    rank = 3


class AveragePooling1D(_AveragePooling):
    """The mean of each window of a sequence."""

    rank = 1


class AveragePooling2D(_AveragePooling):
    """The mean of each window of an image."""

    rank = 2


class AveragePooling3D(_AveragePooling):
    """The mean of each window of a volume."""

    rank = 3


class GlobalMaxPooling1D(_GlobalMaxPooling):
    """The largest value of each channel of a sequence."""

    rank = 1


class GlobalMaxPooling2D(_GlobalMaxPooling):
    """The largest value of each channel of an image."""

    rank = 2


class GlobalMaxPooling3D(_GlobalMaxPooling):
    """The largest value of each channel of a volume."""

    rank = 3


class GlobalAveragePooling2D(_GlobalAveragePooling):
    """The mean of each channel of an image."""

    rank = 2


class GlobalAveragePooling3D(_GlobalAveragePooling):
    """The mean of each channel of a volume."""

    rank = 3


class AdaptiveMaxPooling1D(_AdaptiveMaxPooling):
    """Brings a sequence of any size to `output_size`, by the largest value of each window."""

    rank = 1


class AdaptiveMaxPooling2D(_AdaptiveMaxPooling):
    """Brings an image of any size to `output_size`, by the largest value of each window."""

    rank = 2


class AdaptiveMaxPooling3D(_AdaptiveMaxPooling):
    """Brings a volume of any size to `output_size`, by the largest value of each window."""

    rank = 3


class AdaptiveAveragePooling1D(_AdaptiveAveragePooling):
    """Brings a sequence of any size to `output_size`, by the mean of each window."""

    rank = 1


class AdaptiveAveragePooling2D(_AdaptiveAveragePooling):
    """Brings an image of any size to `output_size`, by the mean of each window."""

    rank = 2


class AdaptiveAveragePooling3D(_AdaptiveAveragePooling):
    """Brings a volume of any size to `output_size`, by the mean of each window."""

    rank = 3
