"""Transformed Haiku functions."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import haiku as hk
import jax

from kerax.core import placement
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
    mode_of,
)
from kerax.support.types import T

_Transformed: TypeAlias = hk.Transformed | hk.TransformedWithState


class HaikuAdapter(Adapter[_Transformed]):
    statistics = "state"

    def __init__(self, module: _Transformed) -> None:
        super().__init__(module)
        self._has_state = isinstance(module, hk.TransformedWithState)
        self._takes_key = "rng" in inspect.signature(module.apply).parameters

    def _call(self, function: Callable[..., T], args: Args, kwargs: Kwargs, training: bool) -> T:
        """Calls `function` with the arguments that the function before its transform would get."""
        parameters = list(inspect.signature(self.module.init).parameters.values())[1:]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return call_spread(function, args, kwargs, mode_of(training))

    def _apply(
        self, values: Values, key: jax.Array, args: Args, kwargs: Kwargs, mode: bool
    ) -> tuple[object, Values]:
        leading = [values.params, *values.collections.values(), *[key] * self._takes_key]
        with hk.intercept_methods(_note_ids):
            outputs = self._call(
                lambda *a, **k: self.module.apply(*leading, *a, **k), args, kwargs, mode
            )
        if self._has_state:
            return outputs[0], values._replace(collections={"state": outputs[1]})
        return outputs, values

    def init(self, key: jax.Array, use: Use[object]) -> Values:
        def initialize(key: jax.Array) -> Values:
            made: list[Values] = []

            def call(args: Args, kwargs: Kwargs, mode: bool) -> object:
                if not made:
                    # Haiku's BatchNorm creates its averages only in training mode.
                    new = self._call(
                        lambda *a, **k: self.module.init(key, *a, **k), args, kwargs, True
                    )
                    state = {"state": new[1]} if self._has_state else {}
                    made.append(Values(new[0] if state else new, state))
                return self._apply(made[0], key, args, kwargs, mode)[0]

            use(Live(self.module, True, call))
            if not made:
                raise ValueError("The objective must call the model it is given: model(batch).")
            return made[0]

        return placement.initialized(initialize, key)

    def apply(
        self, values: Values, next_key: NextKey, use: Use[T], training: bool
    ) -> tuple[T, Values]:
        def call(args: Args, kwargs: Kwargs, mode: bool) -> object:
            nonlocal values
            outputs, values = self._apply(values, next_key(), args, kwargs, mode)
            return outputs

        outputs = use(Live(self.module, training, call))
        return outputs, values


def _note_ids(
    method: Callable[..., Any], args: Args, kwargs: Kwargs, context: hk.MethodContext
) -> object:
    outputs = method(*args, **kwargs)
    module: Any = context.module
    if issubclass(type(module), hk.Embed) and context.method_name == "__call__" and args:
        return ids.noted(outputs, args[0], f"Embed '{module.module_name}'", module.vocab_size)
    return outputs
