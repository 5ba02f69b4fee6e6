"""Eight rows, and one-layer models, for the tests of the checks."""

import numpy as np

import kerax
from kerax import layers

X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")
IDS, BITS = np.arange(8) % 3, np.arange(8) % 2
ONE_HOT = np.eye(3)[IDS]
SPARSE, BINARY = "sparse_categorical_crossentropy", "binary_crossentropy"


def dense(units=1, activation=None, loss="mse", optimizer="sgd", **options):
    model = kerax.Sequential([kerax.Input((3,)), layers.Dense(units, activation)])
    model.compile(optimizer, loss, **options)
    return model


def two_outputs():
    x = kerax.Input((3,))
    model = kerax.Model(x, [layers.Dense(1)(x), layers.Dense(3, "softmax")(x)])
    model.compile("sgd", ["mse", SPARSE])
    return model


def spoilt(array, value=np.nan, row=5):
    array = np.array(array, "float32")
    array.reshape(len(array), -1)[row, 0] = value
    return array


def in_pairs(x, y):
    return ((x[row : row + 2], y[row : row + 2]) for row in range(0, len(x), 2))


# Each takes the rows in order, and all but the last two at a time.
TRAININGS = {
    "arrays": lambda model, x, y: model.fit(x, y, 2, shuffle=False, verbose=0),
    "stream": lambda model, x, y: model.fit(in_pairs(x, y), verbose=0),
    "trainer": lambda model, x, y: kerax.Trainer(
        model, (x, y), batch_size=2, shuffle=False, verbose=0
    ).fit(4),
    "train_on_batch": lambda model, x, y: model.train_on_batch(x, y),
}
