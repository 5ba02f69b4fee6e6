"""Differences between pictures, and between neighbouring pixels."""

import functools

import jax
import jax.numpy as jnp

from kerax.ops import filters
from kerax.support.types import Tensor
from kerax.tf._define import Own, Size, op
from kerax.tf.image._colours import in_dtype
from kerax.tf.image._placing import check_rank

_PICTURE = -3, -2, -1


def _comparable(a: Tensor, b: Tensor, max_val: Tensor) -> list[Tensor]:
    if a.ndim < 3 or a.shape[-3:] != b.shape[-3:]:
        raise ValueError(
            f"The images have shapes {a.shape} and {b.shape}. Give both the same height, width "
            "and channels."
        )
    return [in_dtype(x, "float32") for x in (a, b, max_val.astype(a.dtype))]


@op
@jax.jit
def psnr(a: Own, b: Own, max_val: Own) -> Tensor:
    a, b, peak = _comparable(a, b, max_val)
    return 20 * jnp.log10(peak) - 10 * jnp.log10(jnp.square(a - b).mean(_PICTURE))


@op
@functools.partial(jax.jit, static_argnames=("filter_size", "return_index_map"))
def ssim(
    img1: Own, img2: Own, max_val: Own, filter_size: Size = 11, filter_sigma: float = 1.5,
    k1: float = 0.01, k2: float = 0.03, return_index_map: bool = False,
) -> Tensor:  # fmt: skip
    a, b, peak = _comparable(img1, img2, max_val)
    index = filters.similarity(a, b, peak, filter_size, filter_sigma, k1, k2)
    return index.mean(-1 if return_index_map else _PICTURE)


def _magnitude(x: Tensor) -> Tensor:
    # Unlike that of JAX's abs, its gradient leaves equal neighbours alone.
    return x * jnp.sign(x)


@op
@jax.jit
def total_variation(images: Own) -> Tensor:
    check_rank(images)
    x = images if jnp.issubdtype(images.dtype, jnp.floating) else images.astype("int32")
    down, across = (_magnitude(jnp.diff(x, axis=axis)).sum(_PICTURE) for axis in (-3, -2))
    return down + across


@op
@jax.jit
def image_gradients(image: Own) -> tuple[Tensor, Tensor]:
    check_rank(image)
    down = jnp.diff(image, axis=-3, append=image[..., -1:, :, :])
    return down, jnp.diff(image, axis=-2, append=image[..., -1:, :])


@op
@jax.jit
def sobel_edges(image: Own) -> Tensor:
    check_rank(image)
    return filters.sobel(image, "reflect")


__all__ = ["image_gradients", "psnr", "sobel_edges", "ssim", "total_variation"]
