"""The one loop over time that every recurrent layer runs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import control_flow, tensors
from kerax.core.scope import nested_scope, setting, uncached
from kerax.core.tensors import Tensor
from kerax.layers.recurrent.cells import _Cell, scaled, sequence_keys


def run(
    layer: Any, steps: Tensor, states: list[Any], mask: Tensor, training: Any
) -> tuple[Tensor, list[Any]]:
    """Runs an RNN's cell along the first axis of `steps`; returns its output and last states."""
    cell = layer.cell
    flat, structure = tensors.flatten(states)
    if type(cell).call is _Cell.call and not cell.activity_regularizer:
        output, flat = _run_built_in(layer, steps, flat, mask, training)
        return output, structure.unflatten(flat)

    def step(inputs: Tensor, flat: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        output, new = cell(inputs, structure.unflatten(flat), training=training)
        return output, [
            x.astype(old.dtype) for x, old in zip(tensors.leaves(new), flat, strict=True)
        ]

    def rehearse(steps: Tensor, flat: list[Tensor]) -> Tensor:
        with nested_scope():
            return step(steps[0], flat)[0]

    def step_keeping_output(inputs: Tensor, carried: list[Tensor]) -> list[Tensor]:
        output, flat = step(inputs, carried[1:])
        return [output, *flat]

    built_in = [each for each in cell._all_layers() if training and isinstance(each, _Cell)]
    with setting(sequence_keys, {each: each._draw_key() for each in built_in}):
        first = [jnp.zeros_like(jax.eval_shape(rehearse, steps, flat)), *flat]
        output, last = _scan(control_flow.scan, layer, step_keeping_output, steps, first, mask)
    return output, structure.unflatten(last[1:])


def _run_built_in(
    layer: Any, steps: Tensor, states: list[Tensor], mask: Tensor, training: Any
) -> tuple[Tensor, list[Tensor]]:
    cell = layer.cell
    input_scale, state_scale = cell._dropout_scales(steps.shape[1:], states[0].shape, training)
    projected = cell._project(scaled(steps, input_scale))

    def advance(projected: Tensor, states: list[Tensor]) -> list[Tensor]:
        return cell._advance(projected, states, state_scale)

    # Nothing here assigns a variable, so the plain scan serves, and traces once less.
    return _scan(jax.lax.scan, layer, advance, projected, states, mask)


def _scan(
    scan: Callable[..., Any],
    layer: Any,
    advance: Callable[[Tensor, list[Tensor]], list[Tensor]],
    steps: Tensor,
    first: list[Tensor],
    mask: Tensor,
) -> tuple[Tensor, list[Tensor]]:
    """`advance` maps the carried arrays, the first of which is the output, to the next ones."""

    def body(carried: list[Tensor], step: tuple[Tensor, Tensor]) -> tuple[list[Tensor], Tensor]:
        inputs, is_real = step
        new = [
            _where(is_real, *pair) for pair in zip(advance(inputs, carried), carried, strict=True)
        ]
        return new, new[0] if layer.return_sequences else None

    last, outputs = scan(uncached(body), first, (steps, mask), unroll=bool(layer.unroll))
    if not layer.return_sequences:
        outputs, mask = last[0], None if mask is None else mask[-1]
    return _where(mask, outputs, 0) if layer.zero_output_for_mask else outputs, last


def _where(mask: Tensor, real: Tensor, padded: Tensor) -> Tensor:
    if mask is None:
        return real
    return jnp.where(jnp.expand_dims(mask, range(mask.ndim, real.ndim)), real, padded)
