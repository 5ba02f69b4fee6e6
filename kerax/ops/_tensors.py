"""Conversions, and reading and writing parts of tensors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar, overload

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import tensors, tf_tracing
from kerax.core.tensors import as_tensor
from kerax.ops._define import holds_text, keeping_sizes_known, op
from kerax.support import dtypes, errors
from kerax.support.types import DType, Nest, Shape, Tensor, TensorLike
from kerax.symbolic import KerasTensor, lifted, tf_graph

__all__ = [
    "cast", "convert_to_numpy", "convert_to_tensor", "custom_gradient", "dtype", "is_tensor",
    "saturate_cast", "scatter", "scatter_update", "shape", "slice", "slice_update", "stop_gradient",
    "unstack",
]  # fmt: skip

P = ParamSpec("P")
T = TypeVar("T")

_SCATTER_METHODS = {None: "set", "add": "add", "max": "max", "min": "min", "mul": "multiply"}


@overload
def shape(x: Tensor | np.ndarray) -> tuple[int, ...]: ...
@overload
def shape(x: TensorLike) -> Shape: ...
def shape(x: TensorLike) -> Shape:
    """The sizes of the axes, as a tuple. A symbolic tensor has None for unknown ones."""
    if tf_tracing.is_on() and tf_graph.is_in_graph(x):
        return tf_graph.sizes_of(x)
    return tuple(x.shape if hasattr(x, "shape") else as_tensor(x).shape)


def dtype(x: TensorLike) -> str:
    """The name of the dtype."""
    return dtypes.dtype_of(x)


def is_tensor(x: object) -> bool:
    """Whether `x` is a JAX array."""
    return isinstance(x, jax.Array)


@lifted
def cast(x: TensorLike, dtype: DType | None) -> Tensor:
    """`x` in another dtype."""
    with keeping_sizes_known(x):
        return as_tensor(x, dtype)


@op
def saturate_cast(x: Tensor, dtype: DType) -> Tensor:
    """`cast`, where values that do not fit become the nearest ones that do."""
    if "bool" in (dtype, x.dtype):
        return x.astype(dtype)
    old, new = (jnp.finfo(d) if dtypes.is_float(d) else jnp.iinfo(d) for d in (x.dtype, dtype))
    low, high = (
        pick(np.array(a).item(), np.array(b).item())
        for pick, a, b in ((max, old.min, new.min), (min, old.max, new.max))
    )
    return jnp.clip(x, np.array(low, x.dtype), np.array(high, x.dtype)).astype(dtype)


def convert_to_tensor(
    x: TensorLike,
    dtype: DType | None = None,
    sparse: bool | None = None,
    ragged: bool | None = None,
) -> Any:
    """`x` as a JAX array, or as a NumPy array if it holds strings."""
    if sparse or ragged:
        raise ValueError(f"Got sparse={sparse} and ragged={ragged}, but all tensors are dense.")
    if dtype in (None, "string") and holds_text(x):
        return np.array(x, object)
    return x if isinstance(x, KerasTensor) and dtype is None else cast(x, dtype)


def convert_to_numpy(x: TensorLike) -> np.ndarray:
    """A NumPy copy of `x`."""
    return np.array(x)


@lifted
def stop_gradient(variable: Nest[TensorLike]) -> Any:
    """The same values, which gradients treat as constants."""
    return jax.lax.stop_gradient(tensors.tree_map(as_tensor, variable))


def custom_gradient(f: Callable[P, tuple[T, Callable[..., object]]]) -> Callable[P, T]:
    """Decorates a function that returns its result and a function of the upstream gradient."""
    return jax.custom_gradient(f)


@op
def slice(inputs: Tensor, start_indices: Iterable[int | Tensor], shape: Sequence[int]) -> Tensor:
    """The block of this shape at `start_indices`. A size of -1 reaches to the end of its axis."""
    starts = list(start_indices)
    ends = zip(shape, inputs.shape, starts, strict=True)
    sizes = [whole - int(start) if size in (-1, None) else size for size, whole, start in ends]
    return jax.lax.dynamic_slice(inputs, starts, sizes)


@op
def slice_update(inputs: Tensor, start_indices: Iterable[int | Tensor], updates: Tensor) -> Tensor:
    """`inputs`, with the block at `start_indices` replaced."""
    return jax.lax.dynamic_update_slice(inputs, updates.astype(inputs.dtype), list(start_indices))


@op
def scatter(indices: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    """Zeros, with each value added at the coordinates in its row of `indices`."""
    return scatter_update(jnp.zeros(shape, values.dtype), indices, values, "add")


@op
def scatter_update(
    inputs: Tensor, indices: Tensor, updates: Tensor, reduction: str | None = None
) -> Tensor:
    """`inputs`, with updates put at the coordinates in `indices`, or merged by `reduction`."""
    method = _SCATTER_METHODS[errors.one_of("reduction", reduction, _SCATTER_METHODS)]
    return getattr(inputs.at[jnp.unstack(indices, axis=-1)], method)(updates.astype(inputs.dtype))


@op
def unstack(x: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    """The slices along `axis`, as a list."""
    if num is not None and num != x.shape[axis]:
        raise ValueError(f"num is {num}, but axis {axis} has size {x.shape[axis]}. Leave num out.")
    return list(jnp.unstack(x, axis=axis))
