"""The Keras 2 home of the preprocessing layers. Each name is that of `kerax.layers`."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    layers = sys.modules["kerax.layers"]
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    return getattr(layers, "Layer" if name == "PreprocessingLayer" else name)


def __dir__() -> list[str]:
    return list(sys.modules["kerax.layers"].__all__)
