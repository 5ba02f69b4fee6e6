"""A Haiku network with batch normalization and dropout, on scikit-learn's digits."""

import argparse

import haiku as hk
import jax
import optax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import kerax

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=20)
args = parser.parse_args()


@hk.transform_with_state
def network(pixels: jax.Array, is_training: bool) -> jax.Array:
    hidden = hk.Linear(128)(pixels)
    hidden = jax.nn.relu(hk.BatchNorm(True, True, decay_rate=0.9)(hidden, is_training))
    if is_training:
        hidden = hk.dropout(hk.next_rng_key(), 0.2, hidden)
    return hk.Linear(10)(hidden)


x, y = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(x / 16, y, random_state=0)

kerax.utils.set_random_seed(0)
model = kerax.Model(network)
loss = kerax.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(optax.adam(3e-3), loss, metrics=["accuracy"])
model.fit(x_train, y_train, epochs=args.epochs, validation_split=0.1)
print(model.evaluate(x_test, y_test, report=True))
