"""Penalties on weights or activations, which are added to the loss."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

import jax.numpy as jnp

from kerax.configs import registry, serialization
from kerax.core.tensors import as_tensor
from kerax.support import errors
from kerax.support.types import Config, Tensor, TensorLike

__all__ = [
    "L1", "L1L2", "L2", "OrthogonalRegularizer", "Regularizer", "deserialize", "get", "l1",
    "l1_l2", "l2", "orthogonal_regularizer", "serialize",
]  # fmt: skip

RegularizerFunction: TypeAlias = Callable[[Tensor], Tensor | float]
RegularizerLike: TypeAlias = "str | Config | RegularizerFunction | type[Regularizer] | None"


def _factor(argument: str, value: float | None, default: float) -> float:
    value = default if value is None else value
    if math.isinf(errors.in_range(argument, value, 0)):
        raise ValueError(f"{argument} must be a finite number, got {value!r}.")
    return float(value)


class Regularizer(serialization.Configurable):
    """The base of regularizers. A subclass implements `__call__(x)`, which returns a scalar."""

    def __call__(self, x: Tensor) -> Tensor | float:
        """The penalty for `x`."""
        return 0.0


class L1(Regularizer):
    """`l1 * sum(abs(x))`."""

    def __init__(self, l1: float = 0.01) -> None:
        self.l1 = _factor("l1", l1, 0.01)

    def __call__(self, x: TensorLike) -> Tensor | float:
        return self.l1 * jnp.abs(as_tensor(x)).sum()


class L2(Regularizer):
    """`l2 * sum(x**2)`."""

    def __init__(self, l2: float = 0.01) -> None:
        self.l2 = _factor("l2", l2, 0.01)

    def __call__(self, x: TensorLike) -> Tensor | float:
        return self.l2 * jnp.square(as_tensor(x)).sum()


class L1L2(Regularizer):
    """The sum of an L1 and an L2 penalty."""

    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        self.l1, self.l2 = _factor("l1", l1, 0), _factor("l2", l2, 0)

    def __call__(self, x: TensorLike) -> Tensor | float:
        return L1(self.l1)(x) + L2(self.l2)(x)


class OrthogonalRegularizer(Regularizer):
    """`factor` times the mean absolute cosine between a matrix's "rows" or "columns"."""

    def __init__(self, factor: float = 0.01, mode: str = "rows") -> None:
        self.factor = _factor("factor", factor, 0.01)
        self.mode = errors.one_of("mode", mode, ("rows", "columns"))

    def __call__(self, x: TensorLike) -> Tensor | float:
        x = as_tensor(x)
        if x.ndim != 2:
            raise ValueError(
                f"OrthogonalRegularizer needs a matrix, got x of shape {x.shape}. "
                "Use it on a Dense or Embedding layer's weights."
            )
        vectors = x if self.mode == "rows" else x.T
        vectors /= jnp.sqrt(jnp.maximum(jnp.square(vectors).sum(1, keepdims=True), 1e-14))
        pairs = len(vectors) * (len(vectors) - 1) / 2
        return self.factor * jnp.abs(jnp.triu(vectors @ vectors.T, 1)).sum() / max(pairs, 1)


l1, l2, l1_l2, orthogonal_regularizer = L1, L2, L1L2, OrthogonalRegularizer


def get(identifier: RegularizerLike) -> RegularizerFunction | None:
    """The regularizer for a name, a config or a callable. None stays None."""
    if identifier == "l1_l2":
        # Keras 2's meaning. The class's own defaults are zero, which would penalise nothing.
        return L1L2(0.01, 0.01)
    return serialization.resolve("regularizers", identifier, "regularizer")


def serialize(regularizer: RegularizerLike) -> Config | str | None:
    """A regularizer as plain data."""
    return serialization.serialize(regularizer)


def deserialize(
    config: RegularizerLike, custom_objects: Mapping[str, object] | None = None
) -> RegularizerFunction | None:
    """The reverse of `serialize`."""
    with registry.custom_object_scope(custom_objects):
        return get(config)
