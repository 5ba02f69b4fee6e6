"""`Checkpoint`: what a Trainer hands back when it pauses."""

import functools
from typing import Any

from kerax.core.scope import nested_scope
from kerax.core.variable import copies_of
from kerax.models import Model
from kerax.models.train_state import ModelState


class Checkpoint:
    """A run after `step` steps and `elapsed` seconds, with the `logs` and `state` it had then."""

    def __init__(self, model: Model, step: int, logs: dict[str, Any], elapsed: float) -> None:
        self.step, self.logs, self.elapsed = step, logs, elapsed
        self._model, self._optimizer = model, model.optimizer
        variables = model.weights + (model.optimizer.variables if model.optimizer else [])
        # One dispatch, where `model.state` would copy array by array and outlast a small step.
        self._values = copies_of(variables)

    @functools.cached_property
    def state(self) -> ModelState:
        """`model.state` as it was at this step."""
        if self._model.optimizer is not self._optimizer:
            raise RuntimeError(
                f"The model has had a new optimizer since step {self.step}. Read a checkpoint's "
                "state before compiling again."
            )
        with nested_scope(self._values):
            return self._model.state

    def __repr__(self) -> str:
        return f"Checkpoint(step={self.step}, logs={self.logs}, elapsed={self.elapsed:.3f})"
