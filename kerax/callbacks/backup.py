"""Carrying on exactly where a run was cut off."""

import contextlib
import os
import signal
import sys

import jax

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.interval import batches_between
from kerax.callbacks.signals import HeldSignal
from kerax.checkpoints import contents
from kerax.checkpoints.folder import Checkpoints
from kerax.checkpoints.format import Stored
from kerax.support import errors, files

# Several processes must agree that SIGTERM has come, which is too slow to ask at each step.
_STEPS_BETWEEN_POLLS = 64


class BackupAndRestore(Callback):
    """Backs the run up after each epoch or every `save_freq` batches, and on SIGTERM.

    The same script, started again, goes on from the latest backup and ends on the weights of an
    unbroken run. `double_checkpoint` keeps the backup before it too, in case of damage, and
    `delete_checkpoint` removes them when `fit` ends.
    """

    _runs_last = True

    def __init__(
        self,
        backup_dir: files.PathLike,
        save_freq: int | str = "epoch",
        double_checkpoint: bool = True,
        delete_checkpoint: bool = True,
    ) -> None:
        self._checkpoints = Checkpoints("backup_dir", backup_dir, 2 if double_checkpoint else 1)
        self.backup_dir, self.save_freq = os.fspath(backup_dir), save_freq
        self.double_checkpoint, self.delete_checkpoint = double_checkpoint, delete_checkpoint
        self._every = batches_between("save_freq", save_freq)
        self._running = contextlib.ExitStack()
        self._stopped_mid_epoch = self._has_cleared = self._stands_by = False

    def on_train_begin(self, logs: Logs = None) -> None:
        fit = self.model._fit
        if fit is None:
            raise RuntimeError(
                "BackupAndRestore cannot know the position of a loop of your own. Use fit, or "
                "kerax.Trainer with checkpoint_dir."
            )
        self._running.callback(self._tidy_up)
        self._running.enter_context(self._checkpoints.claimed())
        self._stands_by = False
        if (stored := self._checkpoints.latest()) and self._is_to_resume(stored):
            fit.callbacks.set_state(contents.restore(fit, stored)["callbacks"])
            fit.bookmark.seek(fit.executor.capacity_of)
        self._stopped_mid_epoch = False
        self._termination = self._running.enter_context(HeldSignal(signal.SIGTERM))
        self._running.callback(self._checkpoints.wait)

    def _is_to_resume(self, stored: Stored) -> bool:
        """A script may have several fits, each with its own data or rate, in one folder."""
        fit = self.model._fit
        contents.require_same_model(fit, stored)
        if not (error := contents.other_run_error(fit, stored)):
            return True
        position = stored.entry("epoch"), stored.entry("step")
        self._stands_by = position > (fit.epochs, 0)
        if self._stands_by:
            errors.warn(
                f"The checkpoint '{stored.name}' is of a later fit, and is kept for it. This one "
                "trains from its start, with no backups. Give each fit a folder of its own."
            )
        elif position > (fit.epoch, 0):
            raise error
        return False

    def _steps_until_due(self, mode: str, batch: int) -> int:
        periods = [self._every, jax.process_count() > 1 and _STEPS_BETWEEN_POLLS]
        dues = (n - self.model._fit.feed.taken % n for n in periods if n and mode == "train")
        return min(dues, default=sys.maxsize)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        taken = self.model._fit.feed.taken
        self._stopped_mid_epoch = bool(self.model.stop_training)
        is_due = self._every is not None and taken % self._every == 0
        self._back_up(is_due, jax.process_count() == 1 or taken % _STEPS_BETWEEN_POLLS == 0)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        # An epoch that was cut short is resumed from where it stopped, not from its end.
        if not self._stopped_mid_epoch:
            is_last = self.model._fit.epoch == self.model._fit.epochs
            self._back_up(self._every is None, polls=True, is_last=is_last)

    def _back_up(self, is_due: bool, polls: bool, is_last: bool = False) -> None:
        fit = self.model._fit
        if is_last or self.model.stop_training:
            is_due = not self.delete_checkpoint
        must_exit = polls and self._termination.has_come_anywhere()
        if (is_due or must_exit) and not self._stands_by:
            captured = contents.capture(fit, fit.callbacks.get_state())
            self._checkpoints.save(fit.feed.taken, *captured, range(fit.feed.taken, sys.maxsize))
        if must_exit:
            self._checkpoints.wait()
            self._termination.deliver()

    def on_train_end(self, logs: Logs = None) -> None:
        fit = self.model._fit
        # A backup from beyond the last epoch belongs to a later fit of the same script.
        is_ours = (fit.epoch, fit.step) <= (fit.epochs, 0) and not self._stands_by
        if self.delete_checkpoint and is_ours:
            self._checkpoints.clear()
            self._has_cleared = True

    def _tidy_up(self) -> None:
        if self._has_cleared and jax.process_index() == 0:
            self._checkpoints.remove_if_empty()
        self._has_cleared = False

    def _close(self) -> None:
        self._running.close()
