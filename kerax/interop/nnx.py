"""Flax NNX modules."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx

from kerax.interop.adapter import Adapter, Values, call_arguments


class NnxAdapter(Adapter):
    needs_inputs = False

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._graphs = {}
        for training in (False, True):
            twin = nnx.clone(module)
            twin.train() if training else twin.eval()
            self._graphs[training] = nnx.graphdef(twin)
        self._templates = _states(module)

    def init(self, key: Any, inputs: Any) -> Values:
        params, keys, rest = map(_raw, _states(self.module))
        return Values(params, {"batch_stats": rest}, keys)

    def _as_states(self, values: Values) -> list[Any]:
        raw = values.params, values.keys, values.collections["batch_stats"]
        return [_like(template, each) for template, each in zip(self._templates, raw, strict=True)]

    def apply(
        self, values: Values, next_key: Callable[[], Any], inputs: Any, training: bool
    ) -> tuple[Any, Values]:
        module = nnx.merge(self._graphs[training], *self._as_states(values), copy=True)
        args, kwargs = call_arguments(module.__call__, inputs, training)
        if "rngs" in inspect.signature(module.__call__).parameters:
            kwargs["rngs"] = nnx.Rngs(next_key())
        outputs = module(*args, **kwargs)
        _, keys, rest = (
            _only(_raw(state), known)
            for state, known in zip(
                _states(module),
                (values.params, values.keys, values.collections["batch_stats"]),
                strict=True,
            )
        )
        return outputs, Values(values.params, {"batch_stats": rest}, keys)

    def export(self, values: Values) -> Any:
        nnx.update(self.module, *self._as_states(values))
        return self.module


def _states(module: Any) -> tuple[Any, ...]:
    return tuple(nnx.state(module, nnx.Param, nnx.RngState, ...))


def _is_key(array: Any) -> bool:
    return hasattr(array, "dtype") and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def _raw(state: Any) -> Any:
    """Nested dicts of plain arrays, which any optimizer or file can hold."""
    plain = nnx.to_pure_dict(state)
    return jax.tree.map(lambda x: jax.random.key_data(x) if _is_key(x) else x, plain)


def _like(template: Any, raw: Any) -> Any:
    """The reverse of `_raw`."""
    old, structure = jax.tree.flatten(template)
    leaves = [
        jax.random.wrap_key_data(new, impl=jax.random.key_impl(was)) if _is_key(was) else new
        for was, new in zip(old, jax.tree.leaves(raw), strict=True)
    ]
    return jax.tree.unflatten(structure, leaves)


def _only(tree: Any, known: Any) -> Any:
    """Leaves out what `sow` added during the call."""
    return {k: _only(tree[k], v) for k, v in known.items()} if isinstance(known, dict) else tree
