"""Layers that standardize their input over the batch, or within each sample."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import jax
import jax.numpy as jnp

from kerax.configs.arguments import config_rules
from kerax.constraints import ConstraintLike
from kerax.core import tensors
from kerax.core.tensors import as_tensor, widened
from kerax.initializers import InitializerLike
from kerax.kernels import platforms
from kerax.kernels.cpu.normalization import standardized
from kerax.layers.calling import real_rows
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.layers.weights import add_described_weight, describe_weight
from kerax.regularizers import RegularizerLike
from kerax.support import errors
from kerax.support.types import Axes, Shape, Tensor, TensorLike


def _axis_or_axes(axis: Axes) -> int | list[int]:
    if isinstance(axis, int):
        return axis
    if not (isinstance(axis, list | tuple) and axis and all(isinstance(x, int) for x in axis)):
        raise TypeError(f"axis must be an integer or a list of integers, got {axis!r}.")
    return list(axis)


def _one_axis(axis: object) -> int:
    # Keras 2 saved a single axis as a list of one.
    single = axis[0] if isinstance(axis, list | tuple) and len(axis) == 1 else axis
    if not isinstance(single, int):
        raise TypeError(f"axis must be one integer, the axis of the channels, got {axis!r}.")
    return single


def _axes_of(axis: int | list[int], shape: Shape) -> tuple[int, ...]:
    """`axis` as sorted, non-negative axes of `shape`."""
    listed = axis if isinstance(axis, list) else [axis]
    axes = {each % len(shape) for each in listed if -len(shape) <= each < len(shape)}
    if len(axes) != len(listed):
        raise ValueError(
            f"axis={axis} does not fit an input of shape {shape}. Name each axis once, with a "
            f"number from {-len(shape)} to {len(shape) - 1}."
        )
    return tuple(sorted(axes))


def _spread(values: TensorLike, axes: Sequence[int], like: Tensor) -> Tensor:
    """Values that belong to `axes`, shaped to broadcast against `like`."""
    shape = [size if axis in axes else 1 for axis, size in enumerate(like.shape)]
    return as_tensor(values, like.dtype).reshape(shape)


def _moments(x: Tensor, axes: Sequence[int], real: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Mean and variance where `real`, in two passes: one loses the variance if the mean is big."""

    def average(values: Tensor) -> Tensor:
        if real is None:
            return jnp.mean(values, axes, keepdims=True)
        count = jnp.sum(jnp.broadcast_to(real, x.shape), axes, keepdims=True)
        return jnp.sum(jnp.where(real, values, 0), axes, keepdims=True) / jnp.maximum(count, 1)

    mean = average(x)
    # The variance is at its minimum over the mean, so no gradient flows that way.
    return mean, average(jnp.square(x - jax.lax.stop_gradient(mean)))


def _mask_for(inputs: Tensor, mask: Tensor | None, channel_axis: int) -> Tensor | None:
    if mask is None:
        rows = real_rows.get()
        if rows is None or rows.shape != inputs.shape[:1]:
            return None
        mask = jnp.broadcast_to(jnp.expand_dims(rows, range(1, inputs.ndim)), inputs.shape)
    if mask.ndim not in (inputs.ndim - 1, inputs.ndim):
        raise ValueError(
            f"mask has shape {tensors.shape_of(mask)}, which does not fit an input of shape "
            f"{tensors.shape_of(inputs)}. Give it the input's shape without the channel axis."
        )
    # A mask that came with the inputs lacks their last axis, wherever the channels are.
    lacking = -1 if mask.shape == inputs.shape[:-1] else channel_axis
    return (mask if mask.ndim == inputs.ndim else jnp.expand_dims(mask, lacking)).astype(bool)


class _Standardization(Layer):
    """Standardizes, then scales by `gamma` and shifts by `beta`, which both lie along `axis`."""

    supports_masking = True
    axis: int | list[int]
    epsilon: float
    center: bool
    scale: bool

    def build(self, input_shape: Shape) -> None:
        sizes = {axis: input_shape[axis] for axis in _axes_of(self.axis, input_shape)}
        shape = tuple(sizes.values())
        self.gamma, self.beta = (
            add_described_weight(self, name, shape, autocast=False) if wanted else None
            for name, wanted in (("gamma", self.scale), ("beta", self.center))
        )
        if len(sizes) > 1 or self.axis not in (-1, [-1]):
            self.input_spec = InputSpec(ndim=len(input_shape), axes=sizes)
        else:
            self.input_spec = InputSpec(min_ndim=1, axes={-1: input_shape[-1]})

    def _standardize(self, x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        axes = _axes_of(self.axis, x.shape)
        factor = jax.lax.rsqrt(variance + self.epsilon)
        if self.gamma is not None:
            factor *= _spread(self.gamma, axes, x)
        outputs = (x - mean) * factor
        if self.beta is not None:
            outputs += _spread(self.beta, axes, x)
        return as_tensor(outputs, self.compute_dtype)


@config_rules(omit=("renorm", "renorm_clipping", "renorm_momentum"))
class BatchNormalization(_Standardization):
    """Standardizes each channel: over the batch while training, else by moving averages.

    A frozen layer always uses the moving averages. Statistics span all devices, whatever
    `synchronized` says.
    """

    axis: int

    def __init__(
        self,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        moving_mean_initializer: InitializerLike = "zeros",
        moving_variance_initializer: InitializerLike = "ones",
        beta_regularizer: RegularizerLike = None,
        gamma_regularizer: RegularizerLike = None,
        beta_constraint: ConstraintLike = None,
        gamma_constraint: ConstraintLike = None,
        renorm: bool = False,
        renorm_clipping: Mapping[str, float] | None = None,
        renorm_momentum: float = 0.99,
        synchronized: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        if renorm or renorm_clipping or renorm_momentum != 0.99:
            raise ValueError(
                f"Batch renormalization is not supported, got renorm={renorm}, renorm_clipping="
                f"{renorm_clipping} and renorm_momentum={renorm_momentum}. Leave them out; for "
                "very small batches use GroupNormalization."
            )
        self.axis = _one_axis(axis)
        self.momentum = float(errors.in_range("momentum", momentum, 0, 1))
        self.epsilon = float(errors.in_range("epsilon", epsilon, 0))
        self.center, self.scale, self.synchronized = center, scale, synchronized
        describe_weight(self, "beta", beta_initializer, beta_regularizer, beta_constraint)
        describe_weight(self, "gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        describe_weight(self, "moving_mean", moving_mean_initializer)
        describe_weight(self, "moving_variance", moving_variance_initializer)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        shape = (input_shape[self.axis],)
        self.moving_mean, self.moving_variance = (
            add_described_weight(self, name, shape, trainable=False, autocast=False)
            for name in ("moving_mean", "moving_variance")
        )

    def call(
        self, inputs: Tensor, training: bool | None = None, mask: Tensor | None = None
    ) -> Tensor:
        x = widened(inputs)
        channels, averages = self.axis % x.ndim, (self.moving_mean, self.moving_variance)
        if not (training and self.trainable):
            return self._standardize(x, *(_spread(each, [channels], x) for each in averages))
        others = [axis for axis in range(x.ndim) if axis != channels]
        real = _mask_for(x, mask, channels)
        if real is None and platforms.is_cpu():
            scale = 1.0 if self.gamma is None else _spread(self.gamma, [channels], x)
            shift = 0.0 if self.beta is None else _spread(self.beta, [channels], x)
            outputs, *moments = standardized(x, scale, shift, tuple(others), self.epsilon)
        else:
            moments = _moments(x, others, real)
            outputs = self._standardize(x, *moments)
        for average, moment in zip(averages, moments, strict=True):
            latest = jax.lax.stop_gradient(moment).reshape(-1)
            average.assign(average.value * self.momentum + latest * (1 - self.momentum))
        return as_tensor(outputs, self.compute_dtype)


class _SavedOptions(LayerOptions, total=False):
    # Keras still writes this retired argument into its files.
    rms_scaling: bool


class LayerNormalization(_Standardization):
    """Standardizes each sample over `axis`."""

    def __init__(
        self,
        axis: Axes = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        beta_regularizer: RegularizerLike = None,
        gamma_regularizer: RegularizerLike = None,
        beta_constraint: ConstraintLike = None,
        gamma_constraint: ConstraintLike = None,
        **kwargs: Unpack[_SavedOptions],
    ) -> None:
        if kwargs.pop("rms_scaling", False):
            raise ValueError("rms_scaling=True is not supported. Use RMSNormalization.")
        super().__init__(**kwargs)
        self.axis = _axis_or_axes(axis)
        self.epsilon = float(errors.in_range("epsilon", epsilon, 0))
        self.center, self.scale = center, scale
        describe_weight(self, "beta", beta_initializer, beta_regularizer, beta_constraint)
        describe_weight(self, "gamma", gamma_initializer, gamma_regularizer, gamma_constraint)

    def call(self, inputs: Tensor) -> Tensor:
        x = widened(inputs)
        return self._standardize(x, *_moments(x, _axes_of(self.axis, x.shape)))


class GroupNormalization(_Standardization):
    """Standardizes each sample within groups of channels. `groups=-1` gives one per channel."""

    axis: int

    def __init__(
        self,
        groups: int = 32,
        axis: int = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        beta_regularizer: RegularizerLike = None,
        gamma_regularizer: RegularizerLike = None,
        beta_constraint: ConstraintLike = None,
        gamma_constraint: ConstraintLike = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.groups = groups if groups == -1 else errors.whole_number("groups", groups)
        self.axis = _one_axis(axis)
        self.epsilon = float(errors.in_range("epsilon", epsilon, 0))
        self.center, self.scale = center, scale
        describe_weight(self, "beta", beta_initializer, beta_regularizer, beta_constraint)
        describe_weight(self, "gamma", gamma_initializer, gamma_regularizer, gamma_constraint)

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[_axes_of(self.axis, input_shape)[0]]
        if channels is None or channels % self.groups:
            raise ValueError(
                f"groups={self.groups} does not divide the {channels} channels that layer "
                f"'{self.name}' got. Choose a number that does, or -1 for one group per channel."
            )
        super().build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        x = widened(inputs)
        axis = self.axis % x.ndim
        groups = x.shape[axis] if self.groups == -1 else self.groups
        width = x.shape[axis] // groups
        grouped = (*x.shape[:axis], groups, width, *x.shape[axis + 1 :])
        within = [each for each in range(1, x.ndim + 1) if each != axis]
        moments = _moments(x.reshape(grouped), within)
        return self._standardize(x, *(m.squeeze(axis + 1).repeat(width, axis) for m in moments))


class RMSNormalization(Layer):
    """Divides each sample by its root mean square over `axis`, and applies a learned scale."""

    def __init__(
        self, axis: Axes = -1, epsilon: float = 1e-6, **kwargs: Unpack[LayerOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.axis = _axis_or_axes(axis)
        self.epsilon = float(errors.in_range("epsilon", epsilon, 0))

    def build(self, input_shape: Shape) -> None:
        shape = [input_shape[axis] for axis in _axes_of(self.axis, input_shape)]
        self.scale = self.add_weight(shape, "ones", autocast=False, name="scale")

    def call(self, x: Tensor) -> Tensor:
        x = widened(x)
        axes = _axes_of(self.axis, x.shape)
        factor = jax.lax.rsqrt(jnp.mean(jnp.square(x), axes, keepdims=True) + self.epsilon)
        return as_tensor(x * factor * _spread(self.scale, axes, x), self.compute_dtype)


class UnitNormalization(Layer):
    """Scales each sample to a Euclidean length of 1 over `axis`."""

    supports_masking = True

    def __init__(self, axis: Axes = -1, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.axis = _axis_or_axes(axis)

    def call(self, inputs: Tensor) -> Tensor:
        return as_tensor(unit_length(inputs, self.axis), self.compute_dtype)


def unit_length(x: Tensor, axis: int | list[int], shortest: float = 1e-12) -> Tensor:
    """`x` over its length. The floor keeps values and gradients finite at zero."""
    x = widened(x)
    squares = jnp.sum(jnp.square(x), _axes_of(axis, x.shape), keepdims=True)
    return x * jax.lax.rsqrt(jnp.maximum(squares, shortest**2))
