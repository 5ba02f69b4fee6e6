"""The interface through which a foreign module becomes a layer."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

# Each argument that can carry the mode, with the value that means training.
MODE_ARGUMENTS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
    "inference": False,
}


class Values(NamedTuple):
    """A module's arrays: what is trained, its statistics by collection, and its own random keys."""

    params: Any
    collections: dict[str, Any]
    keys: Any = None


class Adapter:
    """A module as two pure functions. `inputs` is what the layer was called with."""

    # False where the module is created with its weights.
    needs_inputs = True

    def __init__(self, module: Any) -> None:
        self.module = module

    def init(self, key: Any, inputs: Any) -> Values:
        raise NotImplementedError

    def apply(
        self, values: Values, next_key: Callable[[], Any], inputs: Any, training: bool
    ) -> tuple[Any, Values]:
        """The outputs and the new values. A leaf that did not change must be the same object."""
        raise NotImplementedError

    def export(self, values: Values) -> Any:
        """The module holding `values`, for the kinds that are created with their weights."""
        raise NotImplementedError


def call_arguments(
    call: Callable[..., Any], inputs: Any, training: bool
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Adds the mode to `inputs`, with a tuple spread over arguments and a dict over keywords.

    A call that takes one argument gets the tuple or dict whole.
    """
    signature = inspect.signature(call)
    mode = {n: on == training for n, on in MODE_ARGUMENTS.items() if n in signature.parameters}
    spread: tuple[tuple[Any, ...], dict[str, Any]] = (inputs,), mode
    if isinstance(inputs, dict):
        spread = (), {**inputs, **mode}
    elif type(inputs) in (list, tuple):
        spread = tuple(inputs), mode
    try:
        signature.bind_partial(*spread[0], **spread[1])
    except TypeError:
        return (inputs,), mode
    return spread
