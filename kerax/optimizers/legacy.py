"""Keras 2's `optimizers.legacy`: the same classes, which all take `lr` and `decay`."""

from kerax.optimizers.adam import Adam, Adamax, Nadam
from kerax.optimizers.base import Optimizer
from kerax.optimizers.classic import SGD, Adadelta, Adagrad, Ftrl, RMSprop

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "Adamax", "Ftrl", "Nadam", "Optimizer", "RMSprop"]
