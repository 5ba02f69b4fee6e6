"""Learning rates that are functions of the step count."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import optax

from kerax.configs import serialization
from kerax.core.tensors import as_tensor
from kerax.support import dtypes, errors
from kerax.support.types import Tensor

__all__ = [
    "CosineDecay",
    "CosineDecayRestarts",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LearningRateSchedule",
    "PiecewiseConstantDecay",
    "PolynomialDecay",
    "deserialize",
    "serialize",
]


class LearningRateSchedule(serialization.Configurable):
    """The base of schedules. `__call__(step)` runs compiled, so write it with `ops` or `jnp`."""

    def __call__(self, step: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} needs a __call__(self, step) method.")


def _positive(argument: str, steps: float) -> float:
    if errors.in_range(argument, steps, 0) == 0:
        raise ValueError(f"{argument} must be a number above 0, got {steps!r}.")
    return steps


class _PeriodicDecay(LearningRateSchedule):
    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str | None = None,
    ) -> None:
        self.initial_learning_rate, self.decay_rate = initial_learning_rate, decay_rate
        self.decay_steps, self.staircase = _positive("decay_steps", decay_steps), staircase
        self.name = name or type(self).__name__

    def _periods(self, step: Tensor) -> Tensor:
        step = as_tensor(step, dtypes.wide_floatx())
        return step // self.decay_steps if self.staircase else step / self.decay_steps


class ExponentialDecay(_PeriodicDecay):
    """Multiplies the rate by `decay_rate` every `decay_steps`, smoothly or as a staircase."""

    def __call__(self, step: Tensor) -> Tensor:
        return self.initial_learning_rate * self.decay_rate ** self._periods(step)


class InverseTimeDecay(_PeriodicDecay):
    """Divides the rate by `1 + decay_rate * step / decay_steps`."""

    def __call__(self, step: Tensor) -> Tensor:
        return self.initial_learning_rate / (1 + self.decay_rate * self._periods(step))


class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` up to and including step `boundaries[i]`, and the last value from then on."""

    def __init__(
        self, boundaries: Sequence[float], values: Sequence[float], name: str = "PiecewiseConstant"
    ) -> None:
        if len(values) != len(boundaries) + 1 or list(boundaries) != sorted(boundaries):
            raise ValueError(
                "boundaries must rise, and values must have one more entry than boundaries, got "
                f"boundaries={boundaries} and values={values}."
            )
        self.boundaries, self.values, self.name = list(boundaries), list(values), name

    def __call__(self, step: Tensor) -> Tensor:
        passed = jnp.sum(as_tensor(step)[..., None] > as_tensor(self.boundaries), axis=-1)
        return as_tensor(self.values, dtypes.wide_floatx())[passed]


class PolynomialDecay(LearningRateSchedule):
    """Falls to `end_learning_rate` over `decay_steps`; with `cycle`, over each multiple of it."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        name: str = "PolynomialDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = _positive("decay_steps", decay_steps)
        self.end_learning_rate, self.power = end_learning_rate, power
        self.cycle, self.name = cycle, name

    def __call__(self, step: Tensor) -> Tensor:
        step = as_tensor(step, dtypes.wide_floatx())
        cycles = jnp.maximum(-(-step // self.decay_steps), 1) if self.cycle else 1
        span = cycles * self.decay_steps
        left = (jnp.maximum(span - step, 0) / span) ** self.power
        return (self.initial_learning_rate - self.end_learning_rate) * left + self.end_learning_rate


class CosineDecay(LearningRateSchedule):
    """Half a cosine down to `alpha` times the peak, after a linear warm-up to `warmup_target`."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        alpha: float = 0.0,
        name: str = "CosineDecay",
        warmup_target: float | None = None,
        warmup_steps: float = 0,
    ) -> None:
        if errors.in_range("warmup_steps", warmup_steps, 0) and warmup_target is None:
            raise ValueError(
                f"warmup_steps={warmup_steps} has no rate to warm up to. Pass warmup_target too."
            )
        self.initial_learning_rate, self.alpha, self.name = initial_learning_rate, alpha, name
        self.decay_steps = _positive("decay_steps", decay_steps)
        self.warmup_target, self.warmup_steps = warmup_target, warmup_steps

    def __call__(self, step: Tensor) -> Tensor:
        step, start = as_tensor(step, dtypes.wide_floatx()), self.initial_learning_rate
        peak = start if self.warmup_target is None else self.warmup_target
        decay = optax.cosine_decay_schedule(peak, self.decay_steps, self.alpha)  # type: ignore[arg-type]
        if not self.warmup_steps:
            return decay(step)
        warming = start + (peak - start) * step / self.warmup_steps
        return jnp.where(step < self.warmup_steps, warming, decay(step - self.warmup_steps))


class CosineDecayRestarts(LearningRateSchedule):
    """Cosine decays in a row, each `t_mul` times as long and `m_mul` times as high as the last."""

    def __init__(
        self,
        initial_learning_rate: float,
        first_decay_steps: float,
        t_mul: float = 2.0,
        m_mul: float = 1.0,
        alpha: float = 0.0,
        name: str = "SGDRDecay",
    ) -> None:
        self.initial_learning_rate, self.alpha, self.name = initial_learning_rate, alpha, name
        self.first_decay_steps = _positive("first_decay_steps", first_decay_steps)
        self.t_mul, self.m_mul = _positive("t_mul", t_mul), m_mul

    def __call__(self, step: Tensor) -> Tensor:
        step, first, growth = (
            as_tensor(step, dtypes.wide_floatx()),
            self.first_decay_steps,
            self.t_mul,
        )
        if growth == 1:
            restarts, progress = step // first, step % first / first
        else:
            # The periods form a geometric series, which this inverts. The small term keeps
            # rounding from putting a restart one step late.
            reach = 1 + step / first * (growth - 1)
            restarts = jnp.floor(jnp.log(reach) / jnp.log(growth) + 1e-6)
            progress = (reach / growth**restarts - 1) / (growth - 1)
        height = self.m_mul**restarts * (1 + jnp.cos(jnp.pi * progress)) / 2
        return self.initial_learning_rate * (self.alpha + (1 - self.alpha) * height)


def serialize(learning_rate_schedule: object) -> Any:
    """A schedule as plain data."""
    entry = serialization.serialize(learning_rate_schedule)
    if isinstance(entry, dict) and entry.get("module") == "keras.optimizers":
        entry["module"] += ".schedules"
    return entry


def deserialize(config: object, custom_objects: Mapping[str, object] | None = None) -> Any:
    """The schedule that `serialize` described."""
    return serialization.deserialize(config, custom_objects, "optimizers")
