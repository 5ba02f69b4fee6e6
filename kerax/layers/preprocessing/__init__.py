"""Layers that turn text, categories and raw numbers into what a network takes."""

from kerax.layers.preprocessing.encoding import CategoryEncoding
from kerax.layers.preprocessing.hashing import HashedCrossing, Hashing
from kerax.layers.preprocessing.lookup import IntegerLookup, StringLookup
from kerax.layers.preprocessing.numeric import Discretization, Normalization
from kerax.layers.preprocessing.pipeline import Pipeline
from kerax.layers.preprocessing.text import TextVectorization

__all__ = [
    "CategoryEncoding",
    "Discretization",
    "HashedCrossing",
    "Hashing",
    "IntegerLookup",
    "Normalization",
    "Pipeline",
    "StringLookup",
    "TextVectorization",
]
