"""Flax NNX modules."""

import inspect
from typing import Any

import jax
from flax import nnx

from kerax.core.scope import current_scope
from kerax.interop import ids
from kerax.interop.adapter import Adapter, Live, NextKey, Use, Values, call_spread, is_key, mode_of


class NnxAdapter(Adapter):
    needs_inputs = False

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        twin = nnx.clone(module)
        nnx.pop(twin, nnx.Intermediate)
        self._graph, self._templates = nnx.graphdef(twin), _states(twin)
        for path, node in nnx.iter_graph(module):
            is_layer = hasattr(type(node), "_all_layers")
            if is_layer and node.trainable and (node.weights or not node.built):
                raise ValueError(
                    f"The module holds the kerax layer '{node.name}' at {path}, where NNX cannot "
                    "see its weights, so they would never train. Hold kerax.to_nnx(layer)."
                )

    def init(self, key: Any, use: Use) -> Values:
        params, keys, rest = map(_raw, self._templates)
        return Values(params, {"batch_stats": rest}, keys)

    def _as_states(self, values: Values) -> list[Any]:
        raw = values.params, values.keys, values.collections["batch_stats"]
        return [_like(template, each) for template, each in zip(self._templates, raw, strict=True)]

    def _merged(self, values: Values) -> Any:
        return nnx.merge(self._graph, *self._as_states(values), copy=True)

    def apply(
        self, values: Values, next_key: NextKey, use: Use, training: bool
    ) -> tuple[Any, Values]:
        module = self._merged(values)
        for _, node in nnx.iter_graph(module):
            if isinstance(node, nnx.Embed):
                ids.watch(node)

        def switch(mode: bool) -> None:
            module.train() if mode else module.eval()

        def call(args: Any, kwargs: Any, mode: bool) -> Any:
            offers: dict[str, Any] = mode_of(mode)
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

    def export(self, values: Values) -> Any:
        if current_scope():
            return self._merged(values)
        nnx.update(self.module, *self._as_states(values))
        return self.module


def _states(module: Any) -> tuple[Any, ...]:
    return tuple(nnx.state(module, nnx.Param, nnx.RngState, ...))


def _raw(state: Any) -> Any:
    """Nested dicts of plain arrays, which any optimizer or file can hold."""
    plain = nnx.to_pure_dict(state)
    return jax.tree.map(lambda x: jax.random.key_data(x) if is_key(x) else x, plain)


def _like(template: Any, raw: Any) -> Any:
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
