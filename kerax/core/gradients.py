"""Gradients with respect to variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

from kerax.core import tensors
from kerax.core.scope import Loss, Scope, commit, current_scope, nested_scope, uncached
from kerax.core.tags import Tagged
from kerax.core.variable import Variable
from kerax.support import errors


def note_loss(loss: Loss) -> None:
    for source in loss.sources:
        source._was_differentiated = True
    if scope := current_scope():
        scope.differentiated.append(loss)


def latest_loss_of(weights: Iterable[Variable]) -> Loss | None:
    scope, wanted = current_scope(), set(weights)
    while scope:
        for loss in reversed(scope.differentiated):
            if wanted.issubset(loss.sources):
                return loss
        scope = scope.parent
    return None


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
    reached: list[bool] = []

    def loss_of(values: list[Any]) -> tuple[Any, Any]:
        values = _noting_gradients(values, reached)
        with nested_scope(dict(zip(sources, values, strict=True))) as scope:
            result = function()
            tagged = Tagged(result)
        require_any_read(sources, scope)
        written.extend(scope.writes)
        return result[0] if has_aux else result, (tagged, list(scope.writes.values()))

    outer = current_scope()
    before = Scope(outer.values, outer.parent) if outer else None

    def loss_at(values: Mapping[Variable, jax.Array]) -> jax.Array:
        with Scope(values, before).entered():
            return function()[0] if has_aux else function()

    gradient_of = jax.grad(uncached(loss_of), has_aux=True)
    grads, (tagged, values) = gradient_of([v.value for v in sources])
    if sources and not any(reached):
        errors.warn(
            "No gradient leads from the loss to any weight, so training changes nothing. argmax, "
            "round, comparisons and casts to integers have none: keep them for metrics."
        )
    commit(dict(zip(written, values, strict=True)))
    result = tagged.unwrap()
    note_loss(Loss(sources, result[0] if has_aux else result, loss_at))
    return result, structure.unflatten(grads)


def _noting_gradients(values: list[Any], reached: list[bool]) -> list[Any]:
    """The same values. The backward pass notes for each whether any gradient can reach it."""

    def forward(primals: list[Any]) -> Any:
        return [primal.value for primal in primals], None

    def backward(_: None, gradients: list[Any]) -> Any:
        reached.extend(not isinstance(gradient, SymbolicZero) for gradient in gradients)
        return (gradients,)

    identity = jax.custom_vjp(lambda values: values)
    identity.defvjp(forward, backward, symbolic_zeros=True)
    return identity(values)


def require_any_read(sources: Sequence[Variable], scope: Scope) -> None:
    if sources and not any(source in scope.reads for source in sources):
        raise ValueError(
            f"The loss uses none of the variables to differentiate, such as '{sources[0].path}', "
            "so every gradient would be zero. Call the model inside the function or tape, and "
            "pass that model's weights."
        )
