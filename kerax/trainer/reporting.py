"""A Trainer's figures on the screen and in Weights & Biases."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.logs import is_first_process
from kerax.callbacks.progbar import Progbar


class Progress(Callback):
    """One bar for the whole run, which leaves a line behind each time the figures are logged."""

    _bar: Any = None

    def start(self, step: int, total: int | None) -> None:
        if self._bar and (self._bar.target, self._bar._current) == (total, step):
            return
        verbose = self.params["verbose"]
        self._bar = Progbar(
            total, verbose=2 if verbose and total is None else verbose, interval=0.1
        )
        self._bar._resumed_at = step

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._bar._show(batch + 1, logs or {}, final=False)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        figures = dict(logs or {})
        step = figures.pop("step")
        self._bar._show(step, figures, final=True, goes_on=step != self._bar.target)

    def on_train_end(self, logs: Logs = None) -> None:
        self._bar = None


class WeightsAndBiases(Callback):
    def __init__(self, run: Any, elapsed: Callable[[], float]) -> None:
        if not callable(getattr(run, "log", None)):
            raise TypeError(f"wandb must be the wandb module or a run, got {run!r}.")
        if is_first_process() and getattr(run, "__name__", "") == "wandb" and run.run is None:
            raise ValueError("wandb has no run to log to. Call wandb.init() first.")
        self._run, self._elapsed = run, elapsed

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        figures = {name: np.asarray(value).tolist() for name, value in (logs or {}).items()}
        if is_first_process():
            step = figures.pop("step")
            self._run.log(figures | {"elapsed": self._elapsed()}, step=step, commit=True)
