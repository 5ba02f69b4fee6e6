"""Choosing devices, sharding weights and joining several machines, under Keras's names.

With no choice made, each batch is split over all devices and each device holds all weights.
"""

from __future__ import annotations

import collections
import contextlib
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from kerax.core import seeds, tracing
from kerax.core.placement import Placement, along_longest_axis
from kerax.core.variable import Placer, Variable
from kerax.support import errors, processes
from kerax.support.types import Tensor

__all__ = [
    "DataParallel", "DeviceMesh", "LayoutMap", "ModelParallel", "TensorLayout", "distribute_tensor",
    "distribution", "get_device_count", "initialize", "list_devices", "set_distribution",
]  # fmt: skip

T = TypeVar("T")


def _devices_by_name(device_type: str | None = None) -> dict[str, jax.Device]:
    devices = jax.devices(device_type and device_type.lower())
    return {f"{device.platform}:{device.id}": device for device in devices}


def list_devices(device_type: str | None = None) -> list[str]:
    """The names of the devices of all processes, such as "gpu:0"."""
    return list(_devices_by_name(device_type))


def get_device_count(device_type: str | None = None) -> int:
    """The number of devices of all processes."""
    return len(list_devices(device_type))


def initialize(
    job_addresses: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
    **options: Any,
) -> None:
    """Joins a job of several processes. Call it before anything else.

    The first of the comma-separated `job_addresses` coordinates. What is left out comes from the
    KERAS_DISTRIBUTION_* variables or the cluster. `options` go to `jax.distributed.initialize`.
    """

    def setting(name: str, given: str | int | None, kind: Callable[..., T]) -> T | None:
        value = os.environ.get(f"KERAS_DISTRIBUTION_{name}") if given is None else given
        return None if value is None else kind(value)

    addresses = setting("JOB_ADDRESSES", job_addresses, lambda text: text.split(","))
    count = setting("NUM_PROCESSES", num_processes, int)
    if addresses and count and len(addresses) not in (1, count):
        raise ValueError(
            f"job_addresses lists {len(addresses)} addresses for num_processes={count}. Give the "
            "first process's address alone, or one for each."
        )
    index = setting("PROCESS_ID", process_id, int)
    jax.distributed.initialize(addresses[0] if addresses else None, count, index, **options)
    seeds.seed_own_draws(int(processes.from_first(np.int32(seeds.draw_seed()))))


class DeviceMesh:
    """Devices, by name or as JAX devices, in a grid with named axes. The default is all of them."""

    def __init__(
        self,
        shape: Sequence[int],
        axis_names: Sequence[str],
        devices: Sequence[str | jax.Device] | np.ndarray | None = None,
    ) -> None:
        known = _devices_by_name()
        given = np.ravel(np.array(list(known) if devices is None else devices, object))
        found = [
            known[errors.one_of("device", x, known)] if isinstance(x, str) else x for x in given
        ]
        if (
            len(shape) != len(axis_names)
            or not math.prod(shape) == len(set(found)) == len(found) > 0
        ):
            raise ValueError(
                f"shape={shape} must have a size for each of axis_names={axis_names}, and hold "
                f"each of the {len(found)} devices once."
            )
        self.shape, self.axis_names = shape, axis_names
        self.devices = given.reshape(shape)
        self.backend_mesh = Mesh(np.reshape(found, shape), tuple(axis_names))

    def __repr__(self) -> str:
        return f"<DeviceMesh shape={self.shape}, axis_names={self.axis_names}>"


class TensorLayout:
    """For each axis of an array, the name of the mesh axis that it is split along, or None."""

    def __init__(self, axes: Sequence[str | None], device_mesh: DeviceMesh | None = None) -> None:
        self.axes, self.device_mesh = tuple(axes), device_mesh
        for name in jax.tree.leaves(self.axes):
            errors.one_of("mesh axis", name, device_mesh.axis_names if device_mesh else [name])

    @property
    def backend_layout(self) -> NamedSharding:
        """The layout as a JAX sharding."""
        if self.device_mesh is None:
            raise ValueError(f"The layout {self.axes} has no mesh. Pass device_mesh.")
        return NamedSharding(self.device_mesh.backend_mesh, PartitionSpec(*self.axes))

    def __repr__(self) -> str:
        return f"<TensorLayout axes={self.axes}>"


class LayoutMap(collections.UserDict[str, Any]):
    """Layouts by weight path. A key is a whole path, or a regular expression that finds one."""

    def __init__(self, device_mesh: DeviceMesh) -> None:
        super().__init__()
        self.device_mesh = device_mesh

    def __setitem__(
        self, key: str, layout: TensorLayout | Sequence[str | Sequence[str] | None]
    ) -> None:
        if key in self.data:
            raise ValueError(f"The LayoutMap already has the key '{key}'. Delete that one first.")
        if not isinstance(layout, TensorLayout | tuple | list):
            raise ValueError(f"A layout is a tuple of mesh axes and None, got {layout!r}.")
        axes = layout.axes if isinstance(layout, TensorLayout) else layout
        self.data[key] = TensorLayout(axes, self.device_mesh)

    def __missing__(self, path: str) -> TensorLayout | None:
        keys = [key for key in self.data if re.search(key, path)]
        if len(keys) > 1:
            raise ValueError(f"The LayoutMap keys {keys} all match '{path}'. Make them narrower.")
        return self.data[keys[0]] if keys else None


class _Distribution:
    current: _Distribution | None = None

    def __init__(
        self,
        mesh: DeviceMesh,
        batch_dim_name: str | None,
        splits_data: bool,
        spec_of: Callable[[Variable], PartitionSpec] | None,
    ) -> None:
        self.device_mesh = mesh
        self.batch_dim_name = errors.one_of(
            "batch_dim_name", batch_dim_name or mesh.axis_names[0], mesh.axis_names
        )
        self._placement = Placement(mesh.backend_mesh, self.batch_dim_name, spec_of, splits_data)

    @property
    def auto_shard_dataset(self) -> bool:
        """True if each process is given all the data, and False if it is given its own share."""
        return self._placement.splits_data

    @auto_shard_dataset.setter
    def auto_shard_dataset(self, value: bool) -> None:
        self._placement.splits_data = value

    def get_variable_layout(self, variable: Variable) -> TensorLayout:
        """How a variable is split."""
        axes = list(self._placement.spec_of(variable))
        return TensorLayout(axes + [None] * (variable.ndim - len(axes)), self.device_mesh)

    def get_data_layout(self, data_shape: Sequence[int]) -> TensorLayout:
        """How a batch is split."""
        return TensorLayout([self.batch_dim_name, *[None] * len(data_shape[1:])], self.device_mesh)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Sets the distribution for a `with` block. A model created in it keeps it afterwards."""
        before = distribution()
        set_distribution(self)
        try:
            yield
        finally:
            set_distribution(before)


class DataParallel(_Distribution):
    """Splits each batch over `devices`, or over the first axis of `device_mesh`.

    `shard_weights=True` splits the weights and the optimizer's state over them as well.
    """

    def __init__(
        self,
        device_mesh: DeviceMesh | None = None,
        devices: Sequence[str | jax.Device] | None = None,
        auto_shard_dataset: bool = True,
        *,
        shard_weights: bool = False,
    ) -> None:
        if device_mesh is not None and (
            devices is not None or not hasattr(device_mesh, "axis_names")
        ):
            raise ValueError(
                f"Pass either a DeviceMesh as device_mesh or a list as devices, got "
                f"device_mesh={device_mesh} and devices={devices}."
            )
        count = get_device_count() if devices is None else len(devices)
        mesh = device_mesh or DeviceMesh((count,), ["batch"], devices)
        super().__init__(mesh, None, auto_shard_dataset, self._spec_of if shard_weights else None)

    def _spec_of(self, variable: Variable) -> PartitionSpec:
        return along_longest_axis(variable.shape, self._placement.replicas, self.batch_dim_name)


class ModelParallel(_Distribution):
    """Splits weights as `layout_map` says, and batches along the mesh axis `batch_dim_name`."""

    def __init__(
        self,
        *,
        layout_map: LayoutMap,
        batch_dim_name: str | None = None,
        auto_shard_dataset: bool = True,
    ) -> None:
        if not isinstance(layout_map, LayoutMap):
            raise ValueError(f"layout_map must be a LayoutMap, got {layout_map!r}.")
        self._layout_map = layout_map
        super().__init__(layout_map.device_mesh, batch_dim_name, auto_shard_dataset, self._spec_of)

    def _spec_of(self, variable: Variable) -> PartitionSpec:
        layout = self._layout_map[variable.path]
        if layout is None:
            return PartitionSpec()
        sizes = self.device_mesh.backend_mesh.shape
        parts = [math.prod(sizes[name] for name in jax.tree.leaves(axis)) for axis in layout.axes]
        remainders = (size % count for size, count in zip(variable.shape, parts, strict=False))
        if len(parts) <= variable.ndim and not any(remainders):
            return PartitionSpec(*layout.axes)
        # An optimizer's slot carries its weight's path, but may have another shape.
        if not variable.is_parameter:
            return PartitionSpec()
        raise ValueError(
            f"The layout {layout.axes} splits '{variable.path}' into {parts} parts, which its "
            f"shape {variable.shape} does not divide into. Change the layout or the layer's size."
        )


def distribution() -> _Distribution | None:
    """The distribution that is set, or None."""
    return _Distribution.current


def set_distribution(value: _Distribution | None) -> None:
    """Sets a `DataParallel` or `ModelParallel`, or None for the default. Do it before building."""
    if value is not None and not isinstance(value, _Distribution):
        raise TypeError(f"value must be a DataParallel, a ModelParallel or None, got {value!r}.")
    _Distribution.current, Placer.chosen = value, value._placement if value else None


def distribute_tensor(tensor: Tensor | np.ndarray, layout: TensorLayout) -> Tensor:
    """The same values, laid out as `layout` says. It also works in a compiled step."""
    if tracing.is_traced(tensor):
        return jax.lax.with_sharding_constraint(tensor, layout.backend_layout)
    return processes.put(tensor, layout.backend_layout)
