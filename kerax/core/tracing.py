"""Every use of JAX's tracing machinery, in one place because it is the API most likely to move."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.extend.core
from jax.typing import DTypeLike

from kerax.core import dtypes

_cache_key = jax.make_user_context(0)
_unused_keys = itertools.count(1)
_spare_keys: list[int] = []
with jax.core.eval_context():
    _UNTRACED = jax.extend.core.get_opaque_trace_state()


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def primal_of(value: object) -> object:
    """What a value becomes when `jax.grad` hands it out as `aux`."""
    return getattr(value, "primal", value) if is_traced(value) else value


def abstract(shape: Sequence[int], dtype: DTypeLike) -> jax.ShapeDtypeStruct | jax.core.ShapedArray:
    """What to trace an array as. JAX would narrow a 64-bit `ShapeDtypeStruct`."""
    if jax.dtypes.canonicalize_dtype(dtype) == dtype:
        return jax.ShapeDtypeStruct(shape, dtype)
    with jax.enable_x64(True):
        return jax.core.ShapedArray(tuple(shape), jax.numpy.dtype(dtype))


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


def trace_state() -> Any:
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


def equations(jaxpr: Any) -> Iterator[Any]:
    """All operations of a traced program, nested programs included."""
    for equation in jaxpr.eqns:
        yield equation
        for parameter in equation.params.values():
            for inner in parameter if isinstance(parameter, tuple) else (parameter,):
                if hasattr(inner, "eqns"):
                    yield from equations(inner)


def has_64_bits(jaxpr: Any) -> bool:
    operands = (x.aval for equation in equations(jaxpr) for x in equation.invars)
    return not dtypes.WIDE.isdisjoint(map(str, {getattr(x, "dtype", None) for x in operands}))


def with_replacements(traced: Any, rules: Mapping[str, Callable[..., Any]]) -> Any:
    """A traced program with other functions for some operations, or itself if it has none.

    A rule takes an operation's settings, and returns a function of its operands or None.
    """
    if type(traced) is tuple:
        return tuple(with_replacements(each, rules) for each in traced)
    if not hasattr(traced, "eqns") or not any(e.primitive.name in rules for e in equations(traced)):
        return traced
    if getattr(traced, "jaxpr", traced) is not traced:
        return traced.replace(jaxpr=with_replacements(traced.jaxpr, rules))

    def replaced(equation: Any) -> Any:
        rule = rules.get(equation.primitive.name)
        if function := rule and rule(**equation.params):
            operands = [abstract(x.aval.shape, x.aval.dtype) for x in equation.invars]
            (call,) = jax.make_jaxpr(jax.jit(function))(*operands).eqns
            return equation.replace(primitive=call.primitive, params=call.params)
        inner = {name: with_replacements(value, rules) for name, value in equation.params.items()}
        return equation.replace(params=inner)

    return traced.replace(eqns=[replaced(equation) for equation in traced.eqns])


def as_function(jaxpr: Any, outputs_like: Any) -> Callable[..., Any]:
    """A traced program as a function of the structures that it was traced with."""
    run, structure = jax.extend.core.jaxpr_as_fun(jaxpr), jax.tree.structure(outputs_like)
    return lambda *arguments: jax.tree.unflatten(structure, run(*jax.tree.leaves(arguments)))
