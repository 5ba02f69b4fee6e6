"""Other libraries' modules behind one `init` and `apply`, and layers as NNX modules."""

from typing import Any

__all__ = ["to_nnx"]


def to_nnx(layer: Any) -> Any:
    """A built layer or model as a Flax NNX module, which holds copies of its weights.

    `train()` and `eval()` set the mode, and `copy_back()` gives the weights back to the layer.
    """
    from kerax.interop.nnx_layer import NnxLayer

    return NnxLayer(layer)
