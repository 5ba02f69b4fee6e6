"""The state of JAX's tracing, in one place because it is the API most likely to move."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

import jax
import jax.extend.core

_cache_key = jax.make_user_context(0)
_unused_keys = itertools.count(1)
_spare_keys: list[int] = []
with jax.core.eval_context():
    _UNTRACED = jax.extend.core.get_opaque_trace_state()


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def primal_of(value: object) -> object:
    """What a value becomes when `jax.grad` hands it out as `aux`."""
    return getattr(value, "primal", value) if is_traced(value) else value


def give_arrays(name: str, attribute: property) -> None:
    """Adds a property to JAX's arrays and tracers, without starting a backend."""
    for cls in (jax.Array, jax.core.Tracer):
        setattr(cls, name, attribute)


def advice_on(error: Exception) -> str:
    """What to do about an error that came from reading a traced value, and "" for any other."""
    conversions = jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError
    if not isinstance(error, conversions) and "Tracer" not in str(error):
        return ""
    return (
        "Values are traced here, so NumPy, TensorFlow and Python's `if` cannot read them. Use the "
        "function of the same name in kerax.ops, and ops.where or ops.cond to branch."
    )


def trace_state() -> object:
    """An object that compares equal only within one JAX transformation."""
    return jax.extend.core.get_opaque_trace_state()


def is_tracing() -> bool:
    """Whether any JAX transformation is under way."""
    return bool(trace_state() != _UNTRACED)


@contextlib.contextmanager
def own_trace_cache(is_spoilt: Callable[[], bool]) -> Iterator[None]:
    """Hides cached traces in which `jax.jit(layer)` would hold another scope's weights.

    A cache that holds no such trace is used again, since JAX keeps each one for a long time.
    """
    try:
        key = _spare_keys.pop()
    except IndexError:
        key = next(_unused_keys)
    try:
        with _cache_key(key):
            yield
    finally:
        if not is_spoilt():
            _spare_keys.append(key)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Computes on real arrays, even in the middle of a trace."""
    with jax.core.eval_context(), _cache_key(0):
        yield
