"""Epochs: training, validation and the callbacks around them."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

from kerax.callbacks.callback_list import CallbackList
from kerax.callbacks.logs import LazyLogs
from kerax.core.variable import Variable, announce_use
from kerax.data import workers
from kerax.data.bookmark import Bookmark
from kerax.data.feed import Feed
from kerax.engine.executor import Executor
from kerax.engine.loop import Steps
from kerax.engine.shares import Shares
from kerax.support import errors, processes
from kerax.support.context import setting
from kerax.support.interrupts import uninterrupted


def evaluate(
    model: Any, executor: Executor, feed: Feed, callbacks: CallbackList, limit: int | None
) -> tuple[dict[str, Any], Steps]:
    """One round of evaluation. Only a generator goes on from where the last round left it."""
    if feed.source.can_restart:
        feed.seek(0)
    model.stop_evaluating = False
    model.reset_metrics()
    callbacks.on_test_begin()
    steps = Steps("test", executor, feed, callbacks, limit, lambda: model.stop_evaluating)
    with setting(workers.evaluated, model):
        logs = steps.last_logs()
    if steps.done:
        callbacks.on_test_end(logs)
    return logs, steps


@contextlib.contextmanager
def values_kept(variables: Iterable[Variable]) -> Iterator[None]:
    saved = {variable: variable.value for variable in variables}
    try:
        yield
    finally:
        put_back(saved)


def put_back(saved: Mapping[Variable, Any]) -> None:
    with uninterrupted():
        for variable, value in saved.items():
            if variable.value is not value:
                variable.assign(value)


def metric_variables(model: Any) -> list[Variable]:
    return [variable for metric in model._every_metric() for variable in metric.variables]


@contextlib.contextmanager
def metrics_set_aside(model: Any) -> Iterator[None]:
    """Keeps an epoch's running figures safe from a callback or a thread that evaluates."""
    is_nested = workers.evaluated.get() is model
    if is_nested and workers.is_reading_thread():
        raise RuntimeError(
            "The data evaluates the model on another thread, while an evaluation of that model is "
            "waiting for it. Use predict there, or pass workers=0 and leave out prefetch."
        )
    kept = metric_variables(model) if model._fit or is_nested else []
    # A thread that reads the data may wait here for the loop, which needs the lock to go on.
    announce_use([*model.weights, *kept] if kept else ())
    with model._metrics_lock, values_kept(kept):
        yield


@dataclasses.dataclass
class Validation:
    executor: Executor
    feed: Feed
    steps: int | None
    frequency: int | Container[int]

    def is_due(self, epoch: int) -> bool:
        if isinstance(self.frequency, Container):
            return epoch + 1 in self.frequency
        return (epoch + 1) % self.frequency == 0


@dataclasses.dataclass
class Fit:
    """One call of `fit`. Its position is `epoch`, the `step` within that, and the feeds'."""

    model: Any
    executor: Executor
    feed: Feed
    validation: Validation | None
    callbacks: CallbackList
    epoch: int
    epochs: int
    steps_per_epoch: int | None
    step: int = 0
    # A Trainer numbers its batches on from epoch to epoch, and `fit` from 0 in each.
    counts_on: bool = False
    first_batch: int = 0
    # The figures of the latest step, still on the device, and those of the latest epoch.
    outputs: Any = None
    logs: dict[str, Any] = dataclasses.field(default_factory=dict)
    class_weights: tuple[tuple[int, float], ...] = ()
    data_identity: dict[str, str] | None = None

    def __post_init__(self) -> None:
        self.bookmark = Bookmark(self.feed, self.validation.feed if self.validation else None)
        placement = self.executor.placement
        for feed in self._feeds() if placement.spans_processes else ():
            feed.shares = Shares(feed.source, placement)

    def _feeds(self) -> list[Feed]:
        return [self.feed, *([self.validation.feed] if self.validation else [])]

    @property
    def is_mid_epoch(self) -> bool:
        return self.step > 0

    def run(self) -> None:
        model = self.model
        model.stop_training = False
        with contextlib.ExitStack() as closing:
            for close in [self.callbacks._close, *(feed.close for feed in self._feeds())]:
                closing.callback(close)
            self.callbacks.on_train_begin()
            while self.epoch < self.epochs and not model.stop_training:
                self.begin_epoch()
                steps = self.train(self.steps_per_epoch)
                if steps.ran_out:
                    self._stop_for_lack_of_data(steps)
                if steps.done or not steps.ran_out:
                    is_due = self.validation is not None and self.validation.is_due(self.epoch)
                    self.end_epoch(validates=is_due)
            self.finish()

    def begin_epoch(self) -> None:
        if not self.is_mid_epoch:
            self.model.reset_metrics()
            self.outputs = None
            return self.callbacks.on_epoch_begin(self.epoch)
        # Callbacks hear of a resumed epoch again, but what they did the first time stands.
        states = copy.deepcopy(self.callbacks.get_state())
        with values_kept(self.step_variables()):
            self.callbacks.on_epoch_begin(self.epoch)
        self.callbacks.set_state(states)

    def train(self, limit: int | None, must_pause: Callable[[], bool] = bool) -> Steps:
        """Trains up to batch number `limit`, or to the end of the pass."""
        steps = Steps(
            "train",
            self.executor,
            self.feed,
            self.callbacks,
            limit,
            lambda: self.model.stop_training or must_pause(),
            self.first_batch + self.step,
        )
        for span, outputs in steps:
            self.step, self.outputs = steps.done - self.first_batch, outputs
            self.bookmark.note(span)
        return steps

    def step_variables(self) -> list[Variable]:
        """What a step reads and assigns. Before the first step, this creates them."""
        if block := self.bookmark.latest_block:
            return self.executor.variables_for(block)
        read_ahead = 0 if self.callbacks._sees_every_batch("train") else 1
        if span := self.feed.peek(read_ahead, self.executor.capacity_of):
            return self.executor.variables_for(span.block)
        raise ValueError(
            "The training data gave no batches. It is empty, or it is a generator that has "
            "already been exhausted: pass a new one."
        )

    def running_logs(self) -> dict[str, Any]:
        return dict(LazyLogs(self.outputs or {}))

    def end_epoch(self, validates: bool) -> None:
        logs = self.running_logs()
        if validates and self.validation:
            logs |= self._validate(self.validation)
        if self.counts_on:
            logs["step"] = self.first_batch = self.first_batch + self.step
        self.epoch, self.step, self.logs = self.epoch + 1, 0, logs
        self.callbacks.on_epoch_end(self.epoch - 1, logs)
        if self.executor.placement.spans_processes:
            self.model.stop_training = processes.any_says(self.model.stop_training)

    def finish(self) -> None:
        self.model._finish_training()
        self.callbacks.on_train_end(self.logs)

    def _stop_for_lack_of_data(self, steps: Steps) -> None:
        if not self.feed.taken:
            steps.require_data("x", "steps_per_epoch")
        self.model.stop_training = True
        errors.warn(
            f"x ran out of batches after {steps.done} steps of epoch {self.epoch + 1} of "
            f"{self.epochs}, so training stops early. A generator lasts for one pass: make it "
            "endless and set steps_per_epoch, or pass a list or dataset that can be read again."
        )

    def _validate(self, validation: Validation) -> dict[str, Any]:
        feed = validation.feed
        with validation.executor.lock:
            logs, steps = evaluate(
                self.model, validation.executor, feed, self.callbacks, validation.steps
            )
        if steps.done or not feed.taken:
            steps.require_data("validation_data", "validation_steps")
        else:
            self.validation = self.bookmark.validation = None
            errors.warn(
                f"validation_data ran out before epoch {self.epoch + 1}, so from there on there "
                "are no validation figures. A generator lasts for one pass: make it endless and "
                "set validation_steps, or pass a list or dataset that can be read again."
            )
        return {f"val_{name}": value for name, value in logs.items()}
