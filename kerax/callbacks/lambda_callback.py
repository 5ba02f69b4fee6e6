"""A callback made of functions."""

from collections.abc import Callable
from typing import Any

from kerax.callbacks.callback import Callback
from kerax.support import errors

_Hook = Callable[..., Any] | None


class LambdaCallback(Callback):
    """Takes a function for any hook of `Callback`, with that hook's arguments except `self`.

    By position they are `on_epoch_begin`, `on_epoch_end`, `on_train_begin`, `on_train_end`,
    `on_train_batch_begin` and `on_train_batch_end`.
    """

    def __init__(
        self,
        on_epoch_begin: _Hook = None,
        on_epoch_end: _Hook = None,
        on_train_begin: _Hook = None,
        on_train_end: _Hook = None,
        on_train_batch_begin: _Hook = None,
        on_train_batch_end: _Hook = None,
        **kwargs: _Hook,
    ) -> None:
        kwargs |= {
            "on_epoch_begin": on_epoch_begin,
            "on_epoch_end": on_epoch_end,
            "on_train_begin": on_train_begin,
            "on_train_end": on_train_end,
            "on_train_batch_begin": on_train_batch_begin,
            "on_train_batch_end": on_train_batch_end,
        }
        for name, function in kwargs.items():
            errors.one_of("hook", name, [n for n in vars(Callback) if n.startswith("on_")])
            if callable(function):
                setattr(self, name, function)
            elif function is not None:
                raise TypeError(f"{name} must be a function, got {function!r}.")
