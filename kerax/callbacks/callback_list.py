"""Calling several callbacks as one, and knowing which of them need every batch."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Mapping
from typing import Any

from kerax.callbacks.callback import Callback
from kerax.callbacks.history import History
from kerax.callbacks.progress import ProgbarLogger
from kerax.configs import registry
from kerax.core import tensors


def _to_all(hook: str, takes_index: bool = False) -> Callable[..., None]:
    def with_index(self: "CallbackList", index: int, logs: Any = None) -> None:
        logs = {} if logs is None else logs
        for callback in self.callbacks:
            getattr(callback, hook)(index, logs)

    def without_index(self: "CallbackList", logs: Any = None) -> None:
        logs = {} if logs is None else logs
        for callback in self.callbacks:
            getattr(callback, hook)(logs)

    return with_index if takes_index else without_index


class CallbackList(Callback):
    """Passes each hook on to a list of callbacks, for use in a loop of your own."""

    def __init__(
        self,
        callbacks: Any = None,
        add_history: bool = False,
        add_progbar: bool = False,
        model: Any = None,
        **params: Any,
    ) -> None:
        self.callbacks: list[Any] = []
        self._seeing_all: dict[str, list[bool]] = {}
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
        """Adds a callback at the end."""
        if isinstance(callback, type) or not hasattr(callback, "on_epoch_end"):
            raise TypeError(
                f"callbacks must hold Callback objects, got {callback!r}. Create one from its "
                "class, or wrap a function in LambdaCallback."
            )
        self.callbacks += callback.callbacks if isinstance(callback, CallbackList) else [callback]
        self.callbacks.sort(key=lambda each: getattr(each, "_runs_last", False))
        self._seeing_all.clear()

    def set_model(self, model: Any) -> None:
        self.model = model
        for callback in self.callbacks:
            callback.set_model(model)

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params
        for callback in self.callbacks:
            callback.set_params(params)

    @property
    def _nan_stops(self) -> bool:
        return not any(getattr(each, "_handles_nan", False) for each in self.callbacks)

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

    def _close(self) -> None:
        with contextlib.ExitStack() as closing:
            for callback in self._by_key().values():
                closing.callback(callback._close)

    def _who_sees_all(self, mode: str) -> list[bool]:
        if mode not in self._seeing_all:
            self._seeing_all[mode] = [_has_own_batch_hook(each, mode) for each in self.callbacks]
        return self._seeing_all[mode]

    def _sees_every_batch(self, mode: str) -> bool:
        return any(self._who_sees_all(mode))

    def _steps_until_due(self, mode: str, batch: int) -> int:
        if self._sees_every_batch(mode):
            return 1
        ours = (each for each in self.callbacks if isinstance(each, Callback))
        return min((each._steps_until_due(mode, batch) for each in ours), default=sys.maxsize)

    def _batch_begin(self, mode: str, batch: int) -> None:
        for callback in self.callbacks:
            getattr(callback, f"on_{mode}_batch_begin")(batch, {})

    def _batch_end(self, mode: str, batch: int, logs: Mapping[str, Any]) -> None:
        logs = dict(logs) if self._sees_every_batch(mode) else logs
        for callback in self.callbacks:
            getattr(callback, f"on_{mode}_batch_end")(batch, logs)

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


def _has_own_batch_hook(callback: Any, mode: str) -> bool:
    prefixes = [f"on_{mode}_batch", "on_batch"] if mode == "train" else [f"on_{mode}_batch"]
    hooks = [f"{prefix}_{moment}" for prefix in prefixes for moment in ("begin", "end")]
    return not all(registry.is_built_in(getattr(callback, hook, None)) for hook in hooks)
