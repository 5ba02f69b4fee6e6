"""Settings that hold for the whole process."""

from kerax.configs.lambdas import enable_unsafe_deserialization
from kerax.support import errors
from kerax.support.dtypes import (
    dtype_policy,
    epsilon,
    floatx,
    set_dtype_policy,
    set_epsilon,
    set_floatx,
)

__all__ = [
    "backend", "dtype_policy", "enable_unsafe_deserialization", "epsilon",
    "floatx", "image_data_format", "set_backend",
    "set_dtype_policy", "set_epsilon", "set_floatx", "set_image_data_format",
]  # fmt: skip


def backend() -> str:
    """The library that computes, which is always "jax"."""
    return "jax"


def set_backend(backend: str) -> None:
    """Accepts "jax", the only backend."""
    if backend != "jax":
        raise ValueError(f"backend is {backend!r}, but kerax runs only on JAX. Remove this call.")


def image_data_format() -> str:
    """The default layout of images, which is always "channels_last"."""
    return "channels_last"


def set_image_data_format(data_format: str) -> None:
    """Accepts "channels_last". Layers take another layout through their `data_format`."""
    errors.one_of("data_format", data_format, ("channels_last", "channels_first"))
    if data_format == "channels_first":
        raise ValueError(
            "data_format='channels_first' cannot be made the default. Pass "
            "data_format='channels_first' to each convolution, pooling and image layer."
        )
