"""What may stand for a learning rate, and how a computed one reads."""

import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from kerax.core import tracing
from kerax.core.scope import nested_scope
from kerax.core.variable import Variable
from kerax.support import dtypes, errors
from kerax.support.types import Tensor

SCHEDULED = (
    "learning_rate follows a schedule, so it cannot be set to {}. Create the optimizer with a "
    "number as its learning_rate, or leave out the callback that sets it."
)


class Reading(Variable):
    """A computed number that reads like the `Variable` it stands in for, and cannot be assigned."""

    def __init__(self, value: Tensor, name: str, refusal: str) -> None:
        self.name = self.path = name
        self._array, self._refusal = value, refusal
        self.shape, self.dtype = (), str(value.dtype)
        self.trainable = self.autocast = False

    def _stored_value(self) -> Tensor:
        return self._array

    def assign(self, value: Any) -> Any:
        raise TypeError(self._refusal.format(value))


def checked_number(rate: Any) -> Any:
    """`rate` as a float, or as it is while traced."""
    rate = rate.value if isinstance(rate, Variable) else rate
    if tracing.is_traced(rate):
        return rate
    if hasattr(rate, "__array__") and np.size(rate) == 1:
        rate = np.asarray(rate).item()
    return float(errors.in_range("learning_rate", rate, 0))


def _takes_step(schedule: Callable[..., Any]) -> bool:
    return bool(inspect.signature(schedule).parameters)


def checked_schedule(schedule: Callable[..., Any]) -> Callable[..., Any]:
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


def rate_at(schedule: Callable[..., Any], count: Tensor) -> Tensor:
    rate = schedule(count) if _takes_step(schedule) else schedule()
    return jnp.asarray(rate.value if isinstance(rate, Variable) else rate, dtypes.wide_floatx())
