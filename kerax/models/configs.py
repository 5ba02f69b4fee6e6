"""A model as plain data: its structure, what it was built for, and how it was compiled."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from kerax import optimizers, symbolic
from kerax.configs import registry, serialization
from kerax.configs.arguments import as_given, parameters_of
from kerax.core import tensors
from kerax.layers import storage, tree
from kerax.models import graph_config
from kerax.models.record import ModelLike
from kerax.saving import optimizer_state
from kerax.support import errors
from kerax.support.types import Config
from kerax.symbolic import shapes

_STRUCTURE = ("inputs", "outputs", "module", "layers")
_LEFT_OUT = {"class_name": "__left_out__", "config": None}


def was_given_structure(model: ModelLike) -> bool:
    """Whether the constructor takes the layers, tensors or module, and does not make them."""
    cls, given, structure = type(model), model._kerax, model._kerax.structure
    takes_any = [p.kind for p in parameters_of(cls)][:1] == [inspect.Parameter.VAR_POSITIONAL]
    return (
        cls.__init__.__module__.startswith("kerax.models.")
        or (takes_any and bool(structure.graph or structure.wrapped))
        or bool(structure.graph and symbolic.symbolic_leaves((given.args, given.kwargs)))
    )


def of_structure(model: ModelLike) -> Config:
    given = model._kerax.kwargs
    with contextlib.suppress(TypeError):
        given = as_given(type(model), model._kerax)
    options = {key: value for key, value in given.items() if key not in _STRUCTURE}
    options |= {"name": model.name, "trainable": model.trainable}
    return serialization.sharing(lambda: serialization.serialize(options) | _parts(model))


def _parts(model: ModelLike) -> Config:
    structure = model._kerax.structure
    graph, wrapped = structure.graph, structure.wrapped
    if structure.is_plain_stack:
        start = graph.input_layers if graph and structure.input_is_declared else []
        return {"layers": serialization.serialize([*start, *model.layers])}
    if graph:
        return graph_config.describe(graph, structure.extra_uses)
    return {"module": serialization.serialize(wrapped.module)} if wrapped else {}


def rebuilt(cls: Callable[..., ModelLike], config: Mapping[str, Any]) -> ModelLike | None:
    """The model whose layers a config lists, or None if it holds a constructor's arguments."""
    is_graph, is_stack = "input_layers" in config, hasattr(cls, "pop") and "layers" in config
    if not is_graph and not is_stack:
        return None
    unused = (*graph_config.KEYS, "trainable", *(["dtype"] if is_stack else []))
    options = serialization.deserialize({k: v for k, v in config.items() if k not in unused})
    if is_graph:
        model = _from_graph(registry.find_built_in("Model") if is_stack else cls, config, options)
    else:
        model = cls(layers=list(map(graph_config.layer_from, config["layers"])), **options)
    # Each layer's own config says whether it is frozen.
    tree.set_own_trainable(model, config.get("trainable") is not False)
    return model


def _from_graph(
    cls: Callable[..., ModelLike], config: Mapping[str, Any], options: Config
) -> ModelLike:
    inputs, outputs, extras = graph_config.rebuild(config)
    model = cls(inputs=inputs, outputs=outputs, **options)
    structure = model._kerax.structure
    for use, tensor in extras:
        model._kerax.add_extra(structure.required_graph(model.name), tensor, use)
    if isinstance(outputs, dict):
        graph, entries = structure.required_graph(model.name), config["layers"]
        graph.list_layers_as([entry["name"] for entry in entries])
        graph.listed_outputs = list(entries[0].get("listed_outputs", ()))
    return model


def _is_functional(model: ModelLike) -> bool:
    structure, is_plain = model._kerax.structure, type(model).__module__.startswith("kerax.models.")
    return is_plain and bool(structure.graph) and not structure.is_plain_stack


def entry_extras(model: ModelLike) -> Config:
    if not _is_functional(model):
        return storage.entry_extras(model)
    names = dict.fromkeys(["class_name", "registered_name"], "Functional")
    return names | {"module": "keras.src.models.functional"}


def filing(model: ModelLike) -> storage.Filing:
    structure = model._kerax.structure
    parts: dict[str, object] = {"layers": model.layers}
    if structure.wrapped:
        parts["_kerax" if "_wrapped" in vars(model) else "_wrapped"] = structure.wrapped
    name = "Functional" if _is_functional(model) else type(model).__name__
    return storage.Filing(name, parts, bool(structure.graph) or structure.stack is not None)


def build_config(model: ModelLike) -> Config | None:
    config, structure = storage.build_config(model), model._kerax.structure
    if config is None and structure.graph and structure.is_plain_stack:
        return {"input_shape": structure.graph.flat_inputs[0].shape}
    return config


def build_from_config(model: ModelLike, config: Config) -> None:
    attempts = [config]
    if "input_shape" in config and "input_dtype" not in config:
        # Keras records no dtypes, so a model that fails on floats may take token ids.
        ids = tensors.tree_map(
            lambda _: "int32", shapes.placeholders_for(config["input_shape"], "")
        )
        attempts.append({**config, "input_dtype": ids})
    for attempt in attempts:
        # A call may need more than its first argument. Its layers then build on their own.
        with contextlib.suppress(Exception):
            return storage.build_from_config(model, attempt)
        model._kerax.inputs_seen = None


def compile_config(model: ModelLike) -> Config:
    if not model.compiled:
        return {}
    arguments = {"optimizer": model.optimizer, **model._kerax.compilation.arguments}
    arguments["run_eagerly"] = model.run_eagerly
    if model.steps_per_execution != "auto":
        arguments["steps_per_execution"] = model.steps_per_execution
    config = {}
    for name, value in arguments.items():
        try:
            if value is not None or name == "optimizer":
                config[name] = serialization.serialize(value)
        except TypeError:
            config[name] = _LEFT_OUT
    return config


def compile_from_config(model: ModelLike, config: Mapping[str, Any]) -> None:
    if registry.is_overridden(model, "compile"):
        errors.warn(
            f"{type(model).__name__} has a compile of its own, so it is loaded uncompiled. Call "
            "compile, or give the class get_compile_config and compile_from_config methods."
        )
        return
    config = dict(config)
    # Keras writes what it chose for its own machine, and here both would only slow training.
    if "jit_compile" in config and config.get("steps_per_execution") in (1, None):
        config["steps_per_execution"] = "auto"
    config.pop("jit_compile", None)
    model.compile(**{name: _compile_argument(name, value) for name, value in config.items()})
    # The file's rate is where a run had got to, not where it began.
    model._kerax.compilation.starting_rate = None


def _compile_argument(name: str, value: object) -> object:
    given = registry.find_custom(name)
    if value == _LEFT_OUT and given is None and name == "optimizer":
        return optimizer_state.STAND_IN
    try:
        if value == _LEFT_OUT:
            raise ValueError(f"A file cannot describe it. Pass custom_objects={{'{name}': ...}}.")
        if name == "optimizer" and isinstance(value, Mapping):
            return optimizers.deserialize(value)
        return serialization.deserialize(value)
    except ValueError as error:
        if given is not None:
            return given
        raise ValueError(
            f"The model's {name} cannot be restored. {error} Or load it with compile=False."
        ) from None
