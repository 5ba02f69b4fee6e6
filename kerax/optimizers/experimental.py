"""Keras 2's `optimizers.experimental`: the same classes."""

from kerax.optimizers import legacy
from kerax.optimizers.adam import AdamW
from kerax.optimizers.classic import Adafactor
from kerax.optimizers.legacy import *  # noqa: F403

__all__ = ["Adafactor", "AdamW"]
__all__ += legacy.__all__
