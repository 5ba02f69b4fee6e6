"""Changing the learning rate between epochs, which compiles nothing."""

import inspect
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.logs import say
from kerax.callbacks.monitor import _Monitoring
from kerax.callbacks.runs import run_of
from kerax.support import errors


def _rate_of(model: Any) -> float:
    if model.optimizer is None:
        raise ValueError(
            f"Model '{model.name}' has no optimizer whose learning rate could change. Pass "
            "optimizer= to compile."
        )
    run: Any = run_of(model)
    if run and not model.optimizer.built and not hasattr(model.optimizer, "learning_rate"):
        # Some optimizers have a rate only once they know the weights.
        run.step_variables()
    return float(model.optimizer.learning_rate)


class LearningRateScheduler(Callback):
    """Before each epoch, sets the rate to `schedule(epoch, rate)` or `schedule(epoch)`.

    With `verbose` it prints each rate.
    """

    def __init__(self, schedule: Callable[..., Any], verbose: int = 0) -> None:
        if not callable(schedule):
            raise TypeError(f"schedule must be a function of (epoch, rate), got {schedule!r}.")
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        arguments: tuple[Any, ...] = epoch, _rate_of(self.model)
        try:
            inspect.signature(self.schedule).bind(*arguments)
        except TypeError:
            arguments = (epoch,)
        rate = self.schedule(*arguments)
        if not isinstance(rate, numbers.Real) and getattr(rate, "shape", None) != ():
            raise ValueError(f"schedule must return a number, got {rate!r} for epoch {epoch}.")
        self.model.optimizer.learning_rate = rate
        if self.verbose:
            say(f"The learning rate of epoch {epoch + 1} is {float(rate):.6g}.")

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if logs is not None:
            logs["learning_rate"] = _rate_of(self.model)


class ReduceLROnPlateau(_Monitoring):
    """Multiplies the rate by `factor` after `patience` epochs in which `monitor` has not improved.

    It then rests for `cooldown` epochs, and never goes below `min_lr`. `mode`, `min_delta` and
    `verbose` are as for `EarlyStopping`.
    """

    _remembered = ("best", "wait", "cooldown_counter")

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        if errors.in_range("factor", factor, 0) >= 1:
            raise ValueError(f"factor must be below 1 to lower the rate, got {factor}.")
        self.factor, self.verbose = factor, verbose
        self.patience = errors.in_range("patience", patience, 0)
        self.cooldown = errors.whole_number("cooldown", cooldown, 0)
        self.min_lr = errors.in_range("min_lr", min_lr, 0)
        self.wait = self.cooldown_counter = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        self.best, self.wait, self.cooldown_counter = None, 0, 0

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        rate = logs["learning_rate"] = _rate_of(self.model)
        value = self.get_monitor_value(logs)
        if value is None:
            return
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self._improves(value) or self.cooldown_counter:
            self.wait = 0
            return
        self.wait += 1
        # The rate is held in float32, where it may lie just above a min_lr that it has reached.
        if self.wait >= self.patience and rate > max(self.min_lr, float(np.float32(self.min_lr))):
            self.model.optimizer.learning_rate = lowered = max(rate * self.factor, self.min_lr)
            self.wait, self.cooldown_counter = 0, self.cooldown
            if self.verbose:
                say(f"{self.monitor} has stalled, so the learning rate falls to {lowered:.6g}.")
