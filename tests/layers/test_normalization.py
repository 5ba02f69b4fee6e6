import numpy as np
import pytest

from kerax import layers
from tests.layers.parity import assert_close, assert_same_as_keras, normal

X = normal(3, 4, 6)
MASK = np.arange(4) < np.array([[4], [2], [3]])
TRAINING = {"training": True}


@pytest.mark.parametrize(
    ("name", "options", "call"),
    [
        ("BatchNormalization", {}, {}),
        ("BatchNormalization", {"momentum": 0.5}, TRAINING),
        ("BatchNormalization", {"axis": 1, "center": False, "scale": False}, TRAINING),
        ("BatchNormalization", {"momentum": 0.5}, {"masks": [MASK], **TRAINING}),
        ("BatchNormalization", {"trainable": False}, TRAINING),
        ("LayerNormalization", {}, {"masks": [MASK]}),
        ("LayerNormalization", {"axis": [1, 2], "epsilon": 0.1}, {}),
        ("LayerNormalization", {"axis": 1, "center": False}, {}),
        ("GroupNormalization", {"groups": 2}, {}),
        ("GroupNormalization", {"groups": -1, "axis": 1, "scale": False}, {}),
        ("GroupNormalization", {"groups": 3}, {"masks": [MASK]}),
        ("RMSNormalization", {}, {"masks": [MASK]}),
        ("RMSNormalization", {"axis": [1, 2]}, {}),
        ("UnitNormalization", {"axis": [1, 2]}, {"masks": [MASK]}),
    ],
)
def test_same_as_keras(keras, name, options, call):
    assert_same_as_keras(keras, lambda lib: getattr(lib, name)(**options), X, **call)


@pytest.mark.parametrize("training", [False, True])
def test_spectral_normalization_is_the_same_as_keras(keras, training):
    def make(lib):
        return lib.SpectralNormalization(lib.Dense(5), power_iterations=30)

    layer = assert_same_as_keras(keras, make, X, training=training)
    largest = np.linalg.norm(layer.layer.kernel.numpy(), 2)
    assert (abs(largest - 1) < 1e-3) == training


def test_variance_survives_a_large_mean():
    layer = layers.BatchNormalization(momentum=0)
    layer(X + 1000, training=True)
    assert_close(layer.moving_variance.numpy(), X.var((0, 1)), 1e-3)


def test_statistics_stay_in_float32_under_mixed_precision():
    layer = layers.BatchNormalization(momentum=0, dtype="mixed_float16")
    outputs = layer(X * 1000, training=True)
    assert (outputs.dtype, layer.moving_variance.dtype) == ("float16", "float32")
    assert_close(layer.moving_variance.numpy(), X.var((0, 1)) * 1e6, 1e-2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.BatchNormalization(renorm=True), "renorm=True"),
        (lambda: layers.BatchNormalization(axis=3), "axis=3 does not fit"),
        (lambda: layers.LayerNormalization(axis=[2, -1]), "each axis once"),
        (lambda: layers.LayerNormalization(rms_scaling=True), "Use RMSNormalization"),
        (lambda: layers.GroupNormalization(4), "groups=4 does not divide the 6 channels"),
        (lambda: layers.SpectralNormalization(layers.Flatten()), "Flatten has neither"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()(layers.Input((4, 6)))
