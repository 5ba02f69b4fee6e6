"""Saving the model in the background, as numbered checkpoints."""

import contextlib
import os

from kerax.callbacks.callback import Logs
from kerax.callbacks.logs import pop_step
from kerax.callbacks.model_checkpoint import _Saving
from kerax.checkpoints import models
from kerax.checkpoints.folder import Checkpoints
from kerax.support import errors, files


class OrbaxCheckpoint(_Saving):
    """Saves the model with Orbax. `load_model` and `load_weights` take the folder, or one step's.

    Args:
        directory: A folder or URL. Checkpoints are numbered by epoch, from 0, or by the
            optimizer's steps, and always above those that it holds already.
        monitor: The logged figure that `save_best_only` ranks by.
        verbose: 1 prints a line whenever a save is made or passed over.
        save_best_only: Saves only when `monitor` is the best so far.
        mode: Whether "min" or "max" is best. "auto" tells from `monitor`.
        save_freq: "epoch", or a number of batches.
        initial_value_threshold: The value that the first save must beat, with `save_best_only`.
        max_to_keep: How many of the latest to keep, or None for all.
        save_on_background: Whether training goes on while a checkpoint is written.
        save_weights_only: Leaves out the structure and the optimizer.
    """

    _remembered = (*_Saving._remembered, "_offset", "_latest")

    def __init__(
        self,
        directory: files.PathLike,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        mode: str = "auto",
        save_freq: int | str = "epoch",
        initial_value_threshold: float | None = None,
        max_to_keep: int | None = 1,
        save_on_background: bool = True,
        save_weights_only: bool = False,
    ) -> None:
        super().__init__(monitor, verbose, save_best_only, mode, save_freq, initial_value_threshold)
        if max_to_keep is not None:
            max_to_keep = errors.whole_number("max_to_keep", max_to_keep)
        self._folder = Checkpoints("directory", directory, max_to_keep)
        self.directory, self.max_to_keep = os.fspath(directory), max_to_keep
        self.save_on_background, self.save_weights_only = save_on_background, save_weights_only
        self._claim = contextlib.ExitStack()
        # What lifts this run's numbers above an earlier run's, known from the first save on.
        self._offset: int | None = None
        self._latest = -1

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self._close()
        self._claim.enter_context(self._folder.claimed())
        if (latest := self._folder.latest()) and (maker := latest.entry("loop")) != models.MAKER:
            raise ValueError(
                f"directory='{self.directory}' holds checkpoints that {maker} resumes from. Give "
                "OrbaxCheckpoint a folder of its own."
            )
        self._offset, self._latest = None, -1

    def _write(self, logs: dict[str, object], epoch: int, value: float | None) -> str:
        number = pop_step(dict(logs), epoch)
        if self._every:
            optimizer = self.model.optimizer
            # A model whose own step has other optimizers may never use this one.
            number = max(self._batches_seen, int(optimizer.iterations) if optimizer else 0)
        if self._offset is None:
            self._offset = max(0, max(self._folder.paths(), default=-1) + 1 - number)
        # An optimizer that accumulates or skips steps may not have moved since the last save.
        self._latest = max(number + self._offset, self._latest + 1)
        path = self._folder.save(self._latest, *models.capture(self.model, self.save_weights_only))
        if not self.save_on_background:
            self.wait_until_finished()
        return str(path)

    def wait_until_finished(self) -> None:
        """Returns when the latest checkpoint is on disk, and raises what went wrong with it."""
        self._folder.wait()

    def on_train_end(self, logs: Logs = None) -> None:
        self._close()

    def _close(self) -> None:
        with self._claim:
            self.wait_until_finished()
