"""Epochs: training, validation and the callbacks around them."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Container, Iterator
from typing import Any

from kerax.callbacks.callback_list import CallbackList
from kerax.callbacks.logs import LazyLogs
from kerax.core import errors
from kerax.core.interrupts import uninterrupted
from kerax.data.feed import Feed
from kerax.engine.executor import Executor
from kerax.engine.loop import Steps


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
    logs = steps.last_logs()
    if steps.done:
        callbacks.on_test_end(logs)
    return logs, steps


@contextlib.contextmanager
def metrics_set_aside(model: Any) -> Iterator[None]:
    """Keeps an epoch's running figures safe from a callback that evaluates."""
    metrics = model._every_metric() if model._fit else []
    saved = {variable: variable.value for metric in metrics for variable in metric.variables}
    try:
        yield
    finally:
        with uninterrupted():
            for variable, value in saved.items():
                variable.assign(value)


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

    @property
    def is_mid_epoch(self) -> bool:
        return self.step > 0

    def run(self) -> None:
        model = self.model
        logs: dict[str, Any] = {}
        model.stop_training = False
        try:
            self.callbacks.on_train_begin()
            while self.epoch < self.epochs and not model.stop_training:
                logs = self._run_epoch() or logs
            model._finish_training()
            self.callbacks.on_train_end(logs)
        finally:
            self.feed.close()
            if self.validation:
                self.validation.feed.close()
            self.callbacks._close()

    def _run_epoch(self) -> dict[str, Any] | None:
        model, epoch = self.model, self.epoch
        if not self.step:
            model.reset_metrics()
        self.callbacks.on_epoch_begin(epoch)
        steps = Steps(
            "train",
            self.executor,
            self.feed,
            self.callbacks,
            self.steps_per_epoch,
            lambda: model.stop_training,
            self.step,
        )
        outputs = None
        for _, outputs in steps:  # noqa: B007
            self.step = steps.done
        if steps.ran_out:
            self._stop_for_lack_of_data(steps)
            if not steps.done:
                return None
        logs = dict(LazyLogs(outputs)) if outputs is not None else model.get_metrics_result()
        if self.validation and self.validation.is_due(epoch):
            logs |= self._validate(self.validation)
        self.epoch, self.step = epoch + 1, 0
        self.callbacks.on_epoch_end(epoch, logs)
        return logs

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
        logs, steps = evaluate(
            self.model, validation.executor, feed, self.callbacks, validation.steps
        )
        if steps.done or not feed.taken:
            steps.require_data("validation_data", "validation_steps")
        else:
            self.validation = None
            errors.warn(
                f"validation_data ran out before epoch {self.epoch + 1}, so from there on there "
                "are no validation figures. A generator lasts for one pass: make it endless and "
                "set validation_steps, or pass a list or dataset that can be read again."
            )
        return {f"val_{name}": value for name, value in logs.items()}
