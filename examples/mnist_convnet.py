"""A Sequential convnet for MNIST."""

import argparse

import numpy as np

import kerax
from kerax import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="an .npz file with x_train, y_train, x_test and y_test")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--rows", type=int, help="use only the first rows of each split")
args = parser.parse_args()

with np.load(args.data) as data:
    x_train, x_test = (data[name][: args.rows, ..., None] / 255 for name in ("x_train", "x_test"))
    y_train, y_test = (data[name][: args.rows] for name in ("y_train", "y_test"))

kerax.utils.set_random_seed(0)
model = kerax.Sequential(
    [
        kerax.Input((28, 28, 1)),
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(10, activation="softmax"),
    ]
)
model.summary()

batch_size = 128
rate = kerax.optimizers.schedules.CosineDecay(4e-3, args.epochs * len(x_train) // batch_size)
model.compile(kerax.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(x_train, y_train, batch_size, args.epochs, validation_split=0.05)
_, accuracy = model.evaluate(x_test, y_test, batch_size)
print(f"Test accuracy: {accuracy:.4f}")
