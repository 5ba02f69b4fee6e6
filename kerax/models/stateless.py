"""Keras 3's steps for JAX, `train_step(self, state, data)`, among steps that assign variables."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from kerax.core import tensors
from kerax.core.scope import current_scope, nested_scope, run_stateless
from kerax.core.variable import Variable
from kerax.layers.calling import signature_of
from kerax.models.batch_parts import parts_of
from kerax.models.figures import Part, loss_in_mode, total_loss
from kerax.models.places import show_places
from kerax.models.record import ModelLike
from kerax.optimizers import norms
from kerax.support import errors
from kerax.support.context import setting
from kerax.support.types import Nest, Tensor

T = TypeVar("T")
State = tuple[list[Tensor], ...]
STEPS = ("train_step", "test_step", "predict_step")


def variables_for(model: ModelLike, step: str) -> list[list[Variable]]:
    """The groups of variables whose values make up the `state` of a step."""
    groups = [model.trainable_variables, model.non_trainable_variables]
    if step == "train_step":
        groups.append(model.optimizer.variables if model.optimizer else [])
    return groups if step == "predict_step" else [*groups, model.metrics_variables]


def run(
    function: Callable[[], T], groups: list[list[Variable]], state: Sequence[Sequence[Tensor]]
) -> tuple[T, State]:
    """Calls `function` with `state` for the values of `groups`, and returns their new values."""
    result, values = run_stateless(
        function, list(itertools.chain(*groups)), list(itertools.chain(*state))
    )
    remaining = iter(values)
    return result, tuple([next(remaining) for _ in group] for group in groups)


def also_with_state(step: errors.F) -> errors.F:
    """Lets a subclass's stateless step call ours, as `super().train_step(state, data)`."""

    @functools.wraps(step)
    def either(model: ModelLike, *args: Any, **kwargs: Any) -> Any:
        if len(args) < 2:
            return step(model, *args, **kwargs)
        state, data = args
        result, state = run(lambda: step(model, data), variables_for(model, step.__name__), state)
        return result, state[1] if step.__name__ == "predict_step" else state

    return either  # type: ignore[return-value]


def call(model: ModelLike, name: str, batch: object) -> Any:
    """Takes a step of either style, and returns its logs or outputs."""
    if name != "train_step":
        return _call(model, name, batch)
    show_places(model)
    norm = model._kerax.compilation.gradient_norm
    with setting(norms.listener, norms.Listener(norm, current_scope()) if norm else None):
        logs = _call(model, name, batch)
    if norm and not norm.has_heard:
        errors.warn(
            f"The train_step of '{model.name}' applied no kerax optimizer, so it has no "
            f"'{norms.NAME}' to log. Return that figure from the step yourself."
        )
    elif norm and isinstance(logs, dict):
        return {**logs, norms.NAME: norm.mean()}
    return logs


def _call(model: ModelLike, name: str, batch: object) -> object:
    step = getattr(model, name)
    parameters = signature_of(step).parameters.values()
    if sum(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters) != 2:
        return step(batch)
    _create_variables(model, name, batch)
    groups = variables_for(model, name)
    before = tuple([variable.value for variable in group] for group in groups)
    returned = step(before, batch)
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise TypeError(
            f"{name}(self, state, data) must return its result and the state, got "
            f"{tensors.describe(returned)}."
        )
    result, after = returned
    if name == "predict_step":
        groups, before, after = groups[1:], before[1:], (after,)
    if [len(values) for values in after] != [len(group) for group in groups]:
        raise ValueError(
            f"{name} was given a state of {[len(group) for group in groups]} arrays, and returned "
            f"{tensors.describe(after)}. Return the state in the form that it came in."
        )
    flat = (itertools.chain(*each) for each in (groups, before, after))
    for variable, old, new in zip(*flat, strict=True):
        if new is not old:
            variable.assign(new)
    return result


def _create_variables(model: ModelLike, name: str, batch: object) -> None:
    """The state is listed before the step runs, so nothing may wait for its first use."""
    # A model with its own step need not be callable on the step's batches, nor have a loss.
    with contextlib.suppress(Exception), nested_scope():
        x, y, sample_weight = parts_of(model, batch)
        y_pred = model(x, training=name == "train_step")
        if name != "predict_step":
            model.compute_metrics(x, y, y_pred, sample_weight)
            total_loss(model, x, y, y_pred, sample_weight, name == "train_step")
    if name == "train_step" and model.optimizer and model.trainable_variables:
        model.optimizer.build(model.trainable_variables)


def loss_and_updates(
    model: ModelLike,
    state: list[Sequence[Tensor]],
    batch: tuple[Part, Part, Part],
    training: bool,
) -> tuple[Tensor, tuple[Tensor, Nest[Tensor], list[Tensor], list[Tensor]]]:
    """`state` is that of a test step, and may end with the optimizer's."""
    x, y, sample_weight = batch

    def forward() -> tuple[Tensor, Tensor, Nest[Tensor]]:
        y_pred = model(x, training=training)
        loss = loss_in_mode(model, x, y, y_pred, sample_weight, training)
        is_scaled = training and model.optimizer is not None
        return model.optimizer.scale_loss(loss) if is_scaled else loss, loss, y_pred

    groups = variables_for(model, "test_step")
    groups += [model.optimizer.variables] if len(state) > len(groups) else []
    (scaled, loss, y_pred), after = run(forward, groups, state)
    return scaled, (loss, y_pred, after[1], after[2])
