"""A table's columns as numbers, integers or strings, with errors that name the column."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import difflib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from kerax.core.host import HostColumn, Recipe
from kerax.support import dtypes
from kerax.support.types import Shape
from kerax.symbolic import KerasTensor

if TYPE_CHECKING:
    from pandas import DataFrame

NamedColumns: TypeAlias = "DataFrame | Mapping[str, object]"

# The category of a missing integer. It fits 32 bits, and so passes through any Input.
MISSING_INTEGER = -(2**31)
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")


class TableReader:
    """A layer that takes a table. A model has it `read` the columns before they are batched."""

    # An Input for each column, by name.
    inputs: dict[str, KerasTensor]

    def read(self, name: str, column: object) -> np.ndarray:
        raise NotImplementedError


def is_frame(value: object) -> TypeGuard[DataFrame]:
    return hasattr(value, "iloc") and getattr(value, "ndim", 0) == 2


def is_table(value: object) -> TypeGuard[NamedColumns]:
    return is_frame(value) or isinstance(value, Mapping)


def columns_of(table: object, needed: Collection[str]) -> dict[str, Any]:
    """The `needed` columns of a frame or a dict."""
    if not is_table(table):
        raise TypeError(
            f"The data must be a data frame or a dict with the columns {list(needed)[:20]}, got a "
            f"{type(table).__name__}."
        )
    counts = collections.Counter(map(str, table))
    if missing := [name for name in needed if name not in counts]:
        others = {name.lower(): name for name in counts if name not in needed}
        nearest = difflib.get_close_matches(missing[0].lower(), others, n=1)
        hint = f"Rename {others[nearest[0]]!r} if that is meant, or add" if nearest else "Add"
        raise ValueError(
            f"The data lacks the columns {missing[:20]}. It has {list(counts)[:20]}. {hint} them, "
            "with None where values are unknown."
        )
    if repeated := [name for name in needed if counts[name] > 1]:
        raise ValueError(f"The data has the columns {repeated} more than once. Keep one of each.")
    return {str(name): table[name] for name in table if str(name) in needed}


def values_of(name: str, column: Any, dtype: str) -> np.ndarray:
    """A column for an Input of `dtype`. A gap becomes "", NaN or `MISSING_INTEGER`."""
    if hasattr(column, "isna") and not isinstance(getattr(column, "dtype", None), np.dtype):
        # Through floats, long integers beside a gap would lose digits.
        column = column.astype(object).to_numpy(object, na_value=None)
    elif np.ma.is_masked(column):
        column = column.astype(object).filled(np.nan)
    if getattr(getattr(column, "dtype", None), "kind", None) == "c":
        raise ValueError(f"Column {name!r} is complex. Split it into real and imaginary columns.")
    values = np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)
    if dtype == "string":
        return _strings(values)
    if not dtypes.is_float(dtype):
        return values if values.dtype.kind in "iu" else _integers(name, values)
    with np.errstate(over="ignore"):
        numbers = _numbers(name, values).astype(dtype)
    require(name, values, ~np.isinf(numbers), "finite numbers", "Replace it with NaN.")
    return numbers


def require(name: str, values: np.ndarray, is_fine: np.ndarray, needed: str, remedy: str) -> None:
    if not np.all(is_fine):
        position = int(np.argmin(is_fine))
        row = np.unravel_index(position, values.shape or (1,))[0]
        raise ValueError(
            f"Column {name!r} must hold {needed}, but has {values.item(position)!r:.60} in row "
            f"{row}. {remedy}"
        )


def _is_missing(value: object) -> bool:
    # pandas's NA cannot be compared.
    return value is None or type(value).__name__ == "NAType" or bool(np.all(value != value))


def _strings(values: np.ndarray) -> np.ndarray:
    def text_of(value: object) -> str | bytes:
        if isinstance(value, str | bytes):
            return value
        is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
        return "" if _is_missing(value) else f"{value:.0f}" if is_whole else str(value)

    if values.dtype.kind in "SU":
        return values
    return np.array(list(map(text_of, values.flat)), object).reshape(values.shape)


def respelled(numerals: np.ndarray, known: Collection[str]) -> np.ndarray:
    """Numbers as the `known` categories spell them. A CSV reader makes 1234 of "01234"."""
    if not (unknown := [x for x in {*numerals.flat}.difference(known) if _NUMERAL.fullmatch(x)]):
        return numerals
    spellings = {Decimal(x): x for x in reversed([*known]) if _NUMERAL.fullmatch(x)}
    changes = {x: spellings.get(Decimal(x), x) for x in unknown}
    return np.array([changes.get(x, x) for x in numerals.flat], object).reshape(numerals.shape)


def _numbers(name: str, values: np.ndarray) -> np.ndarray:
    def number_of(value: Any) -> float | None:
        if _is_missing(value) or (isinstance(value, str | bytes) and not value.strip()):
            return np.nan
        with contextlib.suppress(TypeError, ValueError):
            return None if isinstance(value, np.datetime64 | np.timedelta64) else float(value)
        return None

    if values.dtype.kind not in "mM":
        with contextlib.suppress(TypeError, ValueError):
            return values.astype("float64")
    numbers = list(map(number_of, values.flat))
    is_number = np.array([number is not None for number in numbers])
    require(name, values, is_number, "numbers", "Convert it, or replace it with NaN.")
    return np.reshape(np.array(numbers, "float64"), values.shape)


def _integers(name: str, values: np.ndarray) -> np.ndarray:
    numbers = _numbers(name, values)
    numbers = np.where(np.isnan(numbers), MISSING_INTEGER, numbers)
    is_whole = (numbers == np.round(numbers)) & (np.abs(numbers) < 2**63)
    require(name, values, is_whole, "integers", "Round it, or make the column a float feature.")
    integers, is_long = numbers.astype("int64"), np.abs(numbers) >= 2**53
    integers[is_long] = values[is_long]
    return integers


@contextlib.contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Column {name!r}: {error}") from None


@dataclasses.dataclass(frozen=True)
class _AfterReading:
    """Equal ones are made in each trace, which is how the step finds their results."""

    read: Callable[[str, object], np.ndarray]
    name: str
    recipe: Recipe

    def __call__(self, column: np.ndarray) -> object:
        values = self.read(self.name, column)
        with naming(self.name):
            return self.recipe.compute([values])


def read_later(reader: TableReader, name: str, column: HostColumn, shape: Shape) -> HostColumn:
    """Stands for what `reader` makes of the column, which may have gained an axis."""

    def result_of(recipe: Recipe, shape: Shape, dtype: str) -> object:
        return column.apply(_AfterReading(reader.read, name, recipe), shape, dtype)

    return HostColumn(0, shape, result_of)
