"""JAX's loops, branches and rematerialisation, carrying the variables that their bodies assign."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from kerax.core import reads, tags, tracing
from kerax.core.scope import commit, nested_scope, written_by
from kerax.core.variable import Variable


def _threaded(function: Callable[..., Any], written: Sequence[Variable]) -> Callable[..., Any]:
    """`function` as `(state, *args) -> (state, result)` over the values of `written`."""

    def pure(state: list[Any], *args: Any) -> tuple[list[Any], Any]:
        with nested_scope(dict(zip(written, state, strict=True))) as scope:
            result = jax.tree.map(lambda x: x, function(*args))
        if scope.added_losses:
            raise RuntimeError(
                "add_loss was called inside a loop, a branch or remat, where the loss would be "
                "lost. Return the value from there, and call add_loss outside."
            )
        return [scope.values[variable] for variable in written], result

    return pure


def _carrying(written: Sequence[Variable], run: Callable[[list[Any]], tuple[Any, Any]]) -> Any:
    state, result = run([variable._stored_value() for variable in written])
    commit(dict(zip(written, state, strict=True)))
    return result


def _is_recorded_eagerly() -> bool:
    """There Python's own loops and branches can be differentiated, and compile nothing."""
    return bool(reads.tapes.get()) and not tracing.is_tracing()


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Runs `f(carry, x) -> (carry, y)` along the first axis; returns the last carry and all y."""
    first = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), xs)
    written = written_by(f, init, first)

    def body(both: tuple[Any, Any], x: Any) -> tuple[Any, Any]:
        state, (carry, y) = _threaded(f, written)(*both, x)
        return (state, carry), y

    def run(state: list[Any]) -> tuple[Any, Any]:
        (state, carry), ys = jax.lax.scan(body, (state, init), xs, length, reverse, unroll)
        return state, (carry, ys)

    return _carrying(written, run)


def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """Calls `branches[index](*operands)`, where `index` may be traced."""
    if _is_recorded_eagerly():
        return branches[min(max(int(index), 0), len(branches) - 1)](*operands)
    written = list({v: None for branch in branches for v in written_by(branch, *operands)})
    pure = [_threaded(branch, written) for branch in branches]
    return _carrying(written, lambda state: jax.lax.switch(index, pure, state, *operands))


def while_loop(keep_going: Callable[[Any], Any], body: Callable[[Any], Any], init: Any) -> Any:
    """Repeats `carry = body(carry)` while `keep_going(carry)`, and returns the carry."""
    if _is_recorded_eagerly():
        while keep_going(init):
            init = body(init)
        return init
    written = written_by(body, init)
    test, step = _threaded(keep_going, written), _threaded(body, written)
    return _carrying(
        written,
        lambda state: jax.lax.while_loop(lambda x: test(*x)[1], lambda x: step(*x), (state, init)),
    )


def remat(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `f` so that the backward pass recomputes its activations and does not store them."""

    @functools.wraps(f, updated=())
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        def call() -> tags.Tagged:
            return tags.Tagged(f(*args, **kwargs))

        written = written_by(call)
        return _carrying(written, jax.checkpoint(_threaded(call, written))).unwrap()

    return recomputed
