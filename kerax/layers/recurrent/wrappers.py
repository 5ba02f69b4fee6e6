"""Layers that apply another layer along time: in both directions, or to each step alone."""

from collections.abc import Callable, Sequence
from typing import Unpack

import jax.numpy as jnp

from kerax.configs import serialization
from kerax.configs.arguments import config_rules
from kerax.core import tags, tensors
from kerax.core.variable import Variable
from kerax.layers import building
from kerax.layers.basic import Wrapper
from kerax.layers.calling import Arguments, real_rows
from kerax.layers.layer import Layer
from kerax.layers.recurrent.options import OverTimeOptions
from kerax.layers.recurrent.rnn import RNN, _OverTime, _Recurrent, mask_of_steps
from kerax.losses.pairing import keeping_tags
from kerax.support import errors
from kerax.support.context import setting
from kerax.support.types import Nest, Shape, Tensor, TensorLike
from kerax.symbolic import shapes

_MERGES: dict[str | None, Callable[[Tensor, Tensor], tuple[Tensor, ...]]] = {
    "concat": lambda a, b: (jnp.concatenate([a, b], -1),),
    "sum": lambda a, b: (a + b,),
    "mul": lambda a, b: (a * b,),
    "ave": lambda a, b: ((a + b) / 2,),
    None: lambda a, b: (a, b),
}


@config_rules(omit=("weights",))
class Bidirectional(_Recurrent):
    """Runs a recurrent layer forwards and a copy of it backwards, and merges their outputs."""

    def __init__(
        self,
        layer: RNN,
        merge_mode: str | None = "concat",
        weights: Sequence[TensorLike] | None = None,
        backward_layer: RNN | None = None,
        **kwargs: Unpack[OverTimeOptions],
    ) -> None:
        super().__init__(weights=weights, **kwargs)
        self.merge_mode = errors.one_of("merge_mode", merge_mode, _MERGES)
        for given in (layer, layer if backward_layer is None else backward_layer):
            if not isinstance(given, Layer) or not hasattr(given, "go_backwards"):
                raise ValueError(
                    f"Bidirectional wraps a recurrent layer, got {given!r}. Pass an LSTM, a GRU, "
                    "or a cell inside an RNN."
                )
        name = layer.name.removeprefix("forward_")
        self.forward_layer = _fresh_copy(layer, name=f"forward_{name}")
        self.backward_layer = backward_layer or _fresh_copy(
            layer, name=f"backward_{name}", go_backwards=not layer.go_backwards
        )
        for option in ("go_backwards", "stateful", "return_sequences", "return_state"):
            ours, theirs = getattr(layer, option), getattr(self.backward_layer, option)
            if (ours == theirs) == (option == "go_backwards"):
                raise ValueError(
                    f"layer has {option}={ours} and backward_layer has {option}={theirs}. Give "
                    f"backward_layer {option}={not theirs}."
                )
        self.stateful, self.return_state = layer.stateful, layer.return_state
        self.return_sequences, self.input_spec = layer.return_sequences, layer.input_spec
        for each in (self.forward_layer, self.backward_layer):
            each.zero_output_for_mask = self.return_sequences

    @property
    def layer(self) -> RNN:
        """The same as `forward_layer`."""
        return self.forward_layer

    @property
    def states(self) -> Sequence[Nest[Variable]] | None:
        """The state variables of both directions, if they are stateful."""
        forward, backward = self.layer.states, self.backward_layer.states
        return (*forward, *backward) if forward and backward else None

    def reset_state(self, states: Nest[TensorLike] | None = None) -> None:
        if states is not None:
            self.layer._fitting(states, tensors.leaves(self.states))
        for layer, own in self._directions(states):
            layer.reset_state(own)

    def _directions(self, states: Nest[TensorLike] | None) -> list[tuple[RNN, list[Tensor] | None]]:
        """Each layer with its share of `states`."""
        flat, cut = tensors.leaves(states), len(tensors.leaves(self.layer.state_size))
        return [
            (self.layer, flat[:cut] or None),
            (self.backward_layer, flat[cut:] if flat else None),
        ]

    def build(self, sequences_shape: Shape, initial_state_shape: Nest[Shape] | None = None) -> None:
        for layer in (self.forward_layer, self.backward_layer):
            if not layer.built:
                layer.build(sequences_shape)

    def call(
        self,
        sequences: Tensor,
        initial_state: Nest[Tensor] | None = None,
        mask: Tensor | None = None,
        training: bool | None = None,
    ) -> Nest[Tensor]:
        if (mask := self._mask_to_read(sequences, mask, initial_state)) is None:
            sequences = tags.retagged(sequences, mask=None)
        results = [
            layer(sequences, initial_state=states, mask=mask, training=training)
            for layer, states in self._directions(initial_state)
        ]
        (forward, *states), (backward, *more) = [r if self.return_state else [r] for r in results]
        if self.return_sequences:
            forward, backward = tags.retagged(forward, mask=None), backward[:, ::-1]
        outputs = (*_MERGES[self.merge_mode](forward, backward), *states, *more)
        return outputs if len(outputs) > 1 else outputs[0]

    def compute_mask(
        self, inputs: Nest[Tensor], mask: Nest[Tensor | None] = None
    ) -> Nest[Tensor | None]:
        if (mask := super().compute_mask(inputs, mask)) is not None and self.aligns_mask:
            mask = mask_of_steps(self, mask, inputs)
            mask = mask[:, ::-1] if self.layer.go_backwards else mask
        return [mask] * (1 if self.merge_mode else 2)


def _fresh_copy(layer: RNN, **changes: object) -> RNN:
    """A layer like `layer` with weights of its own."""
    copy = serialization.copy_of(layer)
    vars(copy).update(changes, path=changes["name"])
    copy.activity_regularizer = layer.activity_regularizer
    return copy


class TimeDistributed(_OverTime, Wrapper):
    """Applies one layer, with one set of weights, to every step of `(batch, time, ...)` inputs."""

    def __init__(self, layer: Layer, **kwargs: Unpack[OverTimeOptions]) -> None:
        # Casting is left to the inner layer, which may take token ids.
        super().__init__(layer, **{"autocast": False, **kwargs})

    def build(self, input_shape: Nest[Shape] | None = None) -> None:
        def one_step(sequences: shapes.Placeholder) -> shapes.Placeholder:
            if len(sequences.shape) < 3:
                raise ValueError(
                    f"'{self.name}' needs inputs of shape (batch, time, ...), got "
                    f"{sequences.shape}. Give the recurrent layer before it return_sequences=True."
                )
            return shapes.Placeholder((None, *sequences.shape[2:]), sequences.dtype)

        step = tensors.tree_map(one_step, shapes.placeholders_for(input_shape, self.compute_dtype))
        building.prepare(self.layer, Arguments(self.layer.call, (step,), {}))

    def call(
        self, inputs: Nest[Tensor], training: bool | None = None, mask: Nest[Tensor | None] = None
    ) -> Nest[Tensor]:
        batch, time = tensors.leaves(inputs)[0].shape[:2]

        def merged(values: Tensor) -> Tensor:
            rows = values.reshape(batch * time, *values.shape[2:])
            return tags.tag(rows, is_whole=tags.get_tag(values, "is_whole"))

        def apart(output: Tensor) -> Tensor:
            sequences = keeping_tags(output, lambda x: x.reshape(batch, time, *x.shape[1:]))
            tags.tag(sequences, mask=None, unrounded=None, cast_from=None)
            if not (self.supports_masking and self.aligns_mask):
                return sequences
            if (inner := tags.get_tag(output, "mask")) is None:
                return tags.tag(sequences, mask=steps)
            inner = inner.reshape(batch, time, *inner.shape[1:])
            if steps is not None:
                inner &= jnp.expand_dims(steps, range(2, inner.ndim))
            return tags.tag(sequences, mask=inner)

        steps = None if mask is None else mask_of_steps(self, mask, inputs)
        has_inner_mask = getattr(mask, "ndim", 0) > 2
        options = {"mask": merged(tensors.as_tensor(mask))} if has_inner_mask else {}
        rows = None if steps is None else merged(jnp.broadcast_to(steps, (batch, time)))
        with setting(real_rows, rows if self.supports_masking else None):
            outputs = self.layer(tensors.tree_map(merged, inputs), training=training, **options)
        return tensors.tree_map(apart, outputs)

    def compute_mask(
        self, inputs: Nest[Tensor], mask: Nest[Tensor | None] = None
    ) -> Nest[Tensor | None]:
        if (mask := super().compute_mask(inputs, mask)) is None or not self.aligns_mask:
            return mask
        return mask_of_steps(self, mask, inputs)
