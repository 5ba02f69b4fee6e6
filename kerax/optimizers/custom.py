"""The state of a subclass written in Keras's style, and the way to its `build`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

import jax
import numpy as np

from kerax.configs import serialization
from kerax.core.variable import Variable, outside_scopes
from kerax.optimizers.layout import Variables, filled_like, state_variable
from kerax.optimizers.record import OptimizerRecord
from kerax.support import dtypes
from kerax.support.types import DType, Tensor

# An initializer, or its name or config.
Start: TypeAlias = str | Mapping[str, object] | Callable[..., Tensor]
_CONSTANTS = {"zeros": 0.0, "ones": 1.0}


class _Recorded(Protocol):
    _kerax: OptimizerRecord


def given_a_list(build: Callable[..., None]) -> Callable[..., None]:
    """Sends outside calls to the record, which comes back to `build` with a plain list."""

    @functools.wraps(build)
    def routed(self: _Recorded, variables: Variables) -> None:
        if self._kerax.in_custom_build:
            build(self, variables)
        else:
            self._kerax.build(variables)

    return routed


def add_variable(
    record: OptimizerRecord, shape: Sequence[int], given: Start, dtype: DType | None, name: str
) -> Variable:
    with outside_scopes():
        start, dtype = _initializer(given), dtypes.asked_dtype(dtype)
        value = start(tuple(shape), dtype)
    variable = state_variable(value, f"{record.optimizer.name}/{name}", dtype)
    record.extras[variable] = start
    return variable


def add_slot(record: OptimizerRecord, weight: Variable, name: str, given: Start) -> Variable:
    start = _initializer(given)
    with outside_scopes():
        if isinstance(given, str) and given in _CONSTANTS:
            value = filled_like(weight, weight.shape, _CONSTANTS[given])
        else:
            value = jax.device_put(start(weight.shape, weight.dtype), weight.layout)
    slot = state_variable(value, f"{record.optimizer.name}/{weight.path}_{name}", weight.dtype)
    record.extras[slot], record.owners[slot] = start, weight
    return slot


def _initializer(identifier: Start) -> Callable[..., Tensor]:
    if isinstance(identifier, str) and identifier in _CONSTANTS:
        return functools.partial(_constant, _CONSTANTS[identifier])
    return serialization.resolve("initializers", identifier, "initializer")


def _constant(fill: float, shape: tuple[int, ...], dtype: str) -> Tensor:
    return jax.device_put(np.full(shape, fill, dtype))
