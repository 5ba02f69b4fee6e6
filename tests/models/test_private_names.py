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


def test_a_shallow_copy_of_a_stack_grows_apart():
    model = kerax.Sequential([kerax.Input((3,)), layers.Dense(1)])
    twin = copy.copy(model)
    twin.add(layers.Dense(7))
    assert [each(X).shape for each in (model, twin)] == [(4, 1), (4, 7)]
    assert len(model.layers) == 1 and model.layers[0] is twin.layers[0]


def test_a_trainable_property_written_for_keras_follows_its_model():
    class Own(layers.Dense):
        @property
        def trainable(self):
            return self._trainable

    model = kerax.Sequential([kerax.Input((3,)), Own(1)])
    assert model.layers[0].trainable and len(model.trainable_weights) == 2
    model.trainable = False
    assert not model.layers[0].trainable and not model.trainable_weights


def test_trainable_may_be_set_before_the_base_is_initialized():
    class Early(layers.Dense):
        def __init__(self, trainable):
            self.trainable = trainable
            super().__init__(1, trainable=self.trainable)

    assert [Early(flag).trainable for flag in (True, False)] == [True, False]


def test_a_model_may_have_a_layer_as_its_first_base():
    class Doubling(layers.Lambda, kerax.Model):
        pass

    np.testing.assert_array_equal(Doubling(lambda x: 2 * x).predict(X, verbose=0), 2 * X)
