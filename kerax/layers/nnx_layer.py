"""A kerax layer as a Flax NNX module."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from kerax.core import seeds
from kerax.core.scope import nested_scope
from kerax.core.variable import Variable
from kerax.layers import tree
from kerax.layers.layer import Layer


@dataclasses.dataclass(frozen=True)
class _Source:
    """Static to NNX, and equal for two modules of one layer so that they share compiled code."""

    layer: Layer
    variables: tuple[tuple[str, Variable], ...]


class NnxLayer(nnx.Module):
    """Trainable weights are `nnx.Param`, statistics `nnx.BatchStat` and seeds `nnx.RngState`."""

    def __init__(self, layer: Layer) -> None:
        if not isinstance(layer, Layer):
            raise TypeError(f"layer must be a kerax layer or model, got {layer!r}.")
        waiting = (x for x in tree.all_layers(layer) if type(x).build is not Layer.build)
        if not layer.built and not all(each.built for each in waiting):
            raise ValueError(
                f"'{layer.name}' has no weights yet, and an NNX module is created with its own. "
                "First call it on an input, or call its build(input_shape)."
            )
        weights, trainable = set(layer.weights), set(layer.trainable_weights)
        named: dict[str, Variable] = {}
        held: dict[str, nnx.Variable] = {}
        shared_seed = seeds.global_seed_generator().state
        for variable in [*layer.variables, shared_seed]:
            name = f"{variable.path}_{len(named)}" if variable.path in named else variable.path
            kind: type[nnx.Variable] = nnx.Variable if variable.is_parameter else nnx.BatchStat
            kind = nnx.Param if variable in trainable else kind
            start = seeds.SeedGenerator().state if variable is shared_seed else variable
            named[name] = variable
            held[name] = (kind if variable in weights else nnx.RngState)(jnp.array(start.value))
        self._source = _Source(layer, tuple(named.items()))
        self.variables = nnx.data(held)
        # The attribute that train() and eval() set.
        self.deterministic = False

    def __call__(self, *args: object, training: bool | None = None, **kwargs: object) -> Any:
        held = {variable: self.variables[name] for name, variable in self._source.variables}
        training = not self.deterministic if training is None else training
        with nested_scope({variable: own[...] for variable, own in held.items()}) as scope:
            outputs = self._source.layer(*args, training=training, **kwargs)
            outputs = jax.tree.map(lambda x: x, outputs)
        for variable, value in scope.writes.items():
            if variable in held:
                held[variable][...] = value
        return outputs

    def copy_back(self) -> Layer:
        """Gives this module's weights and statistics to the layer it was made from."""
        layer, names = self._source.layer, {v: name for name, v in self._source.variables}
        layer.set_weights([self.variables[names[weight]][...] for weight in layer.weights])
        return layer
