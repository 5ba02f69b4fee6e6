"""Equinox modules."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import equinox as eqx
import jax

from kerax.core import tensors, tracing
from kerax.interop import ids
from kerax.interop.adapter import (
    Adapter,
    Args,
    Kwargs,
    Live,
    NextKey,
    Use,
    Values,
    call_as_written,
    call_spread,
    is_key,
    mode_of,
)
from kerax.support import errors
from kerax.support.types import T

_Result: TypeAlias = tuple[object, eqx.nn.State | None]


class EquinoxAdapter(Adapter[eqx.Module]):
    """Arrays are kept in flat dicts by path, since a TrainState needs a dict of parameters."""

    needs_inputs = False
    statistics = "state"
    options = ("batched",)

    def __init__(
        self, module: eqx.Module | tuple[eqx.Module, eqx.nn.State], batched: bool | None = None
    ) -> None:
        pair = (module, _first_state(module)) if isinstance(module, eqx.Module) else module
        module, self._state = pair
        super().__init__(eqx.nn.delete_init_state(module))
        self._batched = errors.one_of("batched", batched, (None, True, False))
        self._has_state = bool(jax.tree.leaves(self._state))
        norms = _layers_of(module, eqx.nn.BatchNorm)
        self._axis_name = jax.tree.leaves([*(norm.axis_name for norm in norms), "batch"])[0]

    def init(self, key: jax.Array, use: Use[object]) -> Values:
        leaves = tensors.named_leaves(self.module)
        arrays = {path: x for path, x in leaves if eqx.is_array(x) and not is_key(x)}
        params = {path: x for path, x in arrays.items() if eqx.is_inexact_array(x)}
        buffers = {path: x for path, x in arrays.items() if path not in params}
        return Values(params, {"state": self._state, "buffers": buffers})

    def export(self, values: Values) -> eqx.Module:
        arrays = values.params | values.collections["buffers"]
        leaves = [arrays.get(path, leaf) for path, leaf in tensors.named_leaves(self.module)]
        return jax.tree.unflatten(jax.tree.structure(self.module), leaves)

    def apply(
        self, values: Values, next_key: NextKey, use: Use[T], training: bool
    ) -> tuple[T, Values]:
        module = eqx.nn.inference_mode(self.export(values), not training)
        for embedding in _layers_of(module, eqx.nn.Embedding):
            ids.watch(embedding)
        state, own_trace = values.collections["state"], tracing.trace_state()

        def call(args: Args, kwargs: Kwargs, mode: bool) -> object:
            nonlocal state
            in_mode = module if mode == training else eqx.nn.inference_mode(module, not mode)
            if tracing.trace_state() != own_trace:
                # Under the objective's own vmap or grad, the module is meant as it is written.
                return call_as_written(in_mode.__call__, args, kwargs, mode_of(mode))
            key = kwargs.pop("key", None)
            if key is None and "key" in inspect.signature(module.__call__).parameters:
                key = next_key()
            outputs, state = self._on_batch(in_mode, state, key, (args, kwargs), mode)
            return outputs

        outputs = use(Live(module, training, call))
        return outputs, values._replace(collections=values.collections | {"state": state})

    def _on_batch(
        self,
        module: Any,
        state: eqx.nn.State,
        key: Any,
        inputs: tuple[Args, Kwargs],
        training: bool,
    ) -> tuple[object, eqx.nn.State]:
        takes_state = inspect.signature(module.__call__).parameters.get("state")
        is_required = takes_state is not None and takes_state.default is takes_state.empty
        if self._has_state and takes_state is None:
            raise TypeError(
                f"{type(module).__name__} has stateful layers, so its __call__ must take an "
                "argument named state, and return (outputs, state)."
            )

        def once(inputs: tuple[Args, Kwargs], key: object) -> _Result:
            (args, kwargs), offers = inputs, mode_of(training) | {"key": key}
            if not (self._has_state or is_required):
                return call_spread(module.__call__, args, kwargs, offers), None
            # A State can be used only once.
            offers["state"] = jax.tree.map(lambda x: x, state)
            *outputs, new_state = call_spread(module.__call__, args, kwargs, offers)
            return outputs[0] if len(outputs) == 1 else tuple(outputs), new_state

        def on_each() -> _Result:
            arrays, rest = eqx.partition(inputs, lambda x: eqx.is_array(x) and x.ndim > 0)
            keys = (
                None if key is None else jax.random.split(key, jax.tree.leaves(arrays)[0].shape[0])
            )
            return jax.vmap(
                lambda arrays, key: once(eqx.combine(arrays, rest), key),
                out_axes=(0, None),
                axis_name=self._axis_name,
            )(arrays, keys)

        whole: Callable[[], _Result] = functools.partial(once, inputs, key)
        ways = [on_each, whole] if self._batched is None else [whole if self._batched else on_each]
        failures = []
        for way in ways:
            try:
                outputs, new_state = way()
                return outputs, state if new_state is None else new_state
            except Exception as failure:
                failures.append(failure)
        if len(failures) > 1:
            failures[0].add_note(f"That was on one example. On the whole batch: {failures[1]!r}")
        raise failures[0]


def _layers_of(module: eqx.Module, kind: type[T]) -> list[T]:
    nodes = jax.tree.leaves(module, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in nodes if isinstance(node, kind)]


def _first_state(module: eqx.Module) -> eqx.nn.State:
    try:
        return eqx.nn.State(module)
    except ValueError:
        raise ValueError(
            f"This {type(module).__name__} comes from eqx.nn.make_with_state, which has taken its "
            "state out. Pass both as one pair: kerax.Model((module, state))."
        ) from None
