"""Our functions as nodes of a graph that TensorFlow is tracing, as in a `tf.data` `map`."""

import contextvars
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kerax.core import seeds, tensors, tracing
from kerax.support import dtypes
from kerax.support.types import Nest, TensorLike
from kerax.symbolic import shapes

Arguments = tuple[Sequence[object], Mapping[str, object]]


def is_tracing() -> bool:
    """Whether Python that runs now is run once for all of a pipeline's elements."""
    tf = sys.modules.get("tensorflow")
    # Every operation asks, and a module's own `__getattr__` is slow to find that it has no name.
    if tf is None or "inside_function" not in vars(tf) or tf.executing_eagerly():
        return False
    return tf.inside_function() and not tracing.is_tracing()


def tensors_in(tree: object) -> list[Any]:
    kind = getattr(sys.modules.get("tensorflow"), "Tensor", None)
    return [leaf for leaf in tensors.leaves(tree) if isinstance(leaf, kind)] if kind else []


def is_in_graph(tree: object) -> bool:
    return any(not hasattr(tensor, "numpy") for tensor in tensors_in(tree))


def replaced(arguments: Arguments, values: Sequence[object]) -> Arguments:
    """With `values` in the places of TensorFlow's tensors."""
    by_id = dict(zip(map(id, tensors_in(arguments)), values, strict=True))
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
    """A node that calls `function` for each element."""
    given = tensors_in(arguments)
    placeholders = [_placeholder(tensor) for tensor in given]
    spec = shapes.infer(function, *replaced(arguments, placeholders))
    named = inspect.signature(function).bind(*arguments[0], **arguments[1]).arguments
    if named.get("dtype") is None and any(each.dtype == "int64" for each in placeholders):
        # Shapes are found in 32 bits, which the pipeline's integers may outgrow.
        for output in tensors.leaves(spec):
            output.dtype = "int64" if output.dtype == "int32" else output.dtype

    def apply(*arrays: np.ndarray) -> object:
        seeds.draw_aside()
        pairs = zip(arrays, placeholders, strict=True)
        args, kwargs = replaced(arguments, [int(x) if p.source else x for x, p in pairs])
        return function(*args, **kwargs)

    return node(lambda *arrays: contextvars.copy_context().run(apply, *arrays), given, spec)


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
