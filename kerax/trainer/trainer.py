"""`Trainer`: the loop of `fit`, counted in steps."""

from __future__ import annotations

import collections
import contextlib
import numbers
import signal
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kerax.callbacks import CallbackList, History
from kerax.callbacks.logs import say, to_host
from kerax.callbacks.signals import HeldSignal
from kerax.checkpoints import contents, folder
from kerax.core import seeds
from kerax.data import tf_pipelines
from kerax.distribution import DataParallel
from kerax.engine import fitting
from kerax.engine.loop import Steps
from kerax.models import Model
from kerax.support import errors, files
from kerax.trainer import setup
from kerax.trainer.checkpoint import Checkpoint
from kerax.trainer.reporting import Progress, WeightsAndBiases
from kerax.trainer.run import Run

_VALIDATION_STEPS_AVERAGED = 100


class Trainer:
    """Trains a compiled model step by step, going on from the latest checkpoint if `resume`.

    `data` is anything that `fit` takes, with arrays as one tuple, and starts again when it ends.
    Figures are means since they were last logged, and callbacks see that stretch as an epoch.
    Validation runs at each checkpoint unless `validate_every` is given.
    """

    @errors.entry_point
    def __init__(
        self,
        model: Model,
        data: Any,
        validation_data: Any = None,
        checkpoint_dir: files.PathLike | None = None,
        checkpoint_every: int = 1000,
        validate_every: int | None = None,
        log_every: int = 100,
        callbacks: Any = (),
        resume: bool = True,
        verbose: int | str = "auto",
        *,
        batch_size: int | None = None,
        shuffle: bool = True,
        validation_steps: int | None = None,
        keep_checkpoints: int | None = 5,
        input_sample: Any = None,
        seed: int | None = None,
        devices: Sequence[Any] | None = None,
        wandb: Any = None,
    ) -> None:
        setup.require_compiled(model)
        errors.one_of("resume", resume, (True, False))
        if validate_every is not None and validation_data is None:
            raise ValueError(f"validate_every={validate_every} needs validation_data. Pass some.")
        self.model = model
        self._checkpoint_every = errors.whole_number("checkpoint_every", checkpoint_every)
        self._log_every = errors.whole_number("log_every", log_every)
        every = checkpoint_every if validate_every is None else validate_every
        self._validate_every = errors.whole_number("validate_every", every)
        if keep_checkpoints is not None:
            keep_checkpoints = errors.whole_number("keep_checkpoints", keep_checkpoints)
        self._folder = None
        if checkpoint_dir is not None:
            self._folder = folder.Checkpoints("checkpoint_dir", checkpoint_dir, keep_checkpoints)
        self._hooks: list[tuple[int, Callable[[Trainer], Any]]] = []
        self._validations: collections.deque[Any] = collections.deque(
            maxlen=_VALIDATION_STEPS_AVERAGED
        )
        self._attended = self._saved = 0
        # Checkpoints from this step on are those of a run that this one replaces.
        self._replaces_from = 0
        self._refusal: ValueError | None = None

        self._progress = Progress()
        extra = [] if wandb is None else [WeightsAndBiases(wandb, lambda: self.elapsed)]
        listeners = setup.listeners(model, [callbacks, extra, self._progress], verbose)
        self.history = next(each for each in listeners.callbacks if isinstance(each, History))
        distribution = None if devices is None else DataParallel(devices=devices)
        with distribution.scope() if distribution else contextlib.nullcontext():
            tf_pipelines.require_disjoint(data, validation_data)
            feed = setup.training_feed(model, data, batch_size, shuffle)
            validation = setup.validation(model, validation_data, batch_size, validation_steps)
            self._fit = fit = setup.endless_fit(model, feed, validation, listeners)
        self._run = Run(fit, distribution)
        for each in fit._feeds():
            weakref.finalize(self, each.close)
        if seed is not None:
            setup.reseed(model, seed)
            feed.source.seed = seeds.draw_seed()
        with self._run.entered():
            fit.step_variables() if input_sample is None else model(input_sample)
            if stored := self._folder and self._folder.latest():
                if resume:
                    self._restore(stored)
                    # Its weights may be looked at, but not trained on as if they were this run's.
                    self._refusal = contents.other_run_error(fit, stored)
                else:
                    contents.require_same_model(fit, stored)

    @property
    def step(self) -> int:
        """How many training steps have been taken."""
        return self._run.step

    @property
    def elapsed(self) -> float:
        """The seconds spent in this run, before any restart too."""
        return self._run.elapsed

    @property
    def logs(self) -> dict[str, Any]:
        """The running means of training, with those of validation under `val_` names."""
        logs = self._fit.running_logs() if self._fit.is_mid_epoch else dict(self._fit.logs)
        logs.pop("step", None)
        for name in self._validations[-1] if self._validations else ():
            logs[name] = to_host(np.mean([each[name] for each in self._validations], axis=0))
        return logs

    @property
    def saved_steps(self) -> list[int]:
        """The steps that `checkpoint_dir` holds, with the latest last."""
        return sorted(self._folder.paths()) if self._folder else []

    def every(self, n_steps: int, function: Callable[[Trainer], Any]) -> None:
        """Calls `function(trainer)` after every `n_steps` steps, with the model as it is then."""
        if not callable(function):
            raise TypeError(f"function must be a function of the trainer, got {function!r}.")
        self._hooks.append((errors.whole_number("n_steps", n_steps), function))

    def fit(self, total_steps: int) -> History:
        """Trains until `step` is `total_steps`, validates, saves, and returns the History."""
        total = errors.whole_number("total_steps", total_steps, 0)
        self._train_to(total, total)
        return self.history

    def run(self, n_steps: int) -> Iterator[Checkpoint]:
        """Like `fit`, but yields at each checkpoint and at the end. `n_steps` is the total."""
        return self._checkpoints_until(errors.whole_number("n_steps", n_steps, 0))

    def _checkpoints_until(self, total: int) -> Iterator[Checkpoint]:
        goes_on = True
        while goes_on:
            before = self.step
            goes_on = self._train_to(min(self._next(self._checkpoint_every), total), total)
            if self.step > before:
                yield self._snapshot()

    def next_step(self) -> Checkpoint:
        """Takes one training step."""
        return self._advance_to(self.step + 1)

    def next_checkpoint(self) -> Checkpoint:
        """Trains up to the next multiple of `checkpoint_every`."""
        return self._advance_to(self._next(self._checkpoint_every))

    def _advance_to(self, target: int) -> Checkpoint:
        before = self.step
        self._train_to(target, None)
        if self.step == before:
            raise RuntimeError(
                f"Training has stopped at step {before}, by a callback or for lack of data."
            )
        return self._snapshot()

    def _next(self, period: int) -> int:
        return self.step + period - self.step % period

    def _snapshot(self) -> Checkpoint:
        return Checkpoint(self.model, self.step, self.logs, self.elapsed)

    @errors.entry_point
    def _train_to(self, target: int, total: int | None) -> bool:
        """Returns whether training may go on."""
        run = self._run
        if self._refusal:
            self._refusal.add_note("To train on from its weights all the same, call load() first.")
            raise self._refusal
        with run.entered(), contextlib.ExitStack() as stack:
            stack.push(lambda failure, *_: run.rest() if failure else None)
            termination = HeldSignal(signal.SIGTERM)
            if self._folder:
                stack.enter_context(self._folder.claimed())
                stack.enter_context(termination)
                stack.callback(self._folder.wait)
            self._fit.callbacks.params["steps"] = total
            run.begin()
            self._progress.start(self.step, total)
            while True:
                is_over = self._attend(total)
                if self._folder and termination.has_come_anywhere():
                    self._save()
                    self._folder.wait()
                    termination.deliver()
                if is_over or self.step >= target:
                    break
                periods = [self._log_every, self._checkpoint_every, self._validate_every]
                periods += [period for period, _ in self._hooks]
                run.train(min(target, *map(self._next, periods)), termination)
            if is_over:
                run.finish()
        return not is_over

    def _attend(self, total: int | None) -> bool:
        """Does what is due at this step, and returns whether training is over."""
        fit, step = self._fit, self.step

        def is_over() -> bool:
            return self.model.stop_training or (total is not None and step >= total)

        def is_due(period: int) -> bool:
            return step != self._attended and step % period == 0

        validates = fit.validation is not None and (is_due(self._validate_every) or is_over())
        if fit.is_mid_epoch and (validates or is_due(self._log_every) or is_over()):
            if validates:
                self._validations.clear()
            fit.end_epoch(validates)
        for period, function in self._hooks:
            if is_due(period):
                function(self)
        if self._folder and step != self._saved and (is_due(self._checkpoint_every) or is_over()):
            self._save()
        self._attended = step
        return is_over()

    @errors.entry_point
    def validation_step(self) -> dict[str, Any]:
        """Evaluates the next batch of `validation_data`, and returns that batch's figures."""
        if not (validation := self._fit.validation):
            raise ValueError("validation_step needs batches. Pass validation_data to the Trainer.")
        with self._run.entered(), fitting.metrics_set_aside(self.model):
            self._fit.bookmark.seek(self._fit.executor.capacity_of)
            self.model.reset_metrics()
            for _ in ("the rest of this pass", "the next"):
                steps = Steps("test", validation.executor, validation.feed, CallbackList(), 1)
                if logs := steps.last_logs():
                    break
            steps.require_data("validation_data", "validation_steps")
        self._validations.append({f"val_{name}": value for name, value in logs.items()})
        return dict(self._validations[-1])

    def save(self, file: Any = None) -> Any:
        """Saves in `checkpoint_dir`, or else to a path or a binary file, and returns the place."""
        with self._run.entered():
            if file is None:
                path = self._save()
                self._required_folder().wait()
                return path
            if hasattr(file, "write"):
                folder.write_to_file(file, *self._run.capture())
                return file
            with (
                files.atomic_write(files.path_for("file", file, ".zip")) as draft,
                draft.open("wb") as opened,
            ):
                folder.write_to_file(opened, *self._run.capture())
        return file

    def _save(self) -> Path:
        superseded = range(self._replaces_from, sys.maxsize if self.step != self._saved else 0)
        path = self._required_folder().save(self.step, *self._run.capture(), superseded)
        if superseded:
            self._replaces_from = self.step + 1
        self._saved = self.step
        return path

    def load(self, source: Any = None) -> None:
        """Goes to the latest checkpoint, that of a step, or the one at a path or in a file."""
        with self._run.entered():
            if source is None or isinstance(source, numbers.Integral):
                self._restore(self._required_folder().numbered(source))
            else:
                with folder.opened(source) as stored:
                    self._restore(stored)
                self._saved = -1

    def _restore(self, stored: Any) -> None:
        self._run.restore(stored)
        self._refusal = None
        self._attended = self._saved = self.step
        self._replaces_from = self.step + 1
        self._validations.clear()
        if state := self._run._callback_states().get("History/0"):
            self.history.set_state(state)
        if self._fit.callbacks.params["verbose"]:
            say(f"Restored step {self.step} from {stored.name}.")

    def _required_folder(self) -> folder.Checkpoints:
        if self._folder is None:
            raise ValueError("The Trainer has no checkpoint_dir. Give it one, or pass a file.")
        return self._folder
