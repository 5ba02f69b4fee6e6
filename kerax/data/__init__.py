"""Every kind of input, as one stream of batches that can report and restore its position."""

from kerax.data.dataset import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Dataset
from kerax.data.elements import TensorSpec
from kerax.data.tfds import load
from kerax.data.workers import AUTOTUNE

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "TensorSpec",
    "load",
]
