"""Activation functions. Each takes arrays, variables or symbolic tensors."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import registry, serialization, tags
from kerax.core.symbolic import lifted
from kerax.core.tensors import Tensor, as_tensor

__all__ = [
    "celu", "deserialize", "elu", "exponential", "gelu", "get", "glu", "hard_shrink",
    "hard_sigmoid", "hard_silu", "hard_swish", "hard_tanh", "leaky_relu", "linear", "log_sigmoid",
    "log_softmax", "mish", "relu", "relu6", "selu", "serialize", "sigmoid", "silu", "soft_shrink",
    "softmax", "softplus", "softsign", "sparse_plus", "sparse_sigmoid", "sparsemax", "squareplus",
    "swish", "tanh", "tanh_shrink", "threshold",
]  # fmt: skip


def _floats(x: Tensor) -> Tensor:
    x = as_tensor(x)
    return x if jnp.issubdtype(x.dtype, jnp.inexact) else as_tensor(x, float)


def linear(x: Tensor) -> Tensor:
    """Returns its input as it is."""
    return x


@lifted
def relu(
    x: Tensor, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0
) -> Tensor:
    """`x` above `threshold`, capped at `max_value`, and a line of `negative_slope` below it."""
    x = as_tensor(x)
    if negative_slope and max_value is None and not threshold:
        return jax.nn.leaky_relu(x, negative_slope)
    if max_value == 6 and not threshold:
        above = jax.nn.relu6(x)
    else:
        above = jnp.where(x > threshold, x, 0) if threshold else jax.nn.relu(x)
        above = above if max_value is None else jnp.clip(above, 0, max_value)
    return above - negative_slope * jax.nn.relu(threshold - x) if negative_slope else above


@lifted
def softmax(x: Tensor, axis: Any = -1) -> Tensor:
    """Probabilities that sum to one along `axis`. Losses still see the exact logits."""
    x = _floats(x)
    out = jax.nn.softmax(x, tuple(axis) if isinstance(axis, list) else axis)
    return tags.tag(out, softmax_of=x) if axis in (-1, x.ndim - 1) else out


@lifted
def sigmoid(x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`. Losses still see the exact logits."""
    x = _floats(x)
    return tags.tag(jax.nn.sigmoid(x), sigmoid_of=x)


@lifted
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    """`x` where positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    return jax.nn.celu(_floats(x), alpha)


@lifted
def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    """`x` where positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return jax.nn.elu(_floats(x), alpha)


@lifted
def exponential(x: Tensor) -> Tensor:
    """`exp(x)`."""
    return jnp.exp(_floats(x))


@lifted
def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    """`x` times the normal distribution function, or its tanh approximation."""
    return jax.nn.gelu(_floats(x), approximate)


@lifted
def glu(x: Tensor, axis: int = -1) -> Tensor:
    """The first half of `axis`, gated by the sigmoid of the second half."""
    x = _floats(x)
    if x.shape[axis] % 2:
        raise ValueError(f"x has shape {x.shape}, but glu halves axis {axis}. Make its size even.")
    return jax.nn.glu(x, axis)


@lifted
def hard_shrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    """Zero within `threshold` of zero, and `x` elsewhere."""
    x = _floats(x)
    return jnp.where(jnp.abs(x) > threshold, x, 0)


@lifted
def hard_sigmoid(x: Tensor) -> Tensor:
    """A straight ramp from 0 at -3 to 1 at 3."""
    return jax.nn.hard_sigmoid(_floats(x))


@lifted
def hard_silu(x: Tensor) -> Tensor:
    """`x * hard_sigmoid(x)`."""
    return jax.nn.hard_silu(_floats(x))


@lifted
def hard_tanh(x: Tensor) -> Tensor:
    """`x` limited to the range from -1 to 1."""
    return jax.nn.hard_tanh(_floats(x))


@lifted
def leaky_relu(x: Tensor, negative_slope: float = 0.2) -> Tensor:
    """`x` where positive, and `negative_slope * x` elsewhere."""
    return jax.nn.leaky_relu(_floats(x), negative_slope) if negative_slope else relu(x)


@lifted
def log_sigmoid(x: Tensor) -> Tensor:
    """The logarithm of `sigmoid`, computed stably."""
    return jax.nn.log_sigmoid(_floats(x))


@lifted
def log_softmax(x: Tensor, axis: Any = -1) -> Tensor:
    """The logarithm of `softmax`, computed stably."""
    return jax.nn.log_softmax(_floats(x), tuple(axis) if isinstance(axis, list) else axis)


@lifted
def mish(x: Tensor) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return jax.nn.mish(_floats(x))


@lifted
def relu6(x: Tensor) -> Tensor:
    """`x` limited to the range from 0 to 6."""
    return jax.nn.relu6(as_tensor(x))


@lifted
def selu(x: Tensor) -> Tensor:
    """`elu`, scaled so that a layer keeps zero mean and unit variance."""
    return jax.nn.selu(_floats(x))


@lifted
def silu(x: Tensor) -> Tensor:
    """`x * sigmoid(x)`, also known as swish."""
    return jax.nn.silu(_floats(x))


@lifted
def soft_shrink(x: Tensor, threshold: float = 0.5) -> Tensor:
    """`x` moved towards zero by `threshold`, stopping at zero."""
    x = _floats(x)
    return jnp.where(jnp.abs(x) > threshold, x - jnp.sign(x) * threshold, 0)


@lifted
def softplus(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`."""
    return jax.nn.softplus(_floats(x))


@lifted
def softsign(x: Tensor) -> Tensor:
    """`x / (1 + abs(x))`."""
    return jax.nn.soft_sign(_floats(x))


@lifted
def sparse_plus(x: Tensor) -> Tensor:
    """Zero below -1 and `x` above 1, joined by a parabola."""
    return jax.nn.sparse_plus(_floats(x))


@lifted
def sparse_sigmoid(x: Tensor) -> Tensor:
    """A straight ramp from 0 at -1 to 1 at 1."""
    return jax.nn.sparse_sigmoid(_floats(x))


@lifted
def sparsemax(x: Tensor, axis: int = -1) -> Tensor:
    """The nearest probabilities to `x` along `axis`, of which many are exactly zero."""
    x = jnp.moveaxis(_floats(x), axis, -1)
    running_totals = jnp.cumsum(jnp.sort(x, descending=True), -1)
    cutoffs = (running_totals - 1) / jnp.arange(1, x.shape[-1] + 1, dtype=x.dtype)
    return jnp.moveaxis(jax.nn.relu(x - cutoffs.max(-1, keepdims=True)), -1, axis)


@lifted
def squareplus(x: Tensor, b: float = 4) -> Tensor:
    """`(x + sqrt(x**2 + b)) / 2`."""
    return jax.nn.squareplus(_floats(x), b)


@lifted
def tanh(x: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return jnp.tanh(_floats(x))


@lifted
def tanh_shrink(x: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return _floats(x) - tanh(x)


@lifted
def threshold(x: Tensor, threshold: float, default_value: float) -> Tensor:
    """`x` where it exceeds `threshold`, and `default_value` elsewhere."""
    x = as_tensor(x)
    return jnp.where(x > threshold, x, default_value)


swish, hard_swish = silu, hard_silu
registry.add_built_ins("activations", {"linear": linear, "swish": swish, "hard_swish": hard_swish})

_TENSORFLOW_NAMES = {"exp": "exponential", "identity": "linear"}
# Ours compute the same, and can also be saved by name. JAX's gelu and leaky_relu differ.
_SAME_IN_JAX = ("relu", "relu6", "sigmoid", "softmax", "tanh", "elu", "selu", "silu", "softplus")


def get(identifier: Any) -> Callable[..., Tensor]:
    """The activation for a name, a config or a callable. None gives `linear`."""
    if identifier is None:
        return linear
    package = str(getattr(identifier, "__module__", "")).split(".")[0]
    if package in ("tensorflow", "keras", "tf_keras") and hasattr(identifier, "__name__"):
        name = identifier.__name__.removesuffix("_v2")
        identifier = _TENSORFLOW_NAMES.get(name, name)
        if identifier not in __all__:
            raise ValueError(
                f"activation is the {package} function {name}, which cannot run on JAX arrays. "
                f"Pass kerax.ops.{name}, or another function made of kerax.ops."
            )
    identifier = next((n for n in _SAME_IN_JAX if getattr(jax.nn, n) is identifier), identifier)
    return serialization.resolve("activations", identifier, "activation")


def serialize(activation: Any) -> Any:
    """The name of one of our activations, or the config of any other."""
    return serialization.serialize(activation)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """The reverse of `serialize`."""
    with registry.custom_object_scope(custom_objects):
        return get(config)
