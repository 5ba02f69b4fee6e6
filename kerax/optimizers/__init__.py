"""Optimizers: recipes for Optax transformations that give Keras's numbers."""

from kerax.optimizers import experimental, legacy, schedules
from kerax.optimizers.adam import Adam, Adamax, AdamW, Lamb, Lion, Nadam, ScheduleFreeAdamW
from kerax.optimizers.base import Optimizer
from kerax.optimizers.classic import SGD, Adadelta, Adafactor, Adagrad, Ftrl, RMSprop
from kerax.optimizers.lookup import deserialize, get, serialize
from kerax.optimizers.loss_scale import LossScaleOptimizer
from kerax.optimizers.multi import MultiOptimizer, OptimizerMap
from kerax.optimizers.muon import Muon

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
    "MultiOptimizer",
    "Muon",
    "Nadam",
    "Optimizer",
    "OptimizerMap",
    "RMSprop",
    "ScheduleFreeAdamW",
    "deserialize",
    "experimental",
    "get",
    "legacy",
    "schedules",
    "serialize",
]
