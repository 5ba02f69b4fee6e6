"""Optimizers: recipes for Optax transformations that give Keras's numbers."""

from kerax.optimizers import experimental, legacy, schedules
from kerax.optimizers.adam import Adam, Adamax, AdamW, Lamb, Lion, Nadam
from kerax.optimizers.base import Optimizer
from kerax.optimizers.classic import SGD, Adadelta, Adafactor, Adagrad, Ftrl, RMSprop
from kerax.optimizers.lookup import deserialize, get, serialize
from kerax.optimizers.loss_scale import LossScaleOptimizer

__all__ = [
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "Lamb",
    "Lion",
    "LossScaleOptimizer",
    "Nadam",
    "Optimizer",
    "RMSprop",
    "deserialize",
    "experimental",
    "get",
    "legacy",
    "schedules",
    "serialize",
]
