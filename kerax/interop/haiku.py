"""Transformed Haiku functions."""

import inspect
from collections.abc import Callable
from typing import Any

import haiku as hk

from kerax.core import placement
from kerax.interop import ids
from kerax.interop.adapter import Adapter, Live, NextKey, Use, Values, call_spread, mode_of


class HaikuAdapter(Adapter):
    statistics = "state"

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._has_state = isinstance(module, hk.TransformedWithState)
        self._takes_key = "rng" in inspect.signature(module.apply).parameters

    def _call(self, function: Callable[..., Any], args: Any, kwargs: Any, training: bool) -> Any:
        """Calls `function` with the arguments that the function before its transform would get."""
        parameters = list(inspect.signature(self.module.init).parameters.values())[1:]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return call_spread(function, args, kwargs, mode_of(training))

    def _apply(self, values: Values, key: Any, *arguments: Any) -> tuple[Any, Values]:
        leading = [values.params, *values.collections.values(), *[key] * self._takes_key]
        with hk.intercept_methods(_note_ids):
            outputs = self._call(lambda *a, **k: self.module.apply(*leading, *a, **k), *arguments)
        if self._has_state:
            return outputs[0], values._replace(collections={"state": outputs[1]})
        return outputs, values

    def init(self, key: Any, use: Use) -> Values:
        def initialize(key: Any) -> Values:
            made: list[Values] = []

            def call(args: Any, kwargs: Any, mode: bool) -> Any:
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
        self, values: Values, next_key: NextKey, use: Use, training: bool
    ) -> tuple[Any, Values]:
        def call(args: Any, kwargs: Any, mode: bool) -> Any:
            nonlocal values
            outputs, values = self._apply(values, next_key(), args, kwargs, mode)
            return outputs

        outputs = use(Live(self.module, training, call))
        return outputs, values


def _note_ids(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    outputs = method(*args, **kwargs)
    module: Any = context.module
    if issubclass(type(module), hk.Embed) and context.method_name == "__call__" and args:
        return ids.noted(outputs, args[0], f"Embed '{module.module_name}'", module.vocab_size)
    return outputs
