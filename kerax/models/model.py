"""`Model`: `fit`, `evaluate` and `predict`."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Container, Sequence
from typing import Any

from kerax.callbacks import CallbackList, History
from kerax.core.scope import current_scope
from kerax.data import tf_pipelines
from kerax.data.adapters import Loading
from kerax.data.feed import Feed
from kerax.data.inputs import DEFAULT_BATCH_SIZE
from kerax.engine import fitting
from kerax.engine.executor import Executor
from kerax.engine.loop import Steps
from kerax.models import feeding, runners
from kerax.models._legacy import Keras2Methods
from kerax.models.class_weights import checked_class_weight
from kerax.models.persistence import _Saveable
from kerax.models.reporting import ReportExecutor
from kerax.support import errors


class Model(_Saveable, Keras2Methods):
    """Layers that can be trained.

    Create one from symbolic tensors with `Model(inputs, outputs)`, from a Flax module with
    `Model(module)`, or by subclassing and writing `call`.
    """

    history: History | None = None
    stop_training = stop_evaluating = stop_predicting = False
    _fit: fitting.Fit | None = None

    @runners.entry_point
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool | str = True,
        class_weight: dict[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Container[int] = 1,
        *,
        workers: int | None = None,
        use_multiprocessing: bool | None = None,
        max_queue_size: int | None = None,
    ) -> History:
        """Trains until `epochs` epochs are done, and returns the figures of each.

        `x` is arrays with a row for each sample, a dataset or a generator of batches. An epoch is
        one pass over the data, or exactly `steps_per_epoch` steps, starting it again as needed.
        Up to `workers` threads or processes read the data, and 0 reads it on this thread.
        """
        self._require_compiled("fit")
        epochs = errors.whole_number("epochs", epochs, 0)
        initial_epoch = errors.whole_number("initial_epoch", initial_epoch, 0)
        if initial_epoch > epochs:
            errors.warn(
                f"initial_epoch={initial_epoch} is past epochs={epochs}, so nothing is trained. "
                f"epochs is the total: for that many more, pass epochs={initial_epoch + epochs}."
            )
        if not isinstance(validation_freq, Container):
            validation_freq = errors.whole_number("validation_freq", validation_freq)
        class_weights = checked_class_weight(class_weight)
        if validation_split and validation_data is not None:
            errors.warn(
                f"validation_split={validation_split} holds nothing out, since validation_data is "
                "given too. Pass one of them."
            )
        elif validation_split:
            (x, y, sample_weight), validation_data = feeding.split(
                self, x, y, sample_weight, validation_split
            )
        loading = Loading(workers, use_multiprocessing, max_queue_size)
        training = dataclasses.replace(loading, is_training=True)
        feed = feeding.feed(self, x, y, sample_weight, batch_size, shuffle, loading=training)
        steps = feeding.step_limit(feed, steps_per_epoch, "steps_per_epoch")
        validation = None
        if validation_data is not None:
            tf_pipelines.require_disjoint(x, validation_data)
            held_out = feeding.validation_feed(
                self, validation_data, validation_batch_size, batch_size, loading
            )
            limit = feeding.step_limit(held_out, validation_steps, "validation_steps")
            validation = fitting.Validation(
                runners.for_testing(self), held_out, limit, validation_freq
            )
        listeners = self._callbacks(callbacks, verbose, steps or feed.source.steps, epochs)
        executor = runners.for_training(self, class_weights, listeners._nan_stops)
        fit = fitting.Fit(self, executor, feed, validation, listeners, initial_epoch, epochs, steps)
        fit.class_weights = class_weights
        enclosing, self._fit = self._fit, fit
        try:
            with (
                runners.trainable_as_compiled(self),
                self._compilation.class_weights.holding(class_weights),
            ):
                fit.run()
        finally:
            self._fit = enclosing
            if self._wrapped:
                self._wrapped._export()
        return next(each for each in listeners.callbacks if isinstance(each, History))

    def _finish_training(self) -> None:
        if self.optimizer is not None and self.optimizer.built:
            self.optimizer.finalize_variable_values(self.trainable_weights)

    @runners.entry_point
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        *,
        report: bool = False,
        class_names: Sequence[str] | None = None,
        workers: int | None = None,
        use_multiprocessing: bool | None = None,
        max_queue_size: int | None = None,
    ) -> Any:
        """Returns the loss, or a list of the loss and the metrics, over all the data.

        With `report=True` it returns a `ClassificationReport`, labelled with `class_names`.
        """
        if class_names is not None and not report:
            raise ValueError("class_names labels the classification report. Pass report=True.")
        if report and return_dict:
            raise ValueError("Pass report=True without return_dict, and call to_dict() on it.")
        if not report:
            self._require_compiled("evaluate")
        loading = Loading(workers, use_multiprocessing, max_queue_size)
        feed = feeding.feed(self, x, y, sample_weight, batch_size, loading=loading)
        steps = feeding.step_limit(feed, steps, "steps")
        listeners = self._callbacks(callbacks, verbose, steps or feed.source.steps)
        executor = runners.for_report(self) if report else runners.for_testing(self)
        with fitting.metrics_set_aside(self), contextlib.closing(feed):
            logs, done = fitting.evaluate(self, executor, feed, listeners, steps)
            done.require_data("x", "steps")
            if isinstance(executor, ReportExecutor):
                return executor.report(class_names)
            return self._figures(logs, return_dict)

    def _figures(self, logs: dict[str, Any], return_dict: bool) -> Any:
        self._compilation.evaluated_names = list(logs)
        if return_dict:
            return logs
        return list(logs.values()) if len(logs) != 1 else next(iter(logs.values()))

    @runners.entry_point
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Any = None,
        *,
        workers: int | None = None,
        use_multiprocessing: bool | None = None,
        max_queue_size: int | None = None,
    ) -> Any:
        """Returns the outputs for all the data as NumPy arrays, computed batch by batch."""
        is_plain = verbose == 0 and batch_size is steps is callbacks is workers is None
        if is_plain and (outputs := runners.predict_again(self, x, DEFAULT_BATCH_SIZE)) is not None:
            return runners.checked_predictions(self, x, outputs)
        loading = Loading(workers, use_multiprocessing, max_queue_size)
        feed = feeding.feed(self, x, None, None, batch_size, loading=loading)
        feeding.warn_if_reshuffled(x)
        steps = feeding.step_limit(feed, steps, "steps")
        listeners = self._callbacks(callbacks, verbose, steps or feed.source.steps)
        self.stop_predicting = False
        listeners.on_predict_begin()
        executor = runners.for_predicting(self)
        run = Steps("predict", executor, feed, listeners, steps, lambda: self.stop_predicting)
        with contextlib.closing(feed):
            outputs = run.all_outputs()
        run.require_data("x", "steps")
        listeners.on_predict_end()
        return runners.checked_predictions(self, x, outputs)

    @runners.entry_point
    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: dict[int, float] | None = None,
        return_dict: bool = False,
    ) -> Any:
        """Takes one training step, and returns that batch's loss and metrics."""
        self._require_compiled("train_on_batch")
        feed = feeding.single_batch(self, x, y, sample_weight, Loading(is_training=True))
        class_weights = checked_class_weight(class_weight)
        executor = runners.for_training(self, class_weights)
        with (
            runners.trainable_as_compiled(self),
            self._compilation.class_weights.holding(class_weights),
        ):
            return self._figures(self._on_batch(executor, feed), return_dict)

    @runners.entry_point
    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        """Returns one batch's loss and metrics."""
        self._require_compiled("test_on_batch")
        feed = feeding.single_batch(self, x, y, sample_weight)
        return self._figures(self._on_batch(runners.for_testing(self), feed), return_dict)

    @runners.entry_point
    def predict_on_batch(self, x: Any) -> Any:
        """Returns one batch's outputs as NumPy arrays."""
        if (outputs := runners.predict_again(self, x, sys.maxsize)) is None:
            feed, executor = feeding.single_batch(self, x, None, None), runners.for_predicting(self)
            outputs = Steps("predict", executor, feed, CallbackList(), 1).all_outputs()
        return runners.checked_predictions(self, x, outputs)

    def _on_batch(self, executor: Executor, feed: Feed) -> dict[str, Any]:
        with fitting.metrics_set_aside(self):
            self.reset_metrics()
            return Steps("test", executor, feed, CallbackList(), 1).last_logs()

    def _callbacks(
        self, callbacks: Any, verbose: Any, steps: int | None, epochs: int | None = None
    ) -> CallbackList:
        if current_scope():
            raise RuntimeError(
                "fit, evaluate and predict cannot run inside a compiled step. To get outputs "
                "there, call the model: model(x)."
            )
        if verbose in ("auto", True, False, None):
            verbose = int(bool(verbose))
        verbose = errors.whole_number("verbose", verbose, 0)
        params = {"verbose": verbose, "epochs": 1 if epochs is None else epochs, "steps": steps}
        return CallbackList(callbacks, epochs is not None, verbose > 0, self, **params)

    def _require_compiled(self, method: str) -> None:
        if not self.compiled:
            raise ValueError(
                f"Model '{self.name}' must be compiled before {method}. Call "
                "model.compile(optimizer=..., loss=...) first."
            )
