"""Stopping when a figure no longer improves."""

from typing import Any

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.monitor import Monitor
from kerax.core import errors


class EarlyStopping(Callback):
    """Ends `fit` after `patience` epochs in which `monitor` has not improved by `min_delta`."""

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        self.monitor, self.min_delta, self.mode = monitor, min_delta, mode
        self.patience = errors.whole_number("patience", patience, 0)
        self.verbose, self.baseline = verbose, baseline
        self.restore_best_weights = restore_best_weights
        self.start_from_epoch = errors.whole_number("start_from_epoch", start_from_epoch, 0)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._monitor = Monitor(self.monitor, self.mode, self.min_delta)
        self.wait = self.stopped_epoch = self.best_epoch = 0
        self.best_weights: list[Any] | None = None

    @property
    def best(self) -> float | None:
        """The best value so far."""
        return self._monitor.best

    def on_train_begin(self, logs: Logs = None) -> None:
        self._start_afresh()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        value = self._monitor.read(logs, self.model)
        if value is None or epoch < self.start_from_epoch:
            return
        self.wait += 1
        if self._monitor.improves(value):
            self.best_epoch = epoch
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
            if self._monitor.beats(value, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience and epoch > 0:
            self.stopped_epoch = epoch
            self.model.stop_training = True

    def on_train_end(self, logs: Logs = None) -> None:
        if self.verbose and self.stopped_epoch:
            print(f"Stopped early after epoch {self.stopped_epoch + 1}.")
        if self.best_weights is not None:
            self.model.set_weights(self.best_weights)
            if self.verbose:
                print(f"Went back to the weights of epoch {self.best_epoch + 1}, the best.")
