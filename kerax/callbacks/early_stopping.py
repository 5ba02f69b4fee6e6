"""Stopping when a figure no longer improves, or is no longer a number."""

import math
from typing import Any

import numpy as np

from kerax.callbacks.averages import SwapEMAWeights
from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.logs import say
from kerax.callbacks.monitor import _Monitoring
from kerax.callbacks.runs import run_of
from kerax.support import errors


class EarlyStopping(_Monitoring):
    """Ends `fit` after `patience` epochs in which `monitor` has not improved by `min_delta`.

    Args:
        verbose: Whether to say when it stops.
        mode: "min" or "max" for which way is better. "auto" tells from the name.
        baseline: A value that an improvement must beat too, to renew the patience.
        restore_best_weights: Whether `fit` ends on the weights of the best epoch.
        start_from_epoch: The epochs before this one are not looked at.

    >>> model = kerax.Sequential([kerax.layers.Dense(1)])
    >>> model.compile(kerax.optimizers.SGD(0.0), "mse")
    >>> stop = kerax.callbacks.EarlyStopping("loss", min_delta=0.01, patience=2)
    >>> model.fit(np.eye(2), np.ones(2), epochs=9, callbacks=[stop], verbose=0).epoch
    [0, 1, 2]
    """

    _remembered = ("best", "best_epoch", "best_weights", "wait", "stopped_epoch")

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: float = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.patience = errors.in_range("patience", patience, 0)
        self.verbose, self.baseline = verbose, baseline
        self.restore_best_weights = restore_best_weights
        self.start_from_epoch = errors.whole_number("start_from_epoch", start_from_epoch, 0)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.best = None
        self.wait = self.stopped_epoch = self.best_epoch = 0
        self.best_weights: list[Any] | None = None

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if self.stopped_epoch and self.wait >= self.patience:
            self.model.stop_training = True

    def on_train_begin(self, logs: Logs = None) -> None:
        self._start_afresh()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        value = self.get_monitor_value(logs)
        if value is None or epoch < self.start_from_epoch:
            return
        self.wait += 1
        if self._improves(value):
            self.best_epoch = epoch
            if self.restore_best_weights:
                self.best_weights = self._monitored_weights()
            if self._beats(value, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience and epoch > 0:
            self.stopped_epoch = epoch
            self.model.stop_training = True

    def _monitored_weights(self) -> list[Any]:
        run = run_of(self.model)
        for callback in run.listeners if run and self.monitor.startswith("val_") else ():
            if isinstance(callback, SwapEMAWeights):
                return callback._validated_weights()
        return self.model.get_weights()

    def on_train_end(self, logs: Logs = None) -> None:
        if self.verbose and self.stopped_epoch:
            say(f"Stopped early after epoch {self.stopped_epoch + 1}.")
        if self.best_weights is not None:
            self.model.set_weights(self.best_weights)
            if self.verbose:
                say(f"Went back to the weights of epoch {self.best_epoch + 1}, the best.")


class RestoreBestWeights(EarlyStopping):
    """Lets `fit` run all its epochs, and then end on the weights of the best one by `monitor`.

    `verbose`, `mode` and `start_from_epoch` are as for `EarlyStopping`.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        verbose: int = 0,
        mode: str = "auto",
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(monitor, 0, math.inf, verbose, mode, None, True, start_from_epoch)


class TerminateOnNaN(Callback):
    """Ends `fit` once the loss is NaN or infinite, or with `raise_error` raises RuntimeError."""

    _handles_nan = True

    def __init__(self, raise_error: bool = False) -> None:
        self.raise_error = raise_error

    def on_batch_end(self, batch: int, logs: Logs = None) -> None:
        loss = (logs or {}).get("loss", 0.0)
        if not np.isfinite(loss).all():
            message = f"The loss is {loss} after step {batch + 1}, so training ends."
            if self.raise_error:
                raise RuntimeError(message)
            say(message)
            self.model.stop_training = True
