"""Where the pixels of a bent image are read from."""

import functools

import jax
import jax.numpy as jnp

from kerax.support.types import Tensor


@jax.jit
def homography(start: Tensor, end: Tensor) -> Tensor:
    """The eight numbers of `affine_transform` that show four `(x, y)` of `start` at `end`."""
    points = jnp.concatenate([end, jnp.ones_like(end[..., :1])], -1)
    for_x = jnp.concatenate([points, 0 * points, -start[..., :1] * end], -1)
    for_y = jnp.concatenate([0 * points, points, -start[..., 1:] * end], -1)
    wanted = jnp.concatenate([start[..., :1], start[..., 1:]], -2)
    return jnp.linalg.solve(jnp.concatenate([for_x, for_y], -2), wanted)[..., 0]


@functools.partial(jax.jit, static_argnums=1)
def elastic_sources(
    key: Tensor, shape: tuple[int, ...], alpha: Tensor | float, sigma: Tensor | float
) -> Tensor:
    """For `(batch, height, width)`, the row and the column to read, as `(batch, 2, height, width)`.

    `alpha` and `sigma` are one number each, or have the shape `(batch, 1, 1, 1)`.
    """
    count, height, width = shape
    sigma = jnp.maximum(sigma, 1e-6)

    # A matrix blurs with any sigma, where a kernel's length would have to be known beforehand.
    def blur(length: int) -> Tensor:
        places = jnp.arange(length, dtype="float32")
        weights = jnp.exp(-0.5 * ((places[:, None] - places) / sigma) ** 2)
        return weights / jnp.maximum(sigma * (2 * jnp.pi) ** 0.5, 1)

    noise = jax.random.normal(key, (count, 2, height, width), "float32")
    shifts = alpha * sigma * (blur(height) @ noise @ blur(width))
    return jnp.indices((height, width), "float32") + shifts
