"""The distributions, each as a function of a state. A draw is one compiled call."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import seeds, tracing
from kerax.support import dtypes
from kerax.support.types import DType, Tensor, TensorLike
from kerax.tf._define import convert
from kerax.tf._shapes import Sizes, known_sizes

Shape = tuple[int, ...]
Sampler = Callable[..., Tensor]


def sizes_of(shape: Sizes) -> Shape:
    sizes = known_sizes(shape)
    if not isinstance(sizes, tuple) or any(n is None or (type(n) is int and n < 0) for n in sizes):
        raise ValueError(
            f"shape must be a list of known sizes, got {shape!r}. Pass [] for one number, and use "
            "tf.shape(x) inside a layer's call for a size that varies."
        )
    return sizes


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _sample(sampler: Sampler, shape: Shape, dtype: str, state: Tensor, *given: Tensor) -> Tensor:
    return sampler(seeds.key_from(state), shape, dtype, *given).astype(dtype)


def draw(sampler: Sampler, state: Tensor, shape: Sizes, dtype: DType, *given: TensorLike) -> Tensor:
    """`sampler(key, shape, dtype, *given)`, compiled once whatever the values of `given`."""
    with dtypes.exact_for(dtype := dtypes.asked_dtype(dtype)):
        arrays = [x if isinstance(x, int | float) else convert(x) for x in given]
        return _sample(sampler, sizes_of(shape), dtype, state, *arrays)


def _stretched(standard: Sampler, *bounds: float) -> Sampler:
    def sampler(key: Tensor, shape: Shape, dtype: str, offset: Tensor, scale: Tensor) -> Tensor:
        # Drawn flat, the values are the same and compile many times faster.
        return standard(key, *bounds, (math.prod(shape),), dtype).reshape(shape) * scale + offset

    return sampler


normal, truncated_normal = (
    _stretched(jax.random.normal),
    _stretched(jax.random.truncated_normal, -2, 2),
)


def _floats(key: Tensor, shape: Shape, dtype: str, low: Tensor, high: Tensor) -> Tensor:
    return _stretched(jax.random.uniform)(key, shape, dtype, low, high - low)


def _integers(key: Tensor, shape: Shape, dtype: str, low: Tensor, high: Tensor) -> Tensor:
    return jax.random.randint(key, shape, low, high, dtype)


def bits(key: Tensor, shape: Shape, dtype: str) -> Tensor:
    return jax.random.bits(key, shape, "u" + dtype.removeprefix("u"))


def uniform(
    state: Tensor, shape: Sizes, minval: TensorLike | None, maxval: TensorLike | None, dtype: DType
) -> Tensor:
    if dtypes.is_float(dtypes.asked_dtype(dtype)):
        return draw(_floats, state, shape, dtype, minval, 1 if maxval is None else maxval)  # type: ignore[arg-type]
    if minval is None and maxval is None:
        return draw(bits, state, shape, dtype)
    is_known = not any(map(tracing.is_traced, jax.tree.leaves([minval, maxval])))
    if minval is None or maxval is None or (is_known and np.any(np.less_equal(maxval, minval))):  # type: ignore[arg-type]
        raise ValueError(
            f"Integers need a maxval above minval, got minval={minval} and maxval={maxval}. "
            "maxval itself is never drawn."
        )
    return draw(_integers, state, shape, dtype, minval, maxval)


def _classes(key: Tensor, shape: Shape, dtype: str, logits: Tensor) -> Tensor:
    with jax.enable_x64(logits.dtype == "float64"):
        wide = dtypes.at_least_float32(logits)
        return jax.random.categorical(key, wide[:, None], shape=shape)


def categorical(state: Tensor, logits: TensorLike, num_samples: Sizes, dtype: DType) -> Tensor:
    logits = convert(logits)
    if logits.ndim != 2:
        raise ValueError(f"logits has shape {logits.shape}. Pass (batch, classes).")
    return draw(_classes, state, [logits.shape[0], num_samples], dtype, logits)


def gamma(key: Tensor, shape: Shape, dtype: str, alpha: Tensor, beta: Tensor) -> Tensor:
    return jnp.maximum(jax.random.gamma(key, alpha, shape, dtype) / beta, jnp.finfo(dtype).tiny)


def poisson(key: Tensor, shape: Shape, dtype: str, lam: Tensor) -> Tensor:
    return jax.random.poisson(key, lam, shape)


def binomial(key: Tensor, shape: Shape, dtype: str, counts: Tensor, probs: Tensor) -> Tensor:
    return jax.random.binomial(key, counts, probs, shape)


def order(key: Tensor, shape: Shape, dtype: str) -> Tensor:
    return jax.random.permutation(key, shape[0])


def folded(key: Tensor, shape: Shape, dtype: str, data: Tensor) -> Tensor:
    return bits(jax.random.fold_in(key, data), shape, dtype)
