"""Layers that rearrange the values of each sample."""

import math
from collections.abc import Sequence
from typing import Unpack

import jax.numpy as jnp

from kerax.core import tensors
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.layers.record import Traits
from kerax.ops import windows
from kerax.support import errors
from kerax.support.dtypes import is_float
from kerax.support.types import Tensor
from kerax.symbolic.shapes import Placeholder


@Traits(moves_values=True)
class Flatten(Layer):
    """Makes each sample a vector. Channels come last in it, whatever `data_format` is."""

    def __init__(self, data_format: str | None = None, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.data_format = windows.data_format_of(data_format)
        self.input_spec = InputSpec(min_ndim=1)

    def call(self, inputs: Tensor) -> Tensor:
        if self.data_format == "channels_first" and inputs.ndim > 1:
            inputs = jnp.moveaxis(inputs, 1, -1)
        return inputs.reshape(inputs.shape[0], math.prod(inputs.shape[1:]))


@Traits(moves_values=True)
class Reshape(Layer):
    """Gives each sample the shape `target_shape`, in which one size may be -1."""

    def __init__(self, target_shape: Sequence[int], **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        if not hasattr(target_shape, "__iter__") or list(target_shape).count(-1) > 1:
            raise ValueError(
                f"target_shape must be a tuple of sizes with at most one -1, got {target_shape!r}."
            )
        self.target_shape = tuple(
            errors.whole_number("Each size in target_shape", size, -1) for size in target_shape
        )

    def call(self, inputs: Tensor) -> Tensor:
        count, fixed = math.prod(inputs.shape[1:]), abs(math.prod(self.target_shape))
        shape = [count // fixed if size == -1 else size for size in self.target_shape]
        if isinstance(count, int) and math.prod(shape) != count:
            raise ValueError(
                f"target_shape={self.target_shape} cannot hold the {count} values in each sample "
                f"of an input of shape {tensors.shape_of(inputs)}. Leave out the batch axis, and "
                "write -1 for a size to be worked out."
            )
        return inputs.reshape(inputs.shape[0], *shape)

    def compute_output_spec(self, inputs: Placeholder, **kwargs: object) -> Placeholder:
        """Takes the target on trust where the size of a sample is not yet known."""
        if None not in inputs.shape[1:]:
            return super().compute_output_spec(inputs, **kwargs)
        shape = (inputs.shape[0], *(None if size == -1 else size for size in self.target_shape))
        return Placeholder(shape, self.compute_dtype if is_float(inputs.dtype) else inputs.dtype)


@Traits(moves_values=True)
class Permute(Layer):
    """Reorders the axes after the batch axis. `dims` counts them from 1."""

    def __init__(self, dims: Sequence[int], **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.dims = tuple(dims)
        if sorted(self.dims) != list(range(1, len(self.dims) + 1)):
            raise ValueError(
                f"dims must hold each number from 1 to {len(self.dims)} once, got {dims!r}. To "
                "swap two axes write (2, 1)."
            )
        self.input_spec = InputSpec(ndim=len(self.dims) + 1)

    def call(self, inputs: Tensor) -> Tensor:
        return jnp.transpose(inputs, (0, *self.dims))


@Traits(moves_values=True)
class RepeatVector(Layer):
    """Turns each vector into a sequence of `n` copies."""

    def __init__(self, n: int, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.n = errors.whole_number("n", n)
        self.input_spec = InputSpec(ndim=2)

    def call(self, inputs: Tensor) -> Tensor:
        return jnp.repeat(inputs[:, None], self.n, axis=1)
