"""`Sequential`: layers applied one after another."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from kerax.core import tensors
from kerax.layers import building, calling, invocation
from kerax.layers.input_layer import Input, InputLayer
from kerax.layers.layer import Layer
from kerax.layers.preprocessing.tables import TableReader, is_table
from kerax.models import forward
from kerax.models.graph import Graph
from kerax.models.model import Model
from kerax.models.tables import TableInputs
from kerax.symbolic import KerasTensor, shapes


class Sequential(Model):
    """A stack of `layers`, under a `name`, and frozen unless `trainable`.

    With an `Input` first it has weights at once, otherwise on first use.

    >>> kerax.Sequential([kerax.Input((3,)), kerax.layers.Dense(2)]).count_params()
    8
    """

    def __init__(
        self,
        layers: Iterable[Layer | KerasTensor] | None = None,
        trainable: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(trainable=trainable, name=name)
        self._kerax.structure.stack, self._kerax.structure.input_is_declared = [], False
        given = [layers] if isinstance(layers, Layer | KerasTensor) else list(layers or ())
        inputs = list(itertools.takewhile(_is_input, given))
        rest = given[len(inputs) :]
        if inputs and rest and isinstance(rest[0], TableReader):
            # A config lists the Input of each column.
            columns: Any = {x.name: x.output if isinstance(x, Layer) else x for x in inputs}
            self._kerax.structure.chain, self._kerax.structure.input_is_declared = [columns], True
            given = rest
        for layer in given:
            self.add(layer)

    @property
    def layers(self) -> list[Layer]:
        """The layers in order, without the input."""
        return list(_stack_of(self))

    def add(self, layer: Layer | KerasTensor) -> None:
        """Puts a `layer` on top."""
        structure, stack = self._kerax.structure, _stack_of(self)
        if isinstance(layer, KerasTensor) and layer.node and not layer.node.inputs:
            layer = layer.node.operation
        if not isinstance(layer, Layer):
            raise TypeError(
                f"Sequential holds layers, got {layer!r}. Create a layer from its class, and wrap "
                "a function in layers.Lambda or a Flax module in layers.Module."
            )
        if isinstance(layer, InputLayer):
            if stack or structure.chain:
                raise ValueError(f"The Input '{layer.name}' must come first, and only once.")
            structure.chain, structure.input_is_declared = [layer.output], True
            return
        if any(other.name == layer.name and other is not layer for other in stack):
            raise ValueError(f"There is already a layer named '{layer.name}'. Name this another.")
        start = None if stack or structure.chain else _declared_input(layer)
        chain = structure.chain if start is None else [start]
        if chain:
            _connect(self, [*chain, layer(chain[-1])])
        structure.input_is_declared |= start is not None
        stack.append(layer)
        if self._kerax.freeze_when_built and not self.trainable:
            layer.trainable = False
        self._kerax.forget_steps()

    def pop(self) -> Layer:
        """Removes the last layer and returns it."""
        structure, stack = self._kerax.structure, _stack_of(self)
        if not stack:
            raise ValueError(f"Model '{self.name}' has no layer to remove.")
        if structure.chain:
            _connect(self, structure.chain[:-1])
        self._kerax.forget_steps()
        return stack.pop()

    def build(self, input_shape: Any = None) -> None:
        """Creates the weights for inputs of `input_shape`, batch axis included."""
        structure, stack = self._kerax.structure, _stack_of(self)
        if structure.chain:
            return
        reads_table = bool(stack) and isinstance(stack[0], TableReader)
        if not (reads_table or shapes.is_shape(input_shape)) or not stack:
            raise ValueError(
                f"A Sequential is built from its layers and a shape such as (None, 4), got "
                f"{len(stack)} layers and input_shape={input_shape}."
            )
        dtype = getattr(self._kerax.inputs_seen, "dtype", None)
        chain = [_columns_for(stack[0]) or Input(batch_shape=input_shape, dtype=dtype)]
        for layer in stack:
            chain.append(layer(chain[-1]))
        _connect(self, chain)
        structure.input_is_declared |= reads_table


def _is_input(layer: object) -> bool:
    return isinstance(layer, InputLayer | KerasTensor)


def _stack_of(model: Sequential) -> list[Layer]:
    """Empty while `Model.__init__` runs."""
    stack = model._kerax.structure.stack
    return [] if stack is None else stack


def _connect(model: Sequential, chain: list[KerasTensor]) -> None:
    structure = model._kerax.structure
    extras = structure.graph.extras if structure.graph else ()
    structure.graph, structure.chain, model.built = Graph(chain[0], chain[-1], extras), chain, True


@building.build_for.register(Sequential)
def _build_for(model: Sequential, arguments: calling.Arguments) -> None:
    inputs = arguments.first
    building.note_inputs(model, inputs)
    if any(map(_columns_for, _stack_of(model)[:1])):
        return model.build()
    if inputs is None or not getattr(inputs, "shape", None):
        model.built = True
        return
    model.build((None, *tensors.shape_of(inputs)[1:]))


@invocation.call_on_arrays.register(Sequential)
def _call_on_arrays(model: Sequential, /, *args: object, **kwargs: object) -> object:
    # A dict with one key loses it further on, so a table's columns are checked first.
    first = [TableInputs(model).of(x) if is_table(x) and len(x) == 1 else x for x in args[:1]]
    return forward.call_on_arrays(model, *first, *args[1:], **kwargs)


def _columns_for(layer: Layer) -> Any:
    return layer.inputs if isinstance(layer, TableReader) else None


def _declared_input(layer: Layer) -> KerasTensor | None:
    """The Input that a first layer's `input_shape=`, or a nested model's own, stands for."""
    if isinstance(layer, TableReader) and layer.built:
        return _columns_for(layer)
    if layer._kerax.declared_input_shape is not None:
        return Input(batch_shape=layer._kerax.declared_input_shape, dtype=layer.dtype)
    if not (isinstance(layer, Model) and layer._kerax.structure.input_is_declared):
        return None
    graph = layer._kerax.structure.graph
    if graph and len(graph.flat_inputs) == 1 and not TableInputs(layer):
        (inner,) = graph.flat_inputs
        return Input(batch_shape=inner.shape, dtype=inner.dtype)
    return None
