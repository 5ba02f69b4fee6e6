"""What makes a run the same run: its data, its loss and the rate that it began with."""

import functools
import sys
import zlib
from types import CodeType, FunctionType
from typing import TypeGuard

import jax
import numpy as np

from kerax.configs import arguments, registry
from kerax.configs.serialization import Configurable
from kerax.data import fingerprint
from kerax.data.source import Source
from kerax.support import bytecode

# A key is a phrase for the error. One that either side lacks is not compared.
Identity = dict[str, str]
_MAX_VALUES = 1024


def of_data(source: Source) -> Identity:
    """Reads all rows at hand. A stream, which may shuffle or augment, has only a length."""
    if jax.process_index() > 0:
        return {}
    found = {"another split of the data": source.selection}
    if rows := fingerprint.of_rows(source.origins()):
        found["other data"] = str(rows)
    elif source.length is not None:
        found["data of another length"] = str(source.length)
    return found


def of_losses(losses: object) -> Identity:
    codes: list[CodeType] = []
    described = repr(_plain(losses, codes))
    # Bytecode changes with Python.
    code = zlib.crc32(b"".join(each.co_code for each in codes))
    return {"another loss": described, f"another loss ({sys.implementation.cache_tag})": str(code)}


def _plain(value: object, codes: list[CodeType]) -> object:
    """`value` as numbers and names that are the same in every run."""
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, codes) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(value[key], codes) for key in sorted(value, key=str)}
    if isinstance(value, functools.partial):
        return _plain([value.func, value.args, value.keywords], codes)
    if isinstance(value, CodeType):
        codes.append(value)
        return [value.co_names, _plain([x for x in value.co_consts if type(x) is not str], codes)]
    if isinstance(value, FunctionType) and bytecode.is_users(value):
        if value.__code__ in codes:
            return value.__name__
        outer = bytecode.closure_of(value) | bytecode.globals_of(value)
        settings = {name: x for name, x in outer.items() if _is_setting(x)}
        return _plain([value.__code__, value.__defaults__, settings], codes)
    if _is_small_array(value):
        # Sums in another order differ in their last digits.
        return [f"{number:.4g}" for number in np.ravel(value).tolist()]
    if isinstance(value, Configurable):
        return _of_object(value, codes)
    return getattr(value, "__name__", type(value).__name__)


def _is_small_array(value: object) -> TypeGuard[np.ndarray]:
    if not isinstance(value, np.ndarray | np.generic | jax.Array):
        return False
    return value.size <= _MAX_VALUES and value.dtype.kind in "biuf"


def _is_setting(value: object) -> bool:
    return isinstance(value, int | float | FunctionType) or _is_small_array(value)


def _of_object(loss: Configurable, codes: list[CodeType]) -> object:
    if registry.is_built_in(type(loss)):
        names = [*arguments.names_of(type(loss)), "fn"]
        settings = {name: getattr(loss, name, None) for name in names if name != "name"}
        return [type(loss).__name__, _plain(settings, codes)]
    given = loss._kerax
    return _plain([getattr(type(loss), "call", None), given.args, given.kwargs], codes)


def difference(stored: Identity, own: Identity) -> str | None:
    differing = (key for key in own if key in stored and stored[key] != own[key])
    return next((key.partition(" (")[0] for key in differing), None)
