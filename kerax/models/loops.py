"""A model's loops over feeds: for `evaluate`, `predict` and single batches."""

import contextlib
from typing import Any

from kerax.callbacks.audience import Audience
from kerax.callbacks.logs import Figures
from kerax.data.feed import Feed
from kerax.engine import evaluation
from kerax.engine.executor import Executor
from kerax.engine.loop import Steps
from kerax.metrics.report import MultiOutputReport, Report
from kerax.models import remainders, runners
from kerax.models.record import ModelLike
from kerax.models.reporting import ClassNames, ReportExecutor
from kerax.models.trainee import Trainee


def evaluate(
    model: ModelLike,
    executor: Executor,
    feed: Feed,
    callbacks: Audience,
    steps: int | None,
    class_names: ClassNames | None = None,
) -> Figures | Report | MultiOutputReport:
    if isinstance(executor, ReportExecutor):
        feed = Feed(remainders.beside_batches(feed.source))
    with evaluation.metrics_set_aside(Trainee(model)), contextlib.closing(feed):
        logs, done = evaluation.evaluate(model, executor, feed, callbacks, steps)
        done.require_data("x", "steps")
        if isinstance(executor, ReportExecutor):
            return executor.report(class_names, feed.source.reshuffles)
        return logs


def predict(model: ModelLike, feed: Feed, callbacks: Audience, steps: int | None) -> Any:
    model.stop_predicting = False
    callbacks.on_predict_begin()
    executor = runners.for_predicting(model)
    run = Steps("predict", executor, feed, callbacks, steps, lambda: model.stop_predicting)
    with contextlib.closing(feed):
        outputs = run.all_outputs()
    run.require_data("x", "steps")
    callbacks.on_predict_end()
    return outputs


def predict_batch(model: ModelLike, feed: Feed) -> Any:
    return Steps("predict", runners.for_predicting(model), feed, Audience(), 1).all_outputs()


def on_batch(trainee: Trainee, executor: Executor, feed: Feed, reset_metrics: bool) -> Figures:
    with evaluation.metrics_set_aside(trainee):
        if reset_metrics:
            trainee.model.reset_metrics()
        return Steps("test", executor, feed, Audience(), 1).last_logs()


def as_returned(model: ModelLike, logs: Figures, return_dict: bool) -> object:
    model._kerax.compilation.evaluated_names = list(logs)
    if return_dict:
        return logs
    return list(logs.values()) if len(logs) != 1 else next(iter(logs.values()))
