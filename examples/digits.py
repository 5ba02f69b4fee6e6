"""Trains a classifier on scikit-learn's handwritten digits, and prints its F1 and accuracy."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import kerax
from kerax import layers

kerax.utils.set_random_seed(0)
x, y = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x / 16, y, stratify=y, random_state=0)

model = kerax.Sequential(
    [
        kerax.Input((64,)),
        layers.Dense(256, activation="relu"),
        layers.Dropout(0.2),
        layers.Dense(10, activation="softmax"),
    ]
)
model.compile(
    kerax.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy", "f1"]
)
model.fit(x_train, y_train, epochs=15, validation_split=0.1)
print(model.evaluate(x_test, y_test, report=True, verbose=0))
