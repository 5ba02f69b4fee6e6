"""Configs: objects as JSON-safe dictionaries in Keras's layout, derived from constructors."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Self

from kerax.configs import arguments, foreign, lambdas, literals, registry
from kerax.keras2 import left_out, old_arguments
from kerax.support import tracking
from kerax.support.context import setting

_KERAS_ALONE = {"quantization_config"}


class Assignments:
    """Changes whenever an attribute of a `Configurable` does, for compiled steps to see."""

    latest = 0

    @classmethod
    def note(cls) -> None:
        cls.latest = next(tracking.clock)


class Configurable:
    """Derives `get_config` and `from_config`.

    Our classes keep each constructor argument in an attribute of the same name, or say otherwise
    with `config_rules`. A user's class is described by the arguments it was called with, unless it
    writes its own `get_config`.
    """

    _kerax: tracking.Record

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        instance = super().__new__(cls)
        instance._kerax = tracking.Record(args, kwargs)
        return instance

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        Assignments.note()

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if registry.is_built_in(cls):
            old_arguments.accept_old_arguments(cls)
            if not cls.__name__.startswith("_"):
                registry.add_built_ins(registry.family_of(cls), {cls.__name__: cls})

    def get_config(self) -> dict[str, Any]:
        """The arguments that make a new object like this one."""
        cls, value_of = type(self), functools.partial(arguments.value_of, self)
        users = [base for base in cls.__mro__[:-1] if not registry.is_built_in(base)]
        has_own = {name: any(name in vars(c) for c in users) for name in ("__init__", "get_config")}
        names = arguments.names_of(cls)
        if has_own["__init__"] and not has_own["get_config"]:
            config = arguments.as_given(cls, self._kerax)
            if any(p.kind is p.VAR_KEYWORD for p in arguments.parameters_of(cls)):
                config |= {n: value_of(n) for n in ("name", "trainable") if n in names}
        else:
            names += [name for name in arguments.optional_names(cls) if value_of(name) is not None]
            config = {name: value_of(name) for name in names}
        return {name: serialize(value) for name, value in config.items()}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """A new object from what `get_config` returned."""
        # Keras also writes the options that we lack, and None where they are not in use.
        unused = {name for name, value in config.items() if value is None}
        unused -= {*arguments.names_of(cls)} if registry.is_built_in(cls) else unused - _KERAS_ALONE
        return cls(**deserialize({k: v for k, v in config.items() if k not in unused}))


@dataclasses.dataclass
class _Writing:
    """The state of one outermost `serialize`."""

    # For a copy within this process, which can refer to classes and functions themselves.
    by_reference: bool = False
    layers: dict[int, Any] = dataclasses.field(default_factory=dict)
    shared: set[int] = dataclasses.field(default_factory=set)


_writing: ContextVar[_Writing | None] = ContextVar("writing", default=None)
_shared_objects: ContextVar[dict[Any, Any] | None] = ContextVar("shared_objects", default=None)


def sharing(make_config: Callable[[], Any], by_reference: bool = False) -> Any:
    """Makes a config in which a layer that appears twice carries a `shared_object_id`."""
    if _writing.get() and not by_reference:
        return make_config()
    with setting(_writing, _Writing(by_reference)) as writing:
        config = make_config()
        if writing and writing.shared:
            writing.layers.clear()
            config = make_config()
    return config


def reading() -> contextlib.AbstractContextManager[Any]:
    """Within this block, entries with the same `shared_object_id` give one object."""
    known = _shared_objects.get()
    return setting(_shared_objects, {} if known is None else known)


def copy_of(layer: Any) -> Any:
    """A new layer from the config of `layer`, whose custom parts need no registration."""
    entry = sharing(lambda: serialize(layer), by_reference=True)
    if not hasattr(layer, "layers"):
        entry.pop("build_config", None)
    with setting(_shared_objects, {}):
        return deserialize(entry)


def serialize(obj: Any) -> Any:
    """An object, function or array, or any structure of them, as plain data."""
    if obj is None or isinstance(obj, str | bool | int | float):
        return obj
    if (writing := _writing.get()) is None:
        return sharing(lambda: serialize(obj))
    if hasattr(obj, "get_config") and not isinstance(obj, type):
        return _object_entry(obj, obj.get_config(), writing)
    if foreign.is_module(obj) or (dataclasses.is_dataclass(obj) and not isinstance(obj, type)):
        return _foreign_entry(obj, writing)
    if isinstance(obj, list | tuple):
        return (tuple if isinstance(obj, tuple) else list)(map(serialize, obj))
    if isinstance(obj, Mapping):
        is_entry = obj.keys() >= {"class_name", "config", "registered_name"}
        return obj if is_entry else {key: serialize(value) for key, value in obj.items()}
    if (literal := literals.describe(obj)) is not None:
        return literal
    if registry.is_built_in(obj) and registry.family_of(obj) == "activations":
        return obj.__name__
    if writing.by_reference:
        return obj
    if callable(obj) and hasattr(obj, "__name__"):
        is_lambda = obj.__name__ == "<lambda>" == registry.get_registered_name(obj)
        return lambdas.describe(obj, serialize) if is_lambda else function_entry(obj)
    raise TypeError(
        f"A {type(obj).__name__} cannot be put in a config: {obj!r}. Give its class get_config "
        "and from_config methods, or write get_config for the object that holds it."
    )


def function_entry(function: object) -> dict[str, Any]:
    return _entry(function, "function", registry.get_registered_name(function))


def _entry(source: Any, class_name: str, config: object) -> dict[str, Any]:
    ours, writing = registry.is_built_in(source), _writing.get()
    home = f"keras.{registry.family_of(source)}" if ours else foreign.home_of(source)
    return {
        "module": home or source.__module__,
        "class_name": class_name,
        "config": config,
        "registered_name": None if ours else registry.get_registered_name(source),
        **({"source": source} if writing and writing.by_reference else {}),
    }


@functools.singledispatch
def extras_of(obj: object) -> dict[str, Any] | None:
    """What a layer's entry holds beside its config, and None for anything else."""
    return None


@functools.singledispatch
def restore_extras(obj: object, entry: Mapping[str, Any]) -> None:
    pass


def _object_entry(obj: Any, config: Any, writing: _Writing) -> dict[str, Any]:
    entry = _entry(type(obj), type(obj).__name__, serialize(config))
    # JSON makes lists of tuples, which a user's class may not take as well.
    tuples = [key for key, value in (config or {}).items() if isinstance(value, tuple)]
    if tuples and not registry.is_built_in(type(obj)):
        entry["tuples"] = tuples
    if (extras := extras_of(obj)) is not None:
        entry |= serialize(extras)
        for key in arguments.names_beside(type(obj)) if registry.is_built_in(type(obj)) else ():
            entry["config"].pop(key, None)
        if id(obj) in writing.layers and type(obj).__name__ != "InputLayer":
            writing.shared.add(id(obj))
        writing.layers[id(obj)] = obj
    return entry | ({"shared_object_id": id(obj)} if id(obj) in writing.shared else {})


def _foreign_entry(obj: Any, writing: _Writing) -> dict[str, Any]:
    if writing.by_reference:
        return _object_entry(obj, None, writing) | {"source": obj}
    try:
        return _object_entry(obj, foreign.fields_of(obj), writing)
    except TypeError:
        return _object_entry(obj, None, writing)


def deserialize(
    config: Any, custom_objects: Mapping[str, Any] | None = None, family: str | None = None
) -> Any:
    """The reverse of `serialize`. Names lead only to our objects and to custom objects."""
    if custom_objects or (shared := _shared_objects.get()) is None:
        with registry.custom_object_scope(custom_objects), reading():
            return deserialize(config, family=family)
    if isinstance(config, list | tuple):
        return (tuple if isinstance(config, tuple) else list)(map(deserialize, config))
    if not isinstance(config, Mapping):
        return config
    # A dict of layers by name, such as a table's features, may have these keys too.
    if isinstance(config.get("class_name", {}), Mapping) or "config" not in config:
        return {key: deserialize(value) for key, value in config.items()}
    name, inner = config["class_name"], config["config"]
    if name in literals.READERS:
        return literals.READERS[name](deserialize(inner))
    if name == "__lambda__":
        return lambdas.rebuild(inner, deserialize)
    if name == "function":
        return _find(inner, config, family)
    if (key := config.get("shared_object_id")) not in shared:
        obj = _object_from(config, family)
        if key is None:
            return obj
        shared[key] = obj
    return shared[key]


def _object_from(entry: Mapping[str, Any], family: str | None) -> Any:
    name, config = entry["class_name"], entry["config"] and dict(entry["config"])
    for key in entry.get("tuples", ()):
        config[key] = tuple(config[key])
    found = _find(name, entry, family)
    if not hasattr(found, "from_config"):
        return foreign.instance_of(found, name, deserialize(config))
    obj = found.from_config(config)
    restore_extras(obj, entry)
    return obj


def _find(name: str, entry: Mapping[str, Any], family: str | None) -> Any:
    if not isinstance(entry.get("source"), str | int | float | list | dict | None):
        return entry["source"]
    parts = [part for part in str(entry.get("module")).split(".") if part != "src"]
    is_standard = parts[0] in ("keras", "tf_keras", "tensorflow", "builtins", "None")
    found = registry.find_custom(entry.get("registered_name") or name) or registry.find_custom(name)
    found = found or foreign.find(str(entry.get("module")), name)
    if found is None and is_standard:
        found = registry.find_built_in(name, parts[1] if parts[1:] else family)
    if found is None and (reason := left_out.REFUSALS.get(".".join(["kerax", *parts[1:2], name]))):
        raise ValueError(reason)
    if found is None and entry["config"] is not None:
        raise ValueError(
            f"'{name}' is neither part of kerax nor a known custom object. Pass "
            f"custom_objects={{'{name}': {name}}}, or decorate it with "
            "@kerax.saving.register_keras_serializable()."
        )
    return found


def resolve(family: str, identifier: object, argument: str) -> Any:
    """The object that a name, config, class or callable stands for, as in `initializers.get`."""
    found = identifier
    if isinstance(identifier, str):
        found = registry.find(family, identifier, argument)
    elif isinstance(identifier, Mapping):
        found = deserialize(identifier, family=family)
    if isinstance(found, type):
        found = found()
    if not (found is None or callable(found) or isinstance(found, Configurable)):
        raise TypeError(f"{argument} must be a name, a config or a callable, got {identifier!r}.")
    return found
