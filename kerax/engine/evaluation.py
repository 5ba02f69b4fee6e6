"""One round of evaluation, which leaves the figures of a run around it as they were."""

import contextlib
from collections.abc import Iterator

from kerax.callbacks.audience import Audience
from kerax.callbacks.logs import Figures
from kerax.callbacks.runs import run_of
from kerax.core.variable import announce_use, values_kept
from kerax.data import workers
from kerax.data.feed import Feed
from kerax.engine.executor import Executor
from kerax.engine.loop import Steps
from kerax.engine.trainable import Subject, Trainable
from kerax.support.context import setting


def evaluate(
    model: Subject, executor: Executor, feed: Feed, callbacks: Audience, limit: int | None
) -> tuple[Figures, Steps]:
    """Only a generator goes on from where the last round left it."""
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
def metrics_set_aside(trainee: Trainable) -> Iterator[None]:
    """Keeps an epoch's running figures safe from a callback or a thread that evaluates."""
    model = trainee.model
    is_nested = workers.evaluated.get() is model
    if is_nested and workers.is_reading_thread():
        raise RuntimeError(
            "The data evaluates the model on another thread, while an evaluation of that model is "
            "waiting for it. Use predict there, or pass workers=0 and leave out prefetch."
        )
    kept = trainee.metric_variables() if run_of(model) or is_nested else []
    # A thread that reads the data may wait here for the loop, which needs the lock to go on.
    announce_use([*model.weights, *kept] if kept else ())
    with trainee.metrics_lock, values_kept(kept):
        yield
