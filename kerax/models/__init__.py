"""Models, under their Keras names."""

from kerax.layers import Input
from kerax.models.model import Model
from kerax.models.sequential import Sequential

__all__ = [
    "Input",
    "Model",
    "Sequential",
]
