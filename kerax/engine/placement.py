"""Where variables and batches live: on a mesh of all local devices."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from kerax.core.variable import Variable


class Placement:
    """Copies variables to every device and splits each batch among them."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self.mesh = Mesh(np.array(devices), ("batch",))
        self._everywhere = NamedSharding(self.mesh, PartitionSpec())

    def place_variables(self, variables: Sequence[Variable]) -> None:
        if self.mesh.size > 1:
            for variable in variables:
                if variable._array.sharding != self._everywhere:
                    variable._array = jax.device_put(variable._array, self._everywhere)
                    variable._shared = True

    def shardings_of(self, variables: Sequence[Variable]) -> Any:
        return [self._everywhere] * len(variables) if self.mesh.size > 1 else None

    def place_batches(self, arrays: Any, batch_axis: int) -> Any:
        """Splits the rows evenly, or else copies them: padding would reach batch statistics."""
        if self.mesh.size == 1:
            return jax.device_put(arrays) if batch_axis else arrays
        divides = jax.tree.leaves(arrays)[0].shape[batch_axis] % self.mesh.size == 0
        split = NamedSharding(self.mesh, PartitionSpec(*[None] * batch_axis, "batch"))
        return jax.device_put(arrays, split if divides else self._everywhere)


@functools.cache
def current_placement() -> Placement:
    return Placement(jax.local_devices())
