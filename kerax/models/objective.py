"""An objective: the user's own function of the model, a batch and a key, in place of a loss."""

from __future__ import annotations

import inspect
from typing import Any

import jax
import jax.numpy as jnp

from kerax import metrics
from kerax.core import seeds, tensors
from kerax.core.scope import nested_scope
from kerax.layers import calling
from kerax.layers.added_losses import added_losses
from kerax.layers.module import run_objective
from kerax.layers.tree import all_layers
from kerax.models.batch_parts import parts_of
from kerax.models.compilation import Objective
from kerax.models.record import ModelLike
from kerax.support.context import setting
from kerax.support.types import Nest, Tensor


def validate(
    objective: Objective | None, validation_objective: Objective | None, **replaced: object
) -> None:
    """`replaced` are the arguments of `compile` that an objective leaves no use for."""
    given = {"objective": objective, "validation_objective": validation_objective}
    for argument, function in given.items():
        try:
            if function is not None:
                inspect.signature(function).bind("model", "batch", "key")
        except TypeError:
            raise TypeError(
                f"{argument} must be a function of (model, batch, key), got {function!r}. Pass a "
                "function of (y_true, y_pred) as loss."
            ) from None
    for argument, value in replaced.items():
        if objective is not None and value is not None:
            raise ValueError(
                f"objective computes the whole loss, so {argument}={value!r} would have no "
                "effect. Pass one of the two."
            )
    if objective is None and validation_objective is not None:
        raise ValueError(
            "validation_objective needs an objective to train on. Pass objective= too, or "
            "report the figure through metrics."
        )


def build(model: ModelLike, batch: Nest[Tensor]) -> None:
    """Creates the weights that the objective reaches. A call on the batch might make others."""

    def rehearse() -> None:
        with nested_scope():
            _run(model, model._kerax.compilation.objective, batch, jax.random.key(0), True)

    if not all(layer.built for layer in all_layers(model)):
        jax.eval_shape(rehearse)


def loss_of(model: ModelLike, batch: Nest[Tensor], training: bool) -> Tensor:
    """Runs the objective, and updates the means of its loss and of its aux."""
    compiled, generator = model._kerax.compilation, model._kerax.objective_seeds
    assert generator
    if training:
        function, key = compiled.objective, seeds.key_from(generator)
    else:
        # Each evaluation draws the same keys, and leaves those of training alone.
        function, seen = compiled.validation_objective, compiled.loss_tracker.count.astype("uint32")
        key = jax.random.fold_in(jax.random.key(generator.state.value[0]), seen)
    loss, aux = _parts(_run(model, function, batch, key, training))
    loss = jnp.mean(loss) + sum(map(jnp.sum, model.losses))
    rows = tensors.leaves(batch)[0].shape[0]
    compiled.loss_tracker.update_state(loss, rows)
    for name, value in aux.items():
        if name not in compiled.aux:
            compiled.aux[name] = metrics.Mean(name=name)
        compiled.aux[name].update_state(jnp.mean(value), rows)
    compiled.latest_aux = set(aux)
    if not compiled.metrics.is_empty:
        x, y, sample_weight = parts_of(model, batch)
        compiled.metrics.update_state(y, model(x, training=False), sample_weight)
    return loss


def logs_of(model: ModelLike) -> dict[str, Tensor]:
    """The running figures, without those that only the other objective returns."""
    others = model._kerax.compilation.aux.keys() - model._kerax.compilation.latest_aux
    return {name: x for name, x in model.get_metrics_result().items() if name not in others}


def _run(
    model: ModelLike, function: Any, batch: Nest[Tensor], key: Tensor, training: bool
) -> object:
    for layer in all_layers(model):
        added_losses().pop(layer, None)
    with setting(calling.frame, calling.Frame(model.path, training)):
        if not (wrapped := model._kerax.structure.wrapped):
            return function(model, batch, key)
        result = run_objective(wrapped, function, model, batch, key, training)
        model.built = True
        return result


def _parts(result: Any) -> tuple[Tensor, dict[str, Tensor]]:
    """The loss, and each figure of the aux under its name in the logs."""
    loss, aux = result if isinstance(result, tuple | list) and len(result) == 2 else (result, None)
    named: Any = getattr(aux, "_asdict", lambda: aux)()
    entries = named if isinstance(named, dict) else {"aux": aux}
    figures = {
        f"{name}/{path}".rstrip("/").replace("/", "_"): value
        for name, entry in entries.items()
        for path, value in tensors.named_leaves(entry)
    }
    if not hasattr(loss, "dtype") or not all(map(_is_number, figures.values())):
        raise TypeError(
            "An objective must return a loss, or a loss and a dict of numbers, got "
            f"{tensors.describe(result)}."
        )
    if (own := figures.pop("loss", loss)) is not loss:
        figures["aux_loss"] = own
    return loss, figures


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) or hasattr(value, "dtype")
