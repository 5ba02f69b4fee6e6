"""Dynamic loss scaling, which keeps float16 gradients from underflowing."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from kerax.core.gradients import latest_loss_of
from kerax.core.scope import current_scope
from kerax.core.variable import Variable
from kerax.optimizers.base import LearningRate, Optimizer
from kerax.optimizers.chain import select
from kerax.optimizers.layout import Layout, state_variable, taken_by
from kerax.optimizers.lookup import get
from kerax.support import errors
from kerax.support.types import Tensor


class LossScaleState(NamedTuple):
    """The finite steps since the scale last changed, the scale, and the inner optimizer's state."""

    step_counter: Tensor
    dynamic_scale: Tensor
    inner_state: Any


class LossScaleOptimizer(Optimizer):
    """Scales the loss, skipping the step and halving the scale when a gradient is not finite.

    The scale doubles after `dynamic_growth_steps` finite steps in a row. A step that uses neither
    `scale_loss` nor `dynamic_scale` has its gradients applied as they are.
    """

    _wraps = "inner_optimizer"
    _is_compiled = False

    def __init__(
        self,
        inner_optimizer: Any,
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
        self._scale = state_variable(initial_scale, f"{self.name}/dynamic_scale", "float32")
        self._owners = inner._owners
        if inner.built:
            self._track(inner._tree, inner._weights)

    @property
    def dynamic_scale(self) -> Variable:
        """The factor that the loss is multiplied by."""
        scope = current_scope()
        # Before the gradient is taken it is wanted for scaling, and afterwards for the logs.
        if scope and self._gets_scaled is None and not latest_loss_of(()):
            self._gets_scaled = True
        return self._scale

    def _are_scaled(self, weights: list[Variable]) -> bool:
        if self._gets_scaled is not None:
            return self._gets_scaled
        # Gradients from outside kerax, for an optimizer that no model has, follow Keras's rule.
        return not (self._is_compiled or weights[0]._was_differentiated)

    @property
    def iterations(self) -> Variable:
        return self.inner_optimizer.iterations

    @property
    def variables(self) -> list[Variable]:
        # Keras's files begin with a step count and a rate of the wrapper's own, both unused.
        own = [self._count, self._rate, self.step_counter, self._scale]
        return own + self.inner_optimizer.variables

    @property
    def tx(self) -> optax.GradientTransformation:
        return (
            self._layout_for(self._tree).tx
            if self.built
            else self._guarded(self.inner_optimizer.tx)
        )

    def _get_rate(self) -> Variable:
        return self.inner_optimizer._get_rate()

    def _set_rate(self, value: LearningRate) -> None:
        self.inner_optimizer._set_rate(value)

    def _loss_scale(self) -> Tensor:
        factor = self.inner_optimizer._loss_scale()
        return self._scale.value * (1 if factor is None else factor)

    def get_scaled_loss(self, loss: Tensor) -> Tensor:
        """Keras 2's name for `scale_loss`."""
        return self.scale_loss(loss)

    def get_unscaled_gradients(self, grads: Any) -> Any:
        """Takes the scale off. As in Keras 2, `apply` then expects gradients without it."""
        self._gets_scaled = False
        return jax.tree.map(lambda grad: grad / self._loss_scale(), grads)

    def _track(self, tree: Any, weights: list[Variable]) -> None:
        self.inner_optimizer._track(tree, weights)
        super()._track(tree, weights)

    def _settings_changed(self) -> None:
        self.inner_optimizer._settings_changed()

    def _layout_for(self, tree: Any) -> Layout:
        inner = self.inner_optimizer._layout_for(tree)
        if inner not in self._layouts:
            state = LossScaleState(self.step_counter, self._scale, inner.state)
            self._layouts[inner] = dataclasses.replace(
                inner, tx=self._guarded(inner.tx), state=state
            )
        return self._layouts[inner]

    def _guarded(self, inner: optax.GradientTransformation) -> optax.GradientTransformation:
        def init(params: Any) -> LossScaleState:
            return LossScaleState(jnp.int32(0), jnp.float32(self.initial_scale), inner.init(params))

        def update(
            grads: Any, state: Any, params: Any = None, **extras: object
        ) -> tuple[Any, LossScaleState]:
            is_finite = jnp.array([jnp.isfinite(g).all() for g in jax.tree.leaves(grads)]).all()
            skipped = optax.tree.zeros_like(grads), state.inner_state
            taken = inner.update(grads, state.inner_state, params, **taken_by(inner, extras))
            updates, inner_state = select(is_finite, taken, skipped)
            streak = jnp.where(is_finite, state.step_counter + 1, 0)
            grows = streak >= self.dynamic_growth_steps
            scale = state.dynamic_scale * jnp.where(is_finite, jnp.where(grows, 2.0, 1.0), 0.5)
            # From zero or infinity the scale could never come back.
            scale = jnp.clip(scale, 2.0**-126, 2.0**126)
            return updates, LossScaleState(jnp.where(grows, 0, streak), scale, inner_state)

        return optax.GradientTransformation(init, update)

    def exclude_from_weight_decay(
        self, var_list: Sequence[Variable] | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        self.inner_optimizer.exclude_from_weight_decay(var_list, var_names)

    def finalize_variable_values(self, var_list: Sequence[Variable]) -> None:
        self.inner_optimizer.finalize_variable_values(var_list)
