"""A model's step methods, wrapped with checks and handed to the engine."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from kerax.core import checks, tensors
from kerax.core import placement as placements
from kerax.core.placement import default_placement
from kerax.core.scope import current_scope
from kerax.engine import finite
from kerax.engine.executor import Executor
from kerax.models import feeding, host_stage, reporting, stateless
from kerax.models.class_weights import ClassWeights, classes_of, weights_by_class
from kerax.models.compiled_metrics import flatten_logs
from kerax.support import dtypes, errors
from kerax.support.locks import Lock


def for_training(model: Any, class_weights: ClassWeights, nan_stops: bool = True) -> Executor:
    guards = nan_stops and model._compilation.has_unchecked_data
    classes = classes_of(class_weights)

    def step(batch: Any, index: Any) -> Any:
        x, y, weights = model._parts_of(batch) if classes else (None,) * 3
        if any(leaf.shape[:1] == (0,) for leaf in tensors.leaves(batch)):
            raise ValueError(
                "A training batch has no rows. Stop the data one batch sooner: n rows make "
                "math.ceil(n / batch_size) batches."
            )
        _build_on(model, batch)
        if classes:
            values = model._compilation.class_weights.variable_for(classes).value
            batch = x, y, weights_by_class(classes, values, y, model._rehearse(x), weights)
        logs = _checked(model, "train_step", batch, index, nan_stops)
        if guards:
            _guard_weights([weight.value for weight in model.trainable_weights], batch, index)
        return logs

    return _executor(model, ("train", classes, nan_stops, guards, model.optimizer), step)


def _guard_weights(weights: list[Any], batch: Any, index: Any) -> None:
    """A saturated unit or an `ops.where` can keep NaN out of the loss, but not the gradients."""
    checks.require(
        finite.or_finite(finite.are_finite(batch), weights),
        index + 1,
        "The data of step {value} holds NaN or infinite values, which would make the weights NaN. "
        "Fill in or drop those rows, or replace the values before any arithmetic on them.",
    )


def for_testing(model: Any) -> Executor:
    def step(batch: Any, index: Any) -> Any:
        return _checked(model, "test_step", batch, index, nan_stops=False)

    return _executor(model, "test", step)


def for_report(model: Any) -> Executor:
    def step(batch: Any, index: Any) -> Any:
        x, y, weights = model._parts_of(batch)
        outputs = model._outputs_of(model(x, training=False))
        return reporting.outcomes(model._compilation.loss, y, outputs, weights)

    return _executor(model, "report", step)


def for_predicting(model: Any) -> Executor:
    def step(batch: Any, index: Any) -> Any:
        # JAX would sort the keys of a plain dict.
        outputs = stateless.call(model, "predict_step", batch)
        return tensors.map_as_written(lambda x: x, outputs, collections.OrderedDict)

    return _executor(model, "predict", step)


def predict_again(model: Any, x: Any, max_rows: int) -> Any:
    """The outputs for a small numeric array of a shape that has been predicted, or else None."""
    if type(x) is not np.ndarray or x.dtype.kind not in "biuf" or current_scope():
        return None
    return for_predicting(model).run_again(x) if x.ndim and len(x) <= max_rows else None


def checked_predictions(model: Any, x: Any, outputs: Any) -> Any:
    """Warns of NaN, and of infinity other than a masked logit's."""
    is_plain = type(outputs) is np.ndarray
    for output in [outputs] if is_plain else tensors.leaves(outputs):
        if output.dtype.kind in "fV" and not np.isfinite(output).all():
            arrays = x if isinstance(x, list | tuple) else [x]
            is_x = any(isinstance(a, np.ndarray) and feeding.has_gaps(a) for a in arrays)
            rows = np.nonzero(~np.isfinite(output) if is_x else ~(output < np.inf))[0]
            if len(rows):
                errors.warn(
                    f"Model '{model.name}' predicted NaN or infinite values, first in row "
                    f"{rows[0]}. "
                    + ("x holds such values" if is_x else "Look for them in x and in the weights")
                    + ": np.isfinite finds them."
                )
    return outputs if is_plain else tensors.map_as_written(lambda x: x, outputs, dict)


def _executor(model: Any, kind: Any, step: Callable[[Any, Any], Any]) -> Executor:
    placement = placements.chosen() or model._placement or default_placement()
    fused = model.steps_per_execution
    key = kind, placement, model.run_eagerly, fused
    if (executor := model._executors.get(key)) is None:
        executor = (reporting.ReportExecutor if kind == "report" else Executor)(
            lambda batch, index: step(host_stage.as_model_sees(batch), index),
            placement,
            collects=kind in ("predict", "report"),
            eager=model.run_eagerly,
            max_fused=None if fused == "auto" else fused,
            lock=Lock() if kind == "predict" else model._metrics_lock,
        )
        executor = model._executors.setdefault(key, executor)
    return executor


def precision_of(model: Any) -> contextlib.AbstractContextManager[object]:
    """JAX's 64-bit mode for a model with a float64 layer, whose data must not be narrowed."""
    layers = model._all_layers() if dtypes.has_doubles() else ()
    return dtypes.exact_for(*{layer.compute_dtype for layer in layers} & {"float64"})


def entry_point(method: errors.F) -> errors.F:
    """For the methods of a model that read data."""

    @functools.wraps(method)
    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        if not dtypes.has_doubles():
            return method(model, *args, **kwargs)
        with precision_of(model):
            return method(model, *args, **kwargs)

    return errors.entry_point(call)  # type: ignore[return-value]


def _build_on(model: Any, batch: Any) -> None:
    has_parts = isinstance(batch, dict) or (isinstance(batch, tuple) and len(batch) <= 3)
    if model._compilation.objective is None:
        model._build_on(model._parts_of(batch)[0] if has_parts else batch)


def _checked(model: Any, method: str, batch: Any, index: Any, nan_stops: bool) -> Any:
    earlier_loss = None if nan_stops else model._compilation.loss_tracker.result()
    logs = stateless.call(model, method, batch)
    if not isinstance(logs, dict):
        raise TypeError(
            f"{method} must return a dict of figures, such as {{'loss': loss}}, got "
            f"{tensors.describe(logs)}."
        )
    # JAX sorts the keys of a plain dict, but `evaluate` returns the figures in order.
    logs = collections.OrderedDict({k: jnp.asarray(v) for k, v in flatten_logs(logs).items()})
    losses = [value.sum() for name, value in logs.items() if name.endswith("loss")]
    if losses:
        loss = logs["loss"] if "loss" in logs and len(losses) == 1 else sum(losses)
        if earlier_loss is not None:
            # The loss is a running mean, which later steps are not to blame for.
            loss = jnp.where(jnp.isfinite(earlier_loss), loss, 0)
        finite.check_loss(loss, batch, index, stops=nan_stops)
    return logs


@contextlib.contextmanager
def trainable_as_compiled(model: Any) -> Iterator[None]:
    """Thaws a model that was frozen whole after `compile`, as a Keras 2 GAN does its critic."""
    if model.trainable or not model._compilation.trainable_layers:
        yield
        return
    if not model._compilation.has_warned_of_freezing:
        model._compilation.has_warned_of_freezing = True
        errors.warn(
            f"Model '{model.name}' was frozen after it was compiled. It stays frozen inside other "
            "models, but trains on its own. To freeze it fully, compile it again."
        )
    try:
        for layer in model._compilation.trainable_layers:
            layer._set_own_trainable(True)
        yield
    finally:
        model.trainable = False
