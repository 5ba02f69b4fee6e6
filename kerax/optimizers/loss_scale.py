"""Dynamic loss scaling, which keeps float16 gradients from underflowing."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import optax

from kerax.configs import registry
from kerax.core import tensors
from kerax.core.gradients import latest_loss_of
from kerax.core.readings import uncast, was_differentiated
from kerax.core.scope import commit, current_scope, nested_scope
from kerax.core.variable import Variable
from kerax.optimizers import norms
from kerax.optimizers.base import Optimizer
from kerax.optimizers.chain import select
from kerax.optimizers.layout import Arrays, Layout, Variables, state_variable, taken_by
from kerax.optimizers.lookup import OptimizerLike, get
from kerax.optimizers.multipliers import Multipliers
from kerax.optimizers.rates import LearningRate
from kerax.optimizers.record import Gradients, OptimizerRecord, new_record
from kerax.support import errors
from kerax.support.context import setting
from kerax.support.types import Tensor, TensorLike


class LossScaleState(NamedTuple):
    """The finite steps since the scale last changed, the scale, and the inner optimizer's state."""

    step_counter: Tensor
    dynamic_scale: Tensor
    inner_state: optax.OptState


class LossScaleOptimizer(Optimizer):
    """Scales the loss, skipping the step and halving the scale when a gradient is not finite.

    The scale doubles after `dynamic_growth_steps` finite steps in a row. A step that uses neither
    `scale_loss` nor `dynamic_scale` has its gradients applied as they are.
    """

    _kerax: _ScalingRecord

    def __init__(
        self,
        inner_optimizer: OptimizerLike,
        initial_scale: float = 2.0**15,
        dynamic_growth_steps: int = 2000,
        name: str | None = None,
    ) -> None:
        inner = get(inner_optimizer)
        if inner is None or isinstance(inner, LossScaleOptimizer):
            raise ValueError(
                f"inner_optimizer must be an optimizer that does not scale yet, got {inner!r}."
            )
        super().__init__(0.0, name=name)
        self.inner_optimizer: Optimizer = inner
        self.initial_scale = errors.in_range("initial_scale", initial_scale, 2.0**-126)
        self.dynamic_growth_steps = errors.whole_number(
            "dynamic_growth_steps", dynamic_growth_steps
        )
        self.step_counter = state_variable(0, f"{self.name}/step_counter", "int32")
        record, known = self._kerax, inner._kerax
        record.scale = state_variable(initial_scale, f"{self.name}/dynamic_scale", "float32")
        record.owners = known.owners
        if inner.built:
            record.track(known.required(known.tree), known.weights)

    @property
    def dynamic_scale(self) -> Variable:
        """The factor that the loss is multiplied by."""
        scope = current_scope()
        # Before the gradient is taken it is wanted for scaling, and afterwards for the logs.
        if scope and self._kerax.gets_scaled is None and not latest_loss_of(()):
            self._kerax.gets_scaled = True
        return self._kerax.scale

    loss_scale = dynamic_scale

    @property
    def iterations(self) -> Variable:
        return self.inner_optimizer.iterations

    @property
    def learning_rate_multipliers(self) -> Multipliers | None:
        return self.inner_optimizer.learning_rate_multipliers

    @learning_rate_multipliers.setter
    def learning_rate_multipliers(self, value: Multipliers | None) -> None:
        self.inner_optimizer.learning_rate_multipliers = value

    @property
    def variables(self) -> list[Variable]:
        # Keras's files begin with a step count and a rate of the wrapper's own, both unused.
        own = [self._kerax.count, self._kerax.rate, self.step_counter, self._kerax.scale]
        return own + self.inner_optimizer.variables

    @property
    def tx(self) -> optax.GradientTransformation:
        return super().tx if self.built else _guarded(self, self.inner_optimizer.tx)

    def apply(self, grads: Gradients, trainable_variables: Variables | None = None) -> None:
        inner = self.inner_optimizer
        if not registry.is_overridden(inner, "apply"):
            return super().apply(grads, trainable_variables)
        self._kerax.guard(lambda x: inner.apply(x, trainable_variables), grads, trainable_variables)

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[TensorLike | None, Variable]]
    ) -> Variable:
        inner, pairs = self.inner_optimizer, list(grads_and_vars)
        if not registry.is_overridden(inner, "apply_gradients"):
            return super().apply_gradients(pairs)
        grads, weights = [grad for grad, _ in pairs], [weight for _, weight in pairs]
        self._kerax.guard(
            lambda x: inner.apply_gradients(
                list(zip(cast("list[Tensor]", x), weights, strict=True))
            ),
            grads,
            weights,
        )
        return self.iterations

    def get_scaled_loss(self, loss: Tensor) -> Tensor:
        """Keras 2's name for `scale_loss`."""
        return self.scale_loss(loss)

    def get_unscaled_gradients(self, grads: Arrays) -> Arrays:
        """Takes the scale off. As in Keras 2, `apply` then expects gradients without it."""
        self._kerax.gets_scaled = False
        return jax.tree.map(lambda grad: grad / self._kerax.loss_scale(), grads)

    def exclude_from_weight_decay(
        self, var_list: Sequence[Variable] | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        self.inner_optimizer.exclude_from_weight_decay(var_list, var_names)

    def finalize_variable_values(self, var_list: Sequence[Variable]) -> None:
        self.inner_optimizer.finalize_variable_values(var_list)


class _ScalingRecord(OptimizerRecord):
    wraps = "inner_optimizer"
    optimizer: LossScaleOptimizer
    scale: Variable
    is_compiled = False
    skips_overflow = True

    @property
    def inner(self) -> OptimizerRecord:
        return self.optimizer.inner_optimizer._kerax

    def get_rate(self) -> Variable:
        return self.inner.get_rate()

    def set_rate(self, value: LearningRate) -> None:
        self.inner.set_rate(value)

    def parts(self) -> list[OptimizerRecord]:
        return [self, *self.inner.parts()]

    def settings_changed(self) -> None:
        self.inner.settings_changed()

    def track(self, tree: Variables, weights: list[Variable]) -> None:
        self.inner.track(tree, weights)
        super().track(tree, weights)

    def stepped_tree(self) -> Variables | None:
        return self.inner.stepped_tree()

    def layout_for(self, tree: Variables | None) -> Layout:
        inner = self.inner.layout_for(tree)
        if inner not in self.layouts:
            state = LossScaleState._make((self.optimizer.step_counter, self.scale, inner.state))
            tx = _guarded(self.optimizer, inner.tx)
            self.layouts[inner] = dataclasses.replace(inner, tx=tx, state=state)
        return self.layouts[inner]

    def loss_scale(self) -> Tensor:
        factor = self.inner.loss_scale()
        return self.scale.value * (1 if factor is None else factor)

    def are_scaled(self, weights: list[Variable]) -> bool:
        if self.gets_scaled is not None:
            return self.gets_scaled
        # Gradients from outside kerax, for an optimizer that no model has, follow Keras's rule.
        return not (self.is_compiled or was_differentiated(weights[0]))

    def guard(
        self, own_apply: Callable[[Arrays], object], grads: Gradients, variables: Variables | None
    ) -> None:
        """Runs a subclass's own step without our scale, and drops its writes after an overflow."""
        if not (weights := self.weights if variables is None else tensors.leaves(variables)):
            return self.apply(grads, variables)
        self.adopt(weights if variables is None else variables)
        # The inner optimizer takes off its own factor.
        factor = self.inner.loss_scale() or 1
        scale = self.scale.value if self.are_scaled(weights) else 1 / factor
        given = list(grads) if isinstance(grads, Iterator) else grads
        unscaled = jax.tree.map(lambda grad: tensors.as_tensor(grad) / scale, given)
        if listener := norms.listener.get():
            listener.note((grad / factor for grad in jax.tree.leaves(unscaled)), True)
        with nested_scope() as scope, setting(norms.listener, None):
            own_apply(unscaled)
        is_finite, counter = _are_finite(unscaled), self.optimizer.step_counter
        commit({x: select(is_finite, new, uncast(x)) for x, new in scope.writes.items()})
        rescaled = _rescaled(self.optimizer, is_finite, counter.value, self.scale.value)
        commit(dict(zip((counter, self.scale), rescaled, strict=True)))


new_record.register(LossScaleOptimizer, _ScalingRecord)


def _are_finite(grads: Arrays) -> Tensor:
    return jnp.array([jnp.isfinite(grad).all() for grad in jax.tree.leaves(grads)]).all()


def _rescaled(
    optimizer: LossScaleOptimizer, is_finite: Tensor, streak: Tensor, scale: Tensor
) -> tuple[Tensor, Tensor]:
    streak = jnp.where(is_finite, streak + 1, 0)
    grows = streak >= optimizer.dynamic_growth_steps
    scale = scale * jnp.where(is_finite, jnp.where(grows, 2.0, 1.0), 0.5)
    # From zero or infinity the scale could never come back.
    return jnp.where(grows, 0, streak), jnp.clip(scale, 2.0**-126, 2.0**126)


def _guarded(
    optimizer: LossScaleOptimizer, inner: optax.GradientTransformation
) -> optax.GradientTransformation:
    def init(params: Arrays) -> LossScaleState:
        return LossScaleState(
            jnp.int32(0), jnp.float32(optimizer.initial_scale), inner.init(params)
        )

    def update(
        grads: Arrays, state: LossScaleState, params: Arrays | None = None, **extras: object
    ) -> tuple[Arrays, LossScaleState]:
        is_finite = _are_finite(grads)
        skipped = optax.tree.zeros_like(grads), state.inner_state
        taken = inner.update(grads, state.inner_state, params, **taken_by(inner, extras))
        updates, inner_state = select(is_finite, taken, skipped)
        rescaled = _rescaled(optimizer, is_finite, state.step_counter, state.dynamic_scale)
        return updates, LossScaleState(*rescaled, inner_state)

    return optax.GradientTransformation(init, update)


def for_model(optimizer: Optimizer, needs_scaling: bool) -> Optimizer:
    """What `compile` keeps. A step of the model's that never scales its loss is not unscaled."""
    if needs_scaling and not isinstance(optimizer, LossScaleOptimizer):
        optimizer = LossScaleOptimizer(optimizer)
    if isinstance(optimizer, LossScaleOptimizer):
        optimizer._kerax.is_compiled = True
    return optimizer


@contextlib.contextmanager
def built_in_step(optimizer: Optimizer) -> Iterator[None]:
    """That this block scales its loss says nothing about the user's own step."""
    before = optimizer._kerax.gets_scaled
    try:
        yield
    finally:
        optimizer._kerax.gets_scaled = before
