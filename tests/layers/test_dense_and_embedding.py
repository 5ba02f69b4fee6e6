import numpy as np
import pytest

from kerax import layers
from tests.layers.parity import assert_same_as_keras, normal


@pytest.mark.parametrize("options", [{}, {"activation": "softmax"}, {"use_bias": False}])
def test_dense(keras, options):
    mask = normal(2, 3) > 0
    assert_same_as_keras(keras, lambda k: k.Dense(5, **options), normal(2, 3, 4), masks=[mask])


@pytest.mark.parametrize("mask_zero", [False, True])
def test_embedding(keras, mask_zero):
    ids = np.array([[1, 4, 0], [2, 2, 3]], "int32")
    assert_same_as_keras(keras, lambda k: k.Embedding(5, 3, mask_zero=mask_zero), ids)


@pytest.mark.parametrize("bad", [-1, 5])
def test_embedding_names_an_id_outside_its_table(bad):
    with pytest.raises(ValueError, match=f"id {bad},.*input_dim=5"):
        layers.Embedding(5, 3)(np.array([[1, bad]]))


def test_activity_regularizer(keras):
    ours, theirs = (
        k.Dense(2, kernel_initializer="ones", activity_regularizer="l2")
        for k in (layers, keras.layers)
    )
    for layer in (ours, ours, theirs):
        layer(normal(4, 3))
    np.testing.assert_allclose(ours.losses, theirs.losses, rtol=1e-5)
