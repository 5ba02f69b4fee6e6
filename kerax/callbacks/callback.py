"""`Callback`: hooks into `fit`, `evaluate` and `predict`."""

import sys
from typing import Any

Logs = dict[str, Any] | None


class Callback:
    """Override any hook. `self.model` is the model, and `self.params` describes the run.

    A callback that overrides a batch hook is called for every batch, which turns fusion off.
    """

    model: Any = None
    params: Any = None
    # True if the callback ends a run whose loss is NaN, which `fit` then leaves to it.
    _handles_nan = False
    # The attributes that make up a built-in callback's state.
    _remembered: tuple[str, ...] = ()

    def set_model(self, model: Any) -> None:
        """Called with the model before the run."""
        self.model = model

    def set_params(self, params: dict[str, Any]) -> None:
        """Called with `epochs`, `steps` and `verbose` before the run."""
        self.params = params

    def get_state(self) -> dict[str, Any]:
        """What a checkpoint keeps of this callback: numbers, text, arrays, lists and dicts."""
        return {name.lstrip("_"): getattr(self, name) for name in self._remembered}

    def set_state(self, state: dict[str, Any]) -> None:
        """Called after `on_train_begin` of a resumed run, with what `get_state` returned."""
        for name in self._remembered:
            setattr(self, name, state[name.lstrip("_")])

    def _close(self) -> None:
        """Called when training ends, by an exception too."""

    def _steps_until_due(self, mode: str, batch: int) -> int:
        """How many steps may be fused, from `batch` on, before a built-in callback must be called.

        Its batch hooks are called once for each dispatch, with logs that are read only on use.
        """
        return sys.maxsize

    def on_train_begin(self, logs: Logs = None) -> None:
        """Called at the start of `fit`."""

    def on_train_end(self, logs: Logs = None) -> None:
        """Called at the end of `fit`, with the last epoch's logs."""

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        """Called before each epoch, counted from 0."""

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        """Called after each epoch and its validation. What it adds to `logs` reaches History."""

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Called before each training step."""
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Called after each training step, with the epoch's figures so far."""
        self.on_batch_end(batch, logs)

    def on_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Another name for `on_train_batch_begin`."""

    def on_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Another name for `on_train_batch_end`."""

    def on_test_begin(self, logs: Logs = None) -> None:
        """Called at the start of `evaluate` and of each validation."""

    def on_test_end(self, logs: Logs = None) -> None:
        """Called at the end of `evaluate` and of each validation."""

    def on_test_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Called before each evaluation step."""

    def on_test_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Called after each evaluation step, with the figures so far."""

    def on_predict_begin(self, logs: Logs = None) -> None:
        """Called at the start of `predict`."""

    def on_predict_end(self, logs: Logs = None) -> None:
        """Called at the end of `predict`."""

    def on_predict_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Called before each prediction step."""

    def on_predict_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Called after each prediction step, with its result in `logs["outputs"]`."""
