"""Saving the model while it trains."""

import os
import string
import weakref
from collections.abc import Callable
from typing import Any

from kerax.callbacks import best_files
from kerax.callbacks.callback import Logs
from kerax.callbacks.interval import _BatchCounting, batches_between
from kerax.callbacks.logs import is_first_process, say
from kerax.callbacks.monitor import _Monitoring
from kerax.saving import api
from kerax.support import errors, files


class _Saving(_Monitoring, _BatchCounting):
    """Decides when to save. A subclass says how, in `_write`."""

    _remembered: tuple[str, ...] = ("best", "epochs_since_last_save", "_batches_seen")
    period = 1

    def __init__(
        self,
        monitor: str,
        verbose: int,
        save_best_only: bool,
        mode: str,
        save_freq: int | str,
        initial_value_threshold: float | None,
    ) -> None:
        super().__init__(monitor, mode)
        self.verbose, self.save_best_only, self.save_freq = verbose, save_best_only, save_freq
        self.best = self.initial_value_threshold = initial_value_threshold
        self._every = batches_between("save_freq", save_freq)
        self.epochs_since_last_save = self._epoch = 0
        self._last_model: Callable[[], object] | None = None

    def _forget_model(self) -> None:
        self.best, self.epochs_since_last_save = self.initial_value_threshold, 0

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        if self._last_model and self._last_model() is not self.model:
            self._forget_model()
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

    def _save(self, logs: dict[str, object], epoch: int) -> None:
        best, value, news = self.best, None, ""
        if self.save_best_only:
            value = self.get_monitor_value(logs)
            if value is None:
                # With nothing to rank by, the latest model is better than none.
                if best is not None or self._awaits_validation(logs):
                    return
            elif self._beats(value, best):
                best, news = value, f" {self.monitor} is {value:.5g}, the best so far."
            elif not self._is_runner_up(logs, epoch, value):
                if self.verbose:
                    say(f"Not saved: {self.monitor} is {value:.5g}, and no better than before.")
                return
        path = self._write(logs, epoch, value)
        self.best = best
        if self.verbose:
            say(f"Saved epoch {epoch + 1} to {path}.{news}")

    def _is_runner_up(self, logs: dict[str, object], epoch: int, value: float) -> bool:
        return False

    def _write(self, logs: dict[str, object], epoch: int, value: float | None) -> str:
        """Saves a model whose figure is `value`, and returns where."""
        raise NotImplementedError


class ModelCheckpoint(_Saving):
    """Saves the model or its weights every `period` epochs, or every `save_freq` batches.

    Args:
        filepath: A path or URL. It may hold `{epoch}`, `{batch}` and logged names, as in
            "{epoch}-{loss:.2f}.keras".
        monitor: The logged figure that `save_best_only` and `keep_best` rank by.
        verbose: 1 prints a line whenever a save is made or passed over.
        save_best_only: Saves only when `monitor` is the best so far. The best value is kept from
            one `fit` to the next of the same model.
        save_weights_only: Calls `save_weights` in place of `save`.
        mode: Whether "min" or "max" is best. "auto" tells from `monitor`.
        save_freq: "epoch", or a number of batches.
        initial_value_threshold: The value that a save must beat, where they are ranked.
        period: The number of epochs between saves.
        keep_best: Keeps this many of the best saves, and deletes those of its own that they beat.
    """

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
        keep_best: int | None = None,
    ) -> None:
        is_ranked = save_best_only or keep_best is not None
        super().__init__(monitor, verbose, is_ranked, mode, save_freq, initial_value_threshold)
        api.require_suffix(filepath, save_weights_only)
        self.filepath, self.save_weights_only = os.fspath(filepath), save_weights_only
        if self.filepath.startswith("file://"):
            # `Path.as_uri` escapes the braces.
            self.filepath = str(files.as_place("filepath", filepath))
        self.period = errors.whole_number("period", period)
        if self._every and period != 1:
            raise ValueError(
                f"period={period} counts epochs and save_freq={save_freq} counts batches. Pass "
                "only one of them."
            )
        self.keep_best = 0 if keep_best is None else errors.whole_number("keep_best", keep_best)
        if self.keep_best > 1 and not any(p[1] for p in string.Formatter().parse(self.filepath)):
            raise ValueError(
                f"keep_best={keep_best} needs a name for each file, but filepath='{filepath}' is "
                "always the same. Put {epoch} in it."
            )
        # The value, path and files of each save that `keep_best` keeps, the best first.
        self._kept: list[tuple[float, str, best_files.Written]] = []

    @property
    def best_paths(self) -> list[str]:
        """The saves that `keep_best` has kept, the best first."""
        return [path for _, path, _ in self._kept]

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | ({"kept": self._kept} if self._kept else {})

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._kept = list(state.get("kept", ()))

    def _forget_model(self) -> None:
        super()._forget_model()
        self._kept = []

    def _path_for(self, logs: dict[str, object], epoch: int) -> str:
        fields = {**logs, "epoch": epoch + 1}
        try:
            return self.filepath.format(**fields)
        except (KeyError, IndexError, ValueError, TypeError) as error:
            raise ValueError(
                f"filepath='{self.filepath}' cannot be filled in: {error!r}. Between braces it "
                f"may name {', '.join(fields)}."
            ) from None

    def _is_runner_up(self, logs: dict[str, object], epoch: int, value: float) -> bool:
        if not self.keep_best:
            return False
        path = self._path_for(logs, epoch)
        # It must beat the last place, and any save whose file it would take.
        rivals = [
            v for i, (v, p, _) in enumerate(self._kept, 1) if i == self.keep_best or p == path
        ]
        return all(self._beats(value, rival) for rival in (self.initial_value_threshold, *rivals))

    def _write(self, logs: dict[str, object], epoch: int, value: float | None) -> str:
        path = self._path_for(logs, epoch)
        save = self.model.save_weights if self.save_weights_only else self.model.save
        if not self.keep_best or value is None:
            save(path)
            return path
        with best_files.recording(path, not self.save_weights_only) as written:
            save(path)
        ranked = [each for each in self._kept if each[1] != path]
        ranked.insert(sum(not self._beats(value, v) for v, _, _ in ranked), (value, path, written))
        self._kept = ranked[: self.keep_best]
        for _, beaten, its_files in ranked[self.keep_best :] if is_first_process() else ():
            best_files.remove(beaten, its_files)
        return path
