"""Talking among the processes of one job. All of them must make the same calls in one order."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

import jax
import numpy as np

from kerax.support import dtypes
from kerax.support.types import Tensor, TensorLike

T = TypeVar("T")


def gather(tree: object) -> Any:
    """Each host array of `tree` from all processes, stacked in their order."""
    from jax.experimental import multihost_utils

    with naming_lost_processes():
        return multihost_utils.process_allgather(tree)


def from_first(tree: T) -> T:
    """The first process's host arrays, in every process."""
    from jax.experimental import multihost_utils

    with naming_lost_processes():
        return multihost_utils.broadcast_one_to_all(tree)


def any_says(flag: bool) -> bool:
    return bool(gather(np.int32(flag)).any())


def to_host(array: TensorLike) -> np.ndarray:
    """A NumPy copy, with the shards that other processes hold."""
    if isinstance(array, jax.Array) and not (
        array.is_fully_addressable or array.is_fully_replicated
    ):
        from jax.experimental import multihost_utils

        array = multihost_utils.process_allgather(array, tiled=True)
    return np.array(array)


def put(value: Any, sharding: jax.sharding.Sharding | None) -> Tensor:
    """`jax.device_put`, without its exchange among processes, so that one may call it alone."""
    is_global = isinstance(value, jax.Array) and not value.is_fully_addressable
    if sharding is None and is_global:
        return value
    with dtypes.exact_for(value.dtype):
        if sharding is None or sharding.is_fully_addressable or is_global:
            return jax.device_put(value, sharding)
        return jax.make_array_from_callback(value.shape, sharding, np.asarray(value).__getitem__)


@contextlib.contextmanager
def naming_lost_processes() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        signs = ("gloo", "nccl", "connection", "coordination")
        if not any(sign in str(error).lower() for sign in signs) or jax.process_count() == 1:
            raise
        raise RuntimeError(
            f"Process {jax.process_index()} has lost another process of the job, so it stops too. "
            "That one's log has the cause. Start all processes again; with BackupAndRestore they "
            "go on from the last checkpoint."
        ) from error
