"""Refusing a layer that another library's module holds, where nothing would ever train it."""

import sys
from collections.abc import Iterator
from types import FrameType

from kerax.configs import foreign
from kerax.core.scope import current_scope
from kerax.layers import calling
from kerax.layers.weighted import _Weighted
from kerax.support import tracking


def refuse_if_hidden(layer: _Weighted) -> None:
    """Under a JAX transformation, looks among the callers for a module that holds `layer`."""
    enclosing = calling.frame.get()
    if not (enclosing.is_foreign if enclosing else current_scope() is None):
        return
    for module in _modules_on_stack(sys._getframe(1)):
        is_held = any(each is layer for each in _layers_in(module))
        if is_held and layer.trainable and (layer.weights or not getattr(layer, "built", True)):
            raise ValueError(
                f"The {type(module).__name__} module holds the kerax layer '{layer.name}', whose "
                "weights it cannot see, so they would never train. In NNX hold "
                "kerax.to_nnx(layer), or else set layer.trainable = False."
            )


def _modules_on_stack(frame: FrameType | None) -> Iterator[object]:
    while frame:
        if not str(frame.f_globals.get("__name__")).startswith(("jax.", "kerax.")):
            yield from filter(foreign.is_module, list(frame.f_locals.values()))
        frame = frame.f_back


def _layers_in(module: object) -> list[_Weighted]:
    return tracking.held_by(module, _Weighted) if hasattr(module, "__dict__") else []
