"""The callbacks of one call, as the loop sees them: who needs every batch, and when."""

import contextlib
import functools
import sys
from collections.abc import Mapping, Sequence

from kerax.callbacks.callback import Callback
from kerax.callbacks.callback_list import CallbackList
from kerax.callbacks.history import History
from kerax.configs import registry
from kerax.core.scope import current_scope
from kerax.support import errors
from kerax.support.types import Nest


class Audience(CallbackList):
    @property
    def history(self) -> History:
        return next(each for each in self.callbacks if isinstance(each, History))

    @property
    def nan_stops(self) -> bool:
        return not any(getattr(each, "_handles_nan", False) for each in self.callbacks)

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for callback in self._by_key().values():
                closing.callback(callback._close)

    @functools.cached_property
    def _seeing_all(self) -> dict[str, bool]:
        return {}

    def sees_every_batch(self, mode: str) -> bool:
        if mode not in self._seeing_all:
            self._seeing_all[mode] = any(_has_own_batch_hook(x, mode) for x in self.callbacks)
        return self._seeing_all[mode]

    def steps_until_due(self, mode: str, batch: int) -> int:
        if self.sees_every_batch(mode):
            return 1
        ours = (each for each in self.callbacks if isinstance(each, Callback))
        return min((each._steps_until_due(mode, batch) for each in ours), default=sys.maxsize)

    def batch_begin(self, mode: str, batch: int) -> None:
        for callback in self.callbacks:
            getattr(callback, f"on_{mode}_batch_begin")(batch, {})

    def batch_end(self, mode: str, batch: int, logs: Mapping[str, object]) -> None:
        logs = dict(logs) if self.sees_every_batch(mode) else logs
        for callback in self.callbacks:
            getattr(callback, f"on_{mode}_batch_end")(batch, logs)


def audience_for(
    model: object,
    callbacks: Nest[Callback | None],
    verbose: int | str,
    steps: int | None,
    epochs: int | None = None,
    shows_progress: bool = True,
    validation_sets: Sequence[str] = (),
) -> Audience:
    """Only training has `epochs`, and with them a `History`."""
    if current_scope():
        raise RuntimeError(
            "fit, evaluate and predict cannot run inside a compiled step. To get outputs "
            "there, call the model: model(x)."
        )
    if verbose in ("auto", True, False, None):
        verbose = int(bool(verbose))
    verbose = errors.whole_number("verbose", verbose, 0)
    params: dict[str, object] = {"verbose": verbose, "epochs": 1 if epochs is None else epochs}
    params |= {"steps": steps} | ({"validation_sets": validation_sets} if validation_sets else {})
    return Audience(callbacks, epochs is not None, shows_progress and verbose > 0, model, **params)


def _has_own_batch_hook(callback: Callback, mode: str) -> bool:
    prefixes = [f"on_{mode}_batch", "on_batch"] if mode == "train" else [f"on_{mode}_batch"]
    hooks = [f"{prefix}_{moment}" for prefix in prefixes for moment in ("begin", "end")]
    return not all(registry.is_built_in(getattr(callback, hook, None)) for hook in hooks)
