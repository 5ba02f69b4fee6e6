"""The record that `fit` returns."""

from typing import Any

from kerax.callbacks.callback import Callback, Logs


class History(Callback):
    """`history` maps each logged name to its value in each epoch, and `epoch` numbers these."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: list[int] = []

    def on_train_begin(self, logs: Logs = None) -> None:
        self.model.history = self

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)
