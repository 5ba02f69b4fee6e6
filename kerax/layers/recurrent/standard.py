"""`SimpleRNN`, `GRU` and `LSTM`: an `RNN` that makes its own cell."""

from typing import Any, Unpack

from kerax.activations import ActivationLike
from kerax.configs.arguments import config_rules, names_of
from kerax.constraints import ConstraintLike
from kerax.initializers import InitializerLike
from kerax.layers.input_spec import InputSpec
from kerax.layers.recurrent import cells
from kerax.layers.recurrent.options import OwnCellOptions, RNNOptions
from kerax.layers.recurrent.rnn import RNN
from kerax.regularizers import RegularizerLike
from kerax.support import names
from kerax.support.types import Config, Nest, Shape


@config_rules(omit=("cell", "cell_type", "arguments", "use_cudnn"))
class _WithOwnCell(RNN):
    """Hands the cell its share of the arguments, and reads them back as its own attributes."""

    _rank = 0
    cell: cells._Cell

    def __init__(
        self, cell_type: type[cells._Cell], arguments: Config, **kwargs: Unpack[RNNOptions]
    ) -> None:
        use_cudnn = arguments.pop("use_cudnn", "auto")
        if use_cudnn not in ("auto", False):
            raise ValueError(
                f"use_cudnn={use_cudnn!r} cannot be honoured: the loop is compiled by XLA on every "
                "device. Pass 'auto' or False."
            )
        known = {*names_of(cell_type), "implementation"}
        own = {n: arguments.pop(n) for n in known - {"name", "dtype", "trainable"} & {*arguments}}
        shared = {name: arguments[name] for name in ("dtype", "trainable") if name in arguments}
        name = names.snake_case(cell_type.__name__.lstrip("_"))
        super().__init__(cell_type(**own, **shared, name=name), **arguments, **kwargs)
        self.use_cudnn = use_cudnn
        self._cell_arguments = frozenset(own)
        self.input_spec = InputSpec(ndim=self._rank + 3)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_cell_arguments", ()):
            return getattr(self.cell, name)
        return object.__getattribute__(self, name)

    def build(self, sequences_shape: Shape, initial_state_shape: Nest[Shape] | None = None) -> None:
        super().build(sequences_shape)
        axis = self.cell._feature_axis
        self.input_spec = InputSpec(ndim=self._rank + 3, axes={axis: sequences_shape[axis]})


class SimpleRNN(_WithOwnCell):
    """Each output is `activation(input @ kernel + previous @ recurrent_kernel)`."""

    def __init__(
        self,
        units: int,
        activation: ActivationLike = "tanh",
        use_bias: bool = True,
        kernel_initializer: InitializerLike = "glorot_uniform",
        recurrent_initializer: InitializerLike = "orthogonal",
        bias_initializer: InitializerLike = "zeros",
        kernel_regularizer: RegularizerLike = None,
        recurrent_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        activity_regularizer: RegularizerLike = None,
        kernel_constraint: ConstraintLike = None,
        recurrent_constraint: ConstraintLike = None,
        bias_constraint: ConstraintLike = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        seed: int | None = None,
        **kwargs: Unpack[OwnCellOptions],
    ) -> None:
        super().__init__(cells.SimpleRNNCell, cells.passed_on(locals()))


class GRU(_WithOwnCell):
    """A gated recurrent unit. `reset_after` applies the reset gate after the matrix product."""

    def __init__(
        self,
        units: int,
        activation: ActivationLike = "tanh",
        recurrent_activation: ActivationLike = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: InitializerLike = "glorot_uniform",
        recurrent_initializer: InitializerLike = "orthogonal",
        bias_initializer: InitializerLike = "zeros",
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
        unroll: bool = False,
        reset_after: bool = True,
        use_cudnn: bool | str = "auto",
        **kwargs: Unpack[OwnCellOptions],
    ) -> None:
        super().__init__(cells.GRUCell, cells.passed_on(locals()))


class LSTM(_WithOwnCell):
    """A long short-term memory. Its state is the last output and the memory."""

    def __init__(
        self,
        units: int,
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
        unroll: bool = False,
        use_cudnn: bool | str = "auto",
        **kwargs: Unpack[OwnCellOptions],
    ) -> None:
        super().__init__(cells.LSTMCell, cells.passed_on(locals()))
