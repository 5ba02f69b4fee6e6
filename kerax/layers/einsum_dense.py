"""The dense layer for any contraction that an einsum equation can write."""

import copy
import re
from collections.abc import Sequence
from typing import Unpack

import jax.numpy as jnp

from kerax import activations, initializers
from kerax.activations import ActivationLike
from kerax.configs.arguments import config_rules
from kerax.constraints import ConstraintLike
from kerax.initializers import InitializerLike
from kerax.layers.lora import Target, _LoraLayer, applied
from kerax.layers.options import LoraOptions
from kerax.layers.weights import add_described_weight, describe_weight
from kerax.regularizers import RegularizerLike
from kerax.support.types import Shape, Tensor

_EQUATION = re.compile(r"(\.\.\.)?([a-zA-Z]+)(\.\.\.)?,([a-zA-Z]+)->(\.\.\.)?([a-zA-Z]+)(\.\.\.)?")


@config_rules(output_shape=lambda layer: layer.partial_output_shape)
class EinsumDense(_LoraLayer):
    """Computes `activation(einsum(equation, inputs, kernel) + bias)`.

    `output_shape` leaves out the batch axis and the axes that `...` stands for. `bias_axes` holds
    the letters of the output that the bias varies along.
    """

    def __init__(
        self,
        equation: str,
        output_shape: int | Sequence[int | None],
        activation: ActivationLike = None,
        bias_axes: str | None = None,
        kernel_initializer: InitializerLike = "glorot_uniform",
        bias_initializer: InitializerLike = "zeros",
        kernel_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        kernel_constraint: ConstraintLike = None,
        bias_constraint: ConstraintLike = None,
        activity_regularizer: RegularizerLike = None,
        **kwargs: Unpack[LoraOptions],
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        match = _EQUATION.fullmatch(equation.replace(" ", ""))
        if not match or match.group(1, 3) != match.group(5, 7) or all(match.group(1, 3)):
            raise ValueError(
                "equation must have the form 'ab,bc->ac', '...b,bc->...c' or 'ab...,bc->ac...', "
                f"got {equation!r}."
            )
        self.equation, self.bias_axes = equation, bias_axes
        self._letters = match.group(2, 4, 6)
        self._dots_first, self._dots_last = map(bool, match.group(1, 3))
        if not set(bias_axes or "") <= set(match[6]):
            raise ValueError(f"bias_axes must be letters of '{match[6]}', got {bias_axes!r}.")
        self.partial_output_shape = (
            (output_shape,) if isinstance(output_shape, int) else tuple(output_shape)
        )
        self.activation = activations.get(activation)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        describe_weight(self, "bias", bias_initializer, bias_regularizer, bias_constraint)

    def _sizes(self, input_shape: Shape) -> dict[str, int]:
        """The size that each letter stands for."""
        inputs, kernel, outputs = self._letters
        elided = len(input_shape) - len(inputs)
        named = input_shape[elided:] if self._dots_first else input_shape[: len(inputs)]
        declared = self.partial_output_shape
        if len(declared) < len(outputs):
            declared = (None, *declared)
        wanted = {k: n for k, n in zip(outputs, declared, strict=False) if n is not None}
        sizes = {k: n for k, n in zip(inputs, named, strict=False) if n is not None}
        if (
            elided < 0
            or (elided and not (self._dots_first or self._dots_last))
            or len(declared) != len(outputs)
            or any(sizes.setdefault(letter, size) != size for letter, size in wanted.items())
            or not {*kernel, *(self.bias_axes or "")} <= sizes.keys()
        ):
            raise ValueError(
                f"equation '{self.equation}' does not fit an input of shape {input_shape} and "
                f"output_shape={self.partial_output_shape}. Each axis needs a letter, and each "
                "letter of the kernel and the bias needs one known size."
            )
        return sizes

    def build(self, input_shape: Shape) -> None:
        sizes, (inputs, kernel, outputs) = self._sizes(input_shape), self._letters
        start = vars(self)["kernel_initializer"]
        if isinstance(start, initializers.VarianceScaling) and start.input_axes is None:
            start = copy.copy(start)
            start.input_axes = [i for i, letter in enumerate(kernel) if letter not in outputs]
            start.output_axes = [i for i, letter in enumerate(kernel) if letter in outputs]
        shape = [sizes[letter] for letter in kernel]
        self.kernel = add_described_weight(self, "kernel", shape, initializer=start)
        self.bias = None
        if self.bias_axes:
            spanned = outputs[min(map(outputs.index, self.bias_axes)) :]
            shape = [sizes[letter] if letter in self.bias_axes else 1 for letter in spanned]
            trailing = len(input_shape) - len(inputs) if self._dots_last else 0
            self.bias = add_described_weight(self, "bias", shape + [1] * trailing)

    def _lora_target(self) -> Target:
        inputs, kernel, outputs = self._letters
        made = "".join(letter for letter in kernel if letter not in inputs)
        is_plain = kernel.endswith(made) and outputs.endswith(made) and not self._dots_last
        return Target(columns=len(made)) if made and is_plain else Target(ends_outputs=False)

    def call(self, inputs: Tensor) -> Tensor:
        outputs = applied(self.kernel, lambda kernel: jnp.einsum(self.equation, inputs, kernel))
        return activations.get(self.activation)(
            outputs if self.bias is None else outputs + self.bias.value
        )
