"""Argument checks and warnings that name the argument, its value and the remedy."""

import difflib
import functools
import importlib
import numbers
import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from types import FrameType, ModuleType, TracebackType
from typing import Any, TypeVar

import jax

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])

_MACHINERY = ("kerax", "jax", "flax", "optax", "contextlib")
_warned: ContextVar[set[str] | None] = ContextVar("warned", default=None)


def unknown_name(kind: str, name: object, known: Iterable[object]) -> ValueError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    by_lower_case = {str(each).lower(): each for each in sorted(known, key=str)}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    if len(by_lower_case) <= 20 or not nearest:
        hint += f" Choose from: {', '.join(map(str, by_lower_case.values()))}."
    return ValueError(f"Unknown {kind} {name!r}.{hint}")


def one_of(argument: str, value: T, choices: Collection[object]) -> T:
    if value not in tuple(choices):
        raise unknown_name(argument, value, choices)
    return value


def whole_number(argument: str, value: Any, minimum: int = 1) -> int:
    """`value` as an int. Whole floats pass, since scripts write `np.ceil(n / batch_size)`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not float(value).is_integer() or value < minimum:
        raise ValueError(f"{argument} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def in_range(argument: str, value: T, low: float, high: float = float("inf")) -> T:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        bounds = f"at least {low}" if high == float("inf") else f"between {low} and {high}"
        raise ValueError(f"{argument} must be a number {bounds}, got {value!r}.")
    return value


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional package, or names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"This needs {package}. Run: pip install 'kerax[{extra}]'") from error


def warn(message: str) -> None:
    """Warns from the user's nearest line, and only once within a call of an `entry_point`."""
    if (warned := _warned.get()) is not None:
        if message in warned:
            return
        warned.add(message)
    frame, level = sys._getframe(), 1
    while frame.f_back and _is_machinery(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def entry_point(method: F) -> F:
    """Leaves in a traceback only the user's frames and the one that raised."""

    @functools.wraps(method)
    def call(*args: object, **kwargs: object) -> object:
        token = _warned.set(set()) if _warned.get() is None else None
        try:
            return method(*args, **kwargs)
        except Exception as error:
            if jax.config.values["jax_traceback_filtering"] != "off":
                error.__traceback__ = _shortened(error.__traceback__)
            raise
        finally:
            if token:
                _warned.reset(token)

    return call  # type: ignore[return-value]


def _shortened(trace: TracebackType | None) -> TracebackType | None:
    entries = []
    while trace:
        if not trace.tb_next or not _is_machinery(trace.tb_frame):
            entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        entry.tb_next, trace = trace, entry
    return trace


def _is_machinery(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _MACHINERY
