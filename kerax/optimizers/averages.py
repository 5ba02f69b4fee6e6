"""Slots that trail their weight, as the averages of `use_ema` do, and start again with it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core.readings import uncast
from kerax.core.scope import current_scope
from kerax.core.variable import Variable, on_replacement, outside_scopes
from kerax.support.types import Tensor, TensorLike

_averages: weakref.WeakSet[Average] = weakref.WeakSet()


class Average(Variable):
    """The slot of `weight`, in an optimizer whose steps `count` counts.

    Steps and callbacks use `assign` too, so only one between two fits counts as replacing a weight.
    """

    # The step at which the user set it, whose weights may be set afterwards.
    _given_at: int | None = None
    # Tells the trained value that it last took the place of, since putting that back is no change.
    _displaced: int | None = None
    # The step at which building, a fit or a load left the weight, and what tells its value then.
    _left: tuple[int, int | None] | None = None
    # The weight's array when it was last compared with that.
    _compared: weakref.ref[Tensor] | None = None

    def __init__(self, weight: Variable, count: Variable, name: str) -> None:
        super().__init__(uncast(weight), trainable=False, autocast=False, name=name)
        self.__setstate__({"weight": weight, "count": count})
        if not current_scope():
            self._left, self._compared = (int(count), None), weakref.ref(uncast(weight))

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_compared": None}

    def __setstate__(self, state: dict[str, Variable]) -> None:
        vars(self).update(state)
        self.weight, self.count = state["weight"], state["count"]
        _averages.add(self)

    def assign(self, value: TensorLike) -> Tensor:
        """Replaces the value, which then stands whatever the weight is given next."""
        self._left = None
        return super().assign(value)

    def note_given(self) -> None:
        self._given_at = None if current_scope() else int(self.count)

    def note_weight(self) -> None:
        if not current_scope():
            self._left, self._compared = (int(self.count), self._fingerprint()), None

    def catch_up(self) -> None:
        """Starts again if the weight has been assigned since `note_weight`, with no step taken."""
        if self._left is None or current_scope():
            return
        step, before = self._left
        if self._compared and self._compared() is uncast(self.weight):
            return
        if step != int(self.count):
            self._left = None
            return
        with outside_scopes():
            array, now = uncast(self.weight), self._fingerprint()
            if now != before and now != self._displaced:
                self.assign(array)
        self._left, self._compared = (step, now), weakref.ref(array)

    def take_place_of_weight(self, has_moved: Tensor) -> None:
        self.catch_up()
        trained = self.weight.value
        if not current_scope():
            self._displaced = self._fingerprint()
        self.weight.assign(jnp.where(has_moved, self.value, trained))

    def _fingerprint(self) -> int:
        """Keeping the value itself would take the memory of another copy of the weights."""
        with outside_scopes():
            return int(_hash(uncast(self.weight)))

    def _restart(self, weight_before: Tensor, own_before: Tensor) -> None:
        if self._array is not own_before or self._given_at == int(self.count):
            return
        value = uncast(self.weight)
        if self._displaced != self._fingerprint():
            self.assign(jnp.where(value == weight_before, self.value, value))


@jax.jit
def _hash(x: Tensor) -> Tensor:
    bits = jax.lax.bitcast_convert_type((x.real + x.imag).astype("float32"), "uint32")
    bits += jax.lax.iota("uint32", x.size).reshape(x.shape) * np.uint32(0x9E3779B9)
    for _ in range(2):
        bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    return bits.sum()


def _restart_when_replaced(variables: Collection[Variable]) -> Callable[[], None]:
    replaced = set(variables)

    def concerned() -> list[Average]:
        return [average for average in list(_averages) if average.weight in replaced]

    for average in concerned():
        average.catch_up()
    before = [(x, uncast(x.weight), x._array) for x in concerned()]

    def restart() -> None:
        for average, *arrays in before:
            average._restart(*arrays)
        for average in concerned():
            average.note_weight()

    return restart


on_replacement.append(_restart_when_replaced)
