"""Our functions as nodes of a graph that TensorFlow is tracing, as in a `tf.data` `map`."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kerax.core import seeds, tensors, tf_tracing, tracing
from kerax.support import dtypes
from kerax.support.types import Nest, TensorLike
from kerax.symbolic import shapes

Arguments = tuple[Sequence[object], Mapping[str, object]]


def tensors_in(tree: object) -> list[Any]:
    kind = getattr(sys.modules.get("tensorflow"), "Tensor", None)
    return [leaf for leaf in tensors.leaves(tree) if isinstance(leaf, kind)] if kind else []


def is_in_graph(tree: object) -> bool:
    return any(not hasattr(tensor, "numpy") for tensor in tensors_in(tree))


def replaced(arguments: Arguments, given: Sequence[object], values: Sequence[object]) -> Arguments:
    """With `values` in the places of the `given` tensors."""
    by_id = dict(zip(map(id, given), values, strict=True))
    return tensors.tree_map(lambda leaf: by_id.get(id(leaf), leaf), arguments)


def sizes_of(tensor: Any) -> tuple[int, ...]:
    """Its shape, with tensors for the unknown sizes, which `call` takes wherever a size goes."""
    known, tf = _placeholder(tensor), sys.modules["tensorflow"]

    def size(axis: int) -> int:
        result = tf.shape(tensor)[axis]
        result._kerax_source = shapes.SizeSource(lambda x: x.shape, ((known,), {}), axis)
        return result

    return tuple(size(axis) if n is None else n for axis, n in enumerate(known.shape))


def call(function: Callable[..., object], arguments: Arguments) -> object:
    """A node that calls `function` for each element, or its result if that is the same for all."""
    tf = sys.modules["tensorflow"]
    args, kwargs = arguments = tensors.tree_map(_as_of_now, arguments)
    if not is_in_graph(arguments):
        with contextlib.suppress(tf_tracing.FrozenDraw):
            return function(*args, **kwargs)
    if function.__qualname__ == "cond":  # Its branches close over TensorFlow's tensors.
        return tf.cond(*args, **kwargs)
    given = tensors_in(arguments)
    placeholders = list(map(_placeholder, given))

    def apply(*arrays: np.ndarray) -> object:
        args, kwargs = replaced(arguments, given, list(map(_as_operand, arrays, placeholders)))
        return function(*args, **kwargs)

    def apply_aside(*arrays: np.ndarray) -> object:
        seeds.draw_aside()
        return apply(*arrays)

    try:
        spec = shapes.infer(apply, placeholders, {})
    except TypeError as error:
        if not tracing.advice_on(error):
            raise
        raise TypeError(
            "In a tf.data map, a size must be a number or come straight from ops.shape. For one "
            f"that is computed, use TensorFlow's own function. {error}"
        ) from error
    results = node(lambda *xs: contextvars.copy_context().run(apply_aside, *xs), given, spec)
    # A tape of TensorFlow's would take the node for a constant.
    why = "kerax computes this outside TensorFlow. Use kerax.GradientTape."
    return tensors.tree_map(lambda x: tf.raw_ops.PreventGradient(input=x, message=why), results)


def node(
    apply: Callable[..., object], given: Sequence[TensorLike], spec: Nest[shapes.Placeholder]
) -> object:
    """What `apply` makes of the values of `given`, as tensors with the static shapes of `spec`."""
    tf, (specs, structure) = sys.modules["tensorflow"], tensors.flatten(spec)

    def run(*arrays: TensorLike) -> list[np.ndarray]:
        outputs = tensors.leaves(apply(*map(np.asarray, arrays)))
        return [_as_declared(output, spec) for output, spec in zip(outputs, specs, strict=True)]

    if given and not is_in_graph(given):
        return structure.unflatten(map(tf.constant, run(*given)))
    results = tf.numpy_function(run, given, [tf.as_dtype(spec.dtype) for spec in specs])
    for result, each in zip(results, specs, strict=True):
        result.set_shape(each.shape)
    return structure.unflatten(results)


def _as_of_now(leaf: object) -> object:
    """A copy of a NumPy array, and a read of TensorFlow's variable, as its own functions take."""
    tf = sys.modules["tensorflow"]
    if isinstance(leaf, tf.Variable):
        return tf.convert_to_tensor(leaf)
    return leaf.copy() if type(leaf) is np.ndarray else leaf


def _as_operand(array: np.ndarray, placeholder: shapes.Placeholder) -> object:
    if placeholder.source:
        return int(array) if isinstance(array, np.ndarray) else array
    # Left to itself, JAX would narrow the pipeline's 64 bits.
    is_wide = placeholder.dtype in dtypes.WIDE
    return tensors.as_tensor(array, placeholder.dtype) if is_wide else array


def _placeholder(tensor: Any) -> shapes.Placeholder:
    if tensor.shape.rank is None:
        raise ValueError(
            f"{tensor} has an unknown number of axes. Set it first, as in "
            "tf.ensure_shape(image, [None, None, 3])."
        )
    placeholder = shapes.Placeholder(tuple(tensor.shape), dtypes.standardize_dtype(tensor.dtype))
    placeholder.source = getattr(tensor, "_kerax_source", None)
    return placeholder


def _as_declared(output: object, spec: shapes.Placeholder) -> np.ndarray:
    is_text = dtypes.standardize_dtype(spec.dtype) == "string"
    return np.asarray(output, None if is_text else spec.dtype)
