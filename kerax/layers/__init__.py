"""Layers, under their Keras names."""

from kerax.core.serialization import deserialize, serialize
from kerax.layers.dense import Dense
from kerax.layers.embedding import Embedding
from kerax.layers.input_layer import Input, InputLayer
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer

__all__ = [
    "Dense",
    "Embedding",
    "Input",
    "InputLayer",
    "InputSpec",
    "Layer",
    "deserialize",
    "serialize",
]
