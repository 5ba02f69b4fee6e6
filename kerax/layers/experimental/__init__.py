"""Where Keras 2 kept layers before they became stable."""

from kerax.layers.experimental import preprocessing

__all__ = ["preprocessing"]
