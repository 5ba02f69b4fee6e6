"""The benchmark's models and data, written once for any library with Keras's names."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np

# `run.py` hands its options to each peer's process in these.
POLICY = os.environ.get("BENCHMARK_POLICY", "float32")
LONGER = int(os.environ.get("BENCHMARK_LONGER", "1"))


@dataclasses.dataclass(frozen=True)
class Workload:
    layers: Callable[[Any], list[Any]]
    shape: tuple[int, ...]
    classes: int
    batch_size: int
    steps: int
    vocabulary: int | None = None
    optimizer: str = "adam"

    def data(self, scale: float = 1) -> tuple[np.ndarray, np.ndarray]:
        generator, rows = np.random.default_rng(0), int(self.steps * scale) * self.batch_size
        if self.vocabulary:
            x = generator.integers(self.vocabulary, size=(rows, *self.shape), dtype="int32")
        else:
            x = generator.standard_normal((rows, *self.shape), dtype="float32")
        return x, generator.integers(self.classes, size=rows, dtype="int32")

    def model(self, keras: Any) -> Any:
        keras.mixed_precision.set_global_policy(POLICY)
        first = keras.Input(self.shape, dtype="int32" if self.vocabulary else "float32")
        layers = self.layers(keras)
        return keras.Sequential([first, *layers, keras.layers.Dense(self.classes, dtype="float32")])


def tabular(keras: Any) -> list[Any]:
    return [keras.layers.Dense(64, activation="relu") for _ in range(2)]


def mlp(keras: Any) -> list[Any]:
    return [keras.layers.Dense(128, activation="relu"), keras.layers.Dropout(0.2)]


def convnet(keras: Any) -> list[Any]:
    layers = keras.layers
    return [
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.5),
    ]


def lstm(keras: Any) -> list[Any]:
    return [keras.layers.Embedding(10_000, 64), keras.layers.LSTM(64)]


def transformer(
    keras: Any, words: int = 10_000, length: int = 64, widths: tuple[int, ...] = (64, 128, 128)
) -> list[Any]:
    """`widths` has that of the tokens, then that of each block's hidden layer."""
    layers, (width, *hidden) = keras.layers, widths
    x = inputs = keras.Input((length, width))
    for units in hidden:
        attended = layers.MultiHeadAttention(num_heads=4, key_dim=width // 4)(x, x)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(attended))
        mixed = layers.Dense(width)(layers.Dense(units, activation="relu")(x))
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(mixed))
    return [layers.Embedding(words, width), keras.Model(inputs, x), layers.GlobalAveragePooling1D()]


WORKLOADS = {
    "tabular": Workload(tabular, (30,), classes=2, batch_size=32, steps=1000),
    "mlp": Workload(mlp, (784,), classes=10, batch_size=32, steps=1000),
    "convnet": Workload(convnet, (28, 28, 1), classes=10, batch_size=128, steps=10),
    "lstm": Workload(lstm, (128,), classes=2, batch_size=32, steps=40, vocabulary=10_000),
    "transformer": Workload(
        transformer, (64,), classes=2, batch_size=32, steps=30, vocabulary=10_000
    ),
}
