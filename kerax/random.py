"""Random tensors.

An integer `seed` gives the same values on every call. A `SeedGenerator`, or None for the global
one, gives new values each time, in compiled steps too.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core.seeds import SeedGenerator, key_from
from kerax.core.tensors import as_tensor
from kerax.support import dtypes, errors
from kerax.support.types import DType, Tensor, TensorLike
from kerax.symbolic import lifted

__all__ = [
    "SeedGenerator", "beta", "binomial", "categorical", "dropout", "gamma", "normal", "randint",
    "shuffle", "truncated_normal", "uniform",
]  # fmt: skip

Sizes: TypeAlias = int | Iterable[int | Tensor]
Seed: TypeAlias = int | np.integer | SeedGenerator | Tensor | np.ndarray | None


def _sizes(shape: Sizes) -> tuple[int, ...]:
    sizes = tuple(shape) if hasattr(shape, "__iter__") else (shape,)
    if any(size is None for size in sizes):
        raise ValueError(
            f"shape is {sizes}, with an unknown size. Draw inside a layer's call or a Lambda "
            "layer, where ops.shape(x) has the real sizes."
        )
    return tuple(int(size) if isinstance(size, jax.Array) else size for size in sizes)


def _draw(
    sampler: Callable[..., Tensor], shape: Sizes, dtype: DType | None, seed: Seed, *bounds: float
) -> Tensor:
    # Drawn flat, the values are the same and compile many times faster.
    sizes, dtype = _sizes(shape), dtypes.asked_dtype(dtype)
    with dtypes.exact_for(dtype):
        return sampler(key_from(seed), *bounds, (math.prod(sizes),), dtype).reshape(sizes)


def _stretched(values: Tensor, scale: TensorLike, offset: TensorLike) -> Tensor:
    return values * as_tensor(scale, values.dtype) + as_tensor(offset, values.dtype)


@lifted
def normal(
    shape: Sizes,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DType | None = None,
    seed: Seed = None,
) -> Tensor:
    """Draws from a normal distribution."""
    return _stretched(_draw(jax.random.normal, shape, dtype, seed), stddev, mean)


@lifted
def truncated_normal(
    shape: Sizes,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DType | None = None,
    seed: Seed = None,
) -> Tensor:
    """Draws from a normal distribution, within two standard deviations of its mean."""
    return _stretched(_draw(jax.random.truncated_normal, shape, dtype, seed, -2, 2), stddev, mean)


@lifted
def uniform(
    shape: Sizes,
    minval: TensorLike = 0.0,
    maxval: TensorLike = 1.0,
    dtype: DType | None = None,
    seed: Seed = None,
) -> Tensor:
    """Draws floats evenly from `minval` up to `maxval`."""
    if not dtypes.is_float(dtypes.asked_dtype(dtype)):
        raise ValueError(f"dtype must be a float, got {dtype!r}. For integers use random.randint.")
    width = as_tensor(maxval) - as_tensor(minval)
    return _stretched(_draw(jax.random.uniform, shape, dtype, seed), width, minval)


@lifted
def randint(
    shape: Sizes,
    minval: TensorLike,
    maxval: TensorLike,
    dtype: DType | None = "int32",
    seed: Seed = None,
) -> Tensor:
    """Draws integers evenly from `minval` up to, but without, `maxval`."""
    bounds = as_tensor(minval), as_tensor(maxval)
    with dtypes.exact_for(dtype := dtypes.asked_dtype(dtype)):
        return jax.random.randint(key_from(seed), _sizes(shape), *bounds, dtype)


@lifted
def categorical(
    logits: TensorLike, num_samples: int, dtype: DType | None = "int32", seed: Seed = None
) -> Tensor:
    """For each row of `(batch, classes)` logits, `num_samples` class indices."""
    logits = as_tensor(logits)
    if logits.ndim != 2:
        raise ValueError(f"logits has shape {logits.shape}. Pass (batch, classes).")
    shape = logits.shape[0], errors.whole_number("num_samples", num_samples, 0)
    return as_tensor(jax.random.categorical(key_from(seed), logits[..., None], 1, shape), dtype)


@lifted
def gamma(shape: Sizes, alpha: TensorLike, dtype: DType | None = None, seed: Seed = None) -> Tensor:
    """Draws from a gamma distribution with scale one."""
    with dtypes.exact_for(dtype := dtypes.asked_dtype(dtype)):
        return jax.random.gamma(key_from(seed), as_tensor(alpha), _sizes(shape), dtype)


@lifted
def beta(
    shape: Sizes, alpha: TensorLike, beta: TensorLike, dtype: DType | None = None, seed: Seed = None
) -> Tensor:
    """Draws from a beta distribution."""
    with dtypes.exact_for(dtype := dtypes.asked_dtype(dtype)):
        return jax.random.beta(
            key_from(seed), as_tensor(alpha), as_tensor(beta), _sizes(shape), dtype
        )


@lifted
def binomial(
    shape: Sizes,
    counts: TensorLike,
    probabilities: TensorLike,
    dtype: DType | None = None,
    seed: Seed = None,
) -> Tensor:
    """Draws the number of successes in `counts` trials."""
    trials = as_tensor(counts), as_tensor(probabilities)
    successes = jax.random.binomial(key_from(seed), *trials, _sizes(shape))
    return successes.astype(dtypes.asked_dtype(dtype))


@lifted
def shuffle(x: TensorLike, axis: int = 0, seed: Seed = None) -> Tensor:
    """The slices along `axis` in random order. Each slice stays whole."""
    return jax.random.permutation(key_from(seed), as_tensor(x), axis)


@lifted
def dropout(
    inputs: TensorLike,
    rate: float | Tensor,
    noise_shape: Sequence[int | None] | None = None,
    seed: Seed = None,
) -> Tensor:
    """Zeroes the share `rate` of the elements and scales up the rest to keep the mean."""
    inputs = as_tensor(inputs)
    keep = 1 - (errors.in_range("rate", rate, 0, 1) if isinstance(rate, int | float) else rate)
    shape = inputs.shape if noise_shape is None else noise_shape
    sizes = [inputs.shape[i - len(shape)] if n is None else n for i, n in enumerate(shape)]
    kept = _draw(jax.random.uniform, sizes, "float32", seed) < keep
    return jnp.where(kept, inputs / jnp.where(keep > 0, keep, 1.0), 0)
