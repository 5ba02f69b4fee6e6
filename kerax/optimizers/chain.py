"""The Optax transformation around an update rule: accumulate, clip, decay, update, average."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from kerax.core import tensors
from kerax.optimizers import rates
from kerax.support import dtypes
from kerax.support.types import Tensor

if TYPE_CHECKING:
    from kerax.optimizers.base import Optimizer


class OptimizerState(NamedTuple):
    """`count` counts calls, `learning_rate` is None under a schedule, `slots` mirror the params."""

    count: Tensor
    learning_rate: Tensor
    slots: dict[str, Any]
    extras: list[Tensor]


@dataclasses.dataclass
class Step:
    """What an update rule works from. It replaces the entries of `slots` and `extras`."""

    grads: Any
    params: Any
    slots: dict[str, Any]
    extras: list[Tensor]
    rate: Tensor
    count: Tensor
    # The number of this update, from 1, as a float. It lags `count` when gradients accumulate.
    number: Tensor
    variables: Any

    def through(self, piece: optax.GradientTransformation, updates: Any, **slot_of: str) -> Any:
        """Runs a piece of Optax on our slots, given by the fields of its state that they fill."""
        blank: Any = jax.eval_shape(piece.init, ())
        fields = {field: self.slots[name] for field, name in slot_of.items()}
        if "count" in blank._fields:
            fields["count"] = self.number.astype("int32") - 1
        updates, state = piece.update(updates, blank._replace(**fields), self.params)
        self.slots.update({name: getattr(state, field) for field, name in slot_of.items()})
        return updates

    def per_weight(self, rule: Callable[..., Any], *names: str) -> Any:
        """Runs `rule(grad, weight, *slots) -> (update, *slots)` on each weight."""
        results = jax.tree.map(rule, self.grads, self.params, *(self.slots[n] for n in names))
        outer, inner = jax.tree.structure(self.params), jax.tree.structure((0, *names))
        updates, *slots = jax.tree.transpose(outer, inner, results)
        self.slots.update(zip(names, slots, strict=True))
        return updates

    def descend(self, directions: Any) -> Any:
        return optax.tree.scale(-self.rate, directions)


def select(condition: Tensor, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over trees. A leaf that is the same on both sides stays that very leaf."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), if_true, if_false)


def transformation(recipe: Optimizer, variables: Any) -> optax.GradientTransformation:
    """The recipe as an Optax transformation for params shaped like `variables` (None: any)."""

    def init(params: Any) -> OptimizerState:
        def slot(name: str, fill: float | None) -> Any:
            if fill is None:
                return jax.tree.map(jnp.copy, params)
            return jax.tree.map(
                lambda p: jnp.full_like(p, fill, shape=recipe._slot_shape(name, p.shape)), params
            )

        return OptimizerState(
            count=jnp.zeros((), "int32"),
            learning_rate=None if recipe._schedule else jnp.copy(recipe._rate.value),
            slots={n: slot(n, fill) for group in recipe._all_slots() for n, fill in group.items()},
            extras=[start(v.shape, v.dtype) for v, start in recipe._extras.items()],
        )

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, OptimizerState]:
        if params is None:
            raise ValueError("params is None. Call tx.update(grads, opt_state, params).")
        every = recipe.gradient_accumulation_steps
        done = state.count // every if every else state.count
        schedule = recipe._schedule
        rate = rates.rate_at(schedule, state.count) if schedule else state.learning_rate
        if recipe.decay:
            rate = rate / (1 + recipe.decay * done)
        number = (done + 1).astype(dtypes.wide_floatx())
        slots, extras = dict(state.slots), list(state.extras)
        step = Step(grads, params, slots, extras, rate, state.count, number, variables)
        updates = _accumulated(recipe, step, every) if every else _updates(recipe, step)
        if recipe.use_ema:
            updates = _averaged(recipe, step, params, updates, done)
        new = OptimizerState(state.count + 1, state.learning_rate, step.slots, step.extras)
        return updates, jax.tree.map(_in_dtype_of, new, state)

    return optax.GradientTransformation(init, update)


def _in_dtype_of(new: Tensor, old: Tensor) -> Tensor:
    return new if new is old else new.astype(old.dtype)


def _clipped(recipe: Optimizer, grads: Any) -> Any:
    def run(clip: optax.GradientTransformation, tree: Any) -> Any:
        return clip.update(tree, optax.EmptyState())[0]

    if norm := recipe.clipnorm:
        return jax.tree.map(lambda g: run(optax.clip_by_global_norm(norm), g), grads)
    if recipe.global_clipnorm:
        return run(optax.clip_by_global_norm(recipe.global_clipnorm), grads)
    return run(optax.clip(recipe.clipvalue), grads) if recipe.clipvalue else grads


def _updates(recipe: Optimizer, step: Step) -> Any:
    step.grads = _clipped(recipe, step.grads)
    if not recipe.weight_decay:
        return recipe._rule(step)
    # The rule sees weights that have already decayed, which matters to Lamb, Ftrl and Adafactor.
    params, shrink = step.params, recipe.weight_decay * step.rate
    if recipe._undecayed_variables or recipe._undecayed_names:
        decays = tensors.tree_map(recipe._decays, recipe._required(step.variables))
    else:
        decays = jax.tree.map(lambda _: True, params)
    step.params = jax.tree.map(lambda p, on: p - p * shrink if on else p, params, decays)
    return optax.tree.sub(optax.tree.add(step.params, recipe._rule(step)), params)


def _accumulated(recipe: Optimizer, step: Step, every: int) -> Any:
    total = optax.tree.add(step.slots["gradient_accumulator"], step.grads)
    zeros = optax.tree.zeros_like(total)
    waiting = zeros, {**step.slots, "gradient_accumulator": total}, list(step.extras)
    step.grads, step.slots["gradient_accumulator"] = optax.tree.scale(1 / every, total), zeros
    due = _updates(recipe, step), step.slots, step.extras
    updates, step.slots, step.extras = select((step.count + 1) % every == 0, due, waiting)
    return updates


def _averaged(recipe: Optimizer, step: Step, params: Any, updates: Any, done: Tensor) -> Any:
    share, before = jnp.where(done == 0, 1.0, 1 - recipe.ema_momentum), step.slots["average"]
    average = optax.incremental_update(optax.apply_updates(params, updates), before, share)
    is_update: Tensor = True
    if every := recipe.gradient_accumulation_steps:
        is_update = (step.count + 1) % every == 0
        average = select(is_update, average, before)
    step.slots["average"] = average
    if not recipe.ema_overwrite_frequency:
        return updates
    is_due = is_update & ((done + 1) % recipe.ema_overwrite_frequency == 0)
    return select(is_due, optax.tree.sub(average, params), updates)
