"""Work on a batch, done on so few samples at a time that its temporaries stay in the cache."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

Array = jax.Array


def summed(function: Callable[..., Array], arrays: Sequence[Array], size: int) -> Array:
    """`function`, which sums over the batch, taken on about `size` samples at a time."""
    samples = len(arrays[0])
    size = _even_size(samples, size)
    if size == samples:
        return function(*arrays)
    count, rest = divmod(samples, size)
    result = jax.eval_shape(function, *arrays)

    def add(total: Array, start: Array | int, length: int) -> Array:
        return total + function(*(jax.lax.dynamic_slice_in_dim(x, start, length) for x in arrays))

    total = jnp.zeros(result.shape, jnp.promote_types(result.dtype, "float32"))
    total = jax.lax.fori_loop(0, count, lambda i, total: add(total, i * size, size), total)
    return (add(total, count * size, rest) if rest else total).astype(result.dtype)


def mapped(function: Callable[[Array], Array], x: Array, size: int) -> Array:
    """`function`, which treats each sample alone, taken on about `size` samples at a time."""
    size = _even_size(len(x), size)
    if size == len(x):
        return function(x)
    result = jax.eval_shape(function, x)

    def fill(index: Array, results: Array) -> Array:
        # JAX clamps a start, so a last chunk that would be short overlaps the one before.
        chunk = function(jax.lax.dynamic_slice_in_dim(x, index * size, size))
        return jax.lax.dynamic_update_slice_in_dim(results, chunk, index * size, 0)

    return jax.lax.fori_loop(0, -(-len(x) // size), fill, jnp.zeros_like(result))


def _even_size(samples: int, size: int) -> int:
    """A size near this one that leaves no rest, if there is one."""
    if samples < 2 * size:
        return samples
    return next((n for n in range(size, size // 2, -1) if samples % n == 0), size)
