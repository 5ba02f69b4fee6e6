"""What a checkpoint holds of a run, and putting it back. A run is the engine's `Fit`."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable
from typing import Any

import jax

from kerax.core import errors, processes, seeds, tracking
from kerax.core.interrupts import uninterrupted
from kerax.core.scope import setting
from kerax.core.variable import Variable
from kerax.data.feed import Feed, Span
from kerax.optimizers import Optimizer
from kerax.saving import identity
from kerax.saving.checkpoint_format import Groups, Stored, layout_of, require_storable

_POSITION = ("epoch", "step", "first_batch", "logs")
# Variables that only carry an argument or a signal to the step.
_NO_STATE = ("outdated", "class_weight")
_MAY_DIFFER = {
    "random": "random generators",
    "metrics": "running figures for the current epoch",
    "other": "variables outside the model",
}


def variables_of(fit: Any) -> Groups:
    """All that a training step reads or assigns, created first if no step has run yet."""
    used = dict.fromkeys(fit.step_variables())
    with setting(tracking.order, tracking.Order.ATTRIBUTES):
        return _grouped(fit.model, used)


def _grouped(model: Any, used: dict[Variable, None]) -> Groups:
    rank = {weight: index for index, weight in enumerate(model.weights)}
    metrics = tracking.unique(v for metric in model._every_metric() for v in metric.variables)
    groups = {
        "weights": model.weights,
        "optimizer": tracking.unique(
            variable
            for optimizer in tracking.held_by(model, Optimizer)
            if not used.keys().isdisjoint(optimizer.variables)
            # An optimizer's own order depends on how it was last given the weights.
            for variable in sorted(optimizer.variables, key=_owner_rank(optimizer, rank))
        ),
        "random": model.variables[len(model.weights) :],
        "metrics": [variable for variable in metrics if variable in used],
    }
    known = {*itertools.chain(*groups.values()), seeds.global_seed_generator().state}
    groups["other"] = [v for v in used if v not in known and v.name not in _NO_STATE]
    return groups


def _owner_rank(optimizer: Any, rank: dict[Any, int]) -> Callable[[Variable], int]:
    owners = getattr(optimizer, "inner_optimizer", optimizer)._owners
    return lambda variable: rank.get(owners.get(variable), -1)


def _kinds(model: Any) -> list[str]:
    """What tells models apart whose variables have the same shapes."""

    def kind(part: Any) -> str:
        activation = getattr(getattr(part, "activation", None), "__name__", None)
        return type(part).__name__.lstrip("_") + (f"({activation})" if activation else "")

    with setting(tracking.order, tracking.Order.ATTRIBUTES):
        return [kind(part) for part in [*model.layers, *tracking.held_by(model, Optimizer)]]


def _loop(fit: Any) -> str:
    return "Trainer" if fit.counts_on else "fit"


def _identity(fit: Any) -> identity.Identity:
    if fit.data_identity is None:
        fit.data_identity = identity.of_data(fit.feed.source)
    compiled = fit.model._compilation
    found = fit.data_identity | compiled.loss_identity
    found["other class weights"] = repr(sorted(fit.class_weights))
    if compiled.starting_rate is not None:
        found["another learning rate"] = f"{compiled.starting_rate:.6g}"
    return found


def other_run_error(fit: Any, stored: Stored) -> ValueError | None:
    """Why this run must not go on from a checkpoint that it was not told to load."""
    difference = identity.difference(stored.entry("identity") or {}, _identity(fit))
    if jax.process_count() > 1 and processes.any_says(difference is not None):
        difference = difference or "other data"
    if difference is None:
        return None
    return ValueError(
        f"The checkpoint '{stored.name}' is of a run with {difference}, so this one cannot go on "
        "from it. Give this run a folder of its own, or remove the checkpoint. If the data is "
        "drawn or split at random, set a seed."
    )


def capture(fit: Any, callback_states: dict[str, Any]) -> tuple[Groups, dict[str, Any]]:
    for name, state in callback_states.items():
        # History only records logs, which may hold anything.
        if not name.startswith("History/"):
            require_storable(name.partition("/")[0], state)
    fit.executor.settle()
    groups = variables_of(fit)
    if not fit.is_mid_epoch:
        del groups["metrics"]
    return groups, {
        "model": _kinds(fit.model),
        "loop": _loop(fit),
        "identity": _identity(fit),
        **{name: getattr(fit, name) for name in _POSITION},
        "running_logs": list(fit.running_logs().items()),
        "data": fit.unread_data or _data_position(fit),
        "callbacks": callback_states,
        "seeds": seeds.global_state(),
    }


def require_same_model(fit: Any, stored: Stored) -> Groups:
    if (loop := stored.entry("loop")) != _loop(fit):
        raise ValueError(
            f"The checkpoint '{stored.name}' was made by {loop}, so {_loop(fit)} cannot go on "
            "from it. Give this run a folder of its own."
        )
    groups = variables_of(fit)
    kinds = itertools.zip_longest(stored.entry("model"), _kinds(fit.model), fillvalue="nothing")
    differences = [
        _difference(stored, "weights", groups),
        *(
            f"it has {theirs} where the model has {ours}"
            for theirs, ours in kinds
            if theirs != ours
        ),
        _difference(stored, "optimizer", groups),
    ]
    if difference := next(filter(None, differences), None):
        raise ValueError(
            f"The checkpoint '{stored.name}' is of a different model or optimizer: {difference}. "
            "Give this run a folder of its own, or remove the checkpoint."
        )
    return groups


def _difference(stored: Stored, group: str, groups: Groups) -> str | None:
    for theirs, ours in itertools.zip_longest(stored.layouts[group], layout_of(groups[group])):
        if not (theirs and ours) or not _fits(theirs, ours):
            had, has = (f"{x[1]} {tuple(x[2])}" if x else "nothing" for x in (theirs, ours))
            return f"for '{(ours or theirs)[0]}' it has {had} where the model has {has}"
    return None


def _fits(stored: list[Any], own: list[Any]) -> bool:
    """A variable of 64 bits takes the 32 that a checkpoint may hold it in."""
    return stored[2] == own[2] and stored[1] in (own[1], own[1].replace("64", "32"))


def restore(fit: Any, stored: Stored) -> dict[str, Any]:
    """Changes all or nothing, and returns the state, whose "callbacks" the caller hands on."""
    groups = require_same_model(fit, stored)
    groups = {name: group for name, group in groups.items() if name in stored.layouts}
    for name, what in _MAY_DIFFER.items():
        if name in groups and (difference := _difference(stored, name, groups)):
            errors.warn(f"The checkpoint's {what} are not restored: {difference}.")
            del groups[name]
    values, state = stored.read(groups)
    with uninterrupted():
        fit.model.reset_metrics()
        for variable, value in values.items():
            variable.assign(value)
        for name in _POSITION:
            setattr(fit, name, state[name])
        fit.outputs, fit.unread_data = dict(state["running_logs"]), state["data"]
        seeds.set_global_state(state["seeds"])
    return state


def _data_position(fit: Any) -> dict[str, Any]:
    def position(feed: Feed) -> list[int]:
        return [feed.source.seed, feed.pass_index, feed.offset, feed.taken]

    # A resumed run reads one batch again, the cheapest to reach, to see that the data is the same.
    landmark = fit.latest_batch if fit.feed.offset else fit.first_batch_of_pass
    return {
        "training": position(fit.feed),
        "validation": fit.validation and position(fit.validation.feed),
        "splits": [order.draw for order in fit.feed.source.orders if order.is_split],
        "landmark": landmark and [*landmark[:-1], _fingerprint(landmark[-1])],
    }


def _fingerprint(span: Span) -> int:
    crc = 0
    for array in jax.tree.leaves(span.block.arrays):
        batch = processes.to_host(array[span.start] if span.block.capacity > 1 else array)
        crc = zlib.crc32(batch.tobytes(), crc)
    return crc


def reposition_data(fit: Any) -> None:
    """Moves the feeds to where `restore` found them. This can take long, for a generator."""
    data, feed = fit.unread_data, fit.feed
    if data is None:
        return
    fit.first_batch_of_pass = None
    feed.source.seed, *position = data["training"]
    splits = [order for order in feed.source.orders if order.is_split]
    for order, draw in zip(splits, data.get("splits", ()), strict=False):
        order.draw = draw
    if data["landmark"]:
        *place, fingerprint = data["landmark"]
        span = _move(feed, *place) and feed.peek(0, fit.executor.capacity_of)
        if not (span and _fingerprint(span) == fingerprint):
            errors.warn(
                "The data gives other batches than before the checkpoint, so from here on the "
                "run differs from an unbroken one; all else is restored. For an exact resume "
                "pass the same arrays, Dataset or Grain pipeline, or a new, seeded generator."
            )
        if span:
            feed.advance(1)
            fit.note_batches(span._replace(stop=span.start + 1))
    if [feed.pass_index, feed.offset, feed.taken] != position or not data["landmark"]:
        _move(feed, *position)
    if fit.validation and data["validation"]:
        fit.validation.feed.source.seed, *position = data["validation"]
        _move(fit.validation.feed, *position)
    fit.unread_data = None


def _move(feed: Feed, pass_index: int, offset: int, taken: int) -> bool:
    """Whether the position was reached. A generator can only be read forwards."""
    if feed.source.can_restart:
        feed.seek(pass_index, offset)
        feed.taken = taken
    while feed.taken < taken and feed.peek(0, lambda _: 1):
        feed.advance(1)
    if feed.pass_index < pass_index:
        feed.seek(pass_index)
    return feed.taken == taken
