"""Calling a layer inside `tf.data.Dataset.map`, with the TensorFlow that the script has loaded."""

import sys
import threading
from typing import Any

import numpy as np

from kerax.core import dtypes, shapes, tensors
from kerax.core.function import function
from kerax.core.symbolic import KerasTensor
from kerax.layers.calling import Arguments


def tensors_in(tree: Any) -> list[Any]:
    kind = getattr(sys.modules.get("tensorflow"), "Tensor", None)
    return [leaf for leaf in tensors.leaves(tree) if isinstance(leaf, kind)] if kind else []


def is_in_graph(tree: Any) -> bool:
    return any(not hasattr(tensor, "numpy") for tensor in tensors_in(tree))


def call(layer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The layer's outputs as TensorFlow tensors, whose static shapes are kept."""
    tf, given = sys.modules["tensorflow"], tensors_in((args, kwargs))

    def arguments(values: Any) -> Any:
        by_id = dict(zip(map(id, given), values, strict=True))
        return tensors.tree_map(lambda leaf: by_id.get(id(leaf), leaf), (args, kwargs))

    if any(x.shape.rank is None for x in given):
        dtype = getattr(layer, "output_dtype", layer.compute_dtype)
        spec = shapes.Placeholder(None, dtype)  # type: ignore[arg-type]
    else:
        its_args, its_kwargs = arguments([KerasTensor(x.shape.as_list(), x.dtype) for x in given])
        layer._prepare(Arguments(layer.call, its_args, its_kwargs))
        spec = layer.compute_output_spec(*its_args, **its_kwargs)
    specs, structure = tensors.flatten(spec)
    # Parallel calls would otherwise draw the same random numbers.
    lock = threading.Lock()

    def apply(*arrays: Any) -> Any:
        its_args, its_kwargs = arguments(arrays)
        return layer(*its_args, **its_kwargs)

    # Called on each sample, a layer spends its time dispatching one operation after another.
    compiles = is_in_graph(given) and _compiles_once(layer, given, specs)
    fastest = function(apply) if compiles else apply

    def run(*arrays: Any) -> list[np.ndarray]:
        with lock:
            outputs = tensors.leaves(fastest(*map(np.asarray, arrays)))
        return [_as_declared(output, spec) for output, spec in zip(outputs, specs, strict=True)]

    if not is_in_graph(given):
        return structure.unflatten(map(tf.constant, run(*given)))
    results = tf.numpy_function(run, given, [tf.as_dtype(spec.dtype) for spec in specs])
    for result, spec in zip(results, specs, strict=True):
        result.set_shape(spec.shape)
    return structure.unflatten(results)


def _compiles_once(layer: Any, given: list[Any], specs: list[Any]) -> bool:
    return (
        type(layer).__module__.startswith("kerax.layers.images")
        and all(x.shape.is_fully_defined() and x.dtype.name in ("float32", "uint8") for x in given)
        and all(None not in spec.shape for spec in specs)
    )


def _as_declared(output: Any, spec: shapes.Placeholder) -> np.ndarray:
    is_text = dtypes.standardize_dtype(spec.dtype) == "string"
    return np.asarray(output, None if is_text else spec.dtype)
