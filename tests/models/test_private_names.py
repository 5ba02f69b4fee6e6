"""Every underscored name but `_kerax` belongs to a subclass."""

import copy

import numpy as np
import pytest
from flax import linen

import kerax
from kerax import layers

X = np.arange(12, dtype="float32").reshape(4, 3) / 12
NAMES = "_graph _wrapped _fit _callbacks _nodes _trainable _stack _forward _compilation _layers"


def underscored(thing):
    return [name for name in dir(thing) if name.startswith("_") and not name.endswith("__")]


def functional():
    inputs = kerax.Input((3,))
    return kerax.Model(inputs, layers.Dense(1)(inputs))


@pytest.mark.parametrize(
    "make",
    [functional, lambda: kerax.Sequential([layers.Dense(1)]), lambda: kerax.Model(linen.Dense(1))],
)
def test_a_trained_model_has_one_private_name(make):
    model = make()
    model.compile("sgd", "mse")
    model.fit(X, X[:, :1], validation_split=0.5, verbose=0)
    assert underscored(model) == underscored(kerax.Layer()) == ["_kerax"]


class Holder:
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        for name in NAMES.split():
            setattr(self, name, layers.Dense(3))

    def call(self, inputs):
        for name in NAMES.split():
            inputs = getattr(self, name)(inputs)
        return inputs


class Block(Holder, kerax.Layer):
    pass


class Net(Holder, kerax.Model):
    pass


@pytest.mark.parametrize("make", [Net, lambda: kerax.Sequential([Block()])])
def test_sublayers_under_such_names_train_and_are_saved(make, tmp_path):
    model = make()
    model.compile("sgd", "mse")
    model(X)
    before = model.get_weights()
    model.fit(X, X, verbose=0)
    assert len(before) == 2 * len(NAMES.split())
    assert not any(map(np.array_equal, before, model.get_weights()))
    model.save(tmp_path / "model.keras")
    loaded = kerax.models.load_model(tmp_path / "model.keras", {"Net": Net, "Block": Block})
    np.testing.assert_array_equal(loaded(X), model(X))


def test_a_wrapped_module_is_saved_beside_a_sublayer_of_its_files_name(tmp_path):
    def make():
        model = kerax.Model(linen.Dense(1))
        model._wrapped = layers.Dense(2)
        return model, np.hstack([model(X), model._wrapped(X)])

    (model, expected), (other, _) = make(), make()
    model.save_weights(tmp_path / "model.weights.h5")
    other.load_weights(tmp_path / "model.weights.h5")
    np.testing.assert_array_equal(np.hstack([other(X), other._wrapped(X)]), expected)


def test_a_shallow_copy_is_compiled_apart():
    model = functional()
    model.compile("sgd", "mse")
    twin = copy.copy(model)
    twin.compile("sgd", "mae")
    errors = np.asarray(model(X)) - 3
    losses = [each.evaluate(X, np.full(4, 3.0), verbose=0) for each in (model, twin)]
    np.testing.assert_allclose(losses, [np.mean(errors**2), np.mean(abs(errors))], rtol=1e-5)
