"""Turning what users pass into JAX arrays, and walking structures of them."""

import collections
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import host, tags
from kerax.core.variable import Variable
from kerax.support import dtypes
from kerax.support.types import DType, Shape, Tensor

T = TypeVar("T")


def as_tensor(value: Any, dtype: DType | None = None) -> Tensor:
    """`value` as a JAX array. An array that already has the dtype is returned itself."""
    if isinstance(value, Variable):
        value = value.value
    wanted = None if dtype is None else dtypes.asked_dtype(dtype)
    if isinstance(value, jax.Array):
        if wanted is None or value.dtype == wanted:
            return value
        if "int" not in wanted:
            return value.astype(wanted)
        source = unrounded(value)
        is_half = str(source.dtype) in dtypes.HALVES
        return tags.tag(source.astype(wanted), cast_from=source if is_half else None)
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
    # Always a copy, since JAX may go on reading the host's memory after its owner has changed it.
    held = np.array(array, wanted) if wanted else dtypes.narrow(array)
    return jnp.asarray(held.copy() if held is array else held, wanted)


def unrounded(array: Tensor) -> Tensor:
    """The array that a layer was given, if this is what mixed precision has made of it."""
    original = tags.get_tag(array, "unrounded")
    return array if original is None else original


def widened(value: Tensor) -> Tensor:
    """At least float32, since statistics overflow or lose their digits in anything narrower."""
    return dtypes.at_least_float32(unrounded(as_tensor(value)))


def first_element(value: object) -> Any:
    """What nested lists or tuples start with. Anything else is returned itself."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value


def _is_variable(node: object) -> bool:
    return isinstance(node, Variable)


def flatten(
    tree: object, is_leaf: Callable[[object], bool] = _is_variable
) -> tuple[list[Any], Any]:
    """`jax.tree.flatten`, with variables as leaves."""
    return jax.tree.flatten(tree, is_leaf)


def leaves(tree: object) -> list[Any]:
    """`jax.tree.leaves`, with variables as leaves."""
    return jax.tree.leaves(tree, _is_variable)


def tree_map(function: Callable[..., Any], tree: object, *rest: object) -> Any:
    """`jax.tree.map`, with variables as leaves."""
    return jax.tree.map(function, tree, *rest, is_leaf=_is_variable)


def map_as_written(function: Callable[[Any], object], tree: T, as_dict: type | None = None) -> T:
    """`tree_map` that leaves each dict's keys in their order, as an `as_dict` if given."""

    def visit(node: object) -> object:
        if type(node) not in (dict, collections.OrderedDict):
            return function(node)
        assert isinstance(node, dict)
        items = ((key, map_as_written(function, value, as_dict)) for key, value in node.items())
        return (as_dict or type(node))(items)

    def is_leaf(node: object) -> bool:
        return _is_variable(node) or type(node) in (dict, collections.OrderedDict)

    return jax.tree.map(visit, tree, is_leaf=is_leaf)


def named_leaves(tree: object) -> list[tuple[str, Any]]:
    """Each leaf beside its path in the tree, such as "encoder/kernel"."""
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/"), leaf)
        for path, leaf in jax.tree.leaves_with_path(tree, _is_variable)
    ]


def shape_of(tensor: Tensor) -> Shape:
    """The shape, with None for each size that is not a plain number."""
    return tuple(size if isinstance(size, int) else None for size in tensor.shape)


def describe(tree: object) -> str:
    """A structure of tensors as dtypes and shapes, for error messages."""

    def brief(leaf: Any) -> Any:
        return f"{leaf.dtype} of shape {shape_of(leaf)}" if hasattr(leaf, "dtype") else leaf

    return str(tree_map(brief, tree)).replace("'", "")
