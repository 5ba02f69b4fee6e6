"""Recognising a module's library without importing any that the user has not."""

import importlib
import sys

from kerax.interop.adapter import Adapter

_KINDS = (
    ("flax.linen", ("Module",), "linen", "LinenAdapter"),
    ("flax.nnx", ("Module",), "nnx", "NnxAdapter"),
    ("haiku", ("Transformed", "TransformedWithState"), "haiku", "HaikuAdapter"),
    ("equinox", ("Module",), "equinox", "EquinoxAdapter"),
)


def adapter_for(module: object, **options: object) -> Adapter:
    """An option that is None was not given."""
    kind = _adapter_class(module)
    options = {name: value for name, value in options.items() if value is not None}
    for name in options.keys() - set(kind.options):
        raise ValueError(
            f"{name}={options[name]!r} does not apply to a {type(module).__name__}: mutable and "
            "rngs are for Flax linen modules, and batched is for Equinox ones. Leave it out."
        )
    return kind(module, **options)


def _adapter_class(module: object) -> type[Adapter]:
    without_state = module[0] if type(module) is tuple and len(module) == 2 else module
    for library, class_names, file, adapter in _KINDS:
        classes = (getattr(sys.modules.get(library), name, ()) for name in class_names)
        if isinstance(without_state if library == "equinox" else module, tuple(classes)):
            return getattr(importlib.import_module(f"kerax.interop.{file}"), adapter)
    hint = "For a list of layers use Sequential, and for tensors pass both inputs and outputs."
    if isinstance(module, type):
        hint = "Create an instance of it first."
    elif callable(module) and "haiku" in sys.modules:
        hint = "Pass a Haiku function through hk.transform or hk.transform_with_state first."
    raise TypeError(
        "module must be a Flax linen, Flax NNX or Equinox module or a transformed Haiku function, "
        f"got {module!r}. {hint}"
    )
