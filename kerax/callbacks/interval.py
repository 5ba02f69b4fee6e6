"""Acting every so many batches while steps stay fused."""

import sys

from kerax.callbacks.callback import Callback, Logs
from kerax.support import errors


def batches_between(argument: str, value: int | str) -> int | None:
    """A number of batches, or None for "epoch"."""
    if isinstance(value, str):
        if value != "epoch":
            raise ValueError(f"{argument} must be 'epoch' or a number of batches, got {value!r}.")
        return None
    return errors.whole_number(argument, value)


class _BatchCounting(Callback):
    """Counts training batches across epochs, and ends a dispatch at each multiple of `_every`."""

    _every: int | None = None
    _batches_seen = 0
    _dispatch_start: int | None = None

    def on_train_begin(self, logs: Logs = None) -> None:
        self._batches_seen = 0

    def _steps_until_due(self, mode: str, batch: int) -> int:
        if mode != "train":
            return sys.maxsize
        self._dispatch_start = batch
        return self._every - self._batches_seen % self._every if self._every else sys.maxsize

    def _is_due_after(self, batch: int) -> bool:
        first, self._dispatch_start = self._dispatch_start, None
        self._batches_seen += 1 if first is None else batch + 1 - first
        return self._every is not None and self._batches_seen % self._every == 0
