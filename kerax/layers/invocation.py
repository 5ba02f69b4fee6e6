"""One call of a layer on arrays: converting them, building, training mode, masks and losses."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from kerax.configs import registry
from kerax.core import tensors, tracing
from kerax.core.variable import autocast_dtype, scope_in_use
from kerax.layers import building, calling, foreign_owners, tree
from kerax.layers.added_losses import added_losses
from kerax.layers.calling import Arguments, Frame
from kerax.layers.record import LayerLike, traits_of
from kerax.support import dtypes
from kerax.support.context import setting
from kerax.support.types import Nest, Shape, Tensor
from kerax.symbolic import shapes


def run_call(layer: LayerLike, /, *args: object, **kwargs: object) -> Any:
    if layer.compute_dtype == "float64" and not jax.enable_x64.value:
        with dtypes.exact_for("float64"):
            return run_call(layer, *args, **kwargs)
    scope_in_use()
    if tracing.is_tracing():
        foreign_owners.refuse_if_hidden(layer)
    traits = traits_of(layer)
    if traits.converts_inputs:
        floats = layer.compute_dtype if layer.autocast else None
        is_own = registry.is_overridden(layer, "call")
        ids = is_own or traits.may_take_ids or traits.moves_values
        args = tuple(calling.as_arrays(x, floats, i == 0, ids) for i, x in enumerate(args))
        kwargs = {name: calling.as_arrays(x, floats, False, ids) for name, x in kwargs.items()}
    arguments = Arguments(layer.call, args, kwargs)
    building.prepare(layer, arguments)
    if calling.frame.get() is None and (stale := added_losses()):
        for each in tree.all_layers(layer):
            stale.pop(each, None)
    training, mask = arguments.settle_training(), arguments.settle_masks()
    is_mixed = layer.autocast and layer.compute_dtype != layer.variable_dtype
    try:
        with (
            setting(calling.frame, Frame(layer.path, training)),
            setting(autocast_dtype, layer.compute_dtype if is_mixed else None),
        ):
            outputs = layer.call(*arguments.args, **arguments.kwargs)
            output_mask = layer.compute_mask(arguments.first, mask)
    except Exception as error:
        calling.explain(error, layer, arguments.first)
        raise
    if traits.moves_values:
        calling.keep_whole(outputs, arguments.first)
    if layer._kerax.seen_output_shape is None:
        layer._kerax.seen_output_shape = tensors.tree_map(_shape_for_any_batch, outputs)
    if layer.activity_regularizer:
        for output in tensors.leaves(outputs):
            penalty = tensors.as_tensor(layer.activity_regularizer(tensors.widened(output)))
            layer.add_loss(penalty / jax.core.max_dim(output.shape[0] if output.ndim else 1, 1))
    if mask is None and output_mask is None:
        return outputs
    return calling.attach_masks(outputs, output_mask, arguments.first)


# A layer that must see its inputs before they are converted registers a function around that one.
call_on_arrays = functools.singledispatch(run_call)


def caller_of(layer: LayerLike) -> Callable[..., object]:
    """Calling through the dispatcher would leave its frames in users' tracebacks."""
    return call_on_arrays.dispatch(type(layer))


def rehearse(layer: LayerLike, /, *args: object, **kwargs: object) -> Any:
    """Builds the layers that a call reaches, and returns placeholders for its outputs."""
    return shapes.infer(functools.partial(caller_of(layer), layer), args, kwargs)


def seen_output_shape(layer: LayerLike) -> Nest[Shape] | None:
    """That of its first call on arrays, for any batch size."""
    return layer._kerax.seen_output_shape


def _shape_for_any_batch(output: Tensor) -> Shape:
    return (None, *tensors.shape_of(output)[1:]) if getattr(output, "ndim", 0) else ()
