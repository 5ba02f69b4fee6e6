"""`tf.distribute`: one replica, which sees the whole batch while JAX splits it over the devices."""

from __future__ import annotations

import contextlib
import enum
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple, NoReturn, TypeVar

import jax
import numpy as np

from kerax import distribution
from kerax.core import tensors, tracing
from kerax.core.placement import Placement
from kerax.support import errors
from kerax.support.context import setting
from kerax.support.devices import device_named
from kerax.support.types import Nest, Tensor
from kerax.tf import _missing, config
from kerax.tf._define import convert
from kerax.tf._objects.namespaces import namespace

__all__ = [
    "HierarchicalCopyAllReduce", "InputContext", "MirroredStrategy", "MultiWorkerMirroredStrategy",
    "NcclAllReduce", "OneDeviceStrategy", "ReduceOp", "ReductionToOneDevice", "Strategy",
    "TPUStrategy", "cluster_resolver", "experimental", "get_replica_context", "get_strategy",
    "has_strategy",
]  # fmt: skip

T = TypeVar("T")
_current: ContextVar[Strategy | None] = ContextVar("strategy", default=None)
_is_in_run: ContextVar[bool] = ContextVar("is_in_run", default=False)


class ReduceOp(enum.StrEnum):
    """How values are combined."""

    SUM, MEAN = "SUM", "MEAN"


class InputContext:
    """Tells a function that makes a dataset that its one pipeline feeds the one replica."""

    num_input_pipelines, input_pipeline_id, num_replicas_in_sync = 1, 0, 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        """All of `global_batch_size`."""
        return global_batch_size


class ReplicaContext(NamedTuple):
    """The one replica of `strategy`."""

    strategy: Strategy
    num_replicas_in_sync: int = 1
    replica_id_in_sync_group: int = 0

    def all_reduce(self, reduce_op: str, value: Nest[Tensor]) -> Nest[Tensor]:
        """`value`, whatever the `reduce_op`, since it is of the whole batch already."""
        return self.strategy.reduce(reduce_op, value, None)

    def all_gather(self, value: T, axis: int) -> T:
        """`value`, which is whole along `axis`."""
        return value


class Strategy:
    """Splits batches over `devices`, which are JAX's. With None it leaves all where it is."""

    num_replicas_in_sync = 1

    def __init__(self, devices: Sequence[jax.Device] | None = None) -> None:
        self._distribution = devices and distribution.DataParallel(devices=devices)

    @contextlib.contextmanager
    def scope(self) -> Iterator[Strategy]:
        """A block whose models `fit` on this strategy's devices."""
        chosen = self._distribution.scope() if self._distribution else contextlib.nullcontext()
        with setting(_current, self), chosen:
            yield self

    def run(
        self,
        fn: Callable[..., T],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> T:
        """Calls `fn` once, with the rows of the tensors in `args` and `kwargs` split."""
        if self._distribution:
            placement = Placement(self._distribution.device_mesh.backend_mesh, "batch")
            args, kwargs = tensors.map_as_written(lambda x: _split(x, placement), (args, kwargs))
        with setting(_current, self), setting(_is_in_run, True):
            return fn(*args, **(kwargs or {}))

    def reduce(self, reduce_op: str, value: Nest[Tensor], axis: int | None) -> Nest[Tensor]:
        """The sum or mean, as `reduce_op` says, of `value` along `axis`. None leaves it whole."""
        method = errors.one_of("reduce_op", str(reduce_op).upper(), list(ReduceOp)).lower()
        arrays = tensors.map_as_written(convert, value)
        if axis is None:
            return arrays
        return tensors.map_as_written(lambda x: getattr(x, method)(axis), arrays)

    def gather(self, value: T, axis: int) -> T:
        """`value`, which is whole along `axis`."""
        return value

    def experimental_local_results(self, value: T) -> tuple[T]:
        """`value` as that of the one replica."""
        return (value,)

    def experimental_distribute_dataset(self, dataset: T) -> T:
        """`dataset` itself, since `run` and `fit` split its batches."""
        return dataset

    def distribute_datasets_from_function(self, dataset_fn: Callable[[InputContext], T]) -> T:
        """What `dataset_fn` makes for the one replica."""
        return dataset_fn(InputContext())

    experimental_distribute_datasets_from_function = distribute_datasets_from_function


def _split(leaf: object, placement: Placement) -> object:
    is_host_numbers = type(leaf) is np.ndarray and leaf.dtype.kind in "biufc"
    if placement.is_plain or not (isinstance(leaf, jax.Array) or is_host_numbers):
        return leaf
    array = convert(leaf)
    sharding = placement.sharding_of_rows(len(array)) if array.ndim else placement.everywhere
    place = jax.lax.with_sharding_constraint if tracing.is_traced(array) else jax.device_put
    return place(array, sharding)


class _AllReduce(NamedTuple):
    """How TensorFlow would add gradients up, in `num_packs`. XLA chooses that, to the same sum."""

    num_packs: int = 1


HierarchicalCopyAllReduce = NcclAllReduce = ReductionToOneDevice = _AllReduce


class MirroredStrategy(Strategy):
    """Uses the named `devices`, by default all. XLA chooses in place of `cross_device_ops`."""

    def __init__(
        self, devices: Sequence[object] | None = None, cross_device_ops: _AllReduce | None = None
    ) -> None:
        named = list(dict.fromkeys(map(device_named, devices or ())))
        super().__init__(named or config.devices_in_use())


class OneDeviceStrategy(Strategy):
    """Uses the named `device` alone."""

    def __init__(self, device: object) -> None:
        super().__init__([device_named(device)])


class MultiWorkerMirroredStrategy(MirroredStrategy):
    """Uses this machine's devices. A TF_CONFIG of several workers is refused."""

    def __init__(self) -> None:
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        if sum(map(len, cluster.values())) > 1 or jax.process_count() > 1:
            raise ValueError(
                f"A strategy cannot span several processes, and TF_CONFIG's cluster is {cluster}. "
                "Call kerax.distribution.initialize in each, and then fit with no strategy."
            )
        super().__init__()


class TPUStrategy:
    """Raises the ValueError by which scripts learn that no TPU cluster answers, for any `args`."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.connect()

    @staticmethod
    def connect(*args: object, **kwargs: object) -> NoReturn:
        raise ValueError(
            "kerax connects to no TPU cluster. JAX finds a machine's TPUs by itself, and "
            "tf.distribute.MirroredStrategy uses them all."
        )


def get_strategy() -> Strategy:
    return _current.get() or _DEFAULT


def has_strategy() -> bool:
    return get_strategy() is not _DEFAULT


def get_replica_context() -> ReplicaContext | None:
    return ReplicaContext(get_strategy()) if _is_in_run.get() or not has_strategy() else None


_DEFAULT = Strategy()
cluster_resolver = namespace("distribute.cluster_resolver", TPUClusterResolver=TPUStrategy)
experimental = namespace(
    "distribute.experimental",
    CentralStorageStrategy=MirroredStrategy,
    MultiWorkerMirroredStrategy=MultiWorkerMirroredStrategy,
    TPUStrategy=TPUStrategy,
)
_missing.refuse(
    "distribute.ParameterServerStrategy distribute.experimental.ParameterServerStrategy "
    "distribute.Server distribute.coordinator distribute.experimental.coordinator "
    "distribute.cluster_resolver train.ClusterSpec",
    "JAX has no parameter servers or TensorFlow clusters. Join several machines with "
    "kerax.distribution.initialize.",
)
