"""An Optax state whose leaves are variables, and its passage to and from a `TrainState`."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState

from kerax.core import gradients, tensors, tracing
from kerax.core.readings import uncast
from kerax.core.variable import Variable
from kerax.support.interrupts import uninterrupted
from kerax.support.types import DType, Nest, Tensor, TensorLike

Arrays: TypeAlias = Nest[Tensor]
Variables: TypeAlias = Nest[Variable]


class KeySlot(Variable):
    """The raw data of a typed random key in an Optax state."""

    impl: Any


def state_variable(value: TensorLike, name: str, dtype: DType | None = None) -> Variable:
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        slot = KeySlot(jax.random.key_data(value), trainable=False, name=name)
        slot.impl = jax.random.key_impl(value)
        return slot
    return Variable(value, dtype=dtype, trainable=False, autocast=False, name=name)


def filled_like(weight: Variable, shape: tuple[int, ...], fill: float) -> Tensor | np.ndarray:
    """A constant array, placed like `weight` if it has its shape, with nothing compiled."""
    sharding = weight.layout
    if sharding is None or shape != weight.shape:
        return np.full(shape, fill, weight.dtype)
    shard = np.full(sharding.shard_shape(shape), fill, weight.dtype)
    return jax.make_array_from_callback(shape, sharding, lambda _: shard)


def in_given_order(tree: Variables) -> list[Variable]:
    """The leaves, with dicts in the order they were filled in, which JAX would sort."""
    if isinstance(tree, Mapping | list | tuple):
        children = tree.values() if isinstance(tree, Mapping) else tree
        return [leaf for child in children for leaf in in_given_order(child)]
    return tensors.leaves(tree)


def _read(variable: Variable, copy: bool = False) -> Tensor:
    value = _unshared(uncast(variable)) if copy else uncast(variable)
    if isinstance(variable, KeySlot):
        return jax.random.wrap_key_data(value, impl=variable.impl)
    return value


def _raw(variable: Variable, value: Tensor) -> Tensor:
    return jax.random.key_data(value) if isinstance(variable, KeySlot) else value


def _unshared(value: Tensor) -> Tensor:
    """A copy, so that a loop which donates its `TrainState` does not delete our arrays."""
    if not isinstance(value, jax.Array):
        return value
    is_local = tracing.is_traced(value) or value.is_fully_addressable
    return jax.device_put(value, None if is_local else value.sharding, may_alias=False)


def taken_by(tx: optax.GradientTransformation, extras: Mapping[str, object]) -> dict[str, object]:
    """Those of `extras` that the transformation's `update` has room for."""
    parameters = inspect.signature(tx.update).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    named = list(parameters)[3:]
    return {name: value for name, value in extras.items() if takes_any or name in named}


def assign_all(pairs: Iterable[tuple[Variable, Tensor | np.ndarray]], argument: str) -> None:
    """Assigns every value, or none if one does not fit."""
    fitted = []
    for variable, value in pairs:
        if np.shape(value) != variable.shape:
            raise ValueError(
                f"{argument} holds shape {np.shape(value)} for '{variable.path}', which has shape "
                f"{variable.shape}. Pass values that come from the same model and optimizer."
            )
        is_host = not isinstance(value, jax.Array | Variable)
        fitted.append((variable, np.asarray(value, variable.dtype) if is_host else value))
    with uninterrupted():
        for variable, value in fitted:
            variable.assign(value)


@dataclasses.dataclass(eq=False)
class Layout:
    """A transformation with the variables of its params and state, for one tree of weights."""

    tx: optax.GradientTransformation
    params: Variables
    # Any pytree of variables.
    state: object
    step: Variable
    owners: Mapping[Variable, Variable]
    # Every step reads this. Compiled steps are traced again when a `trainable` flag that they saw
    # changes, so raising this one's makes them follow a change of settings.
    outdated: Variable = dataclasses.field(
        default_factory=lambda: state_variable(False, "outdated")
    )
    # Those of the optimizers that this one combines.
    parts: Sequence[Layout] = ()

    def train_state(self, apply_fn: Callable[..., object] | None) -> TrainState:
        variables = self.step, self.params, self.state
        step, params, state = tensors.tree_map(lambda v: _read(v, copy=True), variables)
        return TrainState(step, apply_fn, params, self.tx, state)  # type: ignore[arg-type]

    def update(self, grads: Mapping[Variable, Tensor], loss_scale: Tensor | float | None) -> None:
        """One step. Weights without a gradient pass as zeros, and their results are dropped."""
        for layout in (self, *self.parts):
            uncast(layout.outdated)
        step, params, state = tensors.tree_map(_read, (self.step, self.params, self.state))
        full = tensors.tree_map(
            lambda w: grads[w] if w in grads else jnp.zeros(w.shape, w.dtype), self.params
        )
        extras = {"grad": full, **self._loss_arguments(grads, loss_scale)}
        update = functools.partial(self.tx.update, **taken_by(self.tx, extras))
        tx = optax.GradientTransformation(self.tx.init, update)
        try:
            new = TrainState(step, None, params, tx, state).apply_gradients(grads=full)  # type: ignore[arg-type]
        except TypeError as error:
            if "value" in str(error) and "value" not in extras:
                error.add_note(
                    "This transformation needs the loss. Take the gradients with GradientTape or "
                    "kerax.value_and_grad, in the same train_step or kerax.function as the update."
                )
            raise
        slots = tensors.leaves(self.state)
        if self.step not in slots:
            self.step.assign(new.step)
        values = jax.tree.leaves(state), jax.tree.leaves(new.opt_state)
        for slot, before, after in zip(slots, *values, strict=True):
            if after is not before and (slot not in self.owners or self.owners[slot] in grads):
                slot.assign(_raw(slot, after))
        moved = jax.tree.leaves(new.params)
        for weight, value in zip(tensors.leaves(self.params), moved, strict=True):
            if weight in grads:
                weight.assign(weight.constraint(value) if weight.constraint else value)

    def _loss_arguments(
        self, weights: Iterable[Variable], scale: Tensor | float | None
    ) -> dict[str, object]:
        """The loss and its function, under the names that Optax's transformations ask for them."""
        if (loss := gradients.latest_loss_of(weights)) is None:
            return {}
        variables = tensors.leaves(self.params)

        def unscaled(value: Tensor) -> Tensor:
            return value if scale is None else value / scale

        def value_fn(params: object) -> Tensor:
            return unscaled(loss.at(dict(zip(variables, jax.tree.leaves(params), strict=True))))

        return {"value": unscaled(loss.value), "value_fn": value_fn}

    def load(self, state: TrainState) -> None:
        if not all(hasattr(state, field) for field in ("step", "params", "opt_state")):
            raise TypeError(f"state must be a Flax TrainState, got a {type(state).__name__}.")
        pairs: list[tuple[Variable, Any]] = []
        for field, ours in (("params", self.params), ("opt_state", self.state)):
            variables, structure = tensors.flatten(ours)
            values, given = jax.tree.flatten(getattr(state, field))
            if given != structure:
                raise ValueError(
                    f"state.{field} has the structure {given}, where {structure} is needed. "
                    "Pass a state that comes from the same model and optimizer."
                )
            pairs += [(v, _raw(v, x)) for v, x in zip(variables, values, strict=True)]
        # Where the step is in opt_state too, the one of the two that has moved is taken.
        count = dict(pairs).get(self.step)
        if count is None or np.array_equal(count, self.step.numpy()):
            pairs.append((self.step, state.step))
        assign_all([(variable, _unshared(value)) for variable, value in pairs], "state")
