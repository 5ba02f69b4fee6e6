"""Layers that add noise while training, or a penalty to the loss."""

from collections.abc import Sequence
from typing import ClassVar, Unpack

import jax
import jax.numpy as jnp

from kerax import regularizers
from kerax.configs.arguments import config_rules
from kerax.core import tensors
from kerax.core.seeds import SeedGenerator, key_from, random_mask
from kerax.core.tensors import as_tensor
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer
from kerax.layers.options import BaseOptions, LayerOptions
from kerax.ops import windows
from kerax.support import errors
from kerax.support.types import Tensor

# What SELU tends to for very negative inputs.
_SELU_FLOOR = -1.7580993408473766


class _Noise(Layer):
    supports_masking = True

    def __init__(self, seed: int | None = None, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.seed_generator = SeedGenerator(seed)

    def _normal_like(self, inputs: Tensor) -> Tensor:
        key = key_from(self.seed_generator)
        return jax.random.normal(key, (inputs.size,), self.compute_dtype).reshape(inputs.shape)


class _Dropout(_Noise):
    def __init__(
        self,
        rate: float,
        noise_shape: Sequence[int | None] | None = None,
        seed: int | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(seed, **kwargs)
        self.rate = float(errors.in_range("rate", rate, 0, 1))
        if noise_shape is not None:
            noise_shape = tuple(
                None if size is None else errors.whole_number("Each size in noise_shape", size)
                for size in noise_shape
            )
        self.noise_shape = noise_shape

    def _mask_shape(self, inputs: Tensor) -> tuple[int, ...]:
        if self.noise_shape is None:
            return tuple(inputs.shape)
        pairs = list(zip(self.noise_shape[::-1], inputs.shape[::-1], strict=False))[::-1]
        if len(pairs) < len(self.noise_shape) or any(n not in (None, 1, size) for n, size in pairs):
            raise ValueError(
                f"noise_shape={self.noise_shape} does not fit an input of shape "
                f"{tensors.shape_of(inputs)}. Use None for an axis that varies, and 1 for an axis "
                "that shares its mask."
            )
        return tuple(size if n is None else n for n, size in pairs)

    def _kept(self, inputs: Tensor) -> Tensor:
        return random_mask(self.seed_generator, 1 - self.rate, self._mask_shape(inputs))


class Dropout(_Dropout):
    """While training, zeroes a share `rate` of the values and scales up the rest to match."""

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        inputs = as_tensor(inputs)
        scale = 1 / (1 - self.rate) if self.rate < 1 else 0.0
        return jnp.where(self._kept(inputs), inputs * scale, 0)


class AlphaDropout(_Dropout):
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        inputs = as_tensor(inputs)
        variance = (1 - self.rate) * (1 + self.rate * _SELU_FLOOR**2)
        centred = jnp.where(self._kept(inputs), inputs, _SELU_FLOOR) - self.rate * _SELU_FLOOR
        return centred * (variance**-0.5 if variance else 0.0)


@config_rules(omit=("noise_shape", "trainable"))
class _SpatialDropout(Dropout):
    rank: ClassVar[int]
    # Keras's classes take no `trainable`.

    def __init__(
        self,
        rate: float,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        self.data_format = windows.data_format_of(data_format)
        shared = windows.spatial_axes(self.rank, data_format)
        shape = [1 if axis in shared else None for axis in range(self.rank + 2)]
        super().__init__(rate, shape, seed, **kwargs)
        self.input_spec = InputSpec(ndim=self.rank + 2)


@config_rules(omit=("data_format",))
class SpatialDropout1D(_SpatialDropout):
    """Dropout of whole channels of a sequence."""

    rank = 1

    def __init__(
        self, rate: float, seed: int | None = None, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(rate, seed=seed, **kwargs)


class SpatialDropout2D(_SpatialDropout):
    """Dropout of whole channels of an image."""

    rank = 2


class SpatialDropout3D(_SpatialDropout):
    """Dropout of whole channels of a volume."""

    rank = 3


class GaussianNoise(_Noise):
    """While training, adds normal noise with standard deviation `stddev`."""

    def __init__(
        self, stddev: float, seed: int | None = None, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(seed, **kwargs)
        self.stddev = float(errors.in_range("stddev", stddev, 0))

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        if not training or not self.stddev:
            return inputs
        return inputs + self.stddev * self._normal_like(inputs)


class GaussianDropout(_Noise):
    """While training, multiplies by normal noise with mean 1 and variance `rate / (1 - rate)`."""

    def __init__(
        self, rate: float, seed: int | None = None, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(seed, **kwargs)
        self.rate = float(errors.in_range("rate", rate, 0, 1))
        if self.rate == 1:
            raise ValueError("rate=1 would make the noise infinite. Use a rate below 1.")

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        return inputs * (1 + (self.rate / (1 - self.rate)) ** 0.5 * self._normal_like(inputs))


@config_rules(if_set=())
class ActivityRegularization(Layer):
    """Passes its input on, and adds an L1 and an L2 penalty on it to the loss."""

    supports_masking = True

    def __init__(self, l1: float = 0.0, l2: float = 0.0, **kwargs: Unpack[BaseOptions]) -> None:
        super().__init__(activity_regularizer=regularizers.L1L2(l1, l2), **kwargs)
        self.l1, self.l2 = l1, l2

    def call(self, inputs: Tensor) -> Tensor:
        return inputs
