"""Layers, under their Keras names."""

from kerax.core.serialization import deserialize, serialize
from kerax.layers.dense import Dense
from kerax.layers.embedding import Embedding
from kerax.layers.input_layer import Input, InputLayer
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer
from kerax.layers.recurrent.cells import GRUCell, LSTMCell, SimpleRNNCell, StackedRNNCells
from kerax.layers.recurrent.rnn import RNN
from kerax.layers.recurrent.standard import GRU, LSTM, SimpleRNN
from kerax.layers.recurrent.wrappers import Bidirectional, TimeDistributed

__all__ = [
    "Bidirectional",
    "TimeDistributed",
    "GRU",
    "LSTM",
    "SimpleRNN",
    "RNN",
    "GRUCell",
    "LSTMCell",
    "SimpleRNNCell",
    "StackedRNNCells",
    "Dense",
    "Embedding",
    "Input",
    "InputLayer",
    "InputSpec",
    "Layer",
    "deserialize",
    "serialize",
]
