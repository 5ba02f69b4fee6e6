"""Attention over long sequences, without keeping a score for each pair of positions."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from kerax.kernels import platforms
from kerax.support.dtypes import at_least_float32

Array = jax.Array
# Takes the positions of some queries, then those queries, the keys, the values and the masks.
Attend = Callable[[Array, Array, Array, Array, Sequence[Array]], Array]

_LONG = 1024
_BLOCK_SCORES = 2**24


def is_long(scores: Sequence[int]) -> bool:
    """Whether scores of this shape are better computed twice than kept."""
    return scores[-1] >= _LONG and math.prod(scores) > _BLOCK_SCORES


def in_blocks(
    attend: Attend, queries: Array, keys: Array, values: Array, masks: Sequence[Array]
) -> Array:
    """`attend` for a few queries at a time, whose scores the gradient computes again."""
    length = queries.shape[-2]
    count = min(length, math.ceil(math.prod(queries.shape[:-1]) * keys.shape[-2] / _BLOCK_SCORES))
    size = math.ceil(length / count)

    def stacked(x: Array) -> Array:
        x = jnp.pad(x, [*[(0, 0)] * (x.ndim - 2), (0, count * size - length), (0, 0)])
        return jnp.moveaxis(x.reshape(*x.shape[:-2], count, size, x.shape[-1]), -3, 0)

    # Their gradients are sums over the blocks, which half precision would round each time.
    wide = [at_least_float32(x) for x in (keys, values)]
    shared = [mask for mask in masks if mask.shape[-2] == 1]

    @jax.checkpoint
    def block(parts: tuple[Array, Array, list[Array]]) -> Array:
        positions, queries, own = parts
        narrow = wide[0].astype(keys.dtype), wide[1].astype(values.dtype)
        return attend(positions, queries, *narrow, shared + own)

    positions = jnp.arange(count * size).reshape(count, size)
    own = [stacked(mask) for mask in masks if mask.shape[-2] != 1]
    blocks = jnp.moveaxis(jax.lax.map(block, (positions, stacked(queries), own)), 0, -3)
    return blocks.reshape(*blocks.shape[:-3], -1, blocks.shape[-1])[..., :length, :]


def by_cudnn(queries: Array, keys: Array, values: Array, is_causal: bool) -> Array | None:
    """NVIDIA's flash kernel, or None where it cannot run. The queries are already scaled."""
    is_half = queries.dtype in ("float16", "bfloat16")
    if not (platforms.is_gpu() and is_half and queries.ndim == 4 and keys.shape == values.shape):
        return None
    operands = (x.swapaxes(1, 2) for x in (queries, keys, values))
    try:
        return jax.nn.dot_product_attention(
            *operands, scale=1.0, is_causal=is_causal, implementation="cudnn"
        ).swapaxes(1, 2)
    except (RuntimeError, ValueError):  # JAX knows which cards, versions and widths will do.
        return None
