"""What can be read of a variable beside its `value`, and a variable that can only be read."""

from typing import NoReturn

from kerax.core.variable import Variable
from kerax.support.types import Tensor


def uncast(variable: Variable) -> Tensor:
    """The value in the variable's own dtype, even within a layer of mixed precision."""
    return variable._stored_value()


def was_differentiated(variable: Variable) -> bool:
    """Whether a gradient for it has ever come from kerax, as opposed to `jax.grad`."""
    return variable._was_differentiated


class Reading(Variable):
    """A computed number that reads like the `Variable` it stands in for, and cannot be assigned."""

    def __init__(self, value: Tensor, name: str, refusal: str) -> None:
        self.name = self.path = name
        self._array, self._refusal = value, refusal
        self.shape, self.dtype = (), str(value.dtype)
        self.trainable = self.autocast = False

    def _stored_value(self) -> Tensor:
        return self._array

    def assign(self, value: object) -> NoReturn:
        raise TypeError(self._refusal.format(value))
