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

import jax
import numpy as np

from kerax.callbacks import Callback, History
from kerax.callbacks.audience import Audience
from kerax.callbacks.logs import Figures, say, to_host
from kerax.callbacks.progress import RunProgress
from kerax.checkpoints import contents, folder
from kerax.checkpoints.format import Stored
from kerax.core import seeds
from kerax.data.inputs import Data
from kerax.distribution import DataParallel
from kerax.engine.evaluation import metrics_set_aside
from kerax.engine.loop import Steps
from kerax.engine.run import Run
from kerax.engine.signals import HeldSignal
from kerax.engine.validation import argument_for, as_logs
from kerax.models import Model
from kerax.models.runners import precision_of
from kerax.models.trainee import Trainee
from kerax.models.validation import StepLimits
from kerax.support import errors, files
from kerax.support.types import Nest
from kerax.trainer import setup
from kerax.trainer.checkpoint import Checkpoint
from kerax.trainer.reporting import WeightsAndBiases

_VALIDATION_STEPS_AVERAGED = 100


class Trainer:
    """Trains a compiled model step by step.

    Args:
        model: A compiled `Model`.
        data: Anything that `fit` takes, with arrays as one tuple. It starts again when it ends.
        validation_data: The same, to validate on, or a dict of such sets by name.
        checkpoint_dir: The folder or URL for checkpoints.
        checkpoint_every: The steps between two checkpoints.
        validate_every: The steps between two validations, by default `checkpoint_every`.
        log_every: The steps that figures are means over. Callbacks see that stretch as an epoch.
        callbacks: A list of `Callback` objects.
        resume: Whether to go on from the latest checkpoint.
        verbose: 0 is silent, 1 shows a progress bar, and 2 a line each time figures are logged.
        batch_size: For data that is not batched yet. By default 32.
        shuffle: Whether arrays are read in a new order in each pass.
        validation_steps: The batches that one validation reads: by default all, or 10 of a stream
            that is endless or cannot start again.
        keep_checkpoints: How many of the latest to keep, or None for all.
        input_sample: Inputs to build the model on, in place of the first batch.
        seed: Seeds the data's order, and the weights and generators that have no seed yet.
        devices: The devices to spread batches over, by default all.
        wandb: The `wandb` module or a run, to log the figures to.

    >>> model = kerax.Sequential([kerax.layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> data = np.ones((8, 3)), np.ones(8)
    >>> trainer = kerax.Trainer(model, data, checkpoint_dir="run", checkpoint_every=2, verbose=0)
    >>> [checkpoint.step for checkpoint in trainer.run(4)]
    [2, 4]
    >>> trainer.saved_steps
    [2, 4]
    """

    @errors.entry_point
    def __init__(
        self,
        model: Model,
        data: Data,
        validation_data: Data | None = None,
        checkpoint_dir: files.PathLike | None = None,
        checkpoint_every: int = 1000,
        validate_every: int | None = None,
        log_every: int = 100,
        callbacks: Nest[Callback | None] = (),
        resume: bool = True,
        verbose: int | str = "auto",
        *,
        batch_size: int | None = None,
        shuffle: bool = True,
        validation_steps: StepLimits = None,
        keep_checkpoints: int | None = 5,
        input_sample: object = None,
        seed: int | None = None,
        devices: Sequence[jax.Device] | None = None,
        wandb: object = None,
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
        self._hooks: list[tuple[int, Callable[[Trainer], object]]] = []
        self._validations: collections.deque[Figures] = collections.deque(
            maxlen=_VALIDATION_STEPS_AVERAGED
        )
        self._attended = self._saved = 0
        # Checkpoints from this step on are those of a run that this one replaces.
        self._replaces_from = 0
        self._refusal: ValueError | None = None

        self._progress = RunProgress()
        extra = [] if wandb is None else [WeightsAndBiases(wandb, lambda: self.elapsed)]
        distribution = None if devices is None else DataParallel(devices=devices)
        self._on_devices = distribution.scope if distribution else contextlib.nullcontext
        with self._on_devices():
            feed = setup.training_feed(model, data, batch_size, shuffle)
            validation = setup.held_out(
                model, validation_data, data, feed, batch_size, validation_steps
            )
            listeners = setup.listeners(
                model, [callbacks, extra, self._progress], verbose, validation
            )
            self.history = listeners.history
            self._run = run = Run(Trainee(model), feed, validation, listeners, loop="Trainer")
        for each in run.feeds:
            weakref.finalize(self, each.close)
        if seed is not None:
            setup.reseed(model, seed)
            feed.source.seed = seeds.draw_seed()
        with self._entered():
            run.step_variables() if input_sample is None else model(input_sample)
            if stored := self._folder and self._folder.latest():
                if resume:
                    self._restore(stored)
                    # Its weights may be looked at, but not trained on as if they were this run's.
                    self._refusal = contents.other_run_error(run, stored)
                else:
                    contents.require_same_model(run, stored)

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        with self._on_devices(), precision_of(self.model), self._run.entered():
            yield

    @property
    def step(self) -> int:
        """How many training steps have been taken."""
        return self._run.batch

    @property
    def elapsed(self) -> float:
        """The seconds spent in this run, before any restart too."""
        return self._run.elapsed

    @property
    def logs(self) -> Figures:
        """The running means of training, with those of validation under `val_` names."""
        logs = self._run.running_logs() if self._run.is_mid_epoch else dict(self._run.logs)
        logs.pop("step", None)
        for name in self._validations[-1] if self._validations else ():
            logs[name] = to_host(np.mean([each[name] for each in self._validations], axis=0))
        return logs

    @property
    def saved_steps(self) -> list[int]:
        """The steps that `checkpoint_dir` holds, with the latest last."""
        return sorted(self._folder.paths()) if self._folder else []

    def every(self, n_steps: int, function: Callable[[Trainer], object]) -> None:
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
        with self._entered(), contextlib.ExitStack() as stack:
            stack.push(lambda failure, *_: run.rest() if failure else None)
            if self._folder:
                stack.enter_context(self._folder.claimed())
                stack.enter_context(run.saving_to(self._folder))
            run.callbacks.params["steps"] = total
            run.begin()
            self._progress.start(self.step, total)
            while True:
                is_over = self._attend(total)
                run.exit_if_terminated(self._save)
                if is_over or self.step >= target:
                    break
                periods = [self._log_every, self._checkpoint_every, self._validate_every]
                periods += [period for period, _ in self._hooks]
                _advance(run, min(target, *map(self._next, periods)))
            if is_over:
                run.finish()
                run.rest()
        return not is_over

    def _attend(self, total: int | None) -> bool:
        """Does what is due at this step, and returns whether training is over."""
        run, step = self._run, self.step

        def is_over() -> bool:
            return self.model.stop_training or (total is not None and step >= total)

        def is_due(period: int) -> bool:
            return step != self._attended and step % period == 0

        validates = run.validation is not None and (is_due(self._validate_every) or is_over())
        if run.is_mid_epoch and (validates or is_due(self._log_every) or is_over()):
            if validates:
                self._validations.clear()
            run.end_epoch(validates)
        for period, function in self._hooks:
            if is_due(period):
                function(self)
        if self._folder and step != self._saved and (is_due(self._checkpoint_every) or is_over()):
            self._save()
        self._attended = step
        return is_over()

    @errors.entry_point
    def validation_step(self) -> Figures:
        """Evaluates the next batch of each set of `validation_data`, and returns its figures."""
        if not (validation := self._run.validation):
            raise ValueError("validation_step needs batches. Pass validation_data to the Trainer.")
        with self._entered(), metrics_set_aside(self._run.trainee):
            self._run.seek_data()
            executor, figures = self._run.trainee.testing(), {}
            for name, held_out in validation.sets.items():
                self.model.reset_metrics()
                for _ in ("the rest of this pass", "the next"):
                    steps = Steps("test", executor, held_out.feed, Audience(), 1)
                    if logs := steps.last_logs():
                        break
                steps.require_data(argument_for(name), "validation_steps")
                figures[name] = logs
        self._validations.append(as_logs(figures))
        return dict(self._validations[-1])

    def save(self, file: Any = None) -> Any:
        """Saves in `checkpoint_dir`, or to a path or a binary `file`, and returns the place."""
        with self._entered():
            if file is None:
                path = self._save()
                self._required_folder().wait()
                return path
            if hasattr(file, "write"):
                folder.write_to_file(file, *contents.capture(self._run))
                return file
            with (
                files.atomic_write(files.path_for("file", file, ".zip")) as draft,
                draft.open("wb") as opened,
            ):
                folder.write_to_file(opened, *contents.capture(self._run))
        return file

    def _save(self) -> Path:
        superseded = range(self._replaces_from, sys.maxsize if self.step != self._saved else 0)
        path = self._required_folder().save(self.step, *contents.capture(self._run), superseded)
        if superseded:
            self._replaces_from = self.step + 1
        self._saved = self.step
        return path

    def load(self, source: Any = None) -> None:
        """Goes to the latest checkpoint, or that of `source`: a step, a path or an open file."""
        with self._entered():
            if source is None or isinstance(source, numbers.Integral):
                self._restore(self._required_folder().numbered(source))
            else:
                with folder.opened(source) as stored:
                    self._restore(stored)
                self._saved = -1

    def _restore(self, stored: Stored) -> None:
        contents.restore(self._run, stored)
        self._run.callbacks.close()
        self._refusal = None
        self._attended = self._saved = self.step
        self._replaces_from = self.step + 1
        self._validations.clear()
        if state := self._run.callback_states().get("History/0"):
            self.history.set_state(state)
        if self._run.callbacks.params["verbose"]:
            say(f"Restored step {self.step} from {stored.name}.")

    def _required_folder(self) -> folder.Checkpoints:
        if self._folder is None:
            raise ValueError("The Trainer has no checkpoint_dir. Give it one, or pass a file.")
        return self._folder


def _advance(run: Run, limit: int) -> None:
    """Trains up to step `limit`, and leaves the run able to go on whatever stops it sooner."""
    run.enter_epoch()
    feed, is_alone = run.feed, jax.process_count() == 1
    # Ctrl-C waits for the dispatch, so that the count of steps stays that of the weights.
    with HeldSignal(signal.SIGINT) as interrupt:
        try:
            steps = run.advance(
                limit, lambda: is_alone and (interrupt.has_come or run.termination.has_come)
            )
        except BaseException:
            feed.close() if feed.source.can_restart else feed.seek(feed.pass_index + 1)
            raise
    if steps.ran_out:
        if not run.batch:
            steps.require_data("data", "total_steps")
        run.model.stop_training = True
        errors.warn(
            f"data ran out after step {run.batch}, so training stops. A generator lasts for "
            "one pass: make it endless, or pass a list or dataset that can be read again."
        )
