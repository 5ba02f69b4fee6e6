"""Python lambdas in configs. They are code, so they are read only when safe mode is off."""

import base64
import contextlib
import dis
import importlib
import marshal
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from kerax.configs import registry
from kerax.support.context import setting

_PYTHON = "{}.{}".format(*sys.version_info)
# Keras saves no globals, so its lambdas get the names that scripts commonly use.
_USUAL_GLOBALS = {"keras": "kerax", "ops": "kerax.ops", "K": "kerax.backend", "np": "numpy"}
_safe_mode: ContextVar[bool] = ContextVar("safe_mode", default=True)


def safe_mode(is_on: bool) -> contextlib.AbstractContextManager[Any]:
    """A nested call's default does not undo the choice of the caller around it."""
    return setting(_safe_mode, bool(is_on) and _safe_mode.get())


def enable_unsafe_deserialization() -> None:
    """Lets loaded models bring Python lambdas, as `safe_mode=False` does for one call."""
    _safe_mode.set(False)


def describe(function: Any, serialize: Callable[[Any], Any]) -> dict[str, Any]:
    def pack(value: Any) -> Any:
        if getattr(value, "weights", None):
            raise TypeError(
                f"A lambda uses the layer '{value.name}', whose weights would not be saved. "
                "Subclass Layer, and keep that layer in an attribute."
            )
        is_module = isinstance(value, types.ModuleType)
        return {"__module__": value.__name__} if is_module else serialize(value)

    used = set(_global_names(function.__code__)) & function.__globals__.keys()
    config = {
        "code": base64.b64encode(marshal.dumps(function.__code__)).decode(),
        "defaults": [pack(value) for value in function.__defaults__ or ()] or None,
        "closure": [pack(cell.cell_contents) for cell in function.__closure__ or ()] or None,
        "globals": {name: pack(function.__globals__[name]) for name in sorted(used)},
        "python": _PYTHON,
    }
    return {"class_name": "__lambda__", "config": config}


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def rebuild(config: Mapping[str, Any], deserialize: Callable[[Any], Any]) -> Any:
    def unpack(value: Any) -> Any:
        is_module = isinstance(value, dict) and "__module__" in value
        return importlib.import_module(value["__module__"]) if is_module else deserialize(value)

    if given := registry.find_custom("<lambda>"):
        return given
    if _safe_mode.get():
        raise ValueError(
            "The model holds a Python lambda, which is code that would run on this machine. If "
            "you trust its source, pass safe_mode=False or call "
            "kerax.config.enable_unsafe_deserialization()."
        )
    if config.get("python", _PYTHON) != _PYTHON:
        raise ValueError(
            f"The model holds a lambda compiled by Python {config['python']}, and this is "
            f"{_PYTHON}. Create the model in code, and call load_weights on this file."
        )
    code = marshal.loads(base64.b64decode(config["code"]))
    usual = {name: {"__module__": module} for name, module in _USUAL_GLOBALS.items()}
    names = {name: unpack(value) for name, value in config.get("globals", usual).items()}
    names |= {name: found for name in _global_names(code) if (found := registry.find_custom(name))}
    defaults = tuple(map(unpack, config.get("defaults") or ()))
    closure = tuple(types.CellType(unpack(value)) for value in config.get("closure") or ())
    return types.FunctionType(code, names, None, defaults, closure)
