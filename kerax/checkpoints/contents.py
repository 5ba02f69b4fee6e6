"""What a checkpoint holds of a run, and putting it back."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import jax

from kerax.checkpoints import identity
from kerax.checkpoints.format import Groups, Stored, layout_of, require_storable
from kerax.checkpoints.identity import Identity
from kerax.core import seeds
from kerax.core.variable import Variable
from kerax.optimizers import Optimizer
from kerax.optimizers.stored import in_order_of
from kerax.support import errors, processes, tracking
from kerax.support.context import setting
from kerax.support.interrupts import uninterrupted
from kerax.support.types import Config

# Variables that only carry an argument or a signal to the step.
_NO_STATE = ("outdated", "class_weight")
_MAY_DIFFER = {
    "random": "random generators",
    "metrics": "running figures for the current epoch",
    "other": "variables outside the model",
}


class Trained(Protocol):
    @property
    def layers(self) -> Sequence[object]: ...
    @property
    def weights(self) -> list[Variable]: ...
    @property
    def variables(self) -> list[Variable]: ...
    def reset_metrics(self) -> None: ...


class _Measured(Protocol):
    def metric_variables(self) -> list[Variable]: ...


class Resumable(Protocol):
    # What drives it: "fit" or "Trainer".
    loop: str

    @property
    def model(self) -> Trained: ...
    @property
    def trainee(self) -> _Measured: ...
    @property
    def is_mid_epoch(self) -> bool: ...
    def step_variables(self) -> list[Variable]: ...
    def identity(self) -> Identity: ...
    def get_state(self) -> Config: ...
    def set_state(self, state: Config) -> None: ...


def variables_of(run: Resumable) -> Groups:
    """All that a training step reads or assigns, created first if no step has run yet."""
    used = dict.fromkeys(run.step_variables())
    with setting(tracking.order, tracking.Order.ATTRIBUTES):
        return _grouped(run.model, run.trainee.metric_variables(), used)


def _grouped(model: Trained, metrics: list[Variable], used: dict[Variable, None]) -> Groups:
    groups = {
        "weights": model.weights,
        "optimizer": tracking.unique(
            variable
            for optimizer in tracking.held_by(model, Optimizer)
            if not used.keys().isdisjoint(optimizer.variables)
            for variable in in_order_of(optimizer, model.weights)
        ),
        "random": model.variables[len(model.weights) :],
        "metrics": [variable for variable in tracking.unique(metrics) if variable in used],
    }
    known = {*itertools.chain(*groups.values()), seeds.global_seed_generator().state}
    groups["other"] = [v for v in used if v not in known and v.name not in _NO_STATE]
    return groups


def _kinds(model: Trained) -> list[str]:
    """What tells models apart whose variables have the same shapes."""

    def kind(part: object) -> str:
        activation = getattr(getattr(part, "activation", None), "__name__", None)
        return type(part).__name__.lstrip("_") + (f"({activation})" if activation else "")

    with setting(tracking.order, tracking.Order.ATTRIBUTES):
        return [kind(part) for part in [*model.layers, *tracking.held_by(model, Optimizer)]]


def other_run_error(run: Resumable, stored: Stored) -> ValueError | None:
    """Why this run must not go on from a checkpoint that it was not told to load."""
    difference = identity.difference(stored.entry("identity") or {}, run.identity())
    if jax.process_count() > 1 and processes.any_says(difference is not None):
        difference = difference or "other data"
    if difference is None:
        return None
    return ValueError(
        f"The checkpoint '{stored.name}' is of a run with {difference}, so this one cannot go on "
        "from it. Give this run a folder of its own, or remove the checkpoint. If the data is "
        "drawn or split at random, set a seed."
    )


def capture(run: Resumable) -> tuple[Groups, Config]:
    state = run.get_state()
    for name, callback_state in state["callbacks"].items():
        # History only records logs, which may hold anything.
        if not name.startswith("History/"):
            require_storable(name.partition("/")[0], callback_state)
    groups = variables_of(run)
    if not run.is_mid_epoch:
        del groups["metrics"]
    known_by = {"model": _kinds(run.model), "loop": run.loop, "identity": run.identity()}
    return groups, known_by | state | {"seeds": seeds.global_state()}


def require_same_model(run: Resumable, stored: Stored) -> Groups:
    if (loop := stored.entry("loop")) != run.loop:
        raise ValueError(
            f"The checkpoint '{stored.name}' was made by {loop}, so {run.loop} cannot go on "
            "from it. Give this run a folder of its own."
        )
    groups = variables_of(run)
    kinds = itertools.zip_longest(stored.entry("model"), _kinds(run.model), fillvalue="nothing")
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


def restore(run: Resumable, stored: Stored) -> None:
    """Changes all or nothing."""
    groups = require_same_model(run, stored)
    groups = {name: group for name, group in groups.items() if name in stored.layouts}
    for name, what in _MAY_DIFFER.items():
        if name in groups and (difference := _difference(stored, name, groups)):
            errors.warn(f"The checkpoint's {what} are not restored: {difference}.")
            del groups[name]
    values, state = stored.read(groups)
    with uninterrupted():
        run.model.reset_metrics()
        for variable, value in values.items():
            variable.assign(value)
        run.set_state(state)
        seeds.set_global_state(state["seeds"])
