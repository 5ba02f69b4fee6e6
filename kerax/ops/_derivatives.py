"""Derivatives of functions of arrays. Variables that a function assigns keep the new values."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import tensors
from kerax.core.scope import commit, nested_scope, uncached
from kerax.core.tensors import as_tensor
from kerax.core.variable import Variable
from kerax.support.types import Tensor
from kerax.symbolic import lifted


def _returning_writes(
    function: Callable[..., tuple[object, object]], written: list[Variable]
) -> Callable[..., object]:
    """For a function of `(result, extra)`. The values of what it assigns join the extra."""

    def pure(*args: object) -> object:
        with nested_scope() as scope:
            result, extra = tensors.tree_map(_value_of, function(*args))
        written.extend(scope.writes)
        return result, (extra, list(scope.writes.values()))

    return uncached(pure)


def _value_of(leaf: object) -> object:
    return leaf.value if isinstance(leaf, Variable) else leaf


def grad(f: Callable[..., Tensor], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The function that gives the gradient of the sum of `f` for its arguments at `argnums`."""

    def gradient(*args: object, **kwargs: object) -> object:
        chosen = [argnums] if isinstance(argnums, int) else list(argnums)
        places = {at % len(args) for at in chosen if -len(args) <= at < len(args)}
        if not chosen or len(places) != len(chosen):
            raise ValueError(
                f"argnums={argnums} does not fit {len(args)} positional arguments. Name each once."
            )
        given = [tensors.tree_map(as_tensor, x) if i in places else x for i, x in enumerate(args)]
        written: list[Variable] = []
        total = _returning_writes(lambda *xs: (jnp.sum(as_tensor(f(*xs, **kwargs))), ()), written)
        gradients, (_, values) = jax.grad(total, argnums, has_aux=True)(*given)
        commit(dict(zip(written, values, strict=True)))
        return gradients

    return gradient


@lifted
def jvp(
    fun: Callable[..., Any],
    primals: Sequence[object],
    tangents: Sequence[object],
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative along `tangents`, and with `has_aux` its second result."""
    written: list[Variable] = []
    pure = _returning_writes(fun if has_aux else lambda *xs: (fun(*xs), ()), written)
    points, directions = tensors.tree_map(as_tensor, (tuple(primals), tuple(tangents)))
    result, slope, (extra, values) = jax.jvp(pure, points, directions, has_aux=True)
    commit(dict(zip(written, values, strict=True)))
    return (result, slope, extra) if has_aux else (result, slope)
