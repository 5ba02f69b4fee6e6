import jax
import numpy as np
import pytest

import kerax
from kerax import layers
from tests.layers.parity import assert_close, assert_same_as_keras, normal

IDS = np.array([[1, 4, 0], [2, 0, 0]], "int32")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "size", "shape", "data_format"),
    [("Max", 4, (2, 3, 7), "channels_first"), ("Average", (3, 2, 1), (1, 5, 6, 2, 2), None)],
)
def test_adaptive_pooling_is_that_of_keras(keras, kind, size, shape, data_format):
    name = f"Adaptive{kind}Pooling{len(shape) - 2}D"
    assert_same_as_keras(keras, lambda m: getattr(m, name)(size, data_format), normal(*shape))


def test_adaptive_pooling_takes_free_sides_and_enlarges():
    layer = layers.AdaptiveAveragePooling1D(3)
    assert layer(kerax.Input((None, 1))).shape == (None, 3, 1)
    assert jax.jit(layer)(np.array([[[2.0], [4.0]]])).ravel().tolist() == [2, 3, 4]


@pytest.mark.parametrize("options", [{}, {"tie_weights": False, "logit_soft_cap": 0.5}])
def test_a_reversible_embedding_is_that_of_keras(keras, options):
    def make(module):
        return module.ReversibleEmbedding(5, 4, mask_zero=True, **options)

    assert_same_as_keras(keras, make, normal(2, 3, 4), reverse=True)
    if options:
        assert_same_as_keras(keras, make, IDS)


def test_logits_follow_lora_and_their_dtype():
    layer = layers.ReversibleEmbedding(5, 4, reverse_dtype="float16", lora_rank=2)
    layer.build()
    layer.set_weights([normal(*weight.shape) for weight in layer.weights])
    logits = jax.jit(lambda x: layer(x, reverse=True))(np.eye(4))
    assert logits.dtype == "float16"
    assert_close(logits.T, layer.embeddings.numpy(), 2e-3)
