"""Fusing quick steps although a callback wants to see each of them.

A dispatch takes far longer than a small step does. So while the hooks leave the model alone, the
logs of the coming steps are worked out in one dispatch that changes nothing. The steps themselves
are owed, and run together as soon as anyone uses one of their variables. No hook can tell.
"""

from __future__ import annotations

import dataclasses
import math
import threading
import time
from typing import Any

from kerax.core import variable
from kerax.core.program import Program
from kerax.data.feed import Span
from kerax.engine.executor import Executor
from kerax.engine.settings import Settings
from kerax.support.interrupts import uninterrupted

# Looking ahead costs a compilation, so the hooks must first show that they only read the logs.
_QUIET_STEPS = 64
# It also computes each step twice, which pays only while a step is mostly dispatch.
_QUICK_STEP_SECONDS = 1e-3
_FEWEST_STEPS = 8
_MAX_LOST_RACES = 3


@dataclasses.dataclass
class _Preview:
    """The logs of the steps from the start of `span`, and how many were `shown` and `run`."""

    span: Span
    first_index: int
    logs: list[Any]
    settings: Settings
    shown: int = 0
    run: int = 0

    def has_more(self) -> bool:
        return self.shown < len(self.logs)

    def owed(self) -> tuple[Span, int]:
        block, start, _ = self.span
        return Span(block, start + self.run, start + self.shown), self.first_index + self.run


class Lookahead:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._lock = threading.RLock()
        self._watched: Program | None = None
        self._preview: _Preview | None = None
        self._is_catching_up = False
        self._quiet_steps = 0
        self._single_seconds = math.inf
        self._lost_races = 0

    def step(self, span: Span, index: int) -> Any:
        """The logs of the first step of `span`. The following calls must go on through it."""
        with self._lock:
            if self._watched and not self._watched.is_current():
                self._on_use()
            if not (self._watched and self._preview and self._preview.has_more()):
                self.catch_up()
                self._look_ahead(span, index)
            self._quiet_steps += 1
            if not (preview := self._preview):
                return self._run_alone(span, index)
            preview.shown += 1
            if not self._watched:  # A signal handler has just used the model.
                self.catch_up()
            return preview.logs[preview.shown - 1]

    def catch_up(self) -> None:
        """Runs the steps that are owed. Other threads that use the variables wait for that."""
        with self._lock:
            if self._is_catching_up:
                return
            if (preview := self._preview) and preview.run < preview.shown:
                with uninterrupted(), preview.settings.restored():
                    self._is_catching_up = True
                    try:
                        self._executor.run_as_staged(*preview.owed())
                        preview.run = preview.shown
                    finally:
                        self._is_catching_up = False
            self._watch(None)

    def _run_alone(self, span: Span, index: int) -> Any:
        began = time.monotonic()
        outputs = self._executor.run(span._replace(stop=span.start + 1), index)
        self._executor.settle()
        self._single_seconds = min(self._single_seconds, time.monotonic() - began)
        if self._pays() and span.block.staged:
            self._watch(span.block.staged.program)
        return outputs

    def _pays(self) -> bool:
        return self._single_seconds < _QUICK_STEP_SECONDS and self._lost_races < _MAX_LOST_RACES

    def _look_ahead(self, span: Span, index: int) -> None:
        self._preview = None
        # The last step runs for real, so that an epoch's figures never come from a preview.
        count = min(span.stop - span.start - 1, self._quiet_steps)
        if not self._pays() or self._quiet_steps < _QUIET_STEPS or count < _FEWEST_STEPS:
            return
        began = time.monotonic()
        logs = self._executor.preview(span._replace(stop=span.start + count), index)
        has_won = logs and 2 * (time.monotonic() - began) < count * self._single_seconds
        self._lost_races = 0 if has_won else self._lost_races + 1
        if logs:
            self._preview = _Preview(span, index, logs, Settings())
            self._watch(span.block.staged.program)

    def _watch(self, program: Program | None) -> None:
        if self._watched:
            variable.unwatch(self._watched.variables, self._on_use)
        self._watched = program
        if program:
            variable.watch(program.variables, self._on_use)

    def _on_use(self, assigns: bool = False) -> None:
        with self._lock:
            if not self._is_catching_up:
                self._quiet_steps = 0
                self.catch_up()
