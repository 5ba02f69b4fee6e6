"""A module of another library as a layer, and the other way round."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import seeds, tensors, tracing
from kerax.core.scope import nested_scope
from kerax.core.variable import Variable, outside_scopes
from kerax.interop import ids
from kerax.interop.adapter import Live, NextKey, Use, Values
from kerax.interop.detect import adapter_for
from kerax.interop.linen import LinenAdapter
from kerax.layers import building, calling, tree
from kerax.layers.calling import Arguments
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.layers.record import Traits
from kerax.support import dtypes
from kerax.support.context import setting
from kerax.support.types import Config, Nest, Shape, T, Tensor
from kerax.symbolic import shapes

# The size that an unknown axis has while the module initializes.
_SAMPLE_SIZE = 2


@Traits(may_take_ids=True)
class Module(Layer):
    """Wraps a linen, NNX, Haiku or Equinox module, with its mode, keys and statistics handled.

    A tuple of inputs is spread over the module's arguments, and a dict over its keywords. For
    linen, `mutable` names the collections that training changes (all by default) and `rngs` more
    random streams. For Equinox, `batched` says whether the module takes a batch or one example.
    """

    def __init__(
        self,
        module: object,
        seed: int | None = None,
        *,
        mutable: Sequence[str] | None = None,
        rngs: Sequence[str] | None = None,
        batched: bool | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.seed, self.mutable, self.rngs, self.batched = seed, mutable, rngs, batched
        self._adapter = adapter_for(module, mutable=mutable, rngs=rngs, batched=batched)
        self._seeds = seeds.SeedGenerator(seed)
        self._values = Values({}, {})
        self._first_use: Use | None = None
        self._kerax.before_each_step.append(self._refresh_for_step)
        if not self._adapter.needs_inputs:
            self.build(None)

    def get_build_config(self) -> Config | None:
        """The inputs, or where an objective made the weights, their own shapes and dtypes."""
        if self._kerax.inputs_seen is not None or not self._adapter.needs_inputs:
            return super().get_build_config()
        return {"values": tensors.tree_map(lambda v: (v.dtype, *v.shape), [*self._values])}

    def build_from_config(self, config: Config) -> None:
        """Builds the layer from what `get_build_config` returned."""
        if "values" not in config or self.built:
            return super().build_from_config(config)

        def zeros(node: Any) -> Any:
            if isinstance(node, dict):
                return {key: zeros(value) for key, value in node.items()}
            return node and np.broadcast_to(jnp.zeros((), node[0]), node[1:])

        self._hold(*map(zeros, config["values"]))
        self.built = True

    def _build_by(self, run: Callable[[Live, object], object], inputs: object) -> None:
        self._first_use = lambda live: run(live, jax.tree.map(_sample_of, inputs))
        try:
            self.build(shapes.shapes_of(inputs))
        finally:
            self._first_use = None

    def build(self, input_shape: Nest[Shape] | None) -> None:
        def use(live: Live) -> None:
            with nested_scope():
                if self._first_use:
                    self._first_use(live)
                else:
                    placeholders = shapes.placeholders_for(input_shape, self.compute_dtype)
                    live(jax.tree.map(_sample_of, self._kerax.inputs_seen or placeholders))

        if not self.built:
            values = self._adapter.init(seeds.key_from(self._seeds), use)
        # An objective that calls the model through a closure has built it by now.
        if not self.built:
            self._hold(*values)

    def _hold(self, params: object, collections: object, keys: object) -> None:
        self._values = Values(
            self._as_variables(params, trainable=True),
            self._as_variables(collections, trainable=False),
            self._as_variables(keys, trainable=False),
        )

    def _as_variables(self, arrays: object, trainable: bool) -> Any:
        variables = []
        for path, array in tensors.named_leaves(arrays):
            can_train = trainable and dtypes.is_float(dtypes.dtype_of(array))
            owner, _, name = f"{self.path}/{path}".rpartition("/")
            variable = Variable(array, None, None, can_train, trainable, name, owner=owner)
            variable.trainable = can_train and self.trainable
            variables.append(variable)
        return jax.tree.unflatten(jax.tree.structure(arrays), variables)

    def __getstate__(self) -> dict[str, object]:
        self._refresh_for_step()
        return vars(self)

    def _refresh_for_step(self) -> None:
        """Takes in the weights that the user has put into the module itself."""
        if changed := self._adapter.adopt():
            variables = tensors.leaves(self._values)
            with outside_scopes():
                for index, array in changed.items():
                    variables[index].assign(array)

    def _current(self) -> Values:
        self._refresh_for_step()
        return tensors.tree_map(lambda variable: variable.value, self._values)

    def call(self, inputs: Nest[Tensor], training: bool = False) -> Nest[Tensor]:
        def next_key() -> jax.Array:
            # Inference assigns nothing, so that it also runs under a plain jax.jit.
            return seeds.key_from(self._seeds if training else self._seeds.state.value)

        with setting(calling.frame, calling.Frame(self.path, training, is_foreign=True)):
            return self._run(lambda live: live(inputs), next_key, bool(training))

    def _run(self, use: Use[T], next_key: NextKey, training: bool) -> T:
        old = self._current()
        outputs, new = ids.checked(lambda: self._adapter.apply(old, next_key, use, training))
        if training:
            changing = (lambda v: (v.collections, v.keys)) if self.trainable else (lambda v: v.keys)
            triples = (tensors.leaves(changing(each)) for each in (self._values, old, new))
            for variable, before, after in zip(*triples, strict=True):
                if after is not before:
                    variable.assign(after)
        return outputs

    @property
    def module(self) -> Any:
        """The wrapped module. An NNX or Equinox one holds the trained weights."""
        return self._adapter.export(self._current())

    @property
    def variables_dict(self) -> dict[str, Any]:
        """The arrays by collection: linen's variables, or Haiku's "params" and "state"."""
        values = self._current()
        return {"params": values.params, **values.collections}


@building.build_for.register(Module)
def _build_on_inputs(layer: Module, arguments: Arguments) -> None:
    building.note_inputs(layer, arguments.first)
    layer._build_by(lambda live, sample: live(sample), arguments.first)


@tree.own_weights.register(Module)
def _weights_of(layer: Module) -> list[Variable]:
    layer._refresh_for_step()
    return tensors.leaves((layer._values.params, layer._values.collections))


@tree.own_random_state.register(Module)
def _random_state_of(layer: Module) -> list[Variable]:
    return [layer._seeds.state, *tensors.leaves(layer._values.keys)]


class FlaxView(NamedTuple):
    """A wrapped module in the terms of a Flax `TrainState`, with variables for arrays."""

    params: Nest[Variable]
    collections: Mapping[str, Nest[Variable]]
    statistics: Nest[Variable]
    # Only a linen module has one.
    apply: Callable[..., object] | None


def flax_view(layer: Module) -> FlaxView:
    adapter, (params, collections, _) = layer._adapter, layer._values
    apply = adapter.module.apply if isinstance(adapter, LinenAdapter) else None
    return FlaxView(params, collections, collections.get(adapter.statistics, {}), apply)


def takes_keywords(layer: Module, names: set[str]) -> bool:
    return layer._adapter.takes(names)


def write_back(layer: object) -> None:
    """Has the NNX module that a layer wraps, if any, hold the layer's weights."""
    if isinstance(layer, Module):
        layer._adapter.export(layer._current())


def run_objective(
    layer: Module,
    objective: Callable[..., T],
    model: object,
    batch: object,
    key: jax.Array,
    training: bool,
) -> T:
    def run(live: Live, batch: object, key: jax.Array) -> T:
        live.stand_for(model)
        return objective(live, batch, key)

    if not layer.built:
        layer._build_by(lambda live, sample: run(live, sample, jax.random.key(0)), batch)
    # Keys are derived, since the objective may draw them under its own vmap or grad.
    (key, own), count = jax.random.split(key), itertools.count()
    return layer._run(
        lambda live: run(live, batch, key),
        lambda: jax.random.fold_in(own, next(count)),
        training,
    )


def to_nnx(layer: Layer) -> Any:
    """A built layer or model as a Flax NNX module, which holds copies of its weights.

    `train()` and `eval()` set the mode, and `copy_back()` gives the weights back to the layer.
    """
    from kerax.layers.nnx_layer import NnxLayer

    return NnxLayer(layer)


def _sample_of(leaf: Tensor | shapes.Placeholder) -> Tensor:
    """Real data where there is some, for weights that start from it, and otherwise zeros."""
    if not (isinstance(leaf, shapes.Placeholder) or tracing.is_traced(leaf)):
        return leaf
    shape = [size if isinstance(size, int) else _SAMPLE_SIZE for size in leaf.shape]
    return jnp.zeros(shape, dtypes.storage_dtype(leaf.dtype))
