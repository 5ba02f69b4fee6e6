"""Projections that the optimizer applies to a weight after each update."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import jax.numpy as jnp

from kerax.configs import registry, serialization
from kerax.core.tensors import as_tensor
from kerax.support import dtypes, errors
from kerax.support.types import Config, Tensor, TensorLike

__all__ = [
    "Constraint", "MaxNorm", "MinMaxNorm", "NonNeg", "UnitNorm", "deserialize", "get", "max_norm",
    "maxnorm", "min_max_norm", "non_neg", "nonneg", "serialize", "unit_norm", "unitnorm",
]  # fmt: skip

ConstraintFunction: TypeAlias = Callable[[Tensor], Tensor]
ConstraintLike: TypeAlias = "str | Config | ConstraintFunction | type[Constraint] | None"

_Axis = int | Sequence[int] | None


def _norms(w: TensorLike, axis: _Axis) -> Tensor:
    return jnp.sqrt(jnp.sum(jnp.square(as_tensor(w)), axis, keepdims=True))


def _rescaled(w: TensorLike, norms: Tensor, wanted: Tensor | float) -> Tensor:
    return as_tensor(w) * (wanted / (norms + dtypes.epsilon()))


class Constraint(serialization.Configurable):
    """The base of constraints. A subclass implements `__call__(w)`, which returns the new `w`."""

    def __call__(self, w: Tensor) -> Tensor:
        """The allowed value that replaces `w`."""
        return w


class MaxNorm(Constraint):
    """Shrinks each vector along `axis` whose length exceeds `max_value`."""

    def __init__(self, max_value: float = 2, axis: _Axis = 0) -> None:
        self.max_value, self.axis = errors.in_range("max_value", max_value, 0), axis

    def __call__(self, w: TensorLike) -> Tensor:
        norms = _norms(w, self.axis)
        return _rescaled(w, norms, jnp.minimum(norms, self.max_value))


class MinMaxNorm(Constraint):
    """Moves the length of each vector along `axis` the share `rate` of the way into a range."""

    def __init__(
        self, min_value: float = 0.0, max_value: float = 1.0, rate: float = 1.0, axis: _Axis = 0
    ) -> None:
        self.min_value = errors.in_range("min_value", min_value, 0)
        self.max_value = errors.in_range("max_value", max_value, min_value)
        self.rate, self.axis = errors.in_range("rate", rate, 0, 1), axis

    def __call__(self, w: TensorLike) -> Tensor:
        norms = _norms(w, self.axis)
        allowed = jnp.clip(norms, self.min_value, self.max_value)
        return _rescaled(w, norms, self.rate * allowed + (1 - self.rate) * norms)


class NonNeg(Constraint):
    """Sets negative weights to zero."""

    def __call__(self, w: TensorLike) -> Tensor:
        return jnp.maximum(as_tensor(w), 0)


class UnitNorm(Constraint):
    """Scales each vector along `axis` to length one."""

    def __init__(self, axis: _Axis = 0) -> None:
        self.axis = axis

    def __call__(self, w: TensorLike) -> Tensor:
        return _rescaled(w, _norms(w, self.axis), 1)


max_norm = maxnorm = MaxNorm
min_max_norm = MinMaxNorm
non_neg = nonneg = NonNeg
unit_norm = unitnorm = UnitNorm


def get(identifier: ConstraintLike) -> ConstraintFunction | None:
    """The constraint for a name, a config or a callable. None stays None."""
    return serialization.resolve("constraints", identifier, "constraint")


def serialize(constraint: ConstraintLike) -> Config | str | None:
    """A constraint as plain data."""
    return serialization.serialize(constraint)


def deserialize(
    config: ConstraintLike, custom_objects: Mapping[str, object] | None = None
) -> ConstraintFunction | None:
    """The reverse of `serialize`."""
    with registry.custom_object_scope(custom_objects):
        return get(config)
