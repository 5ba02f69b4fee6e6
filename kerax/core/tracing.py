"""Every use of JAX's tracing machinery, in one place because it is the API most likely to move."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.extend.core

_cache_key = jax.make_user_context(0)
_unused_keys = itertools.count(1)


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def advice_on(error: Exception) -> str:
    """What to do about an error that came from reading a traced value, and "" for any other."""
    conversions = jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError
    if not isinstance(error, conversions) and "Tracer" not in str(error):
        return ""
    return (
        "Values are traced here, so NumPy, TensorFlow and Python's `if` cannot read them. Use the "
        "function of the same name in kerax.ops, and ops.where or ops.cond to branch."
    )


def trace_state() -> Any:
    """An object that compares equal only within one JAX transformation."""
    return jax.extend.core.get_opaque_trace_state()


def fresh_trace_cache() -> contextlib.AbstractContextManager[Any]:
    """Hides cached traces, in which `jax.jit(layer)` would hold an earlier scope's weights."""
    return _cache_key(next(_unused_keys))


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Computes on real arrays, even in the middle of a trace."""
    with jax.core.eval_context(), _cache_key(0):
        yield


def primitive_names(jaxpr: Any) -> set[str]:
    """The names of all operations in a traced program, nested programs included."""
    names = set()
    for equation in jaxpr.eqns:
        names.add(equation.primitive.name)
        for parameter in equation.params.values():
            for inner in parameter if isinstance(parameter, tuple) else (parameter,):
                if hasattr(inner, "eqns"):
                    names |= primitive_names(inner)
    return names
