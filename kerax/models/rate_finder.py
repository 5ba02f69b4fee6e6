"""Training at rising learning rates, and undoing all of it."""

import contextlib
import copy
import itertools
import math
import random
import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from kerax.callbacks.audience import Audience
from kerax.core import seeds
from kerax.core.variable import values_kept
from kerax.data.dataset import Dataset
from kerax.data.feed import Feed
from kerax.data.inputs import Data
from kerax.data.request import Loading
from kerax.engine.loop import Steps
from kerax.layers.tree import all_layers
from kerax.models import feeding, runners
from kerax.models.class_weights import checked_class_weight
from kerax.models.rate_search import LearningRateSearch
from kerax.models.record import ModelLike, require_compiled
from kerax.models.trainee import Trainee
from kerax.optimizers.trial import steps_to_an_update, trial_of
from kerax.support import errors
from kerax.support.interrupts import uninterrupted
from kerax.support.types import Nest, TensorLike


@runners.entry_point
def find_learning_rate(
    self: ModelLike,
    x: Data,
    y: Nest[TensorLike] | None = None,
    batch_size: int | None = None,
    *,
    min_rate: float = 1e-6,
    max_rate: float = 10.0,
    steps: int = 100,
    shuffle: bool | str = True,
    class_weight: Mapping[int, float] | None = None,
    sample_weight: Nest[TensorLike] | None = None,
) -> LearningRateSearch:
    """Trains at rising rates until the loss diverges, and puts the model back as it was.

    The result has `rates`, `losses`, a `suggestion` and `plot()`. `x`, `y`, `batch_size`,
    `shuffle`, `class_weight` and `sample_weight` are as for `fit`.

    Args:
        min_rate: The first rate.
        max_rate: The last.
        steps: The number of rates, evenly spaced in their logarithm. Each gets one update.
    """
    require_compiled(self, "find_learning_rate")
    if self.optimizer is None:
        raise ValueError(f"Model '{self.name}' has no optimizer. Pass optimizer= to compile.")
    low, high = errors.in_range("min_rate", min_rate, 0), errors.in_range("max_rate", max_rate, 0)
    if not 0 < low < high < math.inf:
        raise ValueError(
            f"min_rate must be above 0 and below a finite max_rate, got {low} and {high}."
        )
    rates = np.geomspace(low, high, errors.whole_number("steps", steps, 10))
    weights = checked_class_weight(class_weight)
    with _draws_undone(), _on_trial(self) as model:
        loading = Loading(is_training=True)
        feed = feeding.feed(model, _unspent(x), y, sample_weight, batch_size, shuffle, "x", loading)
        with contextlib.closing(feed):
            losses = _losses_at(rates, Trainee(model, weights), feed)
    if not losses:
        raise ValueError(
            f"The loss of '{self.name}' is NaN or infinite before any training. Look at the "
            "weights and the loss function."
        )
    search = LearningRateSearch(rates[: len(losses)], np.array(losses))
    if search.suggestion is None:
        errors.warn(
            f"The loss did not clearly fall at any rate from {low:.2g} to {search.rates[-1]:.2g}, "
            "so there is no suggestion. Try more steps, a larger batch_size or a wider range."
        )
    return search


def _losses_at(rates: np.ndarray, trainee: Trainee, feed: Feed) -> list[float]:
    model, losses = trainee.model, list[float]()
    with trainee.in_training(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The loss is NaN or infinite")
        executor = trainee.training(nan_stops=True)
        if not (first := feed.peek(1, executor.capacity_of)):
            raise ValueError("x gave no batches. It is empty, or a generator that is used up.")
        used = executor.variables_for(first.block)
        copies = set(model.optimizer.variables)
        if copies.isdisjoint(used):
            raise ValueError(
                f"The train_step of '{model.name}' does not apply self.optimizer, whose rate is "
                "searched for. Pass the optimizer to compile, and give the model trainable weights."
            )
        with values_kept({*model.variables, *trainee.metric_variables(), *used} - copies):
            for rate in rates:
                model.optimizer.learning_rate = rate
                model.reset_metrics()
                run = Steps(
                    "train", executor, feed, Audience(), steps_to_an_update(model.optimizer)
                )
                run.cap = None  # An update takes all its batches.
                logs = run.last_logs()
                if run.ran_out:
                    errors.warn(
                        f"x ran out after {len(losses)} of {len(rates)} rates. Lower steps, or "
                        "pass data that can be read again."
                    )
                if run.ran_out or not math.isfinite(loss := _loss_in(logs)):
                    break
                losses.append(loss)
                start = np.median(losses[:10])
                if np.median(losses[-5:]) > start + 3 * max(abs(start), np.ptp(losses[:10])):
                    break
    return losses


def _loss_in(logs: Mapping[str, float]) -> float:
    if not (names := ["loss"] if "loss" in logs else [x for x in logs if x.endswith("loss")]):
        raise ValueError(f"train_step logs {list(logs)}. Have it return its loss as 'loss' too.")
    return sum(float(np.mean(logs[name])) for name in names)


@contextlib.contextmanager
def _on_trial(model: ModelLike) -> Iterator[ModelLike]:
    """The model with a copy of its optimizer, and with compiled steps that it will not keep."""
    record, layers = model._kerax, all_layers(model)
    # Building draws seeds, which the next fit has to draw itself. An objective may have the model
    # in a closure, which a copy would not replace.
    if not all(layer.built for layer in layers) and record.compilation.objective is None:
        model = copy.deepcopy(model)
        record, layers = model._kerax, all_layers(model)
    compiled, optimizer = record.compilation, model.optimizer
    kept = record.executors, record.known_columns, compiled.has_unchecked_data
    try:
        record.executors, record.known_columns = {}, dict(record.known_columns)
        vars(model)["optimizer"] = trial_of(optimizer, [*layers, *model.variables])
        yield model
    finally:
        with uninterrupted():
            vars(model)["optimizer"] = optimizer
            record.executors, record.known_columns, compiled.has_unchecked_data = kept


@contextlib.contextmanager
def _draws_undone() -> Iterator[None]:
    with contextlib.ExitStack() as undoing:
        undoing.callback(random.setstate, random.getstate())
        undoing.callback(np.random.set_state, np.random.get_state())
        undoing.callback(seeds.set_global_state, seeds.global_state())
        yield


def _unspent(x: Data) -> Data:
    """Each reading of a `Dataset` takes its next order, which has to be left for `fit`."""
    if isinstance(x, Dataset):
        x = copy.copy(x)
        x._seeds = itertools.count()
    return x
