"""What other libraries put in configs: pure functions by name, and modules by their fields."""

import copy
import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen

# Where a config may look a name up, with the test that keeps it from reaching `jnp.save`.
_HOMES: dict[str, tuple[Any, Any]] = {
    "jax.nn": (jax.nn, lambda found: callable(found) and not isinstance(found, type)),
    "jax.numpy": (jnp, lambda found: isinstance(found, jnp.ufunc | jax.stages.Wrapped)),
    "optax.losses": (optax.losses, inspect.isfunction),
    "flax.linen": (linen, lambda x: isinstance(x, type) and issubclass(x, linen.Module)),
}


def find(home: str, name: str) -> Any:
    if home not in _HOMES or name.startswith("_"):
        return None
    namespace, is_allowed = _HOMES[home]
    found = vars(namespace).get(name)
    return found if is_allowed(found) else None


def home_of(source: Any) -> str | None:
    return next((home for home in _HOMES if find(home, source.__name__) is source), None)


def is_module(obj: Any) -> bool:
    libraries = {base.__module__.split(".")[0] for base in type(obj).__mro__}
    return bool(libraries & {"flax", "haiku", "equinox"}) and not isinstance(obj, Mapping)


def fields_of(obj: Any) -> dict[str, Any] | None:
    """The arguments that make a linen module or a dataclass. Other modules keep none."""
    if not dataclasses.is_dataclass(obj) or (is_module(obj) and not isinstance(obj, linen.Module)):
        return None
    fields = [field for field in dataclasses.fields(obj) if field.init and field.name != "parent"]
    return {f.name: getattr(obj, f.name) for f in fields if getattr(obj, f.name) is not f.default}


def instance_of(given: Any, name: str, fields: Mapping[str, Any] | None) -> Any:
    """The module for what `custom_objects` holds: a copy of an instance, or one of a class."""
    if not isinstance(given, type | None):
        return copy.deepcopy(given)
    if given is not None and fields is not None:
        return given(**fields)
    if given is not None and list(inspect.signature(given.__init__).parameters)[1:] == ["rngs"]:  # type: ignore[misc]
        from flax import nnx

        return given(rngs=nnx.Rngs(0))
    raise ValueError(
        f"The model holds a '{name}', whose arguments a file cannot describe. Create one as the "
        f"saved model did, and pass that instance: custom_objects={{'{name}': instance}}."
    )
