import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen

import kerax
from kerax import layers
from tests.layers.parity import assert_close, normal

X = normal(8, 3)


def start(rng, inputs):
    return {"w": jax.random.normal(rng, (inputs.shape[-1], 2))}, {"calls": 0}


def counting(params, state, inputs, training):
    return inputs @ params["w"], {"calls": state["calls"] + training}


class Net(linen.Module):
    @linen.compact
    def forward(self, x, training):
        x = linen.BatchNorm(use_running_average=not training)(linen.Dense(2)(x))
        return linen.Dropout(0.5, deterministic=not training)(x)


KNOWN = {"start": start, "counting": counting, "Net": Net}
MAKERS = {
    "function": lambda m: m.JaxLayer(counting, start),
    "module": lambda m: m.FlaxLayer(net := Net(), net.forward),
}


def model_of(library, layer):
    return library.Sequential([library.Input((3,)), layer])


@pytest.mark.slow
@pytest.mark.parametrize("kind", MAKERS)
def test_weights_outputs_and_state_are_those_of_keras(keras, kind):
    ours, theirs = (model_of(m, MAKERS[kind](m.layers)) for m in (kerax, keras))
    ours.set_weights(theirs.get_weights())
    ours(X, training=True), theirs(X, training=True)
    assert_close((ours(X), ours.get_weights()), (theirs(X), theirs.get_weights()))
    assert [w.trainable for w in ours.weights] == [w.trainable for w in theirs.weights]


@pytest.mark.slow
def test_a_module_trains_with_new_masks_and_is_saved(tmp_path):
    model = model_of(kerax, MAKERS["module"](layers))
    before = model.get_weights()
    model.compile("sgd", "mse")
    model.fit(X, X[:, :2], verbose=0)
    assert all((a != b).any() for a, b in zip(before[-3:], model.get_weights()[-3:], strict=True))
    assert ((model(X, training=True) == 0) != (model(X, training=True) == 0)).any()
    model.save(tmp_path / "model.keras")
    assert_close(kerax.models.load_model(tmp_path / "model.keras", KNOWN)(X), model(X), 0)


def test_given_weights_are_saved_and_cloned(tmp_path):
    layer = layers.JaxLayer(counting, params={"w": normal(3, 2)}, state={"calls": 0})
    model = model_of(kerax, layer)
    model(X, training=True), model(X)
    model.save(tmp_path / "model.keras")
    loaded = kerax.models.load_model(tmp_path / "model.keras", KNOWN)
    for copy in loaded, kerax.models.clone_model(model):
        np.testing.assert_equal(copy.get_weights(), [normal(3, 2), 1])


def test_ids_reach_the_initializer_as_integers():
    assert layers.FlaxLayer(linen.Embed(5, 2))(kerax.Input((4,), dtype="int32")).shape[1:] == (4, 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.JaxLayer(jnp.sin), "Name one of its parameters `inputs`"),
        (lambda: layers.JaxLayer(lambda inputs, param: inputs), "Did you mean 'params'"),
        (lambda: layers.JaxLayer(counting), "Pass init_fn"),
        (lambda: layers.JaxLayer(lambda inputs, state: (inputs, {}), state=[1]), "that structure"),
    ],
)
def test_bad_functions_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()(X)
