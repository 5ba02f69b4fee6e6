"""`Callback`: hooks into `fit`, `evaluate` and `predict`."""

import sys
from typing import Any

Logs = dict[str, Any] | None


class Callback:
    """Override any hook. `self.model` is the model, and `self.params` describes the run.

    A callback that overrides a batch hook is called for every batch, which turns fusion off.

    >>> class Report(kerax.callbacks.Callback):
    ...     def on_epoch_end(self, epoch, logs=None):
    ...         print(epoch, sorted(logs))
    >>> model = kerax.Sequential([kerax.layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> history = model.fit(np.eye(2), np.ones(2), callbacks=[Report()], verbose=0)
    0 ['loss']
    """

    model: Any = None
    params: Any = None
    # True if the callback ends a run whose loss is NaN, which `fit` then leaves to it.
    _handles_nan = False
    # The attributes that make up a built-in callback's state.
    _remembered: tuple[str, ...] = ()

    def set_model(self, model: Any) -> None:
        """Called with the `model` before the run."""
        self.model = model

    def set_params(self, params: dict[str, Any]) -> None:
        """Called before the run, with "epochs", "steps" and "verbose" in `params`.

        Where validation sets have names, "validation_sets" lists them.
        """
        self.params = params

    def get_state(self) -> dict[str, Any]:
        """What a checkpoint keeps of this callback: numbers, text, arrays, lists and dicts."""
        return {name.lstrip("_"): getattr(self, name) for name in self._remembered}

    def set_state(self, state: dict[str, Any]) -> None:
        """Called after `on_train_begin` of a resumed run, with the `state` from `get_state`."""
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
        """Called at the start of `fit`, with empty `logs`."""

    def on_train_end(self, logs: Logs = None) -> None:
        """Called at the end of `fit`, with the last epoch's `logs`."""

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        """Called before each `epoch`, counted from 0, with empty `logs`."""

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        """Called after each `epoch` and its validation. What it adds to `logs` reaches History."""

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Called before training on each `batch`, counted from 0, with empty `logs`."""
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Called after training on each `batch`, with the epoch's figures so far in `logs`."""
        self.on_batch_end(batch, logs)

    def on_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Another name for `on_train_batch_begin`, with its `batch` and `logs`."""

    def on_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Another name for `on_train_batch_end`, with its `batch` and `logs`."""

    def on_test_begin(self, logs: Logs = None) -> None:
        """Called at the start of `evaluate` and of each validation, with empty `logs`."""

    def on_test_end(self, logs: Logs = None) -> None:
        """Called at the end of `evaluate` and of each validation, with its figures in `logs`."""

    def on_test_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Called before each `batch` of an evaluation, with empty `logs`."""

    def on_test_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Called after each `batch` of an evaluation, with the figures so far in `logs`."""

    def on_predict_begin(self, logs: Logs = None) -> None:
        """Called at the start of `predict`, with empty `logs`."""

    def on_predict_end(self, logs: Logs = None) -> None:
        """Called at the end of `predict`, with empty `logs`."""

    def on_predict_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Called before each `batch` of `predict`, with empty `logs`."""

    def on_predict_batch_end(self, batch: int, logs: Logs = None) -> None:
        """Called after each `batch` of `predict`, with its result in `logs["outputs"]`."""
