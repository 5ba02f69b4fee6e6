"""Ending the trials of an Optuna study that do not promise much."""

import contextlib
from typing import Protocol

from kerax.callbacks.callback import Logs
from kerax.callbacks.monitor import _Monitoring
from kerax.callbacks.runs import run_of
from kerax.support import errors


class Trial(Protocol):
    def report(self, value: float, step: int) -> None: ...
    def should_prune(self) -> bool: ...


class OptunaPruning(_Monitoring):
    """Reports `monitor` to an Optuna `trial`, and has `fit` raise `TrialPruned` if that says so.

    The pruner is asked every `interval` epochs. Other callbacks see the run end as usual. A figure
    that improves against the study's direction, as `mode` or its name tells, is reported negated.
    """

    def __init__(
        self, trial: Trial, monitor: str = "val_loss", interval: int = 1, mode: str = "auto"
    ) -> None:
        super().__init__(monitor, mode)
        if not hasattr(trial, "should_prune"):
            raise TypeError(f"trial must be the Trial that Optuna passes in, got {trial!r}.")
        self._optuna = errors.import_extra("optuna", "optuna")
        # A trial that repeats fixed parameters has no study.
        self._study = getattr(trial, "study", None)
        if self._study and len(self._study.directions) > 1:
            raise ValueError(
                f"trial is of a study with {len(self._study.directions)} objectives, which Optuna "
                "cannot prune. Leave this callback out."
            )
        self.trial, self.interval = trial, errors.whole_number("interval", interval)
        self._pruned_after = 0
        self._has_ended = False

    def on_train_begin(self, logs: Logs = None) -> None:
        self._pruned_after, self._has_ended = 0, False

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if (epoch + 1) % self.interval or (value := self.get_monitor_value(logs)) is None:
            return
        self.trial.report(-value if self._opposes_the_study() else value, epoch)
        if self.trial.should_prune():
            self._pruned_after, self.model.stop_training = epoch + 1, True

    def _opposes_the_study(self) -> bool:
        # Thresholds are in the figure's own terms.
        if self._study and not isinstance(self._study.pruner, self._optuna.pruners.ThresholdPruner):
            with contextlib.suppress(ValueError):  # The name does not tell, so the study does.
                return not self._study.direction.name.lower().startswith(self._direction())
        return False

    def on_train_end(self, logs: Logs = None) -> None:
        self._has_ended = True
        if not run_of(self.model):
            self._close()

    def _close(self) -> None:
        if self._has_ended and self._pruned_after:
            self._has_ended = False
            raise self._optuna.TrialPruned(f"Pruned after epoch {self._pruned_after}.")
