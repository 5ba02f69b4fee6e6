"""`GradientTape`, by replay.

JAX cannot record operations. But under a scope a step is a pure function of its starting state, so
`tape.gradient` runs the step again under `jax.grad`, swaps the sources in where the tape opened,
and leaves when it reaches the same call. The compiler merges the repeated forward pass.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp

from kerax.core import tensors
from kerax.core.gradients import note_loss, require_any_read
from kerax.core.scope import Loss, Scope, commit, current_scope, nested_scope, uncached
from kerax.core.variable import Variable
from kerax.support.context import setting

# A gradient source is a variable, or the position of an array among those that its tape watches.
_Source = Variable | int


@dataclasses.dataclass
class _Run:
    """One pass through a step. Tapes and gradient calls are known by their order within it."""

    step: Callable[[], Any]
    outer_scope: Scope | None
    swaps: dict[int, dict[_Source, Any]] = dataclasses.field(default_factory=dict)
    earlier_gradients: list[Any] = dataclasses.field(default_factory=list)
    stop_at: int | None = None
    gradients: list[Any] = dataclasses.field(default_factory=list)
    tapes: list[GradientTape] = dataclasses.field(default_factory=list)
    # What each call to `watch` returned and was given, as nested tapes rebind one name in turn.
    rebound: list[tuple[Any, Any]] = dataclasses.field(default_factory=list)

    def is_differentiating(self) -> bool:
        return any(tape._is_open for tape in self.tapes if tape._index in self.swaps)


class _Reached(BaseException):
    """Ends a replay. It is no `Exception`, so that the step's own handlers let it pass."""


_run: ContextVar[_Run | None] = ContextVar("run", default=None)


def is_replayable() -> bool:
    return _run.get() is not None


def run_replayable(step: Callable[[], Any]) -> Any:
    """Calls `step()` in a way that lets tapes inside it run it again."""
    with setting(_run, _Run(step, current_scope())), nested_scope() as scope:
        result = step()
    commit(scope.writes)
    return result


class GradientTape:
    """TensorFlow's tape, for use in `train_step` or in a `kerax.function`.

    To differentiate with respect to an array, rebind it: `x = tape.watch(x)`.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent, self._watches_all = persistent, watch_accessed_variables
        self._watched_arrays: list[Any] = []
        self._watched_variables: set[Variable] = set()
        self._index = -1
        self._is_open = self._is_spent = False

    def __enter__(self) -> GradientTape:
        run, scope = _run.get(), current_scope()
        if run is None or scope is None:
            raise RuntimeError(
                "GradientTape works only inside a step that kerax calls. Move the `with` block, "
                "tape.gradient and apply_gradients into one function and decorate it:\n\n"
                "    @kerax.function\n    def train_step(x, y):\n"
                "        with kerax.GradientTape() as tape: ..."
            )
        self._run, self._index, self._is_open = run, len(run.tapes), True
        run.tapes.append(self)
        swaps = run.swaps.get(self._index, {})
        scope.values.update({k: v for k, v in swaps.items() if isinstance(k, Variable)})
        if swaps:
            scope.reads.clear()
        self._scope_at_opening = Scope(scope.values, scope.parent)
        return self

    def __exit__(self, *details: object) -> None:
        self._is_open = False

    def watch(self, tensor: Any) -> Any:
        """Marks arrays or variables as sources. Go on with the arrays that this returns."""
        return tensors.tree_map(self._watch, tensor)

    def _watch(self, tensor: Any) -> Any:
        if isinstance(tensor, Variable):
            self._watched_variables.add(tensor)
            return tensor
        swaps = self._run.swaps.get(self._index, {})
        self._watched_arrays.append(jnp.copy(swaps.get(len(self._watched_arrays), tensor)))
        self._run.rebound.append((self._watched_arrays[-1], tensor))
        return self._watched_arrays[-1]

    def gradient(self, target: Any, sources: Any) -> Any:
        """The gradients of the sum of `target`, shaped like `sources`."""
        if self._is_spent:
            raise RuntimeError(
                "This tape has given its gradients. For several, use GradientTape(persistent=True)."
            )
        self._is_spent = not self._persistent
        run, call = self._run, len(self._run.gradients)
        if call == run.stop_at:
            raise _Reached(target)
        leaves, structure = tensors.flatten(sources)
        if variables := [leaf for leaf in leaves if isinstance(leaf, Variable)]:
            replay = self._replayed(list(variables), call)

            def loss_at(values: Mapping[Variable, jax.Array]) -> jax.Array:
                return replay([values.get(v, v.value) for v in variables])

            note_loss(Loss(variables, _total(target), loss_at))
        if call < len(run.earlier_gradients) and not run.is_differentiating():
            grads = run.earlier_gradients[call]
        else:
            grads = self._replay([self._identify(leaf) for leaf in leaves], call)
        run.gradients.append(grads)
        return structure.unflatten(grads)

    def _identify(self, source: Any) -> _Source:
        if isinstance(source, Variable):
            if self._watches_all or source in self._watched_variables:
                return source
        else:
            for position, watched in enumerate(self._watched_arrays):
                if watched is source:
                    return position
            for returned, given in self._run.rebound:
                if returned is source:
                    return self._identify(given)
        raise ValueError(
            f"The source {tensors.describe(source)} is not watched by this tape. Inside the `with` "
            "block write `x = tape.watch(x)`, and compute the target from that x."
        )

    def _replayed(self, sources: list[_Source], call: int) -> Callable[[list[Any]], Any]:
        """The target of the `call`th gradient, as a function of the values of its sources."""
        run, earlier = self._run, list(self._run.gradients)

        def target_of(values: list[Any]) -> Any:
            own = {**run.swaps.get(self._index, {}), **dict(zip(sources, values, strict=True))}
            swaps = {**run.swaps, self._index: own}
            replay = _Run(run.step, run.outer_scope, swaps, earlier, stop_at=call)
            with setting(_run, replay), Scope({}, run.outer_scope).entered() as scope:
                try:
                    run.step()
                except _Reached as reached:
                    total = _total(reached.args[0])
                    require_any_read([s for s in sources if isinstance(s, Variable)], scope)
                    return total
            raise RuntimeError(
                "The step took another path when it was run again for tape.gradient. Keep its "
                "Python control flow the same on every call."
            )

        return target_of

    def _replay(self, sources: list[_Source], call: int) -> list[Any]:
        with self._scope_at_opening.entered():
            values = [self._watched_arrays[s] if isinstance(s, int) else s.value for s in sources]
        return jax.grad(uncached(self._replayed(sources, call)))(values)


def _total(target: object) -> jax.Array:
    return jnp.asarray(sum(map(jnp.sum, jax.tree.leaves(target))))
