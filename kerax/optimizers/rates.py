"""What may stand for a learning rate."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np

from kerax.core import tracing
from kerax.core.scope import nested_scope
from kerax.core.variable import Variable
from kerax.support import dtypes, errors
from kerax.support.types import Tensor, TensorLike

# A function of the step, or of nothing.
Schedule: TypeAlias = Callable[..., TensorLike]
LearningRate: TypeAlias = float | Tensor | Variable | Schedule

SCHEDULED = (
    "learning_rate follows a schedule, so it cannot be set to {}. Create the optimizer with a "
    "number as its learning_rate, or leave out the callback that sets it."
)


def checked_number(rate: LearningRate) -> float | Tensor:
    """`rate` as a float, or as it is while traced."""
    rate = rate.value if isinstance(rate, Variable) else rate
    if isinstance(rate, Tensor) and tracing.is_traced(rate):
        return rate
    is_one = hasattr(rate, "__array__") and np.asarray(rate).size == 1
    number: Any = np.asarray(rate).item() if is_one else rate
    return float(errors.in_range("learning_rate", number, 0))


def _takes_step(schedule: Schedule) -> bool:
    return bool(inspect.signature(schedule).parameters)


def checked_schedule(schedule: Schedule) -> Schedule:
    """Refuses a callable that a compiled step would call once and then treat as a constant."""
    if isinstance(schedule, type):
        raise TypeError(f"learning_rate is the class {schedule.__name__}. Pass an instance of it.")
    if not _takes_step(schedule):
        with nested_scope() as scope:
            schedule()
        code = getattr(schedule, "__code__", None)
        is_constant = code is not None and not (code.co_names or code.co_freevars)
        if not (scope.reads or is_constant):
            raise ValueError(
                f"learning_rate={schedule!r} takes no step and reads no kerax.Variable, so a "
                "compiled step would keep its first value. Pass a function of the step, or pass "
                "a number and assign optimizer.learning_rate whenever it should change."
            )
    return schedule


def rate_at(schedule: Schedule, count: Tensor) -> Tensor:
    rate = schedule(count) if _takes_step(schedule) else schedule()
    return jnp.asarray(rate.value if isinstance(rate, Variable) else rate, dtypes.wide_floatx())
