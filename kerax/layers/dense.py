"""The fully connected layer."""

from typing import Unpack

from kerax import activations
from kerax.activations import ActivationLike
from kerax.constraints import ConstraintLike
from kerax.initializers import InitializerLike
from kerax.layers.input_spec import InputSpec
from kerax.layers.lora import _LoraLayer, applied
from kerax.layers.options import LoraOptions
from kerax.layers.weights import add_described_weight, describe_weight
from kerax.regularizers import RegularizerLike
from kerax.support import errors
from kerax.support.types import Shape, Tensor


class Dense(_LoraLayer):
    """Computes `activation(inputs @ kernel + bias)` along the last axis."""

    supports_masking = True

    def __init__(
        self,
        units: int,
        activation: ActivationLike = None,
        use_bias: bool = True,
        kernel_initializer: InitializerLike = "glorot_uniform",
        bias_initializer: InitializerLike = "zeros",
        kernel_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        activity_regularizer: RegularizerLike = None,
        kernel_constraint: ConstraintLike = None,
        bias_constraint: ConstraintLike = None,
        **kwargs: Unpack[LoraOptions],
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.units = errors.whole_number("units", units)
        self.activation = activations.get(activation)
        self.use_bias = use_bias
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        describe_weight(self, "bias", bias_initializer, bias_regularizer, bias_constraint)
        self.input_spec = InputSpec(min_ndim=2)

    def build(self, input_shape: Shape) -> None:
        self.kernel = add_described_weight(self, "kernel", (input_shape[-1], self.units))
        self.bias = add_described_weight(self, "bias", (self.units,)) if self.use_bias else None
        self.input_spec = InputSpec(min_ndim=2, axes={-1: input_shape[-1]})

    def call(self, inputs: Tensor) -> Tensor:
        outputs = applied(self.kernel, lambda kernel: inputs @ kernel)
        return activations.get(self.activation)(
            outputs if self.bias is None else outputs + self.bias.value
        )
