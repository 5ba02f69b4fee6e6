"""Turning what users pass into JAX arrays, and walking structures of them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import dtypes, host
from kerax.core.variable import Variable

# A JAX or NumPy array, a Variable or a symbolic tensor: they share operators but no base class.
Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[Any, ...]


def as_tensor(value: Any, dtype: Any = None) -> Tensor:
    """`value` as a JAX array. An array that already has the dtype is returned itself."""
    if isinstance(value, Variable):
        value = value.value
    wanted = None if dtype is None else dtypes.storage_dtype(dtype)
    if isinstance(value, jax.Array):
        return value if wanted is None or value.dtype == wanted else value.astype(wanted)
    if isinstance(value, list | tuple) and any(isinstance(x, jax.Array) for x in leaves(value)):
        return jnp.asarray(jax.tree.map(lambda x: x, value), wanted)
    if isinstance(value, bool | int | float) or jax.export.is_symbolic_dim(value):
        return jnp.asarray(value, wanted)
    array = np.asarray(value)
    if host.is_text(array) and not dtypes.is_float(wanted):
        raise TypeError(
            f"Got text such as {array.item(0)!r:.60} where numbers are needed. Work on text with "
            "NumPy, or encode it with StringLookup or TextVectorization."
        )
    return jnp.asarray(
        array.astype(wanted) if dtypes.is_float(wanted) else dtypes.narrow(array), wanted
    )


def first_element(value: Any) -> Any:
    """What nested lists or tuples start with. Anything else is returned itself."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value


def _is_variable(node: Any) -> bool:
    return isinstance(node, Variable)


def flatten(tree: Any) -> tuple[list[Any], Any]:
    """`jax.tree.flatten`, with variables as leaves."""
    return jax.tree.flatten(tree, _is_variable)


def leaves(tree: Any) -> list[Any]:
    """`jax.tree.leaves`, with variables as leaves."""
    return jax.tree.leaves(tree, _is_variable)


def tree_map(function: Callable[..., Any], tree: Any, *rest: Any) -> Any:
    """`jax.tree.map`, with variables as leaves."""
    return jax.tree.map(function, tree, *rest, is_leaf=_is_variable)


def named_leaves(tree: Any) -> list[tuple[str, Any]]:
    """Each leaf beside its path in the tree, such as "encoder/kernel"."""
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/"), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree, _is_variable)
    ]


def shape_of(tensor: Tensor) -> Shape:
    """The shape, with None for each size that is not a plain number."""
    return tuple(size if isinstance(size, int) else None for size in tensor.shape)


def describe(tree: Any) -> str:
    """A structure of tensors as dtypes and shapes, for error messages."""

    def brief(leaf: Any) -> Any:
        return f"{leaf.dtype} of shape {shape_of(leaf)}" if hasattr(leaf, "dtype") else leaf

    return str(tree_map(brief, tree)).replace("'", "")
