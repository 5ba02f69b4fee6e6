"""Which hardware the steps are compiled for."""

import jax


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def is_gpu() -> bool:
    return jax.default_backend() == "gpu"


def computed_once(array: jax.Array) -> jax.Array:
    """For an array whose values are each read many times. A CPU would compute them for each."""
    return jax.lax.optimization_barrier(array) if is_cpu() else array
