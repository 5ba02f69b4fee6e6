"""Layers without weights that apply a function, mark padding, or do nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, Unpack

import jax.numpy as jnp

from kerax.configs.arguments import config_rules
from kerax.core import scope, tensors
from kerax.core.variable import Variable
from kerax.layers import calling, invocation
from kerax.layers.added_losses import added_losses
from kerax.layers.calling import Masks
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.layers.record import Traits
from kerax.support import errors
from kerax.support.types import Nest, Shape, Tensor, TensorLike
from kerax.symbolic import shapes

_Shapes: TypeAlias = Nest[Sequence[int | None]]


class Identity(Layer):
    """Returns its input."""

    supports_masking = True

    def call(self, inputs: Nest[Tensor]) -> Nest[Tensor]:
        return inputs


class Wrapper(Layer):
    """The base of layers that add to the behaviour of another, which is kept in `layer`."""

    def __init__(self, layer: Layer, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        if not isinstance(layer, Layer):
            raise ValueError(f"layer must be a Layer, got {layer!r}. Wrap a function in Lambda.")
        self.layer = layer

    def build(self, input_shape: Nest[Shape] | None = None) -> None:
        if input_shape is not None and not self.layer.built:
            self.layer.build(input_shape)


@Traits(moves_values=True)
class Masking(Layer):
    """Marks the steps whose features all equal `mask_value` as padding, and zeroes them."""

    supports_masking = True

    def __init__(self, mask_value: TensorLike = 0.0, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.mask_value = mask_value

    def compute_mask(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        return jnp.any(inputs != tensors.as_tensor(self.mask_value), axis=-1)

    def call(self, inputs: Tensor) -> Tensor:
        return jnp.where(self.compute_mask(inputs)[..., None], inputs, 0)


@config_rules(output_shape=lambda layer: layer._output_shape)
@Traits(may_take_ids=True)
class Lambda(Layer):
    """Computes `function(inputs, **arguments)`, passing `mask` and `training` if it takes them.

    `output_shape` is a sample's shape or a function of the input's shape, and is needed only where
    `function` cannot be traced on unknown sizes. `mask` is a function of `(inputs, mask)`.
    """

    def __init__(
        self,
        function: Callable[..., Nest[Tensor]],
        output_shape: _Shapes | Callable[..., _Shapes] | None = None,
        mask: Masks | Callable[..., Masks] = None,
        arguments: Mapping[str, object] | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        if not callable(function):
            raise TypeError(
                f"function must be callable, as `lambda x: x * 2` is, got {function!r}."
            )
        self.function, self.mask, self.arguments = function, mask, dict(arguments or {})
        if isinstance(output_shape, list) and shapes.is_shape(output_shape):
            output_shape = tuple(output_shape)
        self._output_shape = output_shape
        self.supports_masking = mask is not None
        self._has_warned = False

    def call(
        self, inputs: Nest[Tensor], mask: Masks = None, training: bool | None = False
    ) -> Nest[Tensor]:
        options = {"mask": mask, "training": training}
        options = {name: options[name] for name in _parameters_of(self.function) & options.keys()}
        # A scope of its own shows which variables the function reads.
        with scope.nested_scope() as inner:
            outputs = self.function(inputs, **{**options, **self.arguments})
        scope.commit(inner.writes)
        for layer, losses in inner.added_losses.items():
            added_losses().setdefault(layer, []).extend(losses)
        self._warn_of_untracked([variable for variable in inner.reads if variable.trainable])
        return outputs

    def _warn_of_untracked(self, used: list[Variable]) -> None:
        untracked = [variable.path for variable in used if variable not in set(self.weights)]
        if untracked and not self._has_warned:
            self._has_warned = True
            errors.warn(
                f"Lambda '{self.name}' uses the variables {untracked}, which are not among its "
                "weights: they are neither trained nor saved unless another layer of the model "
                "holds them. Subclass Layer, and keep them or their layer in an attribute."
            )

    def compute_mask(self, inputs: Nest[Tensor], mask: Masks = None) -> Masks:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask

    def compute_output_shape(self, input_shape: _Shapes) -> _Shapes:
        """The shape that `output_shape` declares, or else the one found by tracing."""
        if self._output_shape is None:
            return super().compute_output_shape(input_shape)
        if callable(self._output_shape):
            return self._output_shape(input_shape)
        batch = tensors.leaves(shapes.placeholders_for(input_shape, "float32"))[0].shape[0]
        samples = shapes.placeholders_for(self._output_shape, "float32")
        return tensors.tree_map(lambda sample: (batch, *sample.shape), samples)

    def compute_output_spec(self, *args: object, **kwargs: object) -> Nest[shapes.Placeholder]:
        """As for any layer, except that a declared `output_shape` is taken on trust."""
        if self._output_shape is None:
            return invocation.rehearse(self, *args, **kwargs)
        declared = self.compute_output_shape(shapes.shapes_of(args[0]))
        return shapes.placeholders_for(declared, self.compute_dtype)


def _parameters_of(function: Callable[..., object]) -> set[str]:
    try:
        return set(calling.signature_of(function).parameters)
    except ValueError:  # Some functions written in C have no signature.
        return set()
