"""A functional model's graph as a config in Keras's layout, and back."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kerax.configs import registry, serialization
from kerax.core import tensors
from kerax.layers.input_layer import InputLayer
from kerax.layers.layer import Layer
from kerax.models import op_config
from kerax.models.graph import Graph
from kerax.symbolic import KerasTensor, Node

KEYS = ("layers", "input_layers", "output_layers", "extras")


def describe(graph: Graph, extra_uses: list[str | None]) -> dict[str, Any]:
    calls: dict[Any, list[Node]] = {operation: [] for operation in graph.operations}
    for node in graph.nodes:
        calls[node.operation].append(node)
    for layer in graph.layers:
        calls[layer] = sorted(calls[layer], key=layer._kerax.nodes.index)
    names = {layer: layer.name for layer in graph.layers}
    taken = set(names.values())
    for operation in (each for each in graph.operations if each not in names):
        names[operation] = operation.name
        while names[operation] in taken:
            names[operation] += "_op"
        taken.add(names[operation])

    def source(tensor: KerasTensor) -> list[Any]:
        node = graph.node_of(tensor)
        if isinstance(node.operation, InputLayer):
            return [node.operation.name, 0, 0]
        call = calls[node.operation].index(node)
        return [names[node.operation], call, tensors.leaves(node.outputs).index(tensor)]

    def end(tensor: KerasTensor) -> list[Any]:
        name, call, output = source(tensor)
        return [name, call + _first_call(entries[name]), output]

    def argument(leaf: Any) -> Any:
        if not isinstance(leaf, KerasTensor):
            return serialization.serialize(leaf)
        config = {"shape": leaf.shape, "dtype": leaf.dtype, "keras_history": source(leaf)}
        return {"class_name": "__keras_tensor__", "config": config}

    entries = {}
    for operation, nodes in calls.items():
        if isinstance(operation, Layer):
            entry = serialization.serialize(operation)
            arguments = [(list(node.args), node.kwargs) for node in nodes if node.inputs]
        else:
            entry, args, kwargs = op_config.describe(nodes[0])
            entry["config"]["name"], arguments = names[operation], [(args, kwargs)]
        inbound = [_map(argument, {"args": args, "kwargs": kwargs}) for args, kwargs in arguments]
        entries[names[operation]] = entry | {"name": names[operation], "inbound_nodes": inbound}
    extras = [[use, end(x)] for use, x in zip(extra_uses, graph.extras, strict=True)]
    ends = dict(zip(KEYS[1:3], (graph.inputs, graph.outputs), strict=True))
    if ordered := [key for key, each in ends.items() if isinstance(each, OrderedDict)]:
        # In a layer's entry, since Keras would refuse a key of the model's that it does not know.
        next(iter(entries.values()))["ordered"] = ordered
    if graph.listed_outputs:
        next(iter(entries.values()))["listed_outputs"] = graph.listed_outputs
    return {
        "layers": list(entries.values()),
        "input_layers": _map(end, graph.inputs),
        "output_layers": _map(end, graph.outputs),
        **({"extras": extras} if extras else {}),
    }


def _first_call(entry: Mapping[str, Any]) -> int:
    """In a model's outputs, but nowhere else, Keras counts a nested model's calls from one."""
    return int("input_layers" in entry["config"])


def _map(
    function: Callable[[Any], object],
    node: object,
    is_leaf: Callable[[object], bool] = lambda node: False,
) -> Any:
    """Unlike JAX's map, this keeps the order of dicts."""
    if is_leaf(node) or not isinstance(node, dict | list | tuple):
        return function(node)
    if isinstance(node, dict):
        return {key: _map(function, value, is_leaf) for key, value in node.items()}
    items = [_map(function, item, is_leaf) for item in node]
    return tuple(items) if isinstance(node, tuple) else items


def layer_from(entry: Mapping[str, Any]) -> Layer:
    """Our own layers are left for their first call to build, which knows the dtypes too."""
    name = entry["class_name"]
    is_ours = registry.find_built_in(name, "layers") and not registry.find_custom(name)
    # A call cannot make the weights that a layer lists there.
    if is_ours and "values" not in (entry.get("build_config") or ()):
        entry = {key: value for key, value in entry.items() if key != "build_config"}
    layer = serialization.deserialize(entry, family="layers")
    if not isinstance(layer, Layer):
        raise ValueError(f"The config lists '{name}' among the layers, but it is no layer.")
    if "name" in entry and layer.name != entry["name"]:
        layer.name = layer.path = entry["name"]
    return layer


def rebuild(config: Mapping[str, Any]) -> tuple[Any, Any, list[tuple[str | None, Any]]]:
    """The symbolic inputs, outputs, and added losses and metrics."""
    entries = {entry["name"]: entry for entry in config["layers"]}
    layers = {n: layer_from(e) for n, e in entries.items() if not op_config.is_operation(e)}
    results = {name: [] for name in entries} | {  # type: ignore[var-annotated]
        name: [[layer.output]] for name, layer in layers.items() if isinstance(layer, InputLayer)
    }

    def tensor_at(leaf: Any) -> Any:
        if not _is_tensor(leaf):
            return leaf
        name, call, output = leaf["config"]["keras_history"]
        return results[name][call][output]

    def end(position: Sequence[Any]) -> Any:
        name, call, output = position
        return results[name][max(call - _first_call(entries[name]), 0)][output]

    waiting = [(n, i, x) for n, e in entries.items() for i, x in enumerate(e["inbound_nodes"])]
    while waiting:
        later = []
        for name, index, node in waiting:
            try:
                given = _map(tensor_at, node, _is_tensor) if index == len(results[name]) else None
            except IndexError:
                given = None
            if given is None:
                later.append((name, index, node))
                continue
            args, kwargs = serialization.deserialize([given["args"], given["kwargs"]])
            if name in layers:
                outputs = layers[name](*args, **kwargs)
            else:
                outputs = op_config.call(entries[name], list(args), kwargs)
            results[name].append(tensors.leaves(outputs))
        if len(later) == len(waiting):
            raise ValueError(f"The config is invalid: no input leads to '{later[0][0]}'.")
        waiting = later
    ends = {key: _map(end, config[key], _is_position) for key in KEYS[1:3]}
    ordered = config["layers"][0].get("ordered", ())
    inputs, outputs = (OrderedDict(each) if key in ordered else each for key, each in ends.items())
    return inputs, outputs, [(use, end(position)) for use, position in config.get("extras", ())]


def _is_tensor(node: object) -> bool:
    return isinstance(node, dict) and node.get("class_name") == "__keras_tensor__"


def _is_position(node: object) -> bool:
    return isinstance(node, list | tuple) and len(node) == 3 and isinstance(node[0], str)
