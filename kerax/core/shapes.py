"""Output shapes, found by tracing the code that computes the outputs."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import dtypes, tensors
from kerax.core.scope import nested_scope

# Pairs of sizes tried for unknown axes: large ones survive pooling, small ones fit short tables.
_PROBES = ((32, 64), (2, 3))


class Placeholder:
    """A shape, in which None is an unknown size, and a dtype."""

    def __init__(self, shape: tensors.Shape, dtype: str) -> None:
        self.shape, self.dtype = shape, dtype


def infer(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Placeholders for what `function` returns, given arguments that hold placeholders."""
    try:
        outputs = _trace(function, args, kwargs, _symbolic_sizes())
        return jax.tree.map(lambda x: Placeholder(tensors.shape_of(x), str(x.dtype)), outputs)
    except Exception:
        # Slicing, comparing or looping over an unknown size needs a number.
        pass
    failures = []
    for sizes in _PROBES:
        try:
            runs = [_trace(function, args, kwargs, lambda axis, n=n: n) for n in sizes]
            return jax.tree.map(_common_shape, *runs)
        except Exception as failure:
            failures.append(failure)
    raise failures[0]


def _symbolic_sizes() -> Callable[..., Any]:
    # Unknown axes are named by position, so that those of two inputs can be added.
    scope = jax.export.SymbolicScope()
    return lambda axis: jax.export.symbolic_shape(f"axis{axis}", scope=scope)[0]


def _trace(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], size_at: Callable[..., Any]
) -> Any:
    leaves, structure = tensors.flatten((tuple(args), kwargs))
    structs = {
        index: jax.ShapeDtypeStruct(
            [size_at(axis) if size is None else size for axis, size in enumerate(leaf.shape)],
            dtypes.storage_dtype(leaf.dtype),
        )
        for index, leaf in enumerate(leaves)
        if isinstance(leaf, Placeholder)
    }

    def call(arrays: dict[int, Any]) -> Any:
        args, kwargs = structure.unflatten(arrays.get(i, leaf) for i, leaf in enumerate(leaves))
        with nested_scope():
            return jax.tree.map(jnp.asarray, function(*args, **kwargs))

    return jax.eval_shape(call, structs)


def _common_shape(first: Any, second: Any) -> Placeholder:
    shape = tuple(a if a == b else None for a, b in zip(first.shape, second.shape, strict=True))
    return Placeholder(shape, str(first.dtype))
