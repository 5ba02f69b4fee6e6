"""A one-line progress bar for terminals, notebooks and log files."""

import shutil
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kerax.callbacks import fitting
from kerax.callbacks.logs import is_first_process
from kerax.support import output

_SECONDS_BETWEEN_LOG_LINES = 60.0
# A notebook does not tell its width.
_COLUMNS_OF_NOTEBOOK = 100


class Progbar:
    """Shows progress towards `target` steps, which may be None, with the means of given values.

    Values named in `stateful_metrics` are shown as given. `verbose=2` prints only the last line.
    The bar is up to `width` characters long, is drawn at most every `interval` seconds, and calls a
    step by `unit_name`.
    """

    def __init__(
        self,
        target: int | None,
        width: int = 20,
        verbose: int = 1,
        interval: float = 0.05,
        stateful_metrics: Iterable[str] | None = None,
        unit_name: str = "step",
    ) -> None:
        self.target, self.width, self.verbose = target, width, verbose
        self.interval, self.unit_name = interval, unit_name
        self.stateful_metrics = set(stateful_metrics or ())
        self._sums: dict[str, tuple[Any, int]] = {}
        self._current = self._resumed_at = 0
        self._began = self._drawn_at = time.monotonic()
        # The first steps include compilation, so the rate is measured from after them.
        self._first_report: tuple[int, float] | None = None
        self._latest_report = self._began
        self._in_notebook = output.is_notebook()
        self._redraws = self._in_notebook or output.is_terminal()

    def update(
        self,
        current: int,
        values: Iterable[tuple[str, Any]] | None = None,
        finalize: bool | None = None,
    ) -> None:
        """Moves to step `current`. `values` are `(name, value)` pairs for the steps just done.

        `finalize` ends the line, as reaching the target does by default.
        """
        steps = max(current - self._current, 1)
        for name, value in values or ():
            fresh = name in self.stateful_metrics or name not in self._sums
            total, count = (0, 0) if fresh else self._sums[name]
            self._sums[name] = total + np.asarray(value, "float64") * steps, count + steps
        if finalize is None:
            finalize = self.target is not None and current >= self.target
        self._show(current, {name: t / n for name, (t, n) in self._sums.items()}, finalize)

    def add(self, n: int, values: Iterable[tuple[str, Any]] | None = None) -> None:
        """Moves on by `n` steps, with their `values`."""
        self.update(self._current + n, values)

    def _show(
        self, current: int, figures: Mapping[str, Any], final: bool, goes_on: bool = False
    ) -> None:
        """A `final` line stays on the screen, even if the count `goes_on` below it."""
        now = time.monotonic()
        if current != max(self._current, self._resumed_at):
            self._latest_report, self._first_report = now, self._first_report or (current, now)
        self._current = current
        pause = self.interval if self._redraws else _SECONDS_BETWEEN_LOG_LINES
        pause = max(pause, 0.25) if self._in_notebook else pause
        is_due = final or (self.verbose == 1 and now - self._drawn_at >= pause)
        if not (self.verbose and is_due and is_first_process()):
            return
        shown = [f"{name}: {_figure(value)}" for name, value in figures.items()]
        count, times = self._count_and_times(final and not goes_on)
        if self._redraws:
            self._draw(count, times, shown, final)
        else:
            output.show(fitting.SEPARATOR.join([count, *times, *shown]))
        self._drawn_at = time.monotonic()

    def _draw(self, count: str, times: list[str], figures: list[str], final: bool) -> None:
        # A line that wraps could not be drawn over, and some terminals wrap at the last column.
        columns = shutil.get_terminal_size().columns - 1
        columns = _COLUMNS_OF_NOTEBOOK if self._in_notebook else columns
        head = count + self._bar(min(self.width, columns // 5), final)
        if final:
            first, *others = fitting.wrapped([head, *times, *figures], columns)
        else:
            heads = [head, *times], [head, times[0]], [count, times[0]], [count]
            first = fitting.on_one_line(heads, figures, columns)
        filled = output.columns_of(first)
        if self.verbose == 1:
            first = "\r" + first + " " * (min(output.screen.pending, columns) - filled)
        output.screen.pending = 0 if final else filled
        print("\n".join([first, *others, ""]) if final else first, end="", flush=True)

    def _bar(self, width: int, final: bool) -> str:
        target = self._current if final and self.target is None else self.target
        if self.verbose != 1 or not target:
            return ""
        filled = min(width, width * self._current // target)
        is_unicode = "utf" in str(getattr(sys.stdout, "encoding", "")).lower()
        full, empty = "━·" if is_unicode else "=."
        return " " + full * filled + empty * (width - filled)

    def _count_and_times(self, is_over: bool) -> tuple[str, list[str]]:
        target = self._current if is_over and self.target is None else self.target
        count = f"{self._current:>{len(str(target or 0))}}/{'?' if target is None else target}"
        per_step, clock = self._seconds_per_step(), _duration(time.monotonic() - self._began)
        if target and self._current < target and not is_over:
            clock = f"{_duration(per_step * (target - self._current))} left"
        return count, [clock, f"{_duration(per_step)}/{self.unit_name}"]

    def _seconds_per_step(self) -> float:
        step, moment = self._first_report or (self._resumed_at, self._began)
        if self._current - step < 8:
            return (time.monotonic() - self._began) / max(self._current - self._resumed_at, 1)
        return (self._latest_report - moment) / (self._current - step)


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1e6:.0f}us" if seconds < 1e-3 else f"{seconds * 1e3:.0f}ms"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def _figure(value: object) -> str:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        return str(value)
    number = float(array.mean())
    return f"{number:.4f}" if number == 0 or 1e-3 <= abs(number) < 1e7 else f"{number:.4e}"
