"""Carrying on exactly where a run was cut off."""

import os

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.interval import batches_between
from kerax.callbacks.runs import BackupPlan, run_of
from kerax.checkpoints.folder import Checkpoints
from kerax.support import files


class BackupAndRestore(Callback):
    """Backs the run up in `backup_dir`, after each epoch or `save_freq` batches, and on SIGTERM.

    The same script, started again, goes on from the latest backup and ends on the weights of an
    unbroken run. `double_checkpoint` keeps the backup before it too, in case of damage, and
    `delete_checkpoint` removes them when `fit` ends.
    """

    def __init__(
        self,
        backup_dir: files.PathLike,
        save_freq: int | str = "epoch",
        double_checkpoint: bool = True,
        delete_checkpoint: bool = True,
    ) -> None:
        folder = Checkpoints("backup_dir", backup_dir, 2 if double_checkpoint else 1)
        self.backup_dir, self.save_freq = os.fspath(backup_dir), save_freq
        self.double_checkpoint, self.delete_checkpoint = double_checkpoint, delete_checkpoint
        self._folder, self._every = folder, batches_between("save_freq", save_freq)

    def on_train_begin(self, logs: Logs = None) -> None:
        if (run := run_of(self.model)) is None:
            raise RuntimeError(
                "BackupAndRestore cannot know the position of a loop of your own. Use fit, or "
                "kerax.Trainer with checkpoint_dir."
            )
        run.backup_plans.append(BackupPlan(self._folder, self._every, self.delete_checkpoint))
