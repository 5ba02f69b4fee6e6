"""Holding a signal back until the run has reached a point where it can stop."""

import signal
import threading
from typing import Any, Self

import jax

from kerax.support import processes


class HeldSignal:
    """Notes a signal within a `with` block, and delivers it after. A second Ctrl-C is let by."""

    def __init__(self, number: signal.Signals) -> None:
        self._number, self.has_come = number, False
        self._previous: Any = signal.SIG_IGN

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = signal.getsignal(self._number) or signal.SIG_DFL
            if self._previous != signal.SIG_IGN:
                signal.signal(self._number, self._note)
        return self

    def _note(self, *_: object) -> None:
        if self.has_come and self._number == signal.SIGINT:
            raise KeyboardInterrupt
        self.has_come = True

    def has_come_anywhere(self) -> bool:
        """Whether any process has received it. All of them must ask at the same step."""
        if jax.process_count() > 1 and processes.any_says(self.has_come):
            self.has_come = True
        return self.has_come

    def deliver(self) -> None:
        """Calls the script's own handler, if it has one. SIGTERM then exits in any case."""
        self.has_come = False
        if callable(self._previous):
            self._previous(self._number, None)
        if self._number == signal.SIGTERM or not callable(self._previous):
            raise SystemExit(128 + self._number)

    def __exit__(self, *_: object) -> None:
        if self._previous != signal.SIG_IGN:
            signal.signal(self._number, self._previous)
        if self.has_come:
            self.deliver()
