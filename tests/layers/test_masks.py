"""Layers that work along time hand their mask on."""

import jax
import numpy as np
import pytest

import kerax
from kerax import layers, ops

TOKENS = np.array([[3, 1, 4, 0, 0], [2, 0, 0, 0, 0]])
OVER_TIME = {
    "lstm": lambda: layers.LSTM(2, return_sequences=True),
    "backwards": lambda: layers.GRU(2, return_sequences=True, go_backwards=True),
    "cell": lambda: layers.RNN(layers.SimpleRNNCell(2), return_sequences=True),
    "both ways": lambda: layers.Bidirectional(layers.GRU(2, return_sequences=True)),
    "both ways, backwards": lambda: layers.Bidirectional(
        layers.GRU(2, return_sequences=True, go_backwards=True)
    ),
    "each step": lambda: layers.TimeDistributed(layers.Dense(2, bias_initializer="ones")),
}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def embedded(tokens=TOKENS):
    return layers.Embedding(7, 3, "normal", mask_zero=True)(tokens)


@pytest.mark.parametrize("name", OVER_TIME)
def test_padding_changes_nothing_behind_it(name):
    model = kerax.Sequential([layers.Embedding(7, 3, mask_zero=True), OVER_TIME[name]()])
    model.add(layers.GRU(2))
    np.testing.assert_allclose(model(TOKENS[:1]), model(TOKENS[:1, :3]), atol=1e-6)


def test_a_taggers_loss_is_a_mean_over_real_steps():
    stack = [layers.Embedding(7, 3, mask_zero=True), OVER_TIME["lstm"](), OVER_TIME["each step"]()]
    model = kerax.Sequential(stack)
    model.compile("sgd", "mae", metrics=["mae"])
    y = np.where(TOKENS > 0, 0.0, 50.0)[..., None] * np.ones(2)
    expected = np.abs(model(TOKENS))[TOKENS > 0].mean()
    assert model.evaluate(TOKENS, y, verbose=0) == pytest.approx([expected] * 2, abs=1e-5)


def test_only_the_sequences_carry_it():
    both = layers.Bidirectional(layers.LSTM(2, return_sequences=True, return_state=True), None)
    has_mask = [hasattr(output, "_keras_mask") for output in both(embedded())]
    assert has_mask == [True, True, False, False, False, False]
    assert not hasattr(layers.LSTM(2)(embedded()), "_keras_mask")


def test_words_in_sentences_in_documents_are_masked_at_both_levels():
    words = layers.TimeDistributed(layers.Embedding(7, 3, mask_zero=True))
    model = kerax.Sequential([words, layers.TimeDistributed(layers.GRU(2)), layers.GRU(2)])
    padded = np.array([[[3, 1, 0], [2, 0, 0], [0, 0, 0]]])
    np.testing.assert_allclose(model(padded), model(padded[:, :2, :2]), atol=1e-6)


@pytest.mark.parametrize("name", ["lstm", "both ways", "each step"])
def test_a_mask_of_another_length_is_refused(name):
    with pytest.raises(ValueError, match=r"mask of shape \(2, 6\)"):
        OVER_TIME[name]()(np.ones((2, 5, 3)), mask=np.ones((2, 6), bool))


def test_keras_mask_is_read_set_and_deleted_on_arrays_and_tracers():
    def unmasked(tokens):
        vectors = table(tokens)
        mask = vectors._keras_mask
        del vectors._keras_mask
        assert not hasattr(vectors, "_keras_mask")
        vectors._keras_mask = ~mask
        return layers.Identity()(vectors)._keras_mask

    table = layers.Embedding(7, 3, mask_zero=True)
    for run in (unmasked, jax.jit(unmasked)):
        np.testing.assert_array_equal(run(TOKENS), TOKENS == 0)


def test_a_symbolic_keras_mask_is_part_of_the_model(tmp_path):
    tokens = kerax.Input((5,), dtype="int32")
    assert tokens._keras_mask is None
    model = kerax.Model(tokens, ops.sum(embedded(tokens)._keras_mask, axis=1))
    model.save(tmp_path / "model.keras")
    assert kerax.models.load_model(tmp_path / "model.keras")(TOKENS).tolist() == [3, 1]


def test_batch_statistics_inside_time_distributed_skip_padding():
    norm, x = layers.BatchNormalization(momentum=0.0), TOKENS[..., None] * 1.0
    inner = kerax.Sequential([layers.Identity(), norm])
    layers.TimeDistributed(inner)(layers.Masking()(x), training=True)
    assert norm.moving_mean.numpy() == pytest.approx(2.5)


def test_time_distributed_keeps_a_softmax_known():
    model = kerax.Sequential([layers.TimeDistributed(layers.Activation("softmax"))])
    model.compile("sgd", "binary_crossentropy", metrics=["accuracy"])
    assert model.evaluate(np.eye(3)[None], np.eye(3)[None, ::-1], verbose=0)[1] == pytest.approx(
        1 / 3
    )


def test_a_mask_outlives_the_aux_of_jax_grad():
    layer = layers.Embedding(7, 3, mask_zero=True)
    layer.build(None)

    def loss(weights):
        outputs, _ = layer.stateless_call(weights, [], TOKENS)
        return outputs.sum(), outputs

    _, outputs = jax.grad(loss, has_aux=True)([layer.embeddings.value])
    np.testing.assert_array_equal(outputs._keras_mask, TOKENS > 0)


def test_compute_mask_takes_symbolic_masks():
    tokens = kerax.Input((5,), dtype="int32")
    mask = OVER_TIME["backwards"]().compute_mask(None, ops.not_equal(tokens, 0))
    np.testing.assert_array_equal(kerax.Model(tokens, mask)(TOKENS), TOKENS[:, ::-1] > 0)
