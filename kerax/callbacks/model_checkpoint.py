"""Saving the model while it trains."""

import os
import weakref
from collections.abc import Callable
from typing import Any

from kerax.callbacks.callback import Logs
from kerax.callbacks.interval import _BatchCounting, batches_between
from kerax.callbacks.logs import say
from kerax.callbacks.monitor import _Monitoring
from kerax.saving import api
from kerax.support import errors, files


class ModelCheckpoint(_Monitoring, _BatchCounting):
    """Saves the model or its weights every `period` epochs, or every `save_freq` batches.

    Args:
        filepath: A path or URL. It may hold `{epoch}`, `{batch}` and logged names, as in
            "{epoch}-{loss:.2f}.keras".
        monitor: The logged figure that `save_best_only` ranks by.
        verbose: 1 prints a line whenever a save is made or passed over.
        save_best_only: Saves only when `monitor` is the best so far. The best value is kept from
            one `fit` to the next of the same model.
        save_weights_only: Calls `save_weights` in place of `save`.
        mode: Whether "min" or "max" is best. "auto" tells from `monitor`.
        save_freq: "epoch", or a number of batches.
        initial_value_threshold: The value that the first save must beat, with `save_best_only`.
        period: The number of epochs between saves.
    """

    _remembered = ("best", "epochs_since_last_save", "_batches_seen")

    def __init__(
        self,
        filepath: files.PathLike,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: int | str = "epoch",
        initial_value_threshold: float | None = None,
        *,
        period: int = 1,
    ) -> None:
        super().__init__(monitor, mode)
        api.require_suffix(filepath, save_weights_only)
        self.filepath, self.verbose, self.save_freq = os.fspath(filepath), verbose, save_freq
        if self.filepath.startswith("file://"):
            # `Path.as_uri` escapes the braces.
            self.filepath = str(files.as_place("filepath", filepath))
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only
        self.best = self.initial_value_threshold = initial_value_threshold
        self._every = batches_between("save_freq", save_freq)
        self.period = errors.whole_number("period", period)
        if self._every and period != 1:
            raise ValueError(
                f"period={period} counts epochs and save_freq={save_freq} counts batches. Pass "
                "only one of them."
            )
        self.epochs_since_last_save = self._epoch = 0
        self._last_model: Callable[[], object] | None = None

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        if self._last_model and self._last_model() is not self.model:
            self.best, self.epochs_since_last_save = self.initial_value_threshold, 0
        self._last_model = weakref.ref(self.model)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if self._is_due_after(batch):
            self._save({"batch": batch + 1, **(logs or {})}, self._epoch)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.epochs_since_last_save += 1
        if not self._every and self.epochs_since_last_save >= self.period:
            self.epochs_since_last_save = 0
            self._save(logs or {}, epoch)

    def _save(self, logs: dict[str, Any], epoch: int) -> None:
        best, news = self.best, ""
        if self.save_best_only:
            value = self.get_monitor_value(logs)
            if value is None:
                # With nothing to rank by, the latest model is better than none.
                if best is not None or self._awaits_validation(logs):
                    return
            elif self._beats(value, best):
                best, news = value, f" {self.monitor} is {value:.5g}, the best so far."
            else:
                if self.verbose:
                    say(f"Not saved: {self.monitor} is {value:.5g}, and no better than before.")
                return
        fields = {**logs, "epoch": epoch + 1}
        try:
            path = self.filepath.format(**fields)
        except (KeyError, IndexError, ValueError, TypeError) as error:
            raise ValueError(
                f"filepath='{self.filepath}' cannot be filled in: {error!r}. Between braces it "
                f"may name {', '.join(fields)}."
            ) from None
        (self.model.save_weights if self.save_weights_only else self.model.save)(path)
        self.best = best
        if self.verbose:
            say(f"Saved epoch {epoch + 1} to {path}.{news}")
