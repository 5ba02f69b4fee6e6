"""Fusing quick steps although a callback wants to see each of them.

A dispatch takes far longer than a small step does. So while the hooks leave the model alone, the
logs of the coming steps are worked out in one dispatch that changes nothing. The steps themselves
are owed, and run together as soon as anyone uses one of their variables. No hook can tell.
"""

from __future__ import annotations

import collections
import math
import threading
import time
from typing import Any

from kerax.core import tracing
from kerax.core.interrupts import uninterrupted
from kerax.core.program import Program
from kerax.data.feed import Span
from kerax.engine.executor import Executor

# Looking ahead costs a compilation, so the hooks must first show that they only read the logs.
_QUIET_STEPS = 64
# It also computes each step twice, which pays only while a step is mostly dispatch.
_QUICK_STEP_SECONDS = 1e-3
_FEWEST_STEPS = 8
_MAX_LOST_RACES = 3


class Lookahead:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._lock = threading.RLock()
        self._watched: Program | None = None
        self._coming_logs: collections.deque[Any] = collections.deque()
        self._owed: tuple[Span, int] | None = None
        self._quiet_steps = 0
        self._single_seconds = math.inf
        self._lost_races = 0

    def step(self, span: Span, index: int) -> Any:
        """The logs of the first step of `span`. The following calls must go on through it."""
        with self._lock:
            if not (self._coming_logs and self._watched and self._watched.is_current()):
                self.catch_up()
                self._look_ahead(span, index)
            self._quiet_steps += 1
            if not self._coming_logs:
                return self._run_alone(span, index)
            owed, first_index = self._owed or (span, index)
            self._owed = owed._replace(stop=span.start + 1), first_index
            return self._coming_logs.popleft()

    def catch_up(self) -> None:
        """Runs the steps that are owed, and forgets those that were to follow."""
        with self._lock:
            self._coming_logs.clear()
            if self._owed:
                with uninterrupted(), tracing.untraced():
                    self._watch(None)
                    owed, self._owed = self._owed, None
                    self._executor.run_as_staged(*owed)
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
        # The last step runs for real, so that an epoch's figures never come from a preview.
        count = min(span.stop - span.start - 1, self._quiet_steps)
        if not self._pays() or self._quiet_steps < _QUIET_STEPS or count < _FEWEST_STEPS:
            return
        began = time.monotonic()
        logs = self._executor.preview(span._replace(stop=span.start + count), index)
        has_won = logs and 2 * (time.monotonic() - began) < count * self._single_seconds
        self._lost_races = 0 if has_won else self._lost_races + 1
        self._watch(span.block.staged.program if logs else None)
        self._coming_logs.extend(logs)

    def _watch(self, program: Program | None) -> None:
        for variable in self._watched.variables if self._watched else ():
            variable._before_use = None
        self._watched = program
        for variable in program.variables if program else ():
            variable._before_use = self._on_use

    def _on_use(self) -> None:
        self._quiet_steps = 0
        self.catch_up()
