"""Keras's two wrappers for JAX code, with its arguments and its order of weights."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen

from kerax.configs.arguments import config_rules
from kerax.core import seeds, tensors
from kerax.core.variable import Variable
from kerax.interop.adapter import mode_of
from kerax.layers import building
from kerax.layers.calling import Arguments
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.layers.record import Traits
from kerax.support import dtypes, errors
from kerax.support.types import Config, Nest, Shape, Tensor
from kerax.symbolic import shapes

_Collections = Mapping[str, object]


def _parameters(argument: str, function: Callable[..., object], *known: str) -> list[str]:
    names = list(inspect.signature(function).parameters)
    if "inputs" not in names:
        raise ValueError(f"{argument} takes {names}. Name one of its parameters `inputs`.")
    return [errors.one_of(f"{argument} parameter", name, ("inputs", *known)) for name in names]


def _current(tree: object) -> object:
    return tensors.tree_map(lambda x: x.value if isinstance(x, Variable) else x, tree)


@Traits(may_take_ids=True)
@config_rules(omit=("params", "state", "native_serialization_platforms"))
class JaxLayer(Layer):
    """A pure JAX function as a layer.

    Args:
        call_fn: Takes `inputs`, and any of `params`, `state`, `rng` and `training`, by those
            names. It returns the outputs, and beside them the new state if it takes `state`.
            Outside training `rng` is None.
        init_fn: Takes `inputs`, and any of `rng` and `training`. It returns the params, and
            beside them the state if `call_fn` takes one.
        params: The weights to train, as any tree of arrays, in place of `init_fn`.
        state: Likewise those that `call_fn` updates.
        seed: Makes the keys repeatable.
        native_serialization_platforms: Refused, since it is for Keras on TensorFlow.
    """

    def __init__(
        self,
        call_fn: Callable[..., Any],
        init_fn: Callable[..., Any] | None = None,
        params: object = None,
        state: object = None,
        seed: int | None = None,
        native_serialization_platforms: Sequence[str] | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        errors.one_of("native_serialization_platforms", native_serialization_platforms, [None])
        self.call_fn, self.init_fn, self.seed = call_fn, init_fn, seed
        self._takes = _parameters("call_fn", call_fn, "params", "state", "rng", "training")
        self._init_takes = _parameters("init_fn", init_fn, "rng", "training") if init_fn else []
        self.seed_generator = seeds.SeedGenerator(seed) if "rng" in self._takes else None
        self._hold(params, state)
        self.built = self.starts_from_values = params is not None or state is not None

    def _hold(self, params: object, state: object) -> None:
        def as_weight(leaf: Any, trainable: bool) -> object:
            if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
                return leaf
            is_float = dtypes.is_float(dtypes.dtype_of(value := tensors.as_tensor(leaf)))
            return self.add_weight(
                value.shape,
                lambda shape, dtype: value,
                None if is_float else value.dtype,
                trainable=trainable and is_float,
            )

        self.params = tensors.tree_map(lambda leaf: as_weight(leaf, True), params)
        self.state = tensors.tree_map(lambda leaf: as_weight(leaf, False), state)

    def build(self, input_shape: Nest[Shape]) -> None:
        if self.built or not {"params", "state"} & {*self._takes}:
            return
        if self.init_fn is None:
            raise ValueError(f"call_fn takes {self._takes}. Pass init_fn, or params or state.")
        inputs = tensors.tree_map(
            lambda x: jnp.ones([n or 1 for n in x.shape], dtypes.storage_dtype(x.dtype)),
            self._kerax.inputs_seen or shapes.placeholders_for(input_shape, self.compute_dtype),
        )
        offers = {"rng": self._raw_key(self.seed), "inputs": inputs, "training": True}
        values = self.init_fn(*(offers[name] for name in self._init_takes))
        self._hold(*values if "state" in self._takes else (values, None))

    @staticmethod
    def _raw_key(seed: int | seeds.SeedGenerator | None) -> Tensor:
        return jax.random.key_data(seeds.key_from(seed))

    def get_build_config(self) -> Config | None:
        """The inputs, or the shapes and dtypes of the weights if the constructor had those."""
        if not self.starts_from_values:
            return super().get_build_config()
        return {"values": jax.tree.map(_described, _current([self.params, self.state]))}

    def build_from_config(self, config: Config) -> None:
        """Builds the layer from the `config` that `get_build_config` returned."""
        if "values" not in config or self.built:
            return super().build_from_config(config)
        self._hold(*jax.tree.map(_blank, config["values"], is_leaf=_is_description))
        self.built = self.starts_from_values = True

    def call(self, inputs: Nest[Tensor], training: bool = False) -> Nest[Tensor]:
        params, state = _current(self.params), _current(self.state)
        rng = self._raw_key(self.seed_generator) if training and self.seed_generator else None
        offers = {"params": params, "state": state, "rng": rng, "training": bool(training)}
        outputs = self.call_fn(*(offers.get(name, inputs) for name in self._takes))
        if "state" not in self._takes:
            return outputs
        outputs, new = outputs
        if tensors.flatten(new)[1] != tensors.flatten(state)[1]:
            raise ValueError(
                f"call_fn returned the state {tensors.describe(new)}, but was given "
                f"{tensors.describe(state)}. Return the outputs, and a state of that structure."
            )
        for held, before, after in zip(*map(tensors.leaves, (self.state, state, new)), strict=True):
            if isinstance(held, Variable) and after is not before:
                held.assign(after)
        return outputs


def _described(leaf: object) -> object:
    return {"zeros": [leaf.shape, leaf.dtype.name]} if isinstance(leaf, jax.Array) else leaf


def _is_description(node: object) -> bool:
    return isinstance(node, dict) and isinstance(node.get("zeros"), list)


def _blank(node: Any) -> object:
    if not _is_description(node):
        return node
    shape, dtype = node["zeros"]
    return np.broadcast_to(jnp.zeros((), dtype), shape)


@building.build_for.register(JaxLayer)
def _build_for_dtypes(layer: JaxLayer, arguments: Arguments) -> None:
    building.note_inputs(layer, arguments.first)
    building.build_from_shapes(layer, arguments)


def _split(variables: _Collections) -> tuple[_Collections, _Collections]:
    state = dict(variables)
    return {"params": state.pop("params")} if "params" in state else {}, state


@config_rules(omit=("variables", "call_fn", "init_fn"))
class FlaxLayer(JaxLayer):
    """A Flax linen `module` as a layer. `layers.Module` also takes several inputs, and NNX.

    `method` is the one to call, or its name, and `variables` are those of `module.init` to start
    from. The method is given the mode if it has a parameter such as `training` or `train`.
    """

    def __init__(
        self,
        module: linen.Module,
        method: Callable[..., object] | str | None = None,
        variables: _Collections | None = None,
        seed: int | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        if not isinstance(module, linen.Module):
            raise TypeError(f"module must be a linen module, got {module!r}. Use layers.Module.")
        params, state = (None, None) if variables is None else _split(variables)
        super().__init__(self._apply, self._initialize, params, state, seed, **kwargs)
        name = getattr(method, "__name__", "")
        is_own = getattr(method, "__func__", method) is getattr(type(module), name, False)
        self.module, self.method = module, name if is_own else method

    def _options(self, training: bool) -> dict[str, Any]:
        method = self.method or "__call__"
        function = getattr(self.module, method) if isinstance(method, str) else method
        taken = inspect.signature(function).parameters
        return {"method": method} | {n: on for n, on in mode_of(training).items() if n in taken}

    def _initialize(self, rng: Tensor, inputs: object) -> tuple[_Collections, _Collections]:
        keys = dict(zip(("params", "dropout"), jax.random.split(rng), strict=True))
        return _split(self.module.init(keys, inputs, **self._options(True)))

    def _apply(
        self,
        params: _Collections,
        state: _Collections,
        rng: Tensor | None,
        inputs: object,
        training: bool,
    ) -> tuple[object, _Collections]:
        keys = {} if rng is None else {"params": jax.random.fold_in(rng, 1), "dropout": rng}
        variables: Any = {**params, **state}
        outputs, changed = self.module.apply(
            variables, inputs, rngs=keys, mutable=list(state), **self._options(training)
        )
        # Flax hands back plain dicts where it was given frozen ones.
        return outputs, jax.tree.unflatten(jax.tree.structure(state), jax.tree.leaves(changed))
