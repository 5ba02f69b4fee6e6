"""Recognising a module's library without importing any that the user has not."""

import sys
from typing import Any

from kerax.interop.adapter import Adapter


def _is_instance(module: Any, library: str, class_name: str) -> bool:
    return library in sys.modules and isinstance(module, getattr(sys.modules[library], class_name))


def adapter_for(module: Any) -> Adapter:
    if _is_instance(module, "flax.linen", "Module"):
        from kerax.interop.linen import LinenAdapter

        return LinenAdapter(module)
    if _is_instance(module, "flax.nnx", "Module"):
        from kerax.interop.nnx import NnxAdapter

        return NnxAdapter(module)
    hint = (
        "Create an instance of it first."
        if isinstance(module, type)
        else ("For a list of layers use Sequential, and for tensors pass both inputs and outputs.")
    )
    raise TypeError(f"module must be a Flax linen or NNX module, got {module!r}. {hint}")
