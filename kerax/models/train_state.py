"""A model as a Flax `TrainState`, and back."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from flax.training.train_state import TrainState

from kerax.core import tensors
from kerax.core.scope import commit, nested_scope
from kerax.core.variable import Variable
from kerax.layers.module import FlaxView, flax_view
from kerax.models.places import show_places
from kerax.models.record import ModelLike
from kerax.support.interrupts import uninterrupted
from kerax.support.types import Nest, Tensor


class ModelState(TrainState):
    """A `TrainState` with the statistics of normalization layers, as in Flax's guides."""

    batch_stats: Any = None


def parameters_of(model: ModelLike) -> Nest[Variable]:
    """The trainable variables: a wrapped module's own tree, or else by layer and weight name."""
    view = _whole_module(model)
    return view.params if view else _by_name(model.trainable_weights)


def _statistics_of(model: ModelLike) -> Nest[Variable]:
    view = _whole_module(model)
    return view.statistics if view else _by_name(model.non_trainable_weights)


def _whole_module(model: ModelLike) -> FlaxView | None:
    """The wrapped module, if its parameters are just what the model trains."""
    if not (wrapped := model._kerax.structure.wrapped):
        return None
    view = flax_view(wrapped)
    return view if model.trainable_weights == tensors.leaves(view.params) else None


def _by_name(weights: Sequence[Variable]) -> dict[str, dict[str, Variable]]:
    tree: dict[str, dict[str, Variable]] = {}
    for weight in weights:
        layer_path, _, name = weight.path.rpartition("/")
        group = tree.setdefault(layer_path, {})
        group[f"{name}_{len(group)}" if name in group else name] = weight
    return tree


def _require_ready(model: ModelLike) -> None:
    if model.optimizer is None or not model.weights:
        raise AttributeError(
            f"Model '{model.name}' has no state until it is compiled and has weights. Call "
            "compile, and then fit or call the model once."
        )
    show_places(model)
    model.optimizer.build(parameters_of(model))


def state_of(model: ModelLike) -> ModelState:
    _require_ready(model)
    wrapped = model._kerax.structure.wrapped
    # It is static in a TrainState, where a new function each time would defeat jit's cache.
    apply_fn = (wrapped and flax_view(wrapped).apply) or _Apply(model)
    state = model.optimizer.train_state(apply_fn, parameters_of(model))
    fields = {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    return ModelState(**fields, batch_stats=jax.tree.map(lambda x: x, _statistics_of(model)))


def load_state(model: ModelLike, state: object) -> None:
    if not isinstance(state, TrainState):
        raise TypeError(
            f"model.state takes a Flax TrainState, got a {type(state).__name__}. Start from "
            "model.state."
        )
    _require_ready(model)
    given = getattr(state, "batch_stats", None)
    statistics = {} if given is None else _paired(_statistics_of(model), given, "state.batch_stats")
    with uninterrupted():
        model.optimizer.load_train_state(state, parameters_of(model))
        commit(statistics)


def _paired(variables: Nest[Variable], arrays: object, argument: str) -> dict[Variable, Any]:
    own, given = dict(tensors.named_leaves(variables)), dict(tensors.named_leaves(arrays))
    for path in sorted(own.keys() | given.keys()):
        wanted, got = (tree[path].shape if path in tree else "nothing" for tree in (own, given))
        if wanted != got:
            raise ValueError(
                f"{argument} does not fit the model: at '{path}' it has {got}, where the model "
                f"has {wanted}. Start from model.state."
            )
    return {variable: given[path] for path, variable in own.items()}


@dataclasses.dataclass(frozen=True)
class _Apply:
    """A model as a pure function that is called like a linen module's `apply`."""

    model: ModelLike

    def __call__(
        self,
        variables: Mapping[str, object],
        inputs: Nest[Tensor],
        training: bool = False,
        rngs: Nest[Tensor] | None = None,
        mutable: object = (),
    ) -> Any:
        model, statistics = self.model, _statistics_of(self.model)
        values = _paired(parameters_of(model), variables["params"], "variables['params']")
        if "batch_stats" in variables:
            values |= _paired(statistics, variables["batch_stats"], "variables['batch_stats']")
        seeds = model.variables[len(model.weights) :]
        if rngs is not None:
            key = functools.partial(jax.random.fold_in, jax.tree.leaves(rngs)[0])
            values |= {s: jax.random.bits(key(i), s.shape, s.dtype) for i, s in enumerate(seeds)}
        with nested_scope(values) as scope:
            outputs = model(inputs, training=training)
            changed = jax.tree.map(lambda x: x, statistics)
        if rngs is None and any(seed in scope.writes for seed in seeds):
            raise ValueError("The model draws random numbers while training. Pass rngs=key.")
        return (outputs, {"batch_stats": changed}) if mutable else outputs
