"""Derivatives that leave a loop over time less to store and less to compute than JAX's own.

Both are forward rules, so gradients of any order and `jax.jvp` keep working.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp

from kerax.support.types import Tensor

T = TypeVar("T")
_Arguments = tuple[list[Tensor], list[Tensor], Tensor, object]


def through_slopes(elementwise: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """`elementwise(*operands)`, whose gradient keeps one array an operand and no intermediates."""
    function = jax.custom_jvp(elementwise)

    @function.defjvp
    def _(operands: Sequence[Tensor], tangents: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        result, pull_back = jax.vjp(elementwise, *operands)
        terms = map(jnp.multiply, pull_back(jnp.ones_like(result)), tangents)
        return result, functools.reduce(jnp.add, terms).astype(result.dtype)

    return function(*jnp.broadcast_arrays(*operands))


def with_kernel_lifted(
    loop: Callable[..., tuple[T, Tensor]], product: Callable[[Tensor, Tensor], Tensor]
) -> Callable[..., T]:
    """The first result of `loop(projected, states, kernel, constants)`, as a function of the same.

    Each step must use the kernel only to add `product(state, kernel)` to its row of `projected[0]`,
    and the second result must hold each step's `state`. A change in the kernel then equals one in
    `projected[0]`, and its gradient is one large product after the loop.
    """
    function = jax.custom_jvp(lambda *arguments: loop(*arguments)[0])

    @function.defjvp
    def _(arguments: _Arguments, tangents: _Arguments) -> tuple[T, T]:
        (summand, *others), states, kernel, _ = tangents
        result, linear, multiplied = jax.linearize(
            lambda *moving: loop(*moving, *arguments[2:]), *arguments[:2], has_aux=True
        )
        summand += jax.vmap(product, (0, None))(multiplied, kernel).astype(summand.dtype)
        return result, linear([summand, *others], states)

    return function
