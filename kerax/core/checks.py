"""Checks on values that also work in compiled steps, where nothing can be raised.

There a failed check leaves the offending value in a variable. From then on steps change no other
variable, so the model stays as it was before the bad batch until the host looks and raises.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import tracing
from kerax.core.scope import current_scope
from kerax.core.variable import Variable
from kerax.support import errors
from kerax.support.context import setting
from kerax.support.types import Tensor

_PASSED = -np.inf
_watchlist: ContextVar[Watchlist | None] = ContextVar("watchlist", default=None)


def require(valid: Tensor | bool, values: Tensor | float, message: str) -> None:
    """Raises ValueError unless all of `valid` holds.

    `{value}` in the message stands for an element of `values` where it does not.
    """
    _check(valid, values, _Check(message, fatal=True))


def advise(valid: Tensor | bool, values: Tensor | float, message: str) -> None:
    """Like `require`, but warns once and lets the step go on."""
    _check(valid, values, _Check(message, fatal=False))


@dataclasses.dataclass(frozen=True)
class _Check:
    message: str
    fatal: bool

    def report(self, value: float) -> None:
        text = self.message.replace("{value}", f"{value:.8g}")
        if self.fatal:
            raise ValueError(text)
        errors.warn(text)


def _check(valid: Tensor | bool, values: Tensor | float, check: _Check) -> None:
    values = jax.lax.stop_gradient(jnp.asarray(values, "float32"))
    suspects = jnp.where(valid, _PASSED, jnp.maximum(values, np.finfo("float32").min))
    found = jnp.max(suspects, initial=_PASSED)
    watchlist, scope = _watchlist.get(), current_scope()
    if watchlist and scope and scope.accepts_writes():
        slot = watchlist.slot(check)
        slot.assign(jnp.where(slot.value == _PASSED, found, slot.value))
    elif not tracing.is_traced(found) and found != _PASSED:
        check.report(float(found))


class Watchlist:
    """The checks that one step function makes, each with the variable that records its failure."""

    def __init__(self) -> None:
        self._slots: dict[_Check, Variable] = {}
        self._warned: set[_Check] = set()

    @property
    def variables(self) -> list[Variable]:
        return list(self._slots.values())

    def slot(self, check: _Check) -> Variable:
        if check not in self._slots:
            self._slots[check] = Variable(_PASSED, (), "float32", autocast=False, name="check")
        return self._slots[check]

    def watching(self) -> contextlib.AbstractContextManager[Any]:
        return setting(_watchlist, self)

    @property
    def can_stop(self) -> bool:
        return any(check.fatal for check in self._slots)

    def any_failed(self, values: Mapping[Variable, Any], fatal_only: bool) -> Any:
        """One flag that tells whether `report` has anything to say, or anything to raise."""
        slots = [v for check, v in self._slots.items() if check.fatal or not fatal_only]
        failures = (values[slot] != _PASSED for slot in slots if slot in values)
        return functools.reduce(operator.or_, failures, np.False_)

    def report(self) -> None:
        """Waits for the device, then raises or warns for each failed check, and clears it."""
        found = {check: float(slot) for check, slot in self._slots.items()}
        failed = [check for check, value in found.items() if value != _PASSED]
        for check in failed:
            self._slots[check].assign(_PASSED)
        for check in sorted(failed, key=lambda check: not check.fatal):
            if check not in self._warned:
                check.report(found[check])
                self._warned.add(check)

    def clear(self) -> None:
        """Forgets failures that an interrupted run left unread."""
        for slot in self._slots.values():
            slot.assign(_PASSED)
