"""Plain and transposed convolutions, each said once for every rank."""

from typing import Any, ClassVar, Unpack

from kerax import activations
from kerax.activations import ActivationFunction, ActivationLike
from kerax.configs import registry
from kerax.constraints import ConstraintLike
from kerax.initializers import InitializerLike
from kerax.layers.input_spec import InputSpec
from kerax.layers.lora import Target, _LoraLayer, applied
from kerax.layers.options import LoraOptions
from kerax.layers.weights import add_described_weight, describe_weight
from kerax.ops import convolution, windows
from kerax.ops.windows import PerAxis
from kerax.regularizers import RegularizerLike
from kerax.support import errors
from kerax.support.types import Shape, Tensor


class _Convolution(_LoraLayer):
    """The window, the bias and the activation. A subclass adds its kernels and applies them."""

    rank: ClassVar[int]
    activation: ActivationFunction
    use_bias: bool

    def _describe_window(
        self,
        size: PerAxis,
        strides: PerAxis,
        padding: str,
        data_format: str | None,
        dilation_rate: PerAxis,
    ) -> None:
        self.kernel_size = windows.per_axis("kernel_size", size, self.rank)
        self.strides = windows.per_axis("strides", strides, self.rank)
        self.padding = windows.padding_of(padding, self._paddings())
        self.data_format = windows.data_format_of(data_format)
        self.dilation_rate = windows.per_axis("dilation_rate", dilation_rate, self.rank)
        self.input_spec = InputSpec(ndim=self.rank + 2)

    def _paddings(self) -> tuple[str, ...]:
        return (*windows.PADDINGS, "causal") if self.rank == 1 else windows.PADDINGS

    def _add_kernels(self, channels: int) -> int:
        """Creates the kernels, and returns the number of output channels."""
        raise NotImplementedError

    def _convolve(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def _window(self) -> dict[str, Any]:
        names = "strides", "padding", "data_format", "dilation_rate"
        return {name: getattr(self, name) for name in names}

    def build(self, input_shape: Shape) -> None:
        axis = windows.channel_axis(self.data_format)
        if (channels := input_shape[axis]) is None:
            raise ValueError(
                f"Layer '{self.name}' needs to know the number of channels, got an input of shape "
                f"{input_shape}. Give axis {axis} a fixed size."
            )
        filters = self._add_kernels(channels)
        self.bias = add_described_weight(self, "bias", (filters,)) if self.use_bias else None
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={axis: channels})

    def call(self, inputs: Tensor) -> Tensor:
        outputs = self._convolve(inputs)
        if self.bias is not None:
            trailing = self.rank if self.data_format == "channels_first" else 0
            outputs += self.bias.value.reshape(-1, *[1] * trailing)
        return activations.get(self.activation)(outputs)


class _Conv(_Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
        groups: int = 1,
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
        self.filters = errors.whole_number("filters", filters)
        self.groups = errors.whole_number("groups", groups)
        self._require_whole_groups("filters", self.filters)
        self.activation, self.use_bias = activations.get(activation), use_bias
        self._describe_window(kernel_size, strides, padding, data_format, dilation_rate)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        describe_weight(self, "bias", bias_initializer, bias_regularizer, bias_constraint)

    def _require_whole_groups(self, what: str, count: int) -> None:
        if count % self.groups:
            raise ValueError(
                f"groups={self.groups} does not divide the {count} {what} of layer '{self.name}'. "
                "Choose a number that divides both the input channels and the filters."
            )

    def _add_kernels(self, channels: int) -> int:
        self._require_whole_groups("input channels", channels)
        shape = (*self.kernel_size, channels // self.groups, self.filters)
        self.kernel = add_described_weight(self, "kernel", shape)
        return self.filters

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        """Convolves with any kernel, using this layer's strides, padding and dilation."""
        return convolution.conv(inputs, kernel, **self._window())

    def _lora_target(self) -> Target:
        # A subclass's `convolution_op` need not be linear in the kernel.
        is_plain = self.groups == 1 and not registry.is_overridden(self, "convolution_op")
        return Target(ends_outputs=is_plain and self.data_format == "channels_last")

    def _convolve(self, inputs: Tensor) -> Tensor:
        return applied(self.kernel, lambda kernel: self.convolution_op(inputs, kernel))


class _ConvTranspose(_Convolution):
    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        output_padding: PerAxis | None = None,
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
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
        self.filters = errors.whole_number("filters", filters)
        if output_padding is not None:
            output_padding = windows.per_axis("output_padding", output_padding, self.rank, 0)
        self.output_padding = output_padding
        self.activation, self.use_bias = activations.get(activation), use_bias
        self._describe_window(kernel_size, strides, padding, data_format, dilation_rate)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        describe_weight(self, "bias", bias_initializer, bias_regularizer, bias_constraint)

    def _paddings(self) -> tuple[str, ...]:
        return windows.PADDINGS

    def _lora_target(self) -> Target:
        return Target(ends_outputs=False, is_in_keras=False)

    def _add_kernels(self, channels: int) -> int:
        shape = (*self.kernel_size, self.filters, channels)
        self.kernel = add_described_weight(self, "kernel", shape)
        return self.filters

    def _convolve(self, inputs: Tensor) -> Tensor:
        return convolution.conv_transpose(
            inputs, self.kernel, output_padding=self.output_padding, **self._window()
        )


class Conv1D(_Conv):
    """Convolves sequences. With `padding="causal"`, no output sees a later step."""

    rank = 1


class Conv2D(_Conv):
    """Convolves images."""

    rank = 2


class Conv3D(_Conv):
    """Convolves volumes."""

    rank = 3


class Conv1DTranspose(_ConvTranspose):
    """The transpose of `Conv1D`: strides make the sequence longer."""

    rank = 1


class Conv2DTranspose(_ConvTranspose):
    """The transpose of `Conv2D`: strides make the image larger."""

    rank = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of `Conv3D`: strides make the volume larger."""

    rank = 3
