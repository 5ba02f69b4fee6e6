"""How operations are defined, so that most of them take one line."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

import jax
import jax.numpy as jnp
import numpy as np

from kerax.configs import registry
from kerax.core import host, tensors, tracing
from kerax.core.tensors import as_tensor
from kerax.core.variable import Variable
from kerax.support import dtypes
from kerax.support.types import Axes, Tensor, TensorLike
from kerax.symbolic import lifted

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class Converting(Protocol[P, R]):
    """A function of JAX arrays, which also takes whatever can be converted to them."""

    __name__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, *args: object, **kwargs: object) -> R: ...


class Unary(Protocol[R]):
    def __call__(self, x: TensorLike) -> R: ...


class Binary(Protocol):
    def __call__(self, x1: TensorLike, x2: TensorLike) -> Tensor: ...


def floats(x: TensorLike) -> Tensor:
    """`x`, with integers and booleans turned into the default float dtype."""
    x = as_tensor(x)
    return x if jnp.issubdtype(x.dtype, jnp.inexact) else as_tensor(x, float)


def _operand(value: TensorLike) -> Tensor | float:
    # JAX treats Python numbers specially: `x**2` stays a product, with a gradient for x < 0.
    return value if isinstance(value, int | float) else as_tensor(value)


def _as_is(value: object) -> object:
    return value.value if isinstance(value, Variable) else value


def _is_known_size(leaf: object) -> bool:
    if isinstance(leaf, jax.Array) and not tracing.is_traced(leaf):
        return leaf.dtype == "int32" and leaf.ndim < 2 and leaf.size <= 8
    return type(leaf) is int


def _sizes(value: object) -> object:
    return tensors.tree_map(lambda x: np.array(x).tolist() if _is_known_size(x) else x, value)


def keeping_sizes_known(operand: object) -> contextlib.AbstractContextManager[object]:
    """Computes on a few known integers at once, so that the result can still serve as a shape."""
    is_shape = all(map(_is_known_size, tensors.leaves(operand) or [None]))
    return jax.ensure_compile_time_eval() if is_shape else contextlib.nullcontext()


def _dense_only(value: object) -> object:
    if value:
        raise ValueError(f"sparse={value!r} is not supported: all tensors are dense. Leave it out.")
    return value


_ARRAYS = (
    "x y a b array condition data images indices inputs key logits mask mean output predictions "
    "query segment_ids sorted_sequence target targets updates value values variance weights"
)
_CONVERTERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(_ARRAYS.split(), as_tensor),
    "x1": _operand,
    "x2": _operand,
    "xs": lambda xs: [as_tensor(x) for x in xs],
    **dict.fromkeys(("shape", "newshape", "repeats"), _sizes),
    "dtype": dtypes.asked_dtype,
    "sparse": _dense_only,
}


# Operations whose integer results may outgrow the 32 bits that their operands would fit.
_GROWING = frozenset([
    "add", "bitwise_left_shift", "cumprod", "cumsum", "dot", "inner", "left_shift", "matmul",
    "multiply", "outer", "power", "prod", "square", "subtract", "sum",
])  # fmt: skip


def _keeping_int64(value: object) -> object:
    is_long = isinstance(value, np.ndarray | np.generic) and value.dtype == "int64"
    return as_tensor(value, "int64") if is_long and not tracing.is_tracing() else value


def _exact_for(arguments: list[object]) -> contextlib.AbstractContextManager[object]:
    return dtypes.exact_for(*map(_wide_dtype_of, tensors.leaves(arguments)))


def _wide_dtype_of(value: object) -> object:
    if isinstance(value, jax.Array):
        return value.dtype
    if type(value) is int and not -(2**31) <= value < 2**32:
        return dtypes.asked_dtype("int64")
    return value if isinstance(value, str) else None


def hashable(axis: Axes | None) -> int | tuple[int, ...] | None:
    return tuple(axis) if isinstance(axis, Sequence) else axis


def holds_text(value: object) -> bool:
    first = tensors.first_element(value)
    return isinstance(first, str | bytes) or host.is_text(first)


def op(
    function: Callable[P, R], doc: str | None = None, on_text: Callable[..., object] | None = None
) -> Converting[P, R]:
    """Makes a function of JAX arrays take variables, NumPy arrays, lists and symbolic tensors.

    A parameter's name says how its argument is converted: see `_CONVERTERS`. If the first argument
    holds strings, `on_text` is called instead.
    """
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    operands = {"x": 1, "xs": 1, "x1": 2}.get(names[0], 0) if names else 0
    run: Callable[..., R] = function

    def convert(name: str, value: object) -> object:
        return None if value is None else _CONVERTERS.get(name, _as_is)(value)

    @functools.wraps(function)
    def converting(*args: object, **kwargs: object) -> object:
        if on_text and holds_text(args[0] if args else kwargs.get(names[0])):
            return on_text(*(args or [kwargs.pop(names[0])]), **kwargs)
        if function.__qualname__ in _GROWING:
            args = tuple(map(_keeping_int64, args))
        with keeping_sizes_known(args[:operands]):
            named = [convert(name, value) for name, value in zip(names, args, strict=False)]
            keywords = {name: convert(name, value) for name, value in kwargs.items()}
            with _exact_for([*named, *keywords.values()]):
                return run(*named, *args[len(names) :], **keywords)

    converting.__doc__ = doc or function.__doc__
    if function.__name__ == "<lambda>":
        converting.__module__ = "unnamed"
    return cast(Converting[P, R], lifted(converting))


def unary(function: Callable[[Tensor], R], doc: str) -> Unary[R]:
    return op(lambda x: function(x), doc)


def unary_float(function: Callable[[Tensor], R], doc: str) -> Unary[R]:
    return op(lambda x: function(floats(x)), doc)


def binary(function: Callable[[Tensor, Tensor], Tensor], doc: str) -> Binary:
    return op(lambda x1, x2: function(x1, x2), doc)


def name_operations(namespace: Mapping[str, object]) -> None:
    """Names a module's lambdas after their variables, by which saved models find them again."""
    for name, function in namespace.items():
        if inspect.isfunction(function) and function.__module__ == "unnamed":
            function.__name__ = function.__qualname__ = name
            inspect.unwrap(function).__qualname__ = name
            function.__module__ = str(namespace["__name__"])
            registry.add_built_ins(registry.family_of(function), {name: function})
