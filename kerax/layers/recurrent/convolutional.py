"""LSTMs over sequences of images, whose matrix products are convolutions."""

import math
from typing import Any, Unpack

import jax
import jax.numpy as jnp

from kerax.activations import ActivationLike
from kerax.constraints import ConstraintLike
from kerax.initializers import InitializerLike
from kerax.layers.recurrent import cells
from kerax.layers.recurrent.options import OwnCellOptions
from kerax.layers.recurrent.standard import _WithOwnCell
from kerax.ops import windows
from kerax.ops.convolution import conv
from kerax.ops.windows import PerAxis
from kerax.regularizers import RegularizerLike
from kerax.support import errors
from kerax.support.types import Shape, Tensor


class _ConvLSTMCell(cells.LSTMCell):
    def __init__(
        self,
        rank: int,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis,
        padding: str,
        data_format: str | None,
        dilation_rate: PerAxis,
        **kwargs: Any,
    ) -> None:
        super().__init__(errors.whole_number("filters", filters), **kwargs)
        self.rank, self.filters = rank, self.units
        self.kernel_size = windows.per_axis("kernel_size", kernel_size, rank)
        self.strides = windows.per_axis("strides", strides, rank)
        self.dilation_rate = windows.per_axis("dilation_rate", dilation_rate, rank)
        self.padding = windows.padding_of(padding)
        self.data_format = windows.data_format_of(data_format)
        self._feature_axis = -1 if self.data_format == "channels_last" else -1 - rank

    def build(self, input_shape: Shape) -> None:
        self._add_weights(self.kernel_size, input_shape[self._feature_axis])

    def _project(self, inputs: Tensor) -> list[Tensor]:
        leading, frame = inputs.shape[: -1 - self.rank], inputs.shape[-1 - self.rank :]
        frames = inputs.reshape(math.prod(leading), *frame)
        outputs = conv(
            frames, self.kernel, self.strides, self.padding, self.data_format, self.dilation_rate
        )
        if self.bias is not None:
            outputs += self.bias.value.reshape(-1, *[1] * (-1 - self._feature_axis))
        return [outputs.reshape(*leading, *outputs.shape[1:])]

    def _recur(self, state: Tensor, kernel: Tensor) -> Tensor:
        return conv(state, kernel, 1, "same", self.data_format)


class _Options(OwnCellOptions, total=False):
    unroll: bool


class _ConvLSTM(_WithOwnCell):
    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
        activation: ActivationLike = "tanh",
        recurrent_activation: ActivationLike = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: InitializerLike = "glorot_uniform",
        recurrent_initializer: InitializerLike = "orthogonal",
        bias_initializer: InitializerLike = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: RegularizerLike = None,
        recurrent_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        activity_regularizer: RegularizerLike = None,
        kernel_constraint: ConstraintLike = None,
        recurrent_constraint: ConstraintLike = None,
        bias_constraint: ConstraintLike = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        **kwargs: Unpack[_Options],
    ) -> None:
        super().__init__(_ConvLSTMCell, {**cells.passed_on(locals()), "rank": self._rank})

    def get_initial_state(self, batch_size: int) -> list[Tensor]:
        return self._default_state((batch_size, *self._kerax.build_shapes["sequences_shape"][1:]))

    def _default_state(self, sequences_shape: Shape) -> list[Tensor]:
        frames = (sequences_shape[0], *sequences_shape[2:])
        projected = jax.eval_shape(self.cell._project, jax.ShapeDtypeStruct(frames, "float32"))
        shape = list(projected[0].shape)
        shape[self.cell._feature_axis] = self.cell.units
        return [jnp.zeros(shape, self.compute_dtype)] * 2


class ConvLSTM1D(_ConvLSTM):
    """An LSTM that convolves, over inputs of shape `(batch, time, width, channels)`."""

    _rank = 1


class ConvLSTM2D(_ConvLSTM):
    """An LSTM that convolves, over inputs of shape `(batch, time, height, width, channels)`."""

    _rank = 2


class ConvLSTM3D(_ConvLSTM):
    """An LSTM that convolves, over sequences of volumes."""

    _rank = 3
