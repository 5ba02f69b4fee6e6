import warnings

import numpy as np
import pytest

from kerax import layers
from kerax.core import tags
from kerax.core.function import function
from kerax.core.variable import Variable
from tests.layers.parity import assert_close, assert_same_as_keras, normal

X = normal(2, 4, 3)
MASK = np.arange(4) < np.array([[4], [2]])


def test_masking_and_identity_are_the_same_as_keras(keras):
    assert_same_as_keras(keras, lambda lib: lib.Masking(-1.0), np.where(MASK[..., None], X, -1))
    assert_same_as_keras(keras, lambda lib: lib.Identity(), X, masks=[MASK])


@pytest.mark.parametrize(
    ("equation", "output_shape", "bias_axes"),
    [
        ("abc,cd->abd", (4, 5), None),
        ("abc,cde->abde", (4, 2, 5), "de"),
        ("abc,bcd->abd", (4, 5), "b"),
        ("abc,bcd->ad", 5, "d"),
        ("...c,cd->...d", 5, "d"),
        ("ab...,bd->ad...", 5, "d"),
    ],
)
def test_einsum_dense_is_the_same_as_keras(keras, equation, output_shape, bias_axes):
    assert_same_as_keras(
        keras, lambda lib: lib.EinsumDense(equation, output_shape, "tanh", bias_axes), X
    )


def test_einsum_dense_starts_at_the_scale_that_it_has_in_keras(keras):
    pair = [lib.EinsumDense("abc,cde->abde", (None, 8, 16)) for lib in (layers, keras.layers)]
    for layer in pair:
        layer.build((2, 3, 32))
    assert_close(*(np.abs(layer.get_weights()[0]).max() for layer in pair), 2e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("abc->ab", 4), "equation must have the form"),
        (("ab,bc->ac", 4), "does not fit an input"),
        (("abc,cd->abd", (5, 2)), "does not fit an input"),
        (("abc,cd->abd", (4, 2), None, "c"), "bias_axes must be letters of 'abd'"),
    ],
)
def test_einsum_dense_names_mistakes(arguments, message):
    with pytest.raises(ValueError, match=message):
        layers.EinsumDense(*arguments)(X)


def test_lambda_passes_arguments_mode_and_mask():
    def scale(x, factor, training, mask):
        return x * mask[..., None] * (factor if training else 1)

    layer = layers.Lambda(scale, mask=lambda x, mask: ~mask, arguments={"factor": 3})
    outputs = layer(X, mask=MASK, training=True)
    assert_close(outputs, X * MASK[..., None] * 3)
    assert_close(tags.get_tag(outputs, "mask"), ~MASK)
    assert_close(layer(X, mask=MASK), X * MASK[..., None])


@pytest.mark.parametrize("declared", [None, (4,), lambda shape: shape[:2]])
def test_lambda_finds_or_is_told_its_output_shape(declared):
    layer = layers.Lambda(lambda x: x.sum(-1), output_shape=declared)
    assert layer(layers.Input((4, 3))).shape == (None, 4)
    assert layer.compute_output_shape((2, 4, 3)) == (2, 4)


def test_lambda_warns_of_weights_that_it_would_leave_untrained():
    gain, dense = Variable(2.0, name="gain"), layers.Dense(1, name="hidden")
    with pytest.warns(UserWarning, match="gain"):
        layers.Lambda(lambda x: x * gain)(layers.Input((3,)))
    with pytest.warns(UserWarning, match="hidden/kernel"):
        layers.Lambda(lambda x: dense(x))(X)
    tracked = layers.Lambda(lambda x, gain: x * gain, arguments={"gain": gain})
    with warnings.catch_warnings(action="error"):
        assert_close(tracked(X), X * 2)
    assert tracked.trainable_weights == [gain]


def test_state_assigned_inside_a_lambda_is_kept():
    dropout = layers.Dropout(0.5)
    step = function(layers.Lambda(lambda x: dropout(x, training=True)).__call__)
    assert not np.allclose(step(X), step(X))
