"""Configs: objects as JSON-safe dictionaries in Keras's layout, derived from constructors."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import numpy as np

from kerax.core import legacy, registry
from kerax.core.variable import Variable

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Configurable:
    """Derives `get_config` and `from_config`.

    Our classes keep each constructor argument in an attribute of the same name, and list in
    `_config_omits` those that the config leaves out. A user's class is described by the arguments
    it was called with, unless it writes its own `get_config`.
    """

    _config_omits: ClassVar[tuple[str, ...]] = ()
    _call_arguments: _Arguments

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        instance._call_arguments = _Arguments(args, kwargs)
        return instance

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if registry.is_built_in(cls):
            legacy.accept_old_arguments(cls)
            if not cls.__name__.startswith("_"):
                registry.add_built_ins(registry.family_of(cls), {cls.__name__: cls})

    def get_config(self) -> dict[str, Any]:
        """The arguments that make a new object like this one."""
        cls = type(self)
        users = [base for base in cls.__mro__[:-1] if not registry.is_built_in(base)]
        has_own = {name: any(name in vars(c) for c in users) for name in ("__init__", "get_config")}
        names = _argument_names(cls)
        if has_own["__init__"] and not has_own["get_config"]:
            config = self._call_arguments.by_name(cls)
            if any(p.kind is p.VAR_KEYWORD for p in _parameters(cls)):
                config |= {n: self._config_value(n) for n in ("name", "trainable") if n in names}
        else:
            config = {name: self._config_value(name) for name in names}
        return {name: serialize(value) for name, value in config.items()}

    def _config_value(self, name: str) -> Any:
        return getattr(self, name)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """A new object from what `get_config` returned."""
        return cls(**{name: deserialize(value) for name, value in config.items()})


class _Arguments:
    """Not a tuple or dict, so that a layer does not take its arguments for its sublayers."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs

    def by_name(self, cls: type) -> dict[str, Any]:
        names = [p.name for p in _parameters(cls) if p.kind is p.POSITIONAL_OR_KEYWORD]
        if len(self.args) > len(names):
            raise TypeError(
                f"{cls.__name__} took unnamed *args, so its config cannot be derived. "
                "Give it get_config and from_config methods."
            )
        return {**dict(zip(names, self.args, strict=False)), **self.kwargs}


def _parameters(cls: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(cls.__init__).parameters.values())[1:]


def _argument_names(cls: type[Configurable]) -> list[str]:
    """The arguments of our nearest constructor, and of those that its `**kwargs` lead to."""
    names: dict[str, None] = {}
    omitted = {name for base in cls.__mro__ for name in vars(base).get("_config_omits", ())}
    for base in cls.__mro__:
        if registry.is_built_in(base) and "__init__" in vars(base):
            parameters = _parameters(base)
            names |= {p.name: None for p in parameters if p.kind in _NAMED}
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return [name for name in names if name not in omitted]


def serialize(obj: Any) -> Any:
    """An object, function or array, or any structure of them, as plain data."""
    if obj is None or isinstance(obj, str | bool | int | float):
        return obj
    if isinstance(obj, list | tuple):
        return (tuple if isinstance(obj, tuple) else list)(map(serialize, obj))
    if isinstance(obj, Mapping):
        return {key: serialize(value) for key, value in obj.items()}
    if isinstance(obj, np.generic | Variable | np.ndarray | jax.Array):
        array = np.asarray(obj)
        config = {"value": array.tolist(), "dtype": str(array.dtype)}
        return {"class_name": "__numpy__", "config": config} if array.ndim else array.item()
    if hasattr(obj, "get_config") and not isinstance(obj, type):
        return _entry(type(obj), type(obj).__name__, obj.get_config())
    if callable(obj) and hasattr(obj, "__name__"):
        if registry.is_built_in(obj) and registry.family_of(obj) == "activations":
            return obj.__name__
        return _entry(obj, "function", registry.get_registered_name(obj))
    raise TypeError(
        f"A {type(obj).__name__} cannot be put in a config: {obj!r}. Give its class get_config "
        "and from_config methods, or write get_config for the object that holds it."
    )


def _entry(source: Any, class_name: str, config: Any) -> dict[str, Any]:
    ours = registry.is_built_in(source)
    return {
        "module": f"keras.{registry.family_of(source)}" if ours else source.__module__,
        "class_name": class_name,
        "config": config,
        "registered_name": None if ours else registry.get_registered_name(source),
    }


def deserialize(
    config: Any, custom_objects: Mapping[str, Any] | None = None, family: str | None = None
) -> Any:
    """The reverse of `serialize`. Names lead only to our objects and to custom objects."""
    if custom_objects:
        with registry.custom_object_scope(custom_objects):
            return deserialize(config, family=family)
    if isinstance(config, list | tuple):
        return (tuple if isinstance(config, tuple) else list)(map(deserialize, config))
    if not isinstance(config, Mapping):
        return config
    if "class_name" not in config or "config" not in config:
        return {key: deserialize(value) for key, value in config.items()}
    name, inner = config["class_name"], config["config"]
    if name == "__tuple__":
        return tuple(deserialize(inner["value"] if isinstance(inner, Mapping) else inner))
    if name in ("__numpy__", "__tensor__"):
        return np.array(inner["value"], inner["dtype"])
    if name in ("DTypePolicy", "FloatDTypePolicy", "Policy"):
        return inner["name"]
    if name == "function":
        return _find(inner, config, family)
    return _find(name, config, family).from_config(inner)


def _find(name: str, entry: Mapping[str, Any], family: str | None) -> Any:
    parts = [part for part in str(entry.get("module")).split(".") if part != "src"]
    is_standard = parts[0] in ("keras", "tf_keras", "builtins", "None")
    found = registry.find_custom(entry.get("registered_name") or name) or registry.find_custom(name)
    if found is None and is_standard:
        found = registry.find_built_in(name, parts[1] if parts[1:] else family)
    if found is None:
        raise ValueError(
            f"'{name}' is neither part of kerax nor a known custom object. Pass "
            f"custom_objects={{'{name}': {name}}}, or decorate it with "
            "@kerax.saving.register_keras_serializable()."
        )
    return found


def resolve(family: str, identifier: Any, argument: str) -> Any:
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
