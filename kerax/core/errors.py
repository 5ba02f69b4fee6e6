"""Argument checks and warnings that name the argument, its value and the remedy."""

import difflib
import importlib
import numbers
import os
import sys
import warnings
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def unknown_name(kind: str, name: Any, known: Iterable[Any]) -> ValueError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    by_lower_case = {str(each).lower(): each for each in sorted(known, key=str)}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    if len(by_lower_case) <= 20 or not nearest:
        hint += f" Choose from: {', '.join(map(str, by_lower_case.values()))}."
    return ValueError(f"Unknown {kind} {name!r}.{hint}")


def one_of(argument: str, value: T, choices: Collection[Any]) -> T:
    if value not in tuple(choices):
        raise unknown_name(argument, value, choices)
    return value


def whole_number(argument: str, value: Any, minimum: int = 1) -> int:
    """`value` as an int. Whole floats pass, since scripts write `np.ceil(n / batch_size)`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not float(value).is_integer() or value < minimum:
        raise ValueError(f"{argument} must be an integer of at least {minimum}, got {value!r}.")
    return int(value)


def in_range(argument: str, value: Any, low: float, high: float = float("inf")) -> Any:
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        bounds = f"at least {low}" if high == float("inf") else f"between {low} and {high}"
        raise ValueError(f"{argument} must be a number {bounds}, got {value!r}.")
    return value


def import_extra(module: str, extra: str) -> Any:
    """Imports an optional package, or names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"This needs {package}. Run: pip install 'kerax[{extra}]'") from error


def warn(message: str) -> None:
    """Warns from the first line outside kerax, so that the warning points at the user's code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
