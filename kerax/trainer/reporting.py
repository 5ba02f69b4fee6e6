"""A Trainer's figures in Weights & Biases."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.logs import is_first_process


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
