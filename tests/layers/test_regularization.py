import numpy as np
import pytest

from kerax import layers
from kerax.core.function import function
from tests.layers.parity import assert_close, assert_same_as_keras, normal

X = normal(200, 10, 25)
NOISY = ["Dropout", "SpatialDropout1D", "AlphaDropout", "GaussianNoise", "GaussianDropout"]


@pytest.mark.parametrize("name", NOISY)
def test_noise_has_the_moments_that_it_has_in_keras(keras, name):
    ours, theirs = (getattr(lib, name)(0.3, seed=1) for lib in (layers, keras.layers))
    assert_close(ours(X), X, 0)
    got, want = (np.asarray(layer(X + 1, training=True)) for layer in (ours, theirs))
    assert_close([got.mean(), got.std()], [want.mean(), want.std()], 0.03)
    assert layers.deserialize(layers.serialize(ours)).get_config() == ours.get_config()


@pytest.mark.parametrize("rate", [0, 0.001, 0.25, 0.9, 1])
def test_dropout_drops_its_rate_and_rescales_the_rest(rate):
    outputs = np.asarray(layers.Dropout(rate)(X, training=True))
    kept = outputs != 0
    assert abs(kept.mean() - (1 - rate)) <= 4 * (rate * (1 - rate) / X.size) ** 0.5
    assert_close(outputs[kept] * (1 - rate), X[kept])


def test_a_seed_repeats_a_sequence_of_different_masks_compiled_or_not():
    eager, other = layers.Dropout(0.5, seed=3), layers.Dropout(0.5, seed=3)
    compiled = function(lambda x: other(x, training=True))
    first, second = (eager(X, training=True) for _ in range(2))
    assert abs(np.mean((first == 0) == (second == 0)) - 0.5) < 0.01
    assert_close([compiled(X), compiled(X)], [first, second], 0)


@pytest.mark.parametrize(
    ("make", "shape", "shared"),
    [
        (lambda: layers.Dropout(0.5, noise_shape=(None, 1, None)), (8, 3, 6), (1,)),
        (lambda: layers.SpatialDropout1D(0.5), (8, 3, 6), (1,)),
        (lambda: layers.SpatialDropout2D(0.5, "channels_first"), (8, 6, 2, 3), (2, 3)),
        (lambda: layers.SpatialDropout3D(0.5), (8, 2, 2, 2, 6), (1, 2, 3)),
    ],
)
def test_masks_are_shared_along_the_right_axes(make, shape, shared):
    outputs = np.asarray(make()(np.ones(shape), training=True))
    per_channel = outputs.mean(shared)
    assert set(per_channel.flat) == {0, 2}
    assert per_channel.std(0).any() and per_channel.std(1).any()


@pytest.mark.parametrize("base", [layers.Dropout, layers.AlphaDropout])
def test_a_subclass_can_drop_during_inference(base):
    class MonteCarlo(base):
        def call(self, inputs):
            return super().call(inputs, training=True)

    layer = MonteCarlo(0.5)
    assert layer(layers.Input((10, 25))).shape == (None, 10, 25)
    assert not np.allclose(layer(X), layer(X))


def test_activity_regularization_is_the_same_as_keras(keras):
    def make(lib):
        return lib.ActivityRegularization(l1=0.1, l2=0.2)

    ours, theirs = assert_same_as_keras(keras, make, normal(3, 4)), make(keras.layers)
    for layer in (ours, theirs):
        layer(normal(3, 4))
    assert_close(ours.losses, theirs.losses)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.Dropout(20), "rate must be a number between 0 and 1, got 20"),
        (lambda: layers.Dropout(0.5, noise_shape=(None, 3, 1)), "noise_shape=.* does not fit"),
        (lambda: layers.GaussianDropout(1), "rate below 1"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()(X, training=True)


@pytest.mark.parametrize(
    ("name", "arguments"), [("Dense", [2]), ("LSTM", [2]), ("MultiHeadAttention", [2, 3])]
)
def test_an_activity_regularizer_survives_the_config(name, arguments):
    layer = getattr(layers, name)(*arguments, activity_regularizer="l1")
    config = layers.deserialize(layers.serialize(layer)).get_config()
    assert config["activity_regularizer"]["class_name"] == "L1"
