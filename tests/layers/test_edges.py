"""Small liberties that scripts take with layers, and that Keras allows."""

import numpy as np
import pytest

import kerax
from kerax import layers
from tests.layers.parity import assert_close, assert_same_as_keras, normal


def test_an_activation_can_be_taken_off_as_for_grad_cam():
    model = kerax.Sequential(
        [kerax.Input((2, 2)), layers.Conv1D(2, 1, activation="relu"), layers.Dense(2, "softmax")]
    )
    x = normal(1, 2, 2)
    model.predict(x, verbose=0)
    for layer in model.layers:
        layer.activation = None
    first, _, second, _ = model.get_weights()
    assert_close(model.predict(x, verbose=0), x @ first[0] @ second)


def test_an_empty_batch_has_no_activity():
    layer = layers.Identity(activity_regularizer="l2")
    layer(np.ones((0, 2)))
    assert layer.losses == [0]


def test_batch_statistics_skip_padding_wherever_the_channels_are(keras):
    mask = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 1]], bool)
    options = {"masks": [mask], "training": True}
    assert_same_as_keras(keras, lambda m: m.BatchNormalization(1), normal(3, 3, 3), **options)


def test_a_bare_symbolic_tensor_can_start_a_model_but_not_be_left_out(tmp_path):
    x, other = kerax.KerasTensor((None, 2)), kerax.KerasTensor((None, 2), name="other")
    kerax.Model(x, 2 * x).save(tmp_path / "model.keras")
    assert kerax.models.load_model(tmp_path / "model.keras")(np.ones((1, 2))).tolist() == [[2, 2]]
    with pytest.raises(ValueError, match="depend on the Input 'other'"):
        kerax.Model(x, x + other)


def test_two_batch_sizes_must_agree():
    with pytest.raises(ValueError, match="batch_size=4"):
        kerax.Input(batch_size=4, batch_shape=(2, 3))


def test_a_mask_outlives_remat():
    embedding, pool = layers.Embedding(3, 2, mask_zero=True), layers.GlobalAveragePooling1D()
    pooled = kerax.function(lambda ids: pool(kerax.remat(embedding)(ids)))(np.array([[1, 0]]))
    assert_close(pooled[0], embedding.get_weights()[0][1])
