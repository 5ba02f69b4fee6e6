"""A model's step methods, wrapped with checks and handed to the engine."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np

from kerax.core import checks, leftovers, tensors
from kerax.core import placement as placements
from kerax.core.placement import default_placement
from kerax.core.scope import current_scope
from kerax.engine import finite
from kerax.engine.executor import Executor
from kerax.layers.tree import all_layers
from kerax.models import feeding, forward, host_stage, reporting, stateless
from kerax.models.batch_parts import parts_of
from kerax.models.class_weights import ClassWeights, classes_of, weights_by_class
from kerax.models.compiled_metrics import flatten_logs
from kerax.models.record import ModelLike
from kerax.support import dtypes, errors
from kerax.support.locks import Lock
from kerax.support.types import Nest, Tensor


def for_training(model: ModelLike, class_weights: ClassWeights, nan_stops: bool = True) -> Executor:
    guards = nan_stops and model._kerax.compilation.has_unchecked_data
    classes = classes_of(class_weights)

    def step(batch: Nest[Tensor], index: Tensor) -> Nest[Tensor]:
        x, y, weights = parts_of(model, batch) if classes else ((),) * 3
        if any(leaf.shape[:1] == (0,) for leaf in tensors.leaves(batch)):
            raise ValueError(
                "A training batch has no rows. Stop the data one batch sooner: n rows make "
                "math.ceil(n / batch_size) batches."
            )
        _build_on(model, batch)
        if classes:
            values = model._kerax.compilation.class_weights.variable_for(classes).value
            weights = weights_by_class(classes, values, y, forward.rehearse(model, x), weights)
            batch = x, y, weights
        logs = _checked(model, "train_step", batch, index, nan_stops)
        if guards:
            _guard_weights([weight.value for weight in model.trainable_weights], batch, index)
        return logs

    return _executor(model, ("train", classes, nan_stops, guards, model.optimizer), step)


def _guard_weights(weights: list[Tensor], batch: Nest[Tensor], index: Tensor) -> None:
    """A saturated unit or an `ops.where` can keep NaN out of the loss, but not the gradients."""
    checks.require(
        finite.either_is_finite(batch, weights),
        index + 1,
        "The data of step {value} holds NaN or infinite values, which would make the weights NaN. "
        "Fill in or drop those rows, or replace the values before any arithmetic on them.",
    )


def for_testing(model: ModelLike) -> Executor:
    def step(batch: Nest[Tensor], index: Tensor) -> Nest[Tensor]:
        return _checked(model, "test_step", batch, index, nan_stops=False)

    return _executor(model, "test", step)


def for_report(model: ModelLike, kinds: reporting.Kinds) -> Executor:
    kinds = copy.copy(kinds)

    def step(given: Nest[Tensor], index: Tensor) -> Nest[Tensor]:
        batch, remainders = given
        x, y, weights = parts_of(model, host_stage.as_model_sees(batch))
        outputs = model._kerax.structure.outputs_of(model(x, training=False))
        loss = model._kerax.compilation.loss
        return reporting.outcomes(loss, y, outputs, weights, kinds, remainders)

    return _executor(model, ("report", repr(kinds)), step, reporting.ReportExecutor)


def for_predicting(model: ModelLike) -> Executor:
    def step(batch: Nest[Tensor], index: Tensor) -> Nest[Tensor]:
        # JAX would sort the keys of a plain dict.
        outputs = stateless.call(model, "predict_step", batch)
        return tensors.map_as_written(lambda x: x, outputs, collections.OrderedDict)

    return _executor(model, "predict", step)


def predict_again(model: ModelLike, x: object, max_rows: int) -> Any:
    """The outputs for a small numeric array of a shape that has been predicted, or else None."""
    if type(x) is not np.ndarray or x.dtype.kind not in "biuf" or current_scope():
        return None
    return for_predicting(model).run_again(x) if x.ndim and len(x) <= max_rows else None


def checked_predictions(model: ModelLike, x: object, outputs: Any) -> Any:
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


def _executor(
    model: ModelLike,
    kind: Hashable,
    step: Callable[[Nest[Tensor], Tensor], Nest[Tensor]],
    runner: type[Executor] = Executor,
) -> Executor:
    record = model._kerax
    placement = placements.chosen() or record.placement or default_placement()
    fused = model.steps_per_execution
    key = kind, placement, model.run_eagerly, fused
    if (executor := record.executors.get(key)) is None:
        if not record.executors:
            leftovers.free()
        executor = runner(
            lambda batch, index: step(host_stage.as_model_sees(batch), index),
            placement,
            collects=kind == "predict" or runner is reporting.ReportExecutor,
            eager=model.run_eagerly,
            max_fused=None if fused == "auto" else int(fused),
            lock=Lock() if kind == "predict" else record.metrics_lock,
        )
        executor = record.executors.setdefault(key, executor)
    return executor


def precision_of(model: ModelLike) -> contextlib.AbstractContextManager[object]:
    """JAX's 64-bit mode for a model with a float64 layer, whose data must not be narrowed."""
    layers = all_layers(model) if dtypes.has_doubles() else ()
    return dtypes.exact_for(*{layer.compute_dtype for layer in layers} & {"float64"})


def entry_point(method: errors.F) -> errors.F:
    """For the methods of a model that read data."""

    @functools.wraps(method)
    def call(model: ModelLike, *args: object, **kwargs: object) -> object:
        if not dtypes.has_doubles():
            return method(model, *args, **kwargs)
        with precision_of(model):
            return method(model, *args, **kwargs)

    return errors.entry_point(call)  # type: ignore[return-value]


def _build_on(model: ModelLike, batch: Nest[Tensor]) -> None:
    has_parts = isinstance(batch, dict) or (isinstance(batch, tuple) and len(batch) <= 3)
    if model._kerax.compilation.objective is None:
        forward.build_ahead(model, parts_of(model, batch)[0] if has_parts else batch)


def _checked(
    model: ModelLike, method: str, batch: Nest[Tensor], index: Tensor, nan_stops: bool
) -> Any:
    earlier_loss = None if nan_stops else model._kerax.compilation.loss_tracker.result()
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
