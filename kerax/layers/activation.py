"""Activation functions as layers."""

from typing import Unpack

import jax
import jax.numpy as jnp

from kerax import activations
from kerax.activations import ActivationLike
from kerax.constraints import ConstraintLike
from kerax.core import tags
from kerax.core.tensors import as_tensor
from kerax.initializers import InitializerLike
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.layers.weights import add_described_weight, describe_weight
from kerax.regularizers import RegularizerLike
from kerax.support import errors
from kerax.support.types import Axes, Shape, Tensor


class Activation(Layer):
    """Applies an activation, given by name or as a function."""

    supports_masking = True

    def __init__(self, activation: ActivationLike, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.activation = activations.get(activation)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.get(self.activation)(inputs)


class ReLU(Layer):
    """The input above `threshold`, capped at `max_value`, and `negative_slope` below it."""

    supports_masking = True

    def __init__(
        self,
        max_value: float | None = None,
        negative_slope: float = 0.0,
        threshold: float = 0.0,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.max_value = None if max_value is None else errors.in_range("max_value", max_value, 0)
        self.negative_slope = errors.in_range("negative_slope", negative_slope, 0)
        self.threshold = errors.in_range("threshold", threshold, 0)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class LeakyReLU(Layer):
    """The input where it is positive, and `negative_slope` times the input elsewhere."""

    supports_masking = True

    def __init__(self, negative_slope: float = 0.3, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.negative_slope = errors.in_range("negative_slope", negative_slope, 0)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.leaky_relu(inputs, self.negative_slope)


class PReLU(Layer):
    """A leaky ReLU that learns one slope for each value, or shares them along `shared_axes`."""

    supports_masking = True

    def __init__(
        self,
        alpha_initializer: InitializerLike = "zeros",
        alpha_regularizer: RegularizerLike = None,
        alpha_constraint: ConstraintLike = None,
        shared_axes: Axes | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        describe_weight(self, "alpha", alpha_initializer, alpha_regularizer, alpha_constraint)
        if shared_axes is not None:
            shared_axes = [shared_axes] if isinstance(shared_axes, int) else list(shared_axes)
        self.shared_axes = shared_axes

    def build(self, input_shape: Shape) -> None:
        axes = range(1, len(input_shape))
        shared = [errors.one_of("shared_axes entry", axis, axes) for axis in self.shared_axes or ()]
        sizes = {axis: input_shape[axis] for axis in axes if axis not in shared}
        self.alpha = add_described_weight(self, "alpha", [sizes.get(axis, 1) for axis in axes])
        self.input_spec = InputSpec(ndim=len(input_shape), axes=sizes)

    def call(self, inputs: Tensor) -> Tensor:
        return jax.nn.relu(inputs) - self.alpha.value * jax.nn.relu(-inputs)


class ELU(Layer):
    """The input where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    supports_masking = True

    def __init__(self, alpha: float = 1.0, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.alpha = float(alpha)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.elu(inputs, self.alpha)


class ThresholdedReLU(Layer):
    """The input where it exceeds `theta`, and zero elsewhere."""

    supports_masking = True

    def __init__(self, theta: float = 1.0, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.theta = errors.in_range("theta", theta, 0)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.relu(inputs, threshold=self.theta)


class Softmax(Layer):
    """Probabilities that sum to one along `axis`. Masked positions get zero."""

    supports_masking = True

    def __init__(self, axis: Axes = -1, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return activations.softmax(inputs, self.axis)
        inputs, real = as_tensor(inputs, self.compute_dtype), as_tensor(mask, bool)
        if real.ndim < inputs.ndim and real.shape == inputs.shape[: real.ndim]:
            real = jnp.expand_dims(real, range(real.ndim, inputs.ndim))
        logits = jnp.where(real, inputs, jnp.finfo(inputs.dtype).min / 2)
        outputs = activations.softmax(logits, self.axis)
        return tags.tag(jnp.where(real, outputs, 0), **tags.tags_of(outputs))
