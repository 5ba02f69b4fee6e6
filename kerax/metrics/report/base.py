"""What all reports share, their worst examples, and a report for each of several outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from kerax.metrics.report import display
from kerax.support import errors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_EXAMPLES = 1000
T = TypeVar("T", bound="_Tabular")


def ratio(top: np.ndarray, bottom: np.ndarray | float) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom != 0)


def checked_names(
    class_names: Sequence[object] | None, total: int, what: str, taken: tuple[str, ...]
) -> list[str]:
    names = [str(name) for name in (range(total) if class_names is None else class_names)]
    is_distinct = len(set(names) - set(taken)) == len(names)
    if isinstance(class_names, str | Mapping | set) or len(names) != total or not is_distinct:
        raise ValueError(
            f"class_names must list a different name for each of the {total} {what}, in "
            f"order, and none of {taken}; got {class_names!r}."
        )
    return names


class _Tabular:
    def _tables(self) -> list[display.Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(map(display.as_text, self._tables()))

    def _repr_html_(self) -> str:
        return display.without_math("".join(map(display.as_html, self._tables())))


class Examples(_Tabular):
    """Rows of the data, the worst first. `rows` has their numbers, and `errors` what ranks them."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self._columns = columns
        self.rows, self.errors = columns["row"], columns["error"]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[int]:
        return iter(self.rows.tolist())

    def to_dict(self) -> dict[str, list[float | str]]:
        """A list for each column of the table, as `pandas.DataFrame` takes them."""
        return {name: column.tolist() for name, column in self._columns.items()}

    def _tables(self) -> list[display.Table]:
        rows = zip(*self.to_dict().values(), strict=True)
        cells = [[display.number(x) if isinstance(x, float) else str(x) for x in r] for r in rows]
        return [[list(self._columns), *cells]]


class Report(_Tabular):
    """The figures of one output. It prints as a table, in a terminal or a notebook."""

    _worst: Mapping[str, np.ndarray] | None = None
    _is_reshuffled = False

    def worst(self, count: int = 10) -> Examples:
        """The `count` rows with the largest error, numbered from 0 in the order that they came."""
        if self._worst is None:
            raise ValueError("This report was made from counts, and knows no rows. Use evaluate.")
        if self._is_reshuffled:
            raise ValueError(
                "x is shuffled anew each time that it is read, so row numbers would point at other "
                "examples. Evaluate on data without shuffling, such as with shuffle=False."
            )
        if (count := errors.whole_number("count", count)) > MOST_EXAMPLES:
            raise ValueError(
                f"count is {count}, but a report keeps its {MOST_EXAMPLES} worst rows. To rank "
                "more, compare predict's outputs with the targets."
            )
        return Examples({name: column[:count].copy() for name, column in self._worst.items()})

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain data."""
        raise NotImplementedError

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws the report on `ax` or a new figure, and returns the axes."""
        raise NotImplementedError


class _ByOutput(Mapping[str, T]):
    def __init__(self, reports: Mapping[str, T]) -> None:
        self._reports = dict(reports)

    def __getitem__(self, name: str) -> T:
        if name not in self._reports:
            raise KeyError(f"There is no report for {name!r}. Choose from {list(self)}.")
        return self._reports[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._reports)

    def __len__(self) -> int:
        return len(self._reports)

    def __repr__(self) -> str:
        return "\n\n".join(f"{display.heading(name)}\n{each}" for name, each in self.items())

    def _repr_html_(self) -> str:
        parts = (display.tagged("h4", name) + each._repr_html_() for name, each in self.items())
        return display.without_math("".join(parts))


class MultiOutputReport(_ByOutput[Report]):
    """The `reports` of a model's outputs, as a mapping by name."""

    def worst(self, count: int = 10) -> Mapping[str, Examples]:
        """The `count` worst rows of each output."""
        return _ByOutput({name: each.worst(count) for name, each in self.items()})

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """The figures of each output as plain data."""
        return {name: each.to_dict() for name, each in self.items()}

    def plot(self) -> dict[str, Axes]:
        """Draws a figure for each output, and returns their axes."""
        drawn = {name: each.plot() for name, each in self.items()}
        for name, ax in drawn.items():
            ax.figure.suptitle(display.shortened(name), parse_math=False, weight="bold")
        return drawn
