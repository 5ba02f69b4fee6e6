"""Spectral normalization, which bounds how much a layer can stretch its input."""

from typing import Unpack

import jax
import jax.numpy as jnp

from kerax import initializers
from kerax.core.variable import Variable
from kerax.layers.layer import Layer
from kerax.layers.normalization import unit_length
from kerax.layers.options import LayerOptions
from kerax.support import errors
from kerax.support.types import Shape, Tensor


class SpectralNormalization(Layer):
    """Before each training call, divides the kernel of `layer` by its largest singular value."""

    def __init__(
        self, layer: Layer, power_iterations: int = 1, **kwargs: Unpack[LayerOptions]
    ) -> None:
        # The kernel is rewritten, so it has to be read at its full precision.
        kwargs.setdefault("autocast", False)
        super().__init__(**kwargs)
        if not isinstance(layer, Layer):
            raise TypeError(f"layer must be a layer, such as Dense(8), got {layer!r}.")
        self.layer = layer
        self.power_iterations = errors.whole_number("power_iterations", power_iterations)

    def build(self, input_shape: Shape) -> None:
        if not self.layer.built:
            self.layer.build(input_shape)
        kernel = getattr(self.layer, "kernel", getattr(self.layer, "embeddings", None))
        if kernel is None:
            raise ValueError(
                f"layer must have a `kernel` or `embeddings`, and {type(self.layer).__name__} has "
                "neither. Wrap a Dense, convolution or Embedding layer."
            )
        self.kernel = kernel
        start = initializers.TruncatedNormal(stddev=0.02)
        self.vector_u = self.add_weight(
            (1, kernel.shape[-1]), start, trainable=False, name="vector_u"
        )

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        if training and self.trainable:
            self._normalize(self.kernel)
        return self.layer(inputs)

    def _normalize(self, kernel: Variable) -> None:
        matrix, u = kernel.value.reshape(-1, kernel.shape[-1]), self.vector_u.value
        for _ in range(self.power_iterations):
            v = unit_length(u @ matrix.T, -1)
            u = unit_length(v @ matrix, -1)
        u, v = jax.lax.stop_gradient((u, v))
        largest = (v @ matrix @ u.T).squeeze()
        # A kernel of zeros has no direction to find, and would leave `u` zero for ever.
        self.vector_u.assign(jnp.where(largest > 0, u, self.vector_u.value))
        kernel.assign(kernel.value / jnp.where(largest > 0, largest, 1))
