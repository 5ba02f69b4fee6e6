"""Learns features on the digits 0 to 4, and reuses them for 5 to 9: frozen, then fine-tuned."""

import argparse

import numpy as np
from sklearn.datasets import load_digits

import kerax
from kerax import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=20, help="for each of the three stages")
epochs = parser.parse_args().epochs

kerax.utils.set_random_seed(0)
digits = load_digits()
order = np.random.permutation(len(digits.target))
x, y = digits.images[order, :, :, None], digits.target[order]
x_old, y_old, x_new, y_new = x[y < 5][:896], y[y < 5][:896], x[y >= 5], y[y >= 5] - 5


def train(model: kerax.Model, rate: float, x: np.ndarray, y: np.ndarray, stage: str) -> None:
    model.compile(kerax.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(x[:640], y[:640], epochs=epochs, verbose=0)
    accuracy = model.evaluate(x[640:], y[640:], verbose=0)[1]
    print(f"{stage}: {len(model.trainable_weights)} trainable weights, accuracy {accuracy:.3f}")


source = kerax.Sequential(
    [
        kerax.Input((8, 8, 1)),
        layers.Rescaling(1 / 16),
        layers.Conv2D(16, 3, activation="relu"),
        layers.BatchNormalization(momentum=0.9),
        layers.Flatten(),
        layers.Dense(32, activation="relu", name="features"),
        layers.Dense(5, activation="softmax"),
    ]
)
train(source, 3e-3, x_old, y_old, "Digits 0 to 4")

base = kerax.Model(source.input, source.get_layer("features").output)
base.trainable = False
inputs = kerax.Input((8, 8, 1))
# training=False keeps the normalization statistics as they are, even once the base is unfrozen.
model = kerax.Model(inputs, layers.Dense(5, activation="softmax")(base(inputs, training=False)))
train(model, 1e-2, x_new, y_new, "Digits 5 to 9, frozen base")

base.trainable = True
train(model, 1e-3, x_new, y_new, "Digits 5 to 9, fine-tuned")
