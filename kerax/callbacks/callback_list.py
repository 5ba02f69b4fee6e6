"""Calling several callbacks as one."""

import itertools
from collections.abc import Callable
from typing import Any

from kerax.callbacks.callback import Callback, Logs
from kerax.callbacks.history import History
from kerax.callbacks.progress import ProgbarLogger
from kerax.core import tensors
from kerax.support.types import Nest


def _to_all(hook: str, takes_index: bool = False) -> Callable[..., None]:
    def with_index(self: "CallbackList", index: int, logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        for callback in self.callbacks:
            getattr(callback, hook)(index, logs)

    def without_index(self: "CallbackList", logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        for callback in self.callbacks:
            getattr(callback, hook)(logs)

    with_index.__doc__ = f"Calls each callback's `{hook}` with the `index` and `logs`."
    without_index.__doc__ = f"Calls each callback's `{hook}` with the `logs`."
    return with_index if takes_index else without_index


class CallbackList(Callback):
    """Passes each hook on to a list of `callbacks`, for use in a loop of your own.

    `add_history` and `add_progbar` add those two. Each callback is given `model` and `params`.
    """

    def __init__(
        self,
        callbacks: Nest[Callback | None] = None,
        add_history: bool = False,
        add_progbar: bool = False,
        model: object = None,
        **params: object,
    ) -> None:
        self.callbacks: list[Callback] = []
        for callback in tensors.leaves(callbacks):
            self.append(callback)
        for wanted, kind in ((add_progbar, ProgbarLogger), (add_history, History)):
            if wanted and not any(isinstance(callback, kind) for callback in self.callbacks):
                self.append(kind())
        if model is not None:
            self.set_model(model)
        if params:
            self.set_params(params)

    def append(self, callback: Callback) -> None:
        """Adds a `callback` at the end."""
        if isinstance(callback, type) or not hasattr(callback, "on_epoch_end"):
            raise TypeError(
                f"callbacks must hold Callback objects, got {callback!r}. Create one from its "
                "class, or wrap a function in LambdaCallback."
            )
        self.callbacks += callback.callbacks if isinstance(callback, CallbackList) else [callback]

    def set_model(self, model: object) -> None:
        self.model = model
        for callback in self.callbacks:
            callback.set_model(model)

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params
        for callback in self.callbacks:
            callback.set_params(params)

    def _by_key(self) -> dict[str, Callback]:
        """Keyed by class and rank within it, so that a resumed run may add or drop others."""
        keyed: dict[str, Callback] = {}
        for callback in self.callbacks:
            if isinstance(callback, Callback):
                keys = (f"{type(callback).__name__}/{rank}" for rank in itertools.count())
                keyed[next(key for key in keys if key not in keyed)] = callback
        return keyed

    def get_state(self) -> dict[str, Any]:
        return {key: state for key, each in self._by_key().items() if (state := each.get_state())}

    def set_state(self, state: dict[str, Any]) -> None:
        for key, callback in self._by_key().items():
            if key in state:
                callback.set_state(state[key])

    on_train_begin, on_train_end = _to_all("on_train_begin"), _to_all("on_train_end")
    on_test_begin, on_test_end = _to_all("on_test_begin"), _to_all("on_test_end")
    on_predict_begin, on_predict_end = _to_all("on_predict_begin"), _to_all("on_predict_end")
    on_epoch_begin, on_epoch_end = _to_all("on_epoch_begin", True), _to_all("on_epoch_end", True)
    on_batch_begin = on_train_batch_begin = _to_all("on_train_batch_begin", True)
    on_batch_end = on_train_batch_end = _to_all("on_train_batch_end", True)
    on_test_batch_begin = _to_all("on_test_batch_begin", True)
    on_test_batch_end = _to_all("on_test_batch_end", True)
    on_predict_batch_begin = _to_all("on_predict_batch_begin", True)
    on_predict_batch_end = _to_all("on_predict_batch_end", True)
