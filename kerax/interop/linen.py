"""Flax linen modules."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
from flax import linen
from flax.core import unfreeze

from kerax.core import checks
from kerax.interop.adapter import MODE_ARGUMENTS, Adapter, Values, call_arguments


class LinenAdapter(Adapter):
    def _in_mode(self, training: bool) -> linen.Module:
        """The module with its own fields set, for those that keep the mode there."""
        fields = {field.name for field in dataclasses.fields(self.module)}
        fields -= set(call_arguments(self.module.__call__, None, training)[1])
        mode = {name: on == training for name, on in MODE_ARGUMENTS.items() if name in fields}
        return self.module.clone(**mode) if mode else self.module

    def init(self, key: Any, inputs: Any) -> Values:
        def initialize(training: bool, key: Any, inputs: Any) -> Any:
            args, kwargs = call_arguments(self.module.__call__, inputs, training)
            return unfreeze(self._in_mode(training).init(key, *args, **kwargs))

        # A head that only training uses needs weights too, but training may move statistics.
        modes = [functools.partial(initialize, training) for training in (False, True)]
        counts = [len(jax.tree.leaves(jax.eval_shape(mode, key, inputs))) for mode in modes]
        variables = jax.jit(modes[counts[1] > counts[0]])(key, inputs)
        params = variables.pop("params", {})
        return Values(params, {name: c for name, c in variables.items() if not _is_sown(c)})

    def apply(
        self, values: Values, next_key: Callable[[], Any], inputs: Any, training: bool
    ) -> tuple[Any, Values]:
        args, kwargs = call_arguments(self.module.__call__, inputs, training)
        with linen.intercept_methods(_check_ids):
            outputs, changed = self._in_mode(training).apply(
                {"params": values.params, **values.collections},
                *args,
                # Every stream that is not given falls back on "params", with keys of its own.
                rngs={"params": next_key()},
                mutable=list(values.collections) if training else [],
                **kwargs,
            )
        return outputs, values._replace(collections={**values.collections, **unfreeze(changed)})


def _is_sown(collection: Any) -> bool:
    """`sow` appends to tuples, which would grow with every step."""
    nodes = jax.tree.leaves(collection, is_leaf=lambda node: type(node) is tuple)
    return all(type(node) is tuple for node in nodes)


def _check_ids(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    module = context.module
    if isinstance(module, linen.Embed) and context.method_name == "__call__" and args:
        checks.require(
            (args[0] >= 0) & (args[0] < module.num_embeddings),
            args[0],
            f"Embed '{'/'.join(module.path)}' got the id {{value}}, which is out of range for "
            f"num_embeddings={module.num_embeddings}. Set that to the largest id plus one.",
        )
    return method(*args, **kwargs)
