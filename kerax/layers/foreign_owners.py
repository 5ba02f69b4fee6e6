"""Refusing a layer that another library's module holds, where nothing would ever train it."""

import sys
from collections.abc import Iterator, Sequence
from types import FrameType

from kerax.configs import foreign
from kerax.configs.serialization import Configurable
from kerax.core.scope import current_scope
from kerax.layers import calling
from kerax.layers.record import LayerLike
from kerax.support import tracking


def refuse_if_hidden(layer: LayerLike) -> None:
    """Under a JAX transformation, looks among the callers for a module that holds `layer`."""
    enclosing = calling.frame.get()
    if not (enclosing.is_foreign if enclosing else current_scope() is None):
        return
    for module in _modules_on_stack(sys._getframe(1)):
        is_held = any(each is layer for each in _layers_in(module))
        if is_held and layer.trainable and (layer.weights or not layer.built):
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


def _layers_in(module: object) -> Sequence[object]:
    return tracking.held_by(module, Configurable) if hasattr(module, "__dict__") else []
