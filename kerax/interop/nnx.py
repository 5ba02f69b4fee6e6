"""Flax NNX modules."""

import inspect
import operator
from typing import Any, TypeAlias

import jax
import numpy as np
from flax import nnx

from kerax.configs.serialization import Configurable
from kerax.core import tensors
from kerax.core.scope import current_scope
from kerax.interop import ids
from kerax.interop.adapter import (
    Adapter,
    Args,
    Kwargs,
    Live,
    NextKey,
    Use,
    Values,
    call_spread,
    is_key,
    mode_of,
)
from kerax.support.types import T

_Arrays: TypeAlias = dict[str | int, "jax.Array | _Arrays"]


class NnxAdapter(Adapter[nnx.Module]):
    needs_inputs = False

    def __init__(self, module: nnx.Module) -> None:
        super().__init__(module)
        self.graphdef, self._templates = _split(module)
        self._remember()
        for path, node in nnx.iter_graph(module):
            is_layer = isinstance(node, Configurable) and hasattr(node, "compute_output_spec")
            if is_layer and node.trainable and (node.weights or not node.built):
                raise ValueError(
                    f"The module holds the kerax layer '{node.name}' at {path}, where NNX cannot "
                    "see its weights, so they would never train. Hold kerax.to_nnx(layer)."
                )

    def init(self, key: jax.Array, use: Use[object]) -> Values:
        params, keys, rest = map(_raw, self._templates)
        return Values(params, {"batch_stats": rest}, keys)

    def _as_states(self, values: Values) -> list[nnx.State]:
        raw = values.params, values.keys, values.collections["batch_stats"]
        return [_like(template, each) for template, each in zip(self._templates, raw, strict=True)]

    def _merged(self, values: Values) -> nnx.Module:
        return nnx.merge(self.graphdef, *self._as_states(values), copy=True)

    def apply(
        self, values: Values, next_key: NextKey, use: Use[T], training: bool
    ) -> tuple[T, Values]:
        module = self._merged(values)
        for _, node in nnx.iter_graph(module):
            if isinstance(node, nnx.Embed):
                ids.watch(node)

        def switch(mode: bool) -> None:
            module.train() if mode else module.eval()

        def call(args: Args, kwargs: Kwargs, mode: bool) -> object:
            offers: Kwargs = {**mode_of(mode)}
            if "rngs" in inspect.signature(module.__call__).parameters:
                offers["rngs"] = nnx.Rngs(next_key())
            elif isinstance(module, nnx.Sequential):
                kwargs = {"rngs": nnx.Rngs(next_key())} | kwargs
            if mode != training:
                switch(mode)
            outputs = call_spread(module.__call__, args, kwargs, offers)
            if mode != training:
                switch(training)
            return outputs

        switch(training)
        outputs = use(Live(module, training, call))
        _, keys, rest = map(_raw, _states(module))
        statistics = _only(rest, values.collections["batch_stats"])
        return outputs, Values(values.params, {"batch_stats": statistics}, _only(keys, values.keys))

    def export(self, values: Values) -> nnx.Module:
        if current_scope():
            return self._merged(values)
        nnx.update(self.module, *self._as_states(values))
        self._remember()
        return self.module

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._remember()

    def _remember(self) -> None:
        """Notes what the module holds, so that a change to it shows at a glance."""
        self._nodes = [node for _, node in nnx.iter_graph(self.module) if _can_change(node)]
        self._seen = list(map(_contents, self._nodes))
        self._arrays = jax.tree.leaves(_split(self.module)[1])

    def adopt(self) -> dict[int, jax.Array]:
        if all(map(_is_unchanged, self._nodes, self._seen)):
            return {}
        graphdef, states = _split(self.module)
        if _layout(states) != _layout(self._templates):
            differing = sorted(_layout(states).items() ^ _layout(self._templates).items(), key=str)
            raise ValueError(
                f"The {type(self.module).__name__} module has other weights than when it was "
                f"wrapped, at '{differing[0][0]}'. Wrap it again, in a new Model."
            )
        before = dict(zip(_layout(states), self._arrays, strict=True))
        now = dict(zip(_layout(states), jax.tree.leaves(states), strict=True))
        params, keys, rest = (
            [(path, array) for path, array in now.items() if path.startswith(f"{group}/")]
            for group in range(3)
        )
        if graphdef != self.graphdef:
            self.graphdef = graphdef
        self._remember()
        listed = enumerate([*params, *rest, *keys])
        return {i: _raw_array(array) for i, (path, array) in listed if array is not before[path]}


def _can_change(node: object) -> bool:
    return isinstance(node, nnx.Variable | nnx.Module | nnx.Rngs | nnx.RngStream)


def _contents(node: object) -> list[object]:
    return [node.get_raw_value()] if isinstance(node, nnx.Variable) else [*vars(node).values()]


def _is_unchanged(node: object, seen: list[object]) -> bool:
    now = _contents(node)
    return len(now) == len(seen) and all(map(operator.is_, now, seen))


def _layout(states: tuple[nnx.State, ...]) -> dict[str, tuple[int, ...]]:
    plain = [nnx.to_pure_dict(state) for state in states]
    return {path: np.shape(array) for path, array in tensors.named_leaves(plain)}


def _split(module: nnx.Module) -> tuple[nnx.GraphDef[nnx.Module], tuple[nnx.State, ...]]:
    twin = nnx.clone(module)
    nnx.pop(twin, nnx.Intermediate)
    return nnx.graphdef(twin), _states(twin)


def _raw_array(array: jax.Array) -> jax.Array:
    return jax.random.key_data(array) if is_key(array) else array


def _states(module: nnx.Module) -> tuple[nnx.State, ...]:
    return tuple(nnx.state(module, nnx.Param, nnx.RngState, ...))


def _raw(state: nnx.State) -> _Arrays:
    """Nested dicts of plain arrays, which any optimizer or file can hold."""
    return jax.tree.map(_raw_array, nnx.to_pure_dict(state))


def _like(template: nnx.State, raw: _Arrays) -> nnx.State:
    """The reverse of `_raw`."""
    old, structure = jax.tree.flatten(template)
    leaves = [
        jax.random.wrap_key_data(new, impl=jax.random.key_impl(was)) if is_key(was) else new
        for was, new in zip(old, jax.tree.leaves(raw), strict=True)
    ]
    return jax.tree.unflatten(structure, leaves)


def _only(tree: Any, known: Any) -> Any:
    """Leaves out what `sow` added during the call."""
    return {k: _only(tree[k], v) for k, v in known.items()} if isinstance(known, dict) else tree
