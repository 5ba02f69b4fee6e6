"""Parts of a recurrent step that a CPU computes faster in another form."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from kerax import activations
from kerax.support.types import Tensor


def affine(inputs: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """`inputs @ kernel + bias`. As a row of the kernel, the bias needs no pass of its own."""
    features, width = kernel.shape
    if jax.default_backend() != "cpu" or inputs.ndim < 3 or 2 * features > width:
        return inputs @ kernel + bias
    ones = jnp.ones((*inputs.shape[:-1], 1), inputs.dtype)
    return jnp.concatenate([inputs, ones], -1) @ jnp.concatenate([kernel, bias[None]])


def gate(activation: Callable[..., Tensor]) -> Callable[..., Tensor]:
    is_faster = activation is activations.sigmoid and jax.default_backend() == "cpu"
    return _sigmoid_by_tanh if is_faster else activation


def _sigmoid_by_tanh(x: Tensor) -> Tensor:
    """Twice as fast, and within 1e-6 in float32. Half precision would round small gates to zero."""
    return 0.5 * jnp.tanh(0.5 * x) + 0.5 if x.dtype == "float32" else activations.sigmoid(x)
