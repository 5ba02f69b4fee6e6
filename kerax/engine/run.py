"""`Run`: one training run, which can be left after any step, saved, and taken up again."""

from __future__ import annotations

import contextlib
import copy
import functools
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from kerax.callbacks import Callback, runs
from kerax.callbacks.audience import Audience
from kerax.callbacks.logs import Figures, LazyLogs
from kerax.checkpoints import contents
from kerax.checkpoints.folder import Checkpoints
from kerax.checkpoints.format import Stored
from kerax.checkpoints.identity import Identity, of_data
from kerax.core.variable import Variable, put_back, values_kept
from kerax.data.bookmark import Bookmark
from kerax.data.feed import Feed
from kerax.engine.evaluation import evaluate
from kerax.engine.loop import Overseer, Steps
from kerax.engine.shares import Shares
from kerax.engine.signals import HeldSignal
from kerax.engine.trainable import Trainable
from kerax.engine.validation import (
    UNNAMED,
    Validation,
    ValidationSet,
    argument_for,
    as_logs,
    naming,
)
from kerax.support import errors, processes
from kerax.support.types import Config, Tensor

_POSITION = ("epoch", "step", "first_batch", "logs")


class Run:
    """Owns the position, the feeds, what the callbacks know, SIGTERM and the checkpoints' content.

    `fit` advances it by epochs, and a `Trainer` by steps. Outside an `entered` block the model is
    the user's, to evaluate, change or compile.
    """

    def __init__(
        self,
        trainee: Trainable,
        feed: Feed,
        validation: Validation | None,
        callbacks: Audience,
        epoch: int = 0,
        loop: str = "fit",
    ) -> None:
        self.trainee, self.model, self.loop = trainee, trainee.model, loop
        self.feed, self.validation, self.callbacks = feed, validation, callbacks
        held_out = {name: each.feed for name, each in validation.sets.items()} if validation else {}
        self.feeds, self.validation_set = [feed, *held_out.values()], UNNAMED
        self.bookmark = Bookmark(feed, held_out.pop(UNNAMED, None))
        self._named_bookmarks = {name: Bookmark(each, None) for name, each in held_out.items()}
        # A Trainer numbers its batches on from epoch to epoch, and `fit` from 0 in each.
        self.epoch, self.step, self.first_batch = epoch, 0, 0
        # The figures of the latest step, still on the device, and those of the latest epoch.
        self._outputs: Mapping[str, Tensor] = {}
        self.logs: Figures = {}
        self.backup_plans: list[runs.BackupPlan] = []
        self.termination = HeldSignal(signal.SIGTERM)
        self._folders: Sequence[Checkpoints] = ()
        self._seconds = self._entered_at = 0.0
        self._running_figures: dict[Variable, Tensor] = {}
        # What the callbacks knew, for as long as they are not between train_begin and train_end.
        self._resting_states: Config | None = {}
        self._is_in_epoch = False
        self._training = trainee.training(callbacks.nan_stops)
        for each in self.feeds if self._training.placement.spans_processes else ():
            each.shares = Shares(each.source, self._training.placement)

    @property
    def is_mid_epoch(self) -> bool:
        return self.step > 0

    @property
    def batch(self) -> int:
        """The number that callbacks will know the next batch by."""
        return self.first_batch + self.step

    @property
    def elapsed(self) -> float:
        return self._seconds + (time.monotonic() - self._entered_at if self._entered_at else 0)

    @property
    def listeners(self) -> Sequence[Callback]:
        return self.callbacks.callbacks

    @property
    def awaits_validation(self) -> bool:
        return self.validation is not None and not self.is_mid_epoch

    def running_logs(self) -> Figures:
        return dict(LazyLogs(self._outputs))

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        if runs.run_of(self.model) is self:
            yield
            return
        with self.trainee.in_training(), runs.showing(self, self.model):
            self._training = self.trainee.training(self.callbacks.nan_stops)
            put_back(self._running_figures)
            self._entered_at = time.monotonic()
            try:
                yield
            finally:
                self._seconds, self._entered_at = self.elapsed, 0.0
                self._running_figures = {v: v.value for v in self.trainee.metric_variables()}
                self.trainee.after_training()

    def begin(self) -> None:
        """Wakes the callbacks, which go on from what they knew."""
        self.model.stop_training = False
        if self._resting_states is not None:
            # They may be lists that `on_train_begin` empties in place.
            states = copy.deepcopy(self._resting_states)
            with values_kept(self.step_variables() if self.batch else []):
                self.callbacks.on_train_begin()
            self.callbacks.set_state(states)
            self._resting_states, self._is_in_epoch = None, False

    def enter_epoch(self) -> None:
        """Goes to the place in the data, and tells the callbacks of an epoch new to them."""
        self.seek_data()
        if not self.is_mid_epoch:
            self.model.reset_metrics()
            self._outputs = {}
            self.callbacks.on_epoch_begin(self.epoch)
        elif not self._is_in_epoch:
            # They hear of a resumed epoch again, but what they did the first time stands.
            states = copy.deepcopy(self.callbacks.get_state())
            with values_kept(self.step_variables()):
                self.callbacks.on_epoch_begin(self.epoch)
            self.callbacks.set_state(states)
        self._is_in_epoch = True

    def advance(
        self,
        limit: int | None,
        must_pause: Callable[[], bool] = bool,
        overseer: Overseer | None = None,
    ) -> Steps:
        """Trains up to batch number `limit`, or to the end of the pass."""

        def should_stop() -> bool:
            return self.model.stop_training or must_pause()

        parts = self._training, self.feed, self.callbacks
        steps = Steps("train", *parts, limit, should_stop, self.batch, overseer)
        if self.loop == "Trainer":
            steps.cap = None  # It has no epochs to cut short.
        for span, outputs in steps:
            self.step, self._outputs = steps.done - self.first_batch, outputs
            self.bookmark.note(span)
        return steps

    def end_epoch(self, validates: bool) -> None:
        logs = self.running_logs()
        if validates and self.validation:
            logs |= self._validate(self.validation)
        if self.loop == "Trainer":
            logs["step"] = self.first_batch = self.batch
        self.epoch, self.step, self.logs = self.epoch + 1, 0, logs
        self.callbacks.on_epoch_end(self.epoch - 1, logs)
        if self._training.placement.spans_processes:
            self.model.stop_training = processes.any_says(self.model.stop_training)

    def _validate(self, validation: Validation) -> Figures:
        figures = {name: self._validate_on(name, each) for name, each in validation.sets.items()}
        validation.sets = {
            name: each for name, each in validation.sets.items() if not each.is_spent
        }
        self.validation = validation if validation.sets else None
        return as_logs(figures)

    def _validate_on(self, name: str, held_out: ValidationSet) -> Figures:
        feed, executor = held_out.feed, self.trainee.testing()
        self.validation_set = name
        try:
            with executor.lock, naming(name):
                logs, steps = evaluate(self.model, executor, feed, self.callbacks, held_out.steps)
        finally:
            self.validation_set = UNNAMED
        if steps.done or not feed.taken:
            steps.require_data(argument_for(name), "validation_steps")
        else:
            held_out.is_spent = True
            errors.warn(
                f"{argument_for(name)} ran out before epoch {self.epoch + 1}, so from there on "
                "there are no validation figures for it. A generator lasts for one pass: make it "
                "endless and set validation_steps, or pass a list or dataset that can be read "
                "again."
            )
        return logs

    def finish(self) -> None:
        self.trainee.finalize_weights()
        self.callbacks.on_train_end(self.logs)

    def rest(self) -> None:
        """Lets the callbacks go, and keeps what they know for the next `begin`."""
        self._resting_states = self.callback_states()
        self.callbacks.close()

    def callback_states(self) -> Config:
        return self.callbacks.get_state() if self._resting_states is None else self._resting_states

    @contextlib.contextmanager
    def saving_to(self, *folders: Checkpoints) -> Iterator[None]:
        """Holds SIGTERM back for `exit_if_terminated`, and ends when the last save is whole."""
        self._folders, self.termination = folders, HeldSignal(signal.SIGTERM)
        with contextlib.ExitStack() as stack:
            if folders:
                stack.enter_context(self.termination)
            for folder in folders:
                stack.callback(folder.wait)
            yield

    def exit_if_terminated(self, save: Callable[[], object]) -> None:
        """All processes must call it at the same step."""
        if self._folders and self.termination.has_come_anywhere():
            save()
            for folder in self._folders:
                folder.wait()
            self.termination.deliver()

    def step_variables(self) -> list[Variable]:
        """What a step reads and assigns. Before the first step, this creates them."""
        if block := self.bookmark.latest_block:
            return self._training.variables_for(block)
        read_ahead = 0 if self.callbacks.sees_every_batch("train") else 1
        if span := self.feed.peek(read_ahead, self._training.capacity_of):
            return self._training.variables_for(span.block)
        raise ValueError(
            "The training data gave no batches. It is empty, or it is a generator that has "
            "already been exhausted: pass a new one."
        )

    @functools.cached_property
    def _data_identity(self) -> Identity:
        return of_data(self.feed.source)

    def identity(self) -> Identity:
        return self._data_identity | self.trainee.identity()

    def get_state(self) -> Config:
        """All of the run that is in no variable."""
        self._training.settle()
        return {
            **{name: getattr(self, name) for name in _POSITION},
            "running_logs": list(self.running_logs().items()),
            "data": self.bookmark.get_state(),
            "validation_sets": {name: x.get_state() for name, x in self._named_bookmarks.items()},
            "callbacks": self.callback_states(),
            "elapsed": self.elapsed,
        }

    def set_state(self, state: Config) -> None:
        """The data follows at `seek_data`, and the callbacks at `begin` or `resume`."""
        for name in _POSITION:
            setattr(self, name, state[name])
        self._outputs, self._resting_states = dict(state["running_logs"]), state["callbacks"]
        self._seconds, self._entered_at = state.get("elapsed", 0.0), time.monotonic()
        self.bookmark.set_state(state["data"])
        for name, position in state.get("validation_sets", {}).items():
            if name in self._named_bookmarks:
                self._named_bookmarks[name].set_state(position)

    def seek_data(self) -> None:
        for bookmark in self.bookmark, *self._named_bookmarks.values():
            bookmark.seek(self._training.capacity_of)

    def resume(self, stored: Stored) -> None:
        """Goes to a checkpoint, for callbacks that have just been woken."""
        contents.restore(self, stored)
        self.callbacks.set_state(self.callback_states())
        self._resting_states = None
        self.seek_data()
