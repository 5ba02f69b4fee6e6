"""Small models that are written once for both libraries, and comparisons of models."""

from pathlib import Path

import jax
import numpy as np

import kerax

FIXTURES = Path(__file__).parent / "fixtures"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def mlp(lib=kerax, units=4, **options):
    layers = [lib.layers.Dense(units, "tanh", name="hidden"), lib.layers.Dense(1, name="head")]
    return lib.Sequential([lib.Input((3,)), *layers], **options)


def convolutional(lib):
    layers = lib.layers
    stack = [
        lib.Input((6, 6, 1)),
        layers.Normalization(),
        layers.Conv2D(2, 3, activation="relu", kernel_regularizer="l2"),
        layers.BatchNormalization(),
        layers.PReLU(),
        layers.SpatialDropout2D(0.5),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(2, dtype="bfloat16"),
    ]
    return lib.Sequential(stack), normal(4, 6, 6, 1)


def nested_and_shared(lib):
    layers, ops = lib.layers, lib.ops
    inner_input = lib.Input((3,))
    inner = lib.Model(inner_input, layers.Dropout(0.5)(layers.Dense(3)(inner_input)))
    stack = lib.Sequential([layers.BatchNormalization(), layers.Dense(3)])
    shared = layers.Dense(3, "tanh")
    left, right = lib.Input((3,), name="left"), lib.Input((3,), name="right")
    first = inner(shared(left))
    x = ops.concatenate([first, -inner(stack(shared(right)))], axis=1)
    x = 1 - ops.relu(x[:, 1:5] * 2 + ops.mean(x, axis=1, keepdims=True)) / np.ones(4, "float32")
    x = ops.where(x > 0, ops.clip(x, 0, 1), ops.cast(ops.reshape(x, (-1, 4)), "float32"))
    model = lib.Model({"left": left, "right": right}, [layers.Dense(1)(x), first])
    return model, {"left": normal(4, 3), "right": normal(4, 3, seed=1)}


def recurrent(lib):
    layers = lib.layers
    tokens = lib.Input((5,), dtype="int32")
    x = layers.Embedding(7, 3, mask_zero=True)(tokens)
    _, *states = layers.LSTM(2, return_state=True)(x)
    both = layers.Bidirectional(layers.GRU(2))(x)
    # Unmasked, because Keras 3.16 drops the mask of a call with an initial state, and we do not.
    again = layers.RNN(layers.LSTMCell(2))(layers.Embedding(7, 3)(tokens), initial_state=states)
    ids = np.random.default_rng(0).integers(1, 7, (4, 5)) * np.tri(4, 5, 1, "int32")
    return lib.Model(tokens, layers.Concatenate()([both, again])), ids


def attention(lib):
    sequence = lib.Input((3, 4))
    x = lib.layers.MultiHeadAttention(2, 2)(sequence, sequence, use_causal_mask=True)
    x = lib.layers.GroupQueryAttention(2, 2, 1)(x, lib.ops.einsum("abc,abd->acd", x, x))
    x = lib.layers.TimeDistributed(lib.layers.Dense(2))(lib.layers.LayerNormalization()(x))
    return lib.Model(sequence, x), normal(4, 3, 4)


STANDARD = [convolutional, nested_and_shared, recurrent, attention]


def randomized(model):
    rng = np.random.default_rng(0)
    model.set_weights([rng.uniform(0.1, 0.6, w.shape).astype(w.dtype) for w in model.get_weights()])
    return model


def assert_close(got, expected, tolerance=1e-5):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a, "float32"), np.asarray(b, "float32")
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def assert_same_weights(model, other):
    assert_close(model.get_weights(), other.get_weights(), 0)


def reloaded(model, path, **options):
    model.save(path)
    return kerax.models.load_model(path, **options)


def assert_trains_the_same(model, twin, x, y):
    assert model.train_on_batch(x, y) == twin.train_on_batch(x, y)
    assert_same_weights(model, twin)
