"""The calls that lead from a functional model's inputs to its outputs."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

from kerax.core import tags, tensors
from kerax.layers import Activation, Dense, LeakyReLU, ReLU
from kerax.layers.input_layer import InputLayer
from kerax.layers.layer import Layer
from kerax.support import tracking
from kerax.support.types import Nest, Tensor
from kerax.symbolic import KerasTensor, Node

_ON_THE_LAST_AXIS = (InputLayer, Dense, Activation, LeakyReLU, ReLU)


class Graph:
    """`inputs` and `outputs` are structures of symbolic tensors. `extras` are computed as well."""

    def __init__(self, inputs: Any, outputs: Any, extras: tuple[KerasTensor, ...] = ()) -> None:
        for argument, structure in {"inputs": inputs, "outputs": outputs}.items():
            found = tensors.leaves(structure)
            if not found or not all(isinstance(x, KerasTensor) for x in found):
                raise ValueError(
                    f"{argument} must be symbolic tensors that come from an Input, got "
                    f"{structure!r}. Call each layer on a tensor, and pass what it returns."
                )
        self.inputs, self.outputs, self.extras = inputs, outputs, extras
        # The keys of a dict of outputs as a list pairs with them, where a file has another order.
        self.listed_outputs: list[str] = []
        self.flat_inputs: list[Any] = tensors.leaves(inputs)
        self.flat_outputs: list[Any] = tensors.leaves(outputs)
        if len(tracking.unique(self.flat_inputs)) < len(self.flat_inputs):
            raise ValueError(f"inputs holds the same tensor twice: {inputs}. List each once.")
        # A model may start in the middle of another, at a tensor that has no InputLayer.
        self._input_nodes = {x: _input_node(x) for x in self.flat_inputs}
        self.input_layers = [node.operation for node in self._input_nodes.values()]
        self._first_visits: dict[Any, int] = {}
        self.nodes = self._in_running_order()
        self.operations = self._in_keras_order()
        self.layers = [each for each in self.operations if isinstance(each, Layer)]
        for name, count in collections.Counter(layer.name for layer in self.layers).items():
            if count > 1:
                raise ValueError(f"{count} layers are named '{name}'. Give each its own name.")

    def node_of(self, tensor: Any) -> Node:
        node = self._input_nodes.get(tensor, tensor.node)
        if tensor not in self._input_nodes and (not node or isinstance(node.operation, InputLayer)):
            raise ValueError(
                f"The outputs depend on the Input '{tensor.name}', which is not among inputs="
                f"{[x.name for x in self.flat_inputs]}. Add it there."
            )
        return node

    def _in_running_order(self) -> list[Node]:
        """Depth first from the outputs, with a stack, since models outgrow the recursion limit."""
        ordered: dict[Node, None] = {}
        pending = [(self.node_of(x), False) for x in reversed([*self.flat_outputs, *self.extras])]
        while pending:
            node, has_inputs = pending.pop()
            if has_inputs:
                ordered[node] = None
            elif node not in ordered:
                self._first_visits.setdefault(node.operation, len(self._first_visits))
                pending += [(node, True), *((self.node_of(x), False) for x in node.inputs[::-1])]
        return list(ordered)

    def _in_keras_order(self) -> list[Any]:
        """Farthest from the outputs first. This fixes the order of weights, in files too."""
        node_depths: dict[Node, int] = collections.defaultdict(int)
        depths = dict.fromkeys(self.input_layers, 0)
        for node in reversed(self.nodes):
            depth = depths[node.operation] = max(node_depths[node], depths.get(node.operation, 0))
            for parent in map(self.node_of, node.inputs):
                node_depths[parent] = max(node_depths[parent], depth + 1)
        return sorted(depths, key=lambda each: (-depths[each], self._first_visits.get(each, -1)))

    def list_layers_as(self, names: list[str]) -> None:
        """Keeps the order that a file has its weights in, which a saved dict may have lost."""
        self.layers.sort(key=lambda layer: names.index(layer.name) if layer.name in names else -1)
        listed = iter(self.layers)
        self.operations = [next(listed) if isinstance(x, Layer) else x for x in self.operations]

    @property
    def output_names(self) -> list[str]:
        return [self.node_of(x).operation.name for x in self.flat_outputs]

    def run(self, inputs: Nest[Tensor]) -> tuple[Any, list[Tensor]]:
        """The values of the outputs and of the extras."""
        values = dict(zip(self.flat_inputs, self.match_inputs(inputs), strict=True))

        def value_of(leaf: Any) -> Any:
            return values[leaf] if isinstance(leaf, KerasTensor) else leaf

        for node in self.nodes:
            if not isinstance(node.operation, InputLayer):
                args, kwargs = tensors.tree_map(value_of, (node.args, node.kwargs))
                results = tensors.leaves(node.operation(*args, **kwargs))
                for tensor, result in zip(tensors.leaves(node.outputs), results, strict=True):
                    values.setdefault(tensor, result)
        return tensors.map_as_written(value_of, self.outputs), [values[x] for x in self.extras]

    def order_inputs(self, inputs: Nest[Tensor]) -> list[Any]:
        """The given inputs, in the order of `flat_inputs`."""
        names = [layer.name for layer in self.input_layers]
        if isinstance(self.inputs, dict) and not (
            isinstance(inputs, dict) and set(names) <= set(inputs)
        ):
            names = [path for path, _ in tensors.named_leaves(self.inputs)]
        given = dict(tensors.named_leaves(inputs))
        if isinstance(inputs, dict) and set(names) <= given.keys():
            return [given[name] for name in names]
        if len(given) != len(names) or (isinstance(inputs, dict) and len(names) > 1):
            raise ValueError(
                f"The model takes {len(names)} input(s), named {names}, but got "
                f"{tensors.describe(inputs)}. Pass a list in that order, or a dict by name."
            )
        return list(given.values())

    def match_inputs(self, inputs: Nest[Tensor]) -> list[Tensor]:
        pairs = zip(self.order_inputs(inputs), self.flat_inputs, strict=True)
        return [_conform(given, declared, self._takes_any_rank) for given, declared in pairs]

    def _takes_any_rank(self) -> bool:
        return all(type(each) in _ON_THE_LAST_AXIS for each in self.operations)


def _input_node(tensor: Any) -> Node:
    if tensor.node and isinstance(tensor.node.operation, InputLayer):
        return tensor.node
    return InputLayer(batch_shape=tensor.shape, dtype=tensor.dtype).output.node


def _differs_in_open_axes(array: Tensor, declared: KerasTensor) -> bool:
    between = set(declared.shape[1:-1])
    return array.ndim > 1 and between == {None} and array.shape[-1] == declared.shape[-1]


def _conform(given: Tensor, declared: KerasTensor, takes_any_rank: Callable[[], bool]) -> Tensor:
    """Casts an input to the declared dtype, and adds or drops a last axis of size one."""
    if isinstance(given, int | float):
        given = tensors.as_tensor(given)
    array = given
    if array.ndim == declared.ndim + 1 and array.shape[-1] == 1:
        array = array[..., 0]
    elif array.ndim == declared.ndim - 1 and declared.shape[-1] == 1:
        array = array[..., None]
    pairs = zip(tensors.shape_of(array)[1:], declared.shape[1:], strict=False)
    fits = array.ndim == declared.ndim and all(None in p or p[0] == p[1] for p in pairs)
    is_one_number = array.ndim == 0 and declared.shape[1:] in ((), (1,))
    if not (fits or is_one_number or (_differs_in_open_axes(array, declared) and takes_any_rank())):
        lacks_batch = array.ndim == declared.ndim - 1
        raise ValueError(
            f"Input '{declared.name}' has shape {declared.shape}, but the data has shape "
            f"{tensors.shape_of(given)}. "
            + (
                "For one sample, pass x[None]."
                if lacks_batch
                else "Reshape it or change the Input."
            )
        )
    if declared.dtype != "string":
        array = tensors.as_tensor(array, declared.dtype)
    facts = {name: tags.get_tag(given, name) for name in ("mask", "origin", "is_whole")}
    if declared.dtype == "float32" and str(given.dtype).endswith(("int16", "int32", "int64")):
        facts["is_whole"] = True
    return array if array is given else tags.tag(array, **facts)
