"""Loops and branches for compiled steps. Variables assigned in their bodies keep the new values."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from kerax.core import control_flow, tensors, tracing
from kerax.core.scope import written_by
from kerax.core.tensors import as_tensor
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import lifted

__all__ = [
    "associative_scan", "cond", "fori_loop", "map", "scan", "switch", "vectorized_map",
    "while_loop",
]  # fmt: skip

T = TypeVar("T")
Carry = TypeVar("Carry")


def _arrays(tree: object) -> Any:
    return tensors.tree_map(as_tensor, tree)


@lifted
def scan(
    f: Callable[..., tuple[Carry, T]],
    init: object,
    xs: object = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Carry, T]:
    """Runs `f(carry, x) -> (carry, y)` along the first axis; returns the last carry and all y."""
    return control_flow.scan(f, _arrays(init), _arrays(xs), length, reverse, unroll)


@lifted
def associative_scan(f: Callable[..., T], elems: object, reverse: bool = False, axis: int = 0) -> T:
    """The running results of an associative `f(a, b)`, computed in parallel."""
    return jax.lax.associative_scan(f, _arrays(elems), reverse, axis)


@lifted
def map(f: Callable[..., T], xs: object) -> T:
    """Calls `f` on one slice of the first axis after another, and stacks the results."""
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


@lifted
def vectorized_map(function: Callable[..., T], elements: object) -> T:
    """`map` on all slices at once, unless `function` assigns variables or draws random numbers."""
    elements = _arrays(elements)
    first = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), elements)
    return map(function, elements) if written_by(function, first) else jax.vmap(function)(elements)


@lifted
def switch(index: TensorLike, branches: Sequence[Callable[..., T]], *operands: object) -> T:
    """Calls `branches[index](*operands)`. An index out of range picks the nearest branch."""
    return control_flow.switch(as_tensor(index), branches, *_arrays(operands))


@lifted
def cond(pred: TensorLike, true_fn: Callable[[], T], false_fn: Callable[[], T]) -> T:
    """Calls `true_fn()` if `pred` holds, and `false_fn()` if not."""
    if not tracing.is_traced(pred := pred if isinstance(pred, bool) else as_tensor(pred)):
        return true_fn() if pred else false_fn()
    return control_flow.switch(jnp.reshape(pred != 0, ()).astype(int), [false_fn, true_fn])


@lifted
def while_loop(
    cond: Callable[..., Tensor | bool],
    body: Callable[..., object],
    loop_vars: object,
    maximum_iterations: int | Tensor | None = None,
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)`. It has no gradient."""
    several = isinstance(loop_vars, list | tuple)

    def keep_going(carry: tuple[Tensor, tuple[object, ...]]) -> Tensor | bool:
        count, values = carry
        return cond(*values) & (maximum_iterations is None or count < maximum_iterations)

    def step(carry: tuple[Tensor, tuple[object, ...]]) -> tuple[Tensor, tuple[object, ...]]:
        count, values = carry
        new = body(*values)
        return count + 1, tuple(new) if several and isinstance(new, list | tuple) else (new,)

    start = _arrays(tuple(loop_vars) if isinstance(loop_vars, list | tuple) else (loop_vars,))
    _, values = control_flow.while_loop(keep_going, step, (0, start))
    return values if several else values[0]


@lifted
def fori_loop(
    lower: TensorLike, upper: TensorLike, body_fun: Callable[..., T], init_val: object
) -> T:
    """Repeats `value = body_fun(i, value)` for i from `lower` up to, but without, `upper`."""
    first, end = (n if isinstance(n, int) else as_tensor(n) for n in (lower, upper))
    if tracing.is_traced(first) or tracing.is_traced(end):
        start = (first, init_val)
        return while_loop(lambda i, _: i < end, lambda i, x: (i + 1, body_fun(i, x)), start)[1]
    return scan(lambda x, i: (body_fun(i, x), None), init_val, jnp.arange(first, end))[0]
