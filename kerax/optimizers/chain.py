"""The Optax transformation around an update rule: accumulate, clip, decay, update, average."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax

from kerax.core import tensors
from kerax.optimizers import multipliers, rates, rules
from kerax.optimizers.layout import Arrays, Variables
from kerax.optimizers.recipe import Owner, Recipe
from kerax.optimizers.rules import Step
from kerax.support import dtypes
from kerax.support.types import Tensor

T = TypeVar("T")


class OptimizerState(NamedTuple):
    """`count` counts calls, `learning_rate` is None under a schedule, `slots` mirror the params."""

    count: Tensor  # type: ignore[assignment]
    learning_rate: Tensor | None
    slots: dict[str, Arrays]
    extras: list[Tensor]


def select(condition: Tensor | bool, if_true: T, if_false: T) -> T:
    """`jnp.where` over trees. A leaf that is the same on both sides stays that very leaf."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), if_true, if_false)


def transformation(recipe: Recipe, variables: Variables | None) -> optax.GradientTransformation:
    """The recipe as an Optax transformation for params shaped like `variables` (None: any)."""
    settings = recipe.optimizer

    def init(params: Arrays) -> OptimizerState:
        def slot(name: str, fill: float | None) -> Arrays:
            if fill is None:
                return jax.tree.map(jnp.copy, params)
            leaves, structure = tensors.flatten(params)
            return structure.unflatten(
                jnp.full_like(p, fill, shape=rules.slot_shape(settings, name, p.shape))
                if rules.has_slot(settings, name, weight)
                else None
                for p, weight in zip(
                    leaves, tensors.leaves(variables) or [None] * len(leaves), strict=True
                )
            )

        return OptimizerState(
            count=jnp.zeros((), "int32"),
            learning_rate=None if recipe.schedule else jnp.copy(recipe.rate.value),
            slots={n: slot(n, fill) for group in recipe.slot_groups() for n, fill in group.items()},
            extras=[start(v.shape, v.dtype) for v, start in recipe.extras.items()],
        )

    def update(
        grads: Arrays, state: OptimizerState, params: Arrays | None = None
    ) -> tuple[Arrays, OptimizerState]:
        if params is None:
            raise ValueError("params is None. Call tx.update(grads, opt_state, params).")
        every = settings.gradient_accumulation_steps
        done = state.count // every if every else state.count
        schedule = recipe.schedule
        rate = rates.rate_at(schedule, state.count) if schedule else state.learning_rate
        assert rate is not None
        if settings.decay:
            rate = rate / (1 + settings.decay * done)
        number = (done + 1).astype(dtypes.wide_floatx())
        slots, extras = dict(state.slots), list(state.extras)
        step = Step(grads, params, slots, extras, rate, state.count, number, variables)
        updates = _accumulated(recipe, step, every) if every else _updates(recipe, step)
        if settings.use_ema:
            updates = _averaged(settings, step, params, updates, done)
        new = OptimizerState(state.count + 1, state.learning_rate, step.slots, step.extras)
        return updates, jax.tree.map(_in_dtype_of, new, state)

    return optax.GradientTransformation(init, update)


def _in_dtype_of(new: Tensor, old: Tensor) -> Tensor:
    return new if new is old else new.astype(old.dtype)


def _clipped(settings: Owner, grads: Arrays) -> Arrays:
    def run(clip: optax.GradientTransformation, tree: Arrays) -> Arrays:
        return clip.update(tree, optax.EmptyState())[0]

    if norm := settings.clipnorm:
        return jax.tree.map(lambda g: run(optax.clip_by_global_norm(norm), g), grads)
    if settings.global_clipnorm:
        return run(optax.clip_by_global_norm(settings.global_clipnorm), grads)
    return run(optax.clip(settings.clipvalue), grads) if settings.clipvalue else grads


def _updates(recipe: Recipe, step: Step) -> Arrays:
    step.grads = _clipped(recipe.optimizer, step.grads)
    if not recipe.multipliers:
        return _decayed_updates(recipe, step)

    def at_own_rate(multiplier: float, part: Step) -> Arrays:
        # Scaling the result would be wrong for rules that are not linear in the rate, as Ftrl.
        part.rate = part.rate * multiplier
        return _decayed_updates(recipe, part) if multiplier else optax.tree.zeros_like(part.params)

    weights = tensors.leaves(recipe.required(step.variables))
    found = multipliers.by_weight(recipe.multipliers, [*recipe.weights, *weights], recipe.places)
    return step.in_groups([found.get(weight, 1.0) for weight in weights], at_own_rate)


def _decayed_updates(recipe: Recipe, step: Step) -> Arrays:
    shares = [rules.weight_decay(recipe.optimizer, weight) for weight in step.weights]
    if not any(shares):
        return recipe.updates(step)
    if recipe.undecayed_variables or recipe.undecayed_names:
        weights = tensors.leaves(recipe.required(step.variables))
        shares = [x if recipe.decays(w) else 0 for x, w in zip(shares, weights, strict=True)]
    # The rule sees weights that have already decayed, which matters to Lamb, Ftrl and Adafactor.
    params, shrinks = step.params, {share: share * step.rate for share in shares if share}
    leaves, structure = tensors.flatten(params)
    step.params = structure.unflatten(
        p - p * shrinks[share] if share else p for p, share in zip(leaves, shares, strict=True)
    )
    return optax.tree.sub(optax.tree.add(step.params, recipe.updates(step)), params)


def _accumulated(recipe: Recipe, step: Step, every: int) -> Arrays:
    total = optax.tree.add(step.slots["gradient_accumulator"], step.grads)
    zeros = optax.tree.zeros_like(total)
    waiting = zeros, {**step.slots, "gradient_accumulator": total}, list(step.extras)
    step.grads, step.slots["gradient_accumulator"] = optax.tree.scale(1 / every, total), zeros
    due = _updates(recipe, step), step.slots, step.extras
    updates, step.slots, step.extras = select((step.count + 1) % every == 0, due, waiting)
    return updates


def _averaged(settings: Owner, step: Step, params: Arrays, updates: Arrays, done: Tensor) -> Arrays:
    share, before = jnp.where(done == 0, 1.0, 1 - settings.ema_momentum), step.slots["average"]
    average = optax.incremental_update(optax.apply_updates(params, updates), before, share)
    is_update: Tensor | bool = True
    if every := settings.gradient_accumulation_steps:
        is_update = (step.count + 1) % every == 0
        average = select(is_update, average, before)
    step.slots["average"] = average
    if not settings.ema_overwrite_frequency:
        return updates
    is_due = is_update & ((done + 1) % settings.ema_overwrite_frequency == 0)
    return select(is_due, optax.tree.sub(average, params), updates)
