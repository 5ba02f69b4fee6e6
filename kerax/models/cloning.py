"""`clone_model`: the same structure with new layers."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from kerax import symbolic
from kerax.configs import serialization
from kerax.core import tensors
from kerax.layers import tree
from kerax.layers.input_layer import InputLayer
from kerax.layers.jax_layer import JaxLayer
from kerax.layers.layer import Layer
from kerax.layers.record import LayerLike
from kerax.models import configs
from kerax.models.model import Model
from kerax.models.sequential import Sequential
from kerax.support.types import Nest

L = TypeVar("L", bound=Layer)
# Called with a layer and its copy, for what no config holds, such as a tokenizer.
after_copying: list[Callable[[Layer, Layer], None]] = []


def clone_model(
    model: Model,
    input_tensors: Nest[symbolic.KerasTensor] | None = None,
    clone_function: Callable[[Any], Any] | None = None,
    call_function: Callable[..., Any] | None = None,
    recursive: bool = False,
) -> Model:
    """A model of the same structure with new weights, uncompiled.

    `clone_function(layer)` returns the layer to use in its place, and with `recursive` it also
    reaches into nested models. `call_function(layer, *args, **kwargs)` makes each call.
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must be a Model, got {model!r}. For a layer, use from_config.")
    if input_tensors is None and clone_function is None and call_function is None:
        return _copy_of(model)

    @functools.cache
    def clone(layer: Any) -> Any:
        if recursive and _has_known_structure(layer):
            return _replay(layer, None, clone, call_function)
        return clone_function(layer) if clone_function else _copy_of(layer)

    if not _has_known_structure(model):
        raise ValueError(
            f"Model '{model.name}' is neither functional nor Sequential, so input_tensors, "
            "clone_function and call_function cannot reach its layers. Leave them out."
        )
    return _replay(model, input_tensors, clone, call_function)


def _copy_of(layer: L) -> L:
    twin = serialization.copy_of(layer)
    for source, copied in _pairs(layer, twin).items():
        _carry_over(source, copied)
    for follow in after_copying:
        follow(layer, twin)
    return twin


def _pairs(layer: LayerLike, twin: LayerLike) -> dict[LayerLike, LayerLike]:
    """Each layer with its copy, owners first. A copy that is not built may lack its last ones."""
    pairs: dict[LayerLike, LayerLike] = {}
    pending = [(layer, twin)]
    while pending:
        source, copied = pending.pop()
        if source not in pairs and type(source) is type(copied):
            pairs[source] = copied
            pending += zip(tree.sublayers(source), tree.sublayers(copied), strict=False)
    return pairs


def _carry_over(layer: LayerLike, twin: LayerLike) -> None:
    """A subclass's config need not say what is frozen, and a `JaxLayer`'s lacks its start."""
    if isinstance(layer, JaxLayer) and isinstance(twin, JaxLayer) and layer.starts_from_values:
        twin.build_from_config(layer.get_build_config() or {})
        twin.set_weights(layer.get_weights())
    if twin.trainable != layer.trainable:
        twin.trainable = layer.trainable
        twin._kerax.freeze_when_built = not (layer.trainable or twin.built)


def _has_known_structure(layer: object) -> bool:
    return isinstance(layer, Sequential) or (
        isinstance(layer, Model) and bool(layer._kerax.structure.graph)
    )


def _replay(
    model: Model, given: object, clone: Callable[[Any], Any], call: Callable[..., object] | None
) -> Model:
    graph = model._kerax.structure.graph
    if given is not None:
        inputs = symbolic.symbolic_leaves(given)
        if len(inputs) != (wanted := len(graph.flat_inputs) if graph else 1):
            raise ValueError(f"input_tensors must be {wanted} Input tensor(s), got {given!r}.")
    else:
        inputs = [serialization.copy_of(x).output for x in graph.input_layers] if graph else []
    if model._kerax.structure.is_plain_stack and not call:
        stack = Sequential([*inputs, *map(clone, model.layers)], name=model.name)
        tree.set_own_trainable(stack, model.trainable)
        return stack
    graph = model._kerax.structure.required_graph(model.name)
    values = dict(zip(graph.flat_inputs, inputs, strict=True))

    def new(structure: Any) -> Any:
        is_tensor = symbolic.KerasTensor
        return tensors.tree_map(lambda x: values[x] if isinstance(x, is_tensor) else x, structure)

    for node in (node for node in graph.nodes if not isinstance(node.operation, InputLayer)):
        args, kwargs = new((node.args, node.kwargs))
        if isinstance(node.operation, symbolic.Operation):
            outputs = symbolic.record(copy.copy(node.operation), args, kwargs)
        else:
            layer = clone(node.operation)
            outputs = call(layer, *args, **kwargs) if call else layer(*args, **kwargs)
        values |= zip(tensors.leaves(node.outputs), tensors.leaves(outputs), strict=True)
    cls = (
        type(model)
        if configs.was_given_structure(model) and not isinstance(model, Sequential)
        else Model
    )
    twin = cls(inputs=new(graph.inputs), outputs=new(graph.outputs), name=model.name)
    tree.set_own_trainable(twin, model.trainable)
    for use, tensor in zip(model._kerax.structure.extra_uses, graph.extras, strict=True):
        twin.add_metric(values[tensor], use) if use else twin.add_loss(values[tensor])
    return twin
