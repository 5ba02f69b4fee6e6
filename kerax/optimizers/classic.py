"""SGD, and the optimizers that scale it by past squared gradients."""

from typing import Unpack

import jax
import jax.numpy as jnp
import optax

from kerax.optimizers import rules
from kerax.optimizers.base import Optimizer, Options, checked_epsilon
from kerax.optimizers.layout import Arrays
from kerax.optimizers.rates import LearningRate
from kerax.optimizers.rules import SlotGroups, Step
from kerax.support import errors
from kerax.support.types import Tensor


class SGD(Optimizer):
    """Gradient descent, with optional plain or Nesterov momentum."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum, self.nesterov = errors.in_range("momentum", momentum, 0, 1), nesterov


@rules.rule(SGD, lambda sgd: [{"momentum": 0.0}] if sgd.momentum else [])
def _sgd_updates(sgd: SGD, step: Step) -> Arrays:
    # The rate comes before the momentum, so a new rate leaves the speed built up as it is.
    updates = step.descend(step.grads)
    if not sgd.momentum:
        return updates
    return step.through(optax.trace(sgd.momentum, sgd.nesterov), updates, trace="momentum")


class RMSprop(Optimizer):
    """Divides the gradient by its running root mean square, or if `centered` its deviation."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float | None = 1e-7,
        centered: bool = False,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.epsilon = errors.in_range("rho", rho, 0, 1), checked_epsilon(epsilon)
        self.momentum, self.centered = errors.in_range("momentum", momentum, 0, 1), centered


def _rmsprop_slots(rmsprop: RMSprop) -> SlotGroups:
    used = {"velocity": True, "momentum": rmsprop.momentum, "average_gradient": rmsprop.centered}
    return [{name: 0.0} for name in used if used[name]]


@rules.rule(RMSprop, _rmsprop_slots)
def _rmsprop_updates(rmsprop: RMSprop, step: Step) -> Arrays:
    scale = optax.scale_by_stddev if rmsprop.centered else optax.scale_by_rms
    mean = {"mu": "average_gradient"} if rmsprop.centered else {}
    scaled = step.through(scale(rmsprop.rho, rmsprop.epsilon), step.grads, nu="velocity", **mean)
    if not rmsprop.momentum:
        return step.descend(scaled)
    descent = optax.tree.scale(step.rate, scaled)
    descent = step.through(optax.trace(rmsprop.momentum), descent, trace="momentum")
    return optax.tree.scale(-1, descent)


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of its squares so far."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float | None = 1e-7,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        start = errors.in_range("initial_accumulator_value", initial_accumulator_value, 0)
        self.initial_accumulator_value, self.epsilon = start, checked_epsilon(epsilon)


@rules.rule(Adagrad, lambda adagrad: [{"accumulator": adagrad.initial_accumulator_value}])
def _adagrad_updates(adagrad: Adagrad, step: Step) -> Arrays:
    scale = optax.scale_by_rss(eps=adagrad.epsilon)
    return step.descend(step.through(scale, step.grads, sum_of_squares="accumulator"))


class Adadelta(Optimizer):
    """Scales the gradient by the size of recent steps over the size of recent gradients."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        rho: float = 0.95,
        epsilon: float | None = 1e-7,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.epsilon = errors.in_range("rho", rho, 0, 1), checked_epsilon(epsilon)


@rules.rule(Adadelta, lambda _: [{"accumulated_grad": 0.0, "accumulated_delta_var": 0.0}])
def _adadelta_updates(adadelta: Adadelta, step: Step) -> Arrays:
    scale = optax.scale_by_adadelta(adadelta.rho, adadelta.epsilon)
    slots = {"e_g": "accumulated_grad", "e_x": "accumulated_delta_var"}
    return step.descend(step.through(scale, step.grads, **slots))


class Ftrl(Optimizer):
    """Follow the regularized leader: solves for each weight, which L1 can make exactly zero."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float = 0.0,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.learning_rate_power = learning_rate_power
        self.initial_accumulator_value, self.beta = initial_accumulator_value, beta
        self.l1_regularization_strength = l1_regularization_strength
        self.l2_regularization_strength = l2_regularization_strength
        self.l2_shrinkage_regularization_strength = l2_shrinkage_regularization_strength
        errors.in_range("learning_rate_power", learning_rate_power, float("-inf"), 0)
        strengths = (f"{kind}_regularization_strength" for kind in ("l1", "l2", "l2_shrinkage"))
        for argument in ("initial_accumulator_value", "beta", *strengths):
            errors.in_range(argument, getattr(self, argument), 0)


@rules.rule(Ftrl, lambda ftrl: [{"accumulator": ftrl.initial_accumulator_value, "linear": 0.0}])
def _ftrl_updates(ftrl: Ftrl, step: Step) -> Arrays:
    power, l1 = -ftrl.learning_rate_power, ftrl.l1_regularization_strength

    def solve(grad: Tensor, weight: Tensor, squares: Tensor, linear: Tensor) -> tuple[Tensor, ...]:
        grown = squares + grad**2
        linear += grad + 2 * ftrl.l2_shrinkage_regularization_strength * weight
        linear -= (grown**power - squares**power) / step.rate * weight
        curvature = (grown**power + ftrl.beta) / step.rate + 2 * ftrl.l2_regularization_strength
        return (jnp.clip(linear, -l1, l1) - linear) / curvature - weight, grown, linear

    return step.per_weight(solve, "accumulator", "linear")


class Adafactor(Optimizer):
    """Estimates a matrix's squared gradients from row and column means."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_2_decay: float = -0.8,
        epsilon_1: float = 1e-30,
        epsilon_2: float = 1e-3,
        clip_threshold: float = 1.0,
        relative_step: bool = True,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_2_decay = errors.in_range("beta_2_decay", beta_2_decay, float("-inf"), 0)
        self.epsilon_1 = errors.in_range("epsilon_1", epsilon_1, 0)
        self.epsilon_2 = errors.in_range("epsilon_2", epsilon_2, 0)
        self.clip_threshold = errors.in_range("clip_threshold", clip_threshold, 0)
        self.relative_step = relative_step


@rules.slot_shape.register(Adafactor)
def _adafactor_slot_shape(
    adafactor: Adafactor, name: str, shape: tuple[int, ...]
) -> tuple[int, ...]:
    # Keras's files hold a scalar for each factor of a vector.
    factors = {"rows": shape[:-1], "columns": shape[:-2] + shape[-1:] if shape[1:] else ()}
    return factors.get(name, shape)


@rules.rule(Adafactor, lambda _: [{"rows": 0.0, "columns": 0.0, "velocity": 0.0}])
def _adafactor_updates(adafactor: Adafactor, step: Step) -> Arrays:
    keep = 1 - step.number**adafactor.beta_2_decay
    rate = jnp.minimum(step.rate, step.number**-0.5) if adafactor.relative_step else step.rate

    def update(
        grad: Tensor, weight: Tensor, rows: Tensor, cols: Tensor, full: Tensor
    ) -> tuple[Tensor, ...]:
        square = grad**2 + adafactor.epsilon_1
        if weight.ndim < 2:
            full = keep * full + (1 - keep) * square
        else:
            rows = keep * rows + (1 - keep) * square.mean(-1)
            cols = keep * cols + (1 - keep) * square.mean(-2)
            full = (rows / rows.mean(-1, keepdims=True))[..., None] * cols[..., None, :]
        direction = grad * jax.lax.rsqrt(full)
        direction /= jnp.maximum(1, _rms(direction) / adafactor.clip_threshold)
        return -rate * jnp.maximum(adafactor.epsilon_2, _rms(weight)) * direction, rows, cols, full

    return step.per_weight(update, "rows", "columns", "velocity")


def _rms(x: Tensor) -> Tensor:
    return jnp.sqrt(jnp.mean(x**2))
