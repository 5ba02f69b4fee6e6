"""Gradients with respect to variables."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from kerax.core import tensors
from kerax.core.scope import Scope, commit, nested_scope
from kerax.core.tags import Tagged
from kerax.core.variable import Variable


def value_and_grad(
    function: Callable[[], Any], variables: Any, has_aux: bool = False
) -> tuple[Any, Any]:
    """Calls `function()` and returns its result and its gradients, shaped like `variables`.

    With `has_aux` the function returns `(loss, extra)`, and so does the first result. What the
    function assigns (statistics, seeds, metrics) stays assigned.
    """
    sources, structure = tensors.flatten(variables)
    for source in sources:
        if not isinstance(source, Variable):
            raise TypeError(
                f"variables must hold Variable objects, got a {type(source).__name__}. Pass "
                "model.trainable_weights, or use jax.grad for plain arrays."
            )
    written: list[Variable] = []

    def loss_of(values: list[Any]) -> tuple[Any, Any]:
        with nested_scope(dict(zip(sources, values, strict=True))) as scope:
            result = function()
            tagged = Tagged(result)
        require_any_read(sources, scope)
        written.extend(scope.writes)
        return result[0] if has_aux else result, (tagged, list(scope.writes.values()))

    grads, (tagged, values) = jax.grad(loss_of, has_aux=True)([v.value for v in sources])
    commit(dict(zip(written, values, strict=True)))
    return tagged.unwrap(), structure.unflatten(grads)


def require_any_read(sources: Sequence[Variable], scope: Scope) -> None:
    if sources and not any(source in scope.reads for source in sources):
        raise ValueError(
            f"The loss uses none of the variables to differentiate, such as '{sources[0].path}', "
            "so every gradient would be zero. Call the model inside the function or tape, and "
            "pass that model's weights."
        )
