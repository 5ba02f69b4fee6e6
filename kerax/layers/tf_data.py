"""Calling a layer inside `tf.data.Dataset.map`, with the TensorFlow that the script has loaded."""

import contextlib
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import jax
import numpy as np

from kerax.configs import registry
from kerax.core import tensors, tf_tracing
from kerax.core.function import function
from kerax.core.seeds import SeedGenerator
from kerax.layers import building, tree
from kerax.layers.calling import Arguments
from kerax.layers.record import LayerLike, traits_of
from kerax.support import tracking
from kerax.support.context import setting
from kerax.support.types import Shape
from kerax.symbolic import KerasTensor, shapes, tf_graph

T = TypeVar("T")
_MAX_COMPILED_SHAPES = 4
# Parallel calls of a layer, from any pipeline, would otherwise draw the same random numbers.
_locks: weakref.WeakKeyDictionary[LayerLike, threading.RLock] = weakref.WeakKeyDictionary()
# While shapes are found, the pixels to add in a layer that draws the size of its output.
trial_growth: ContextVar[int] = ContextVar("trial_growth", default=0)


def with_dense_boxes(data: T) -> T:
    """`data`, with the ragged tensors among its "bounding_boxes" padded by -1."""
    ragged = getattr(sys.modules.get("tensorflow"), "RaggedTensor", ())
    if not isinstance(data, Mapping):
        return data
    entry = data.get("bounding_boxes")
    if not isinstance(entry, Mapping) or not any(isinstance(x, ragged) for x in entry.values()):
        return data

    def dense(key: str, x: Any) -> object:
        shape = [*x.shape[:-1], 4] if key == "boxes" else None
        return x.to_tensor(-1, shape=shape)

    padded = {key: dense(key, x) for key, x in entry.items() if isinstance(x, ragged)}
    return cast(T, {**data, "bounding_boxes": {**entry, **padded}})


def with_constants_in_graph(layer: LayerLike, args: tuple[object, ...]) -> tuple[object, ...]:
    """A random layer must draw anew for each element, even where its input stays the same."""
    if tf_graph.is_in_graph(args):
        return args
    if not any(tracking.held_by(each, SeedGenerator) for each in tree.all_layers(layer)):
        return args
    constant = sys.modules["tensorflow"].constant
    return tensors.tree_map(
        lambda x: constant(np.asarray(x)) if isinstance(x, np.ndarray | jax.Array) else x, args
    )


def call(layer: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    """The layer's outputs as TensorFlow tensors, whose static shapes are kept."""
    args = [with_dense_boxes(each) for each in args]
    tf, given = sys.modules["tensorflow"], tf_graph.tensors_in((args, kwargs))

    draws_size = any(getattr(each, "_draws_size", False) for each in tree.all_layers(layer))
    if any(x.shape.rank is None for x in given):
        dtype = getattr(layer, "output_dtype", layer.compute_dtype)
        spec = shapes.Placeholder(None, dtype)  # type: ignore[arg-type]
    else:
        symbols = [KerasTensor(x.shape.as_list(), x.dtype) for x in given]
        its_args, its_kwargs = tf_graph.replaced((args, kwargs), given, symbols)
        trials = []
        for growth in (1, 2) if draws_size else (0,):
            with setting(trial_growth, growth), tf_tracing.paused():
                building.prepare(layer, Arguments(layer.call, its_args, its_kwargs))
                trials.append(layer.compute_output_spec(*its_args, **its_kwargs))
        spec = tensors.tree_map(shapes.common_shape, *trials) if draws_size else trials[0]
    # Read from the class itself, since a subclass may compute something else.
    natively = vars(type(layer)).get("_in_tensorflow")
    is_one_tensor = not kwargs and len(args) == 1 and given and args[0] is given[0]
    if natively and is_one_tensor and (result := natively(layer, tf, args[0])) is not None:
        return result
    # Models that share layers must take their locks in one order, or they would deadlock.
    layers = sorted(tree.all_layers(layer), key=id)
    locks = [_locks.setdefault(each, threading.RLock()) for each in layers]

    def apply(*arrays: np.ndarray) -> object:
        its_args, its_kwargs = tf_graph.replaced((args, kwargs), given, arrays)
        return layer(*its_args, **its_kwargs)

    # Uncompiled, a layer spends its time dispatching one operation after another.
    compiles = tf_graph.is_in_graph(given) and not draws_size and _can_compile(layers, given)
    fastest = _compiled_where_possible(apply, layers) if compiles else apply

    def run(*arrays: np.ndarray) -> object:
        with contextlib.ExitStack() as held:
            for lock in locks:
                held.enter_context(lock)
            return fastest(*arrays)

    return tf_graph.node(run, given, spec)


def _can_compile(layers: list[LayerLike], given: list[Any]) -> bool:
    """A user's code may need real arrays, and so do the layers that take text or wide integers."""
    functions = [x for each in layers for x in (each, *vars(each).values()) if callable(x)]
    return (
        all(x.dtype.is_floating or x.dtype.name in ("uint8", "int32") for x in given)
        and all(traits_of(each).converts_inputs for each in layers)
        and all(map(registry.is_built_in, functions))
    )


def _compiled_where_possible(
    apply: Callable[..., object], layers: list[LayerLike]
) -> Callable[..., object]:
    """Compiled for the first few shapes, and for as long as no layer's attribute is set anew."""
    compiled, known = function(apply), set[tuple[Shape, ...]]()
    attributes: list[tuple[LayerLike, str, object]] = []

    def call(*arrays: np.ndarray) -> object:
        shapes = tuple(array.shape for array in arrays)
        if len(known) < _MAX_COMPILED_SHAPES:
            known.add(shapes)
        if shapes not in known or any(vars(x).get(name) is not old for x, name, old in attributes):
            return apply(*arrays)
        outputs = compiled(*arrays)
        if not attributes:
            attributes.extend((x, *item) for x in layers for item in vars(x).items())
        return outputs

    return call
