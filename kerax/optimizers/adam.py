"""Adam and the optimizers that grew from it."""

from typing import Unpack

import jax
import jax.numpy as jnp
import numpy as np
import optax

from kerax.optimizers import rules
from kerax.optimizers.base import Optimizer, Options, OptionsButDecay, checked_epsilon
from kerax.optimizers.layout import Arrays
from kerax.optimizers.rates import LearningRate
from kerax.optimizers.rules import SlotGroups, Step
from kerax.support import errors
from kerax.support.types import Tensor

_MOMENTS: SlotGroups = [{"momentum": 0.0, "velocity": 0.0}]


class _TwoMoments(Optimizer):
    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float | None = 1e-7,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1 = errors.in_range("beta_1", beta_1, 0, 1)
        self.beta_2 = errors.in_range("beta_2", beta_2, 0, 1)
        self.epsilon = checked_epsilon(epsilon)


def moments(
    step: Step, beta_1: float | np.float32, beta_2: float | np.float32
) -> tuple[Arrays, Arrays]:
    slots = step.slots
    for name, beta, order in (("momentum", beta_1, 1), ("velocity", beta_2, 2)):
        slots[name] = optax.tree.update_moment(step.grads, slots[name], beta, order)
    return slots["momentum"], slots["velocity"]


class Adam(_TwoMoments):
    """Steps along the gradient's running mean, divided by its running root mean square."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float | None = 1e-7,
        amsgrad: bool = False,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, **kwargs)
        self.amsgrad = amsgrad


@rules.rule(Adam, lambda adam: _MOMENTS + ([{"velocity_hat": 0.0}] if adam.amsgrad else []))
def _adam_updates(adam: Adam, step: Step) -> Arrays:
    mean, square = moments(step, adam.beta_1, adam.beta_2)
    if adam.amsgrad:
        square = jax.tree.map(jnp.maximum, step.slots["velocity_hat"], square)
        step.slots["velocity_hat"] = square
    return adam_updates(step, mean, square, adam.beta_1, adam.beta_2, adam.epsilon)


def adam_updates(
    step: Step, mean: Arrays, square: Arrays, beta_1: float, beta_2: float, epsilon: float
) -> Arrays:
    # Unlike optax.scale_by_adam, Keras adds epsilon before it corrects the bias.
    size = -step.rate * jnp.sqrt(1 - beta_2**step.number) / (1 - beta_1**step.number)
    return jax.tree.map(lambda m, v: m * size / (jnp.sqrt(v) + epsilon), mean, square)


class AdamW(Adam):
    """Adam with weight decay that is kept apart from the gradient."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float | None = 1e-7,
        amsgrad: bool = False,
        **kwargs: Unpack[OptionsButDecay],
    ) -> None:
        options = Options(**kwargs, weight_decay=errors.in_range("weight_decay", weight_decay, 0))
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, **options)


class Adamax(_TwoMoments):
    """Adam with a decaying maximum in place of the root mean square."""


@rules.rule(Adamax, lambda _: [{"momentum": 0.0, "norm": 0.0}])
def _adamax_updates(adamax: Adamax, step: Step) -> Arrays:
    mean = optax.tree.update_moment(step.grads, step.slots["momentum"], adamax.beta_1, 1)
    norm = optax.tree.update_infinity_moment(step.grads, step.slots["norm"], adamax.beta_2, 0.0)
    step.slots.update(momentum=mean, norm=norm)
    size = -step.rate / (1 - adamax.beta_1**step.number)
    return jax.tree.map(lambda m, u: m * size / (u + adamax.epsilon), mean, norm)


class Nadam(_TwoMoments):
    """Adam with Nesterov momentum that warms up."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float | None = 1e-7,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, **kwargs)
        self.add_variable((), "ones", name="momentum_product")


@rules.rule(Nadam, lambda _: _MOMENTS)
def _nadam_updates(nadam: Nadam, step: Step) -> Arrays:
    now, following = (nadam.beta_1 * (1 - 0.5 * 0.96 ** (step.number + i)) for i in (0, 1))
    product = step.extras[0] = step.extras[0] * now
    of_mean, of_grad = following / (1 - product * following), (1 - now) / (1 - product)
    bias = 1 - nadam.beta_2**step.number

    def direction(grad: Tensor, mean: Tensor, square: Tensor) -> Tensor:
        return (of_mean * mean + of_grad * grad) / (jnp.sqrt(square / bias) + nadam.epsilon)

    # Keras rounds Nadam's betas before it takes them from 1, which shows in the fifth digit.
    both = moments(step, np.float32(nadam.beta_1), np.float32(nadam.beta_2))
    return step.descend(jax.tree.map(direction, step.grads, *both))


class Lamb(_TwoMoments):
    """Adam with each weight's step scaled to that weight's norm, for large batches."""


@rules.rule(Lamb, lambda _: _MOMENTS)
def _lamb_updates(lamb: Lamb, step: Step) -> Arrays:
    adam = optax.scale_by_adam(lamb.beta_1, lamb.beta_2, lamb.epsilon)
    updates = step.through(adam, step.grads, mu="momentum", nu="velocity")
    return step.descend(step.through(optax.scale_by_trust_ratio(), updates))


class ScheduleFreeAdamW(_TwoMoments):
    """Adam that averages the points it has visited, in place of momentum and a decaying rate.

    The weights lie `beta_1` of the way from the latest point to that average. `learning_rate` is
    reached after `warmup_steps`, and `beta_2` and `epsilon` are as for Adam.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.0025,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float | None = 1e-8,
        warmup_steps: int = 0,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, **kwargs)
        self.warmup_steps = errors.whole_number("warmup_steps", warmup_steps, 0)


# Keras's name for the latest point is "momentum".
@rules.rule(ScheduleFreeAdamW, lambda _: [{"momentum": None, "velocity": 0.0}])
def _schedule_free_updates(free: ScheduleFreeAdamW, step: Step) -> Arrays:
    rate = step.rate * jnp.minimum(step.number / max(free.warmup_steps, 1), 1)
    beta_2, share = np.float32(free.beta_2), 1 / step.number

    def update(grad: Tensor, weight: Tensor, point: Tensor, square: Tensor) -> tuple[Tensor, ...]:
        square += (grad**2 - square) * (1 - beta_2)
        move = -rate * grad / (jnp.sqrt(square / (1 - beta_2**step.number)) + free.epsilon)
        # The average follows from the weight and the point, so it needs no slot.
        pull = share * (point - weight)
        return pull + (1 - free.beta_1 * (1 - share)) * move, point + move, square

    return step.per_weight(update, "momentum", "velocity")


class Lion(Optimizer):
    """Steps by the sign of a blend of the gradient and its running mean."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1 = errors.in_range("beta_1", beta_1, 0, 1)
        self.beta_2 = errors.in_range("beta_2", beta_2, 0, 1)


@rules.rule(Lion, lambda _: [{"momentum": 0.0}])
def _lion_updates(lion: Lion, step: Step) -> Arrays:
    scale = optax.scale_by_lion(lion.beta_1, lion.beta_2)
    return step.descend(step.through(scale, step.grads, mu="momentum"))
