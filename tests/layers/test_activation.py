import numpy as np
import pytest

from kerax import layers
from kerax.core import tags
from tests.layers.parity import assert_close, assert_same_as_keras, normal

X = normal(2, 4, 3)
MASK = np.arange(4) < np.array([[4], [2]])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Activation", {"activation": "tanh"}),
        ("ReLU", {}),
        ("ReLU", {"max_value": 1.0, "negative_slope": 0.2, "threshold": 0.3}),
        ("LeakyReLU", {}),
        ("PReLU", {}),
        ("PReLU", {"shared_axes": 1}),
        ("ELU", {"alpha": 0.5}),
    ],
)
def test_same_as_keras(keras, name, options):
    assert_same_as_keras(keras, lambda lib: getattr(lib, name)(**options), X, masks=[MASK])


@pytest.mark.parametrize(("axis", "mask"), [(-1, None), ([1, 2], None), (-1, X > 0)])
def test_softmax_is_the_same_as_keras(keras, axis, mask):
    assert_same_as_keras(keras, lambda lib: lib.Softmax(axis), X, masks=[mask])


def test_softmax_over_time_skips_padding():
    outputs = layers.Softmax(axis=1)(np.zeros((2, 4, 1)), mask=MASK)
    assert outputs[..., 0].tolist() == [[0.25] * 4, [0.5, 0.5, 0, 0]]


def test_thresholded_relu():
    assert_close(layers.ThresholdedReLU(0.5)(X), X * (X > 0.5))


def test_leaky_relu_takes_its_old_argument():
    assert layers.LeakyReLU(alpha=0.1).negative_slope == 0.1


@pytest.mark.parametrize(
    ("make", "tag"),
    [
        (lambda: layers.Softmax(), "softmax_of"),
        (lambda: layers.Activation("softmax"), "softmax_of"),
        (lambda: layers.Activation("sigmoid"), "sigmoid_of"),
    ],
)
def test_probabilities_keep_their_logits(make, tag):
    assert_close(tags.get_tag(layers.Identity()(make()(X)), tag), X)
