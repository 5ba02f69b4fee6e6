"""Sums over neighbouring pixels of channels-last images."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from kerax.support.types import Tensor

# A weight for each pixel along one axis. Further axes may give each image its own.
Taps = Tensor | np.ndarray


def filtered(images: Tensor, down: Taps, across: Taps) -> Tensor:
    """A correlation, without padding, with the kernel that is the product of two vectors."""
    for axis, weights in ((-3, down), (-2, across)):
        length = images.shape[axis] - len(weights) + 1
        shifted = functools.partial(
            jax.lax.dynamic_slice_in_dim, images, slice_size=length, axis=axis
        )
        images = sum(weight * shifted(at) for at, weight in enumerate(weights))  # type: ignore[assignment]
    return images


@functools.partial(jax.jit, static_argnums=3)
def filtered_in_frame(images: Tensor, down: Taps, across: Taps, mode: str) -> Tensor:
    """`filtered`, after as much padding as keeps the size."""
    margins = [((len(taps) - 1) // 2, len(taps) // 2) for taps in (down, across)]
    padded = jnp.pad(images, [(0, 0), *margins, (0, 0)][-images.ndim :], mode)
    return filtered(padded, down, across)


def bell(size: int, sigma: Tensor | float) -> Tensor:
    """Gaussian taps that sum to 1, for each `sigma`."""
    distances = np.arange(size, dtype="float32") - (size - 1) / 2
    spread = jnp.maximum(sigma, 1e-6)
    return jax.nn.softmax(-0.5 * (distances.reshape(-1, *[1] * spread.ndim) / spread) ** 2, 0)


def sobel(images: Tensor, mode: str) -> Tensor:
    """The slope downwards and that to the right, on a new last axis."""
    slope, blur = np.array([[-1, 0, 1], [1, 2, 1]], images.dtype)
    pairs = (slope, blur), (blur, slope)
    return jnp.stack([filtered_in_frame(images, *taps, mode) for taps in pairs], -1)


@functools.partial(jax.jit, static_argnums=3)
def similarity(
    a: Tensor, b: Tensor, peak: Tensor | float, size: int, sigma: float, k1: float, k2: float
) -> Tensor:
    """The structural similarity in each window and channel."""
    if any(isinstance(side, int) and side < size for side in a.shape[-3:-1]):
        raise ValueError(f"filter_size={size} exceeds images of shape {a.shape}. Lower it.")
    taps = bell(size, sigma).astype(a.dtype)
    mean_a, mean_b, products, squares = (
        filtered(x, taps, taps) for x in (a, b, a * b, a * a + b * b)
    )
    shared, own = 2 * mean_a * mean_b, mean_a**2 + mean_b**2
    c1, c2 = (k1 * peak) ** 2, (k2 * peak) ** 2
    return (shared + c1) / (own + c1) * (2 * products - shared + c2) / (squares - own + c2)
