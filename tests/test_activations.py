import jax
import numpy as np
import pytest

from kerax import activations, ops
from kerax.core import tags
from kerax.symbolic import KerasTensor

# Every kink of every activation is among these.
X = np.array([[-7, -3, -1, -0.5, -0.2, 0], [0.3, 0.5, 1, 2, 3, 6]], "float32")
NAMES = sorted(set(activations.__all__) - {"get", "serialize", "deserialize"})
CASES = [(name, {}) for name in NAMES if name != "threshold"] + [
    ("threshold", {"threshold": 1, "default_value": -2}),
    ("gelu", {"approximate": True}),
    ("softmax", {"axis": 0}),
    ("relu", {"negative_slope": 0.1}),
    ("relu", {"max_value": 6}),
    ("relu", {"max_value": 2, "negative_slope": 0.1}),
    ("relu", {"threshold": 1, "negative_slope": 0.1, "max_value": 3}),
]


@pytest.mark.parametrize(("name", "kwargs"), CASES)
def test_values_and_gradients(keras, name, kwargs):
    def value_and_gradient(module, x):
        out, pullback = jax.vjp(lambda x: getattr(module, name)(x, **kwargs), x)
        return out, pullback(out + 1)[0]

    both = jax.jit(lambda x: [value_and_gradient(m, x) for m in (activations, keras.activations)])
    for got, expected in zip(*both(X), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)
    assert getattr(activations, name)(KerasTensor((None, 6)), **kwargs).shape[0] is None


def test_names_round_trip(keras):
    for name in NAMES:
        config = activations.serialize(activations.get(name))
        assert config == keras.activations.serialize(keras.activations.get(name))
        assert activations.deserialize(config) is getattr(activations, name)
    assert activations.get(None) is activations.linear
    assert activations.get(jax.nn.relu) is activations.relu
    assert activations.deserialize(activations.serialize(ops.sin)) is ops.sin
    assert activations.deserialize("mine", {"mine": abs}) is abs
    with pytest.raises(ValueError, match=r"activation 'rellu'\. Did you mean 'relu'"):
        activations.get("rellu")


def test_tensorflow_functions_map_by_name():
    tf = pytest.importorskip("tensorflow")
    for name in (
        "relu",
        "softmax",
        "sigmoid",
        "tanh",
        "swish",
        "leaky_relu",
        "log_softmax",
        "gelu",
    ):
        assert activations.get(getattr(tf.nn, name)) is getattr(activations, name)
    with pytest.raises(ValueError, match=r"kerax\.ops\.sin"):
        activations.get(tf.sin)


def test_probabilities_remember_their_logits():
    x = ops.array(X)
    assert tags.get_tag(activations.softmax(x), "softmax_of") is x
    assert tags.get_tag(activations.sigmoid(x), "sigmoid_of") is x
    assert tags.get_tag(activations.softmax(x, axis=0), "softmax_of") is None
