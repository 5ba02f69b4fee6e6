"""`Sequential`: layers applied one after another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kerax.configs import registry
from kerax.core import tensors
from kerax.layers import Lambda, Module, calling
from kerax.layers.input_layer import Input, InputLayer
from kerax.layers.layer import Layer
from kerax.models.graph import Graph
from kerax.models.model import Model
from kerax.models.network import _Network
from kerax.support import tracking
from kerax.symbolic import KerasTensor, shapes


class Sequential(Model):
    """A stack of layers. With an `Input` first it has weights at once, otherwise on first use."""

    def __init__(
        self, layers: Iterable[Any] | None = None, trainable: bool = True, name: str | None = None
    ) -> None:
        self._stack: list[Layer] = []
        super().__init__(trainable=trainable, name=name)
        # The input and then each layer's output, once the input is known.
        self._tensors: list[Any] = []
        self._input_is_declared = False
        if isinstance(layers, Layer | KerasTensor):
            layers = [layers]
        for layer in layers or ():
            self.add(layer)

    @property
    def layers(self) -> list[Layer]:
        """The layers in order, without the input."""
        return list(self._stack)

    def _sublayers(self) -> list[Any]:
        return tracking.unique([*self._stack, *super()._sublayers()])

    def add(self, layer: Any) -> None:
        """Puts a layer on top."""
        if isinstance(layer, KerasTensor) and layer.node and not layer.node.inputs:
            layer = layer.node.operation
        if not isinstance(layer, Layer):
            raise TypeError(
                f"Sequential holds layers, got {layer!r}. Create a layer from its class, and wrap "
                "a function in layers.Lambda or a Flax module in layers.Module."
            )
        if isinstance(layer, InputLayer):
            if self._stack or self._tensors:
                raise ValueError(f"The Input '{layer.name}' must come first, and only once.")
            self._tensors, self._input_is_declared = [layer.output], True
            return
        if any(other.name == layer.name and other is not layer for other in self._stack):
            raise ValueError(f"There is already a layer named '{layer.name}'. Name this another.")
        start = None if self._stack or self._tensors else _declared_input(layer)
        chain = self._tensors if start is None else [start]
        if chain:
            self._connect([*chain, layer(chain[-1])])
        self._input_is_declared |= start is not None
        self._stack.append(layer)
        if self._freeze_when_built and not self.trainable:
            layer.trainable = False
        self._structure_changed()

    def pop(self) -> Layer:
        """Removes the last layer and returns it."""
        if not self._stack:
            raise ValueError(f"Model '{self.name}' has no layer to remove.")
        if self._tensors:
            self._connect(self._tensors[:-1])
        self._structure_changed()
        return self._stack.pop()

    def _connect(self, chain: list[Any]) -> None:
        extras = self._graph.extras if self._graph else ()
        self._graph, self._tensors, self.built = Graph(chain[0], chain[-1], extras), chain, True

    def _call_on_arrays(self, *args: Any, **kwargs: Any) -> Any:
        # A batch such as {"image": ..., "label": ...} leaves one input under a name.
        if args and isinstance(args[0], dict) and len(args[0]) == 1 and self._stack:
            first = self._stack[0]
            if registry.is_built_in(first) and not isinstance(first, _Network | Lambda | Module):
                args = (*args[0].values(), *args[1:])
        return super()._call_on_arrays(*args, **kwargs)

    def _build_for(self, arguments: calling.Arguments) -> None:
        inputs = arguments.first
        if not getattr(inputs, "shape", None):
            self.built = True
            return
        self._note_inputs(inputs)
        self.build((None, *tensors.shape_of(inputs)[1:]))

    def build(self, input_shape: Any = None) -> None:
        """Creates the weights for inputs of the given shape, batch axis included."""
        if self._tensors:
            return
        if not shapes.is_shape(input_shape) or not self._stack:
            raise ValueError(
                f"A Sequential is built from its layers and a shape such as (None, 4), got "
                f"{len(self._stack)} layers and input_shape={input_shape}."
            )
        chain = [Input(batch_shape=input_shape, dtype=getattr(self._inputs_seen, "dtype", None))]
        for layer in self._stack:
            chain.append(layer(chain[-1]))
        self._connect(chain)

    def _forward(self, inputs: Any) -> Any:
        if self._graph and (self._input_is_declared or self._graph.extras):
            return _Network._forward(self, inputs)
        # A shape that only the first data gave does not bind later data, such as longer texts.
        for layer in self._stack:
            inputs = layer(inputs)
        return inputs


def _declared_input(layer: Layer) -> Any:
    """The Input that a first layer's `input_shape=`, or a nested model's own, stands for."""
    if layer._declared_input_shape is not None:
        return Input(batch_shape=layer._declared_input_shape, dtype=layer.dtype)
    graph = layer._graph if isinstance(layer, _Network) else None
    if graph and len(graph.flat_inputs) == 1 and getattr(layer, "_input_is_declared", True):
        (inner,) = graph.flat_inputs
        return Input(batch_shape=inner.shape, dtype=inner.dtype)
    return None
