"""A module of another library as a layer."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import dtypes, seeds, shapes, tensors
from kerax.core.variable import Variable
from kerax.interop.adapter import Values
from kerax.interop.detect import adapter_for
from kerax.layers.calling import Arguments
from kerax.layers.layer import Layer

# The size that an unknown axis has while the module initializes.
_SAMPLE_SIZE = 2


class Module(Layer):
    """Wraps a Flax linen or NNX module, with its mode, random keys and statistics handled.

    A tuple of inputs is spread over the module's arguments, and a dict over its keywords.
    """

    def __init__(self, module: Any, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self._adapter = adapter_for(module)
        self._seeds = seeds.SeedGenerator(seed)
        self._values = Values({}, {})
        self._inputs_seen: Any = None
        if not self._adapter.needs_inputs:
            self.build(None)

    def _build_for(self, arguments: Arguments) -> None:
        self._inputs_seen = tensors.tree_map(shapes.placeholder_of, arguments.first)
        super()._build_for(arguments)

    def build(self, input_shape: Any) -> None:
        if self.built:
            return
        sample = None
        if self._adapter.needs_inputs:
            inputs = self._inputs_seen or shapes.placeholders_for(input_shape, self.compute_dtype)
            sample = jax.tree.map(_zeros_like, inputs)
        params, collections, keys = self._adapter.init(seeds.key_from(self._seeds), sample)
        self._values = Values(
            self._as_variables(params, trainable=True),
            self._as_variables(collections, trainable=False),
            self._as_variables(keys, trainable=False),
        )

    def _as_variables(self, tree: Any, trainable: bool) -> Any:
        variables = []
        for path, array in tensors.named_leaves(tree):
            can_train = trainable and dtypes.is_float(dtypes.dtype_of(array))
            variable = Variable(array, None, None, can_train, trainable, path.rpartition("/")[2])
            variable.path, variable.trainable = f"{self.path}/{path}", can_train and self.trainable
            variables.append(variable)
        return jax.tree.unflatten(jax.tree.structure(tree), variables)

    def _own_weights(self) -> list[Variable]:
        return tensors.leaves((self._values.params, self._values.collections))

    def _own_random_state(self) -> list[Variable]:
        return [self._seeds.state, *tensors.leaves(self._values.keys)]

    def _current(self) -> Values:
        return tensors.tree_map(lambda variable: variable.value, self._values)

    def call(self, inputs: Any, training: bool = False) -> Any:
        def next_key() -> Any:
            # Inference assigns nothing, so that it also runs under a plain jax.jit.
            return seeds.key_from(self._seeds if training else self._seeds.state.value)

        old = self._current()
        outputs, new = self._adapter.apply(old, next_key, inputs, bool(training))
        if training:
            changing = (lambda v: (v.collections, v.keys)) if self.trainable else (lambda v: v.keys)
            triples = (tensors.leaves(changing(each)) for each in (self._values, old, new))
            for variable, before, after in zip(*triples, strict=True):
                if after is not before:
                    variable.assign(after)
        return outputs

    @property
    def module(self) -> Any:
        """The wrapped module. One that holds its weights, as in NNX, has the trained ones."""
        return self._export()

    def _export(self) -> Any:
        return (
            self._adapter.module
            if self._adapter.needs_inputs
            else self._adapter.export(self._current())
        )

    @property
    def variables_dict(self) -> dict[str, Any]:
        """The arrays by collection, as linen's `apply` takes them."""
        values = self._current()
        return {"params": values.params, **values.collections}


def _zeros_like(placeholder: shapes.Placeholder) -> Any:
    shape = [_SAMPLE_SIZE if size is None else size for size in placeholder.shape]
    return jnp.zeros(shape, dtypes.storage_dtype(placeholder.dtype))
