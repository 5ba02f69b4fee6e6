"""A model's structure: a graph of layers, a wrapped module, or a subclass's own `call`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from kerax.core import tensors
from kerax.layers import calling
from kerax.layers.layer import Layer
from kerax.layers.module import Module
from kerax.models import host_stage
from kerax.models.columns import Columns, in_known_order
from kerax.models.graph import Graph
from kerax.models.summary import summarize
from kerax.support import dtypes, errors, names, tracking
from kerax.support.context import setting
from kerax.symbolic import KerasTensor, shapes


class _Network(Layer):
    def __init__(self, *args: Any, inputs: Any = None, outputs: Any = None, **kwargs: Any) -> None:
        module = kwargs.pop("module", None)
        if len(args) == 1 and outputs is None:
            # Keras 2 put up with `super().__init__(self)`, and its tutorials wrote that.
            module = None if args[0] is self else args[0]
        elif args:
            given = dict(zip(("inputs", "outputs", "name"), args, strict=False))
            inputs, outputs = given["inputs"], given.get("outputs", outputs)
            kwargs.setdefault("name", given.get("name"))
        names_of_options = () if module is None else ("seed", "mutable", "rngs", "batched")
        options = {name: kwargs.pop(name) for name in names_of_options if name in kwargs}
        is_functional = inputs is not None or outputs is not None
        if is_functional and type(self).__name__ == "Model" and not kwargs.get("name"):
            kwargs["name"] = names.unique_name("functional")
        # Casting is left to the layers: float token ids would not survive half precision.
        super().__init__(**{"autocast": False, **kwargs})
        self._graph: Graph | None = None
        self._known_columns: Columns = {}
        self._extra_uses: list[str | None] = []
        self._wrapped: Module | None = None
        if is_functional:
            self._graph, self.built = Graph(inputs, _unwrap_single(outputs)), True
        elif module is not None:
            name = names.snake_case(type(module[0] if type(module) is tuple else module).__name__)
            self._wrapped = Module(module, name=name, dtype=self.dtype_policy, **options)
        if self._freeze_when_built and self.built:
            self.trainable = False

    def _call_on_arrays(self, *args: Any, **kwargs: Any) -> Any:
        first = list(args[:1])
        if self._known_columns:
            first = [in_known_order(self._known_columns, inputs, "x") for inputs in first]
        first = [host_stage.for_direct_call(self, inputs) for inputs in first]
        declared = {x.dtype for x in self._graph.flat_inputs} if self._graph else set()
        with dtypes.exact_for(*declared & {"float64"}):
            return super()._call_on_arrays(*first, *args[1:], **kwargs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if mask is not None:
            inputs = calling.attach_masks(inputs, mask, inputs)
        with setting(calling.frame, calling.Frame(self.path, training)):
            return self._forward(inputs)

    def _forward(self, inputs: Any) -> Any:
        if self._wrapped:
            return self._wrapped(inputs)
        if not self._graph:
            raise NotImplementedError(
                f"{type(self).__name__} has nothing to compute. Give it a method `call(self, "
                "inputs)`, or create it from inputs and outputs or from a module."
            )
        outputs, extras = self._graph.run(inputs)
        for metric_name, value in zip(self._extra_uses, extras, strict=True):
            self.add_metric(value, metric_name) if metric_name else self.add_loss(value)
        return outputs

    def build(self, input_shape: Any) -> None:
        """Creates the weights of all layers for float inputs of the given shape."""
        if not self.built and type(self).build is _Network.build:
            self.built = True
            try:
                self._rehearse(self._inputs_seen or shapes.placeholders_for(input_shape, "float32"))
            finally:
                self.built = False

    def _build_for(self, arguments: calling.Arguments) -> None:
        # The call that follows builds the layers, and with the real dtypes.
        self._note_inputs(arguments.first)
        self.built = type(self).build is _Network.build
        super()._build_for(arguments)

    def _rehearse(self, inputs: Any, **kwargs: Any) -> Any:
        """Builds the layers that a call reaches, and returns placeholders for its outputs."""
        inputs = tensors.tree_map(shapes.placeholder_of, inputs)
        return shapes.infer(self._call_on_arrays, (inputs,), kwargs)

    def _build_on(self, inputs: Any) -> None:
        """Builds what it can ahead of a step, which may list the weights before it uses them."""
        if not all(layer.built for layer in self._all_layers()):
            # A model with its own step need not be callable on the step's inputs.
            with contextlib.suppress(Exception):
                self._rehearse(inputs, training=True)

    def _structure_changed(self) -> None:
        """Called when layers are added or removed."""

    def add_loss(self, loss: Any) -> None:
        """Adds a value, a function without arguments or a symbolic tensor to the training loss."""
        self._add_extra(loss, None) if isinstance(loss, KerasTensor) else super().add_loss(loss)

    def add_metric(self, value: Any, name: str | None = None, aggregation: Any = None) -> None:
        """Logs the running mean of a value or of a symbolic tensor under `name`."""
        if isinstance(value, KerasTensor) and name and aggregation in (None, "mean"):
            return self._add_extra(value, name)
        super().add_metric(value, name, aggregation)

    def _add_extra(self, tensor: KerasTensor, metric_name: str | None) -> None:
        graph = self._required_graph()
        self._graph = Graph(graph.inputs, graph.outputs, (*graph.extras, tensor))
        self._graph.listed_outputs = graph.listed_outputs
        self._extra_uses.append(metric_name)
        self._structure_changed()

    def _sublayers(self) -> list[Any]:
        return tracking.unique(
            [*(self._graph.layers if self._graph else ()), *super()._sublayers()]
        )

    @property
    def layers(self) -> list[Layer]:
        """The layers directly in the model."""
        return self._sublayers()

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        """The layer with this name, or at this position in `layers`."""
        layers = self.layers
        if (name is None) == (index is None):
            raise ValueError(f"Pass either name or index, got name={name!r} and index={index}.")
        if index is not None:
            if not -len(layers) <= index < len(layers):
                raise ValueError(f"index must be below the {len(layers)} layers, got {index}.")
            return layers[index]
        by_name = {layer.name: layer for layer in layers}
        return by_name[errors.one_of("layer", str(name), by_name)]

    def reset_states(self) -> None:
        """Clears the state of all stateful recurrent layers."""
        for layer in self._all_layers():
            if getattr(layer, "stateful", False):
                layer.reset_state()

    def _required_graph(self) -> Graph:
        if not self._graph:
            raise AttributeError(
                f"Model '{self.name}' has no symbolic inputs and outputs. Start it with an Input."
            )
        return self._graph

    @property
    def input(self) -> Any:
        """The symbolic input, or the structure of them."""
        return _unwrap_single(self._graph.inputs) if self._graph else super().input

    @property
    def output(self) -> Any:
        """The symbolic output, or the structure of them."""
        return self._graph.outputs if self._graph else super().output

    def __getattr__(self, name: str) -> Any:
        # These are no properties, because subclasses like to use the names for their own layers.
        derived: dict[str, Callable[[], Any]] = {
            "inputs": lambda: list(self._required_graph().flat_inputs),
            "outputs": lambda: list(self._required_graph().flat_outputs),
            "input_names": lambda: [layer.name for layer in self._required_graph().input_layers],
            "output_names": lambda: self._required_graph().output_names,
            "module": lambda: self._required_wrapped().module,
            "variables_dict": lambda: self._required_wrapped().variables_dict,
        }
        return derived[name]() if name in derived else object.__getattribute__(self, name)

    def _required_wrapped(self) -> Module:
        if not self._wrapped:
            raise AttributeError(f"Model '{self.name}' wraps no module, as Model(module) does.")
        return self._wrapped

    def summary(
        self,
        line_length: int | None = None,
        positions: Sequence[float] | None = None,
        print_fn: Callable[[str], Any] | None = None,
        expand_nested: bool = False,
        show_trainable: bool = False,
        layer_range: Sequence[str] | None = None,
    ) -> None:
        """Prints a table of the layers, their output shapes and their numbers of weights."""
        lines = summarize(self, line_length, positions, expand_nested, show_trainable, layer_range)
        for line in lines:
            (print_fn or print)(line)


def _unwrap_single(structure: Any) -> Any:
    return (
        structure[0] if isinstance(structure, list | tuple) and len(structure) == 1 else structure
    )
