import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import kerax

hk = pytest.importorskip("haiku")

X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")
Y = X[:, :1] * 2


def test_fit_gives_the_losses_weights_and_state_of_a_hand_written_loop():
    @hk.transform_with_state
    def net(x, is_training):
        return hk.Linear(1)(hk.BatchNorm(True, True, 0.9)(x, is_training))

    model = kerax.Model(net)
    model.build((None, 3))
    params, state = model.variables_dict["params"], model.variables_dict["state"]
    model.compile(optax.sgd(0.1), "mse")
    losses = model.fit(X, Y, epochs=3, verbose=0, shuffle=False).history["loss"]

    @jax.jit
    def step(params, state):
        def loss_of(params):
            outputs, new = net.apply(params, state, None, X, True)
            return jnp.mean((outputs - Y) ** 2), new

        (loss, new), grads = jax.value_and_grad(loss_of, has_aux=True)(params)
        return loss, jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), new

    for got in losses:
        loss, params, state = step(params, state)
        assert got == pytest.approx(float(loss), rel=1e-5)
    ours = model.state.params, model.state.batch_stats
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), ours, (params, state))
    wanted, _ = model.module.apply(params, state, None, X, False)
    np.testing.assert_allclose(model.predict(X, verbose=0), wanted, atol=1e-5)


def test_dropout_draws_new_keys_in_training_only():
    def net(x, training=False):
        return hk.dropout(hk.next_rng_key(), 0.5, x) if training else x

    model = kerax.Model(hk.transform(net))
    assert not np.array_equal(model(X, training=True), model(X, training=True))
    np.testing.assert_array_equal(model(X), X)


def test_a_function_without_a_key_takes_several_inputs():
    net = hk.without_apply_rng(hk.transform(lambda a, b: hk.Linear(1)(a) + b))
    model = kerax.Model(net)
    outputs = model({"b": Y, "a": X})
    np.testing.assert_allclose(outputs, net.apply(model.variables_dict["params"], X, Y))
    np.testing.assert_allclose(model((X, Y)), outputs)


def test_a_loss_function_that_builds_its_model_inside():
    def loss_fn(batch, is_training):
        x, y = batch
        return jnp.mean((hk.Linear(1)(x) - y) ** 2), {"training": float(is_training)}

    model = kerax.Model(hk.transform(loss_fn))
    model.compile(optax.sgd(0.1), objective=lambda model, batch, key: model(batch))
    history = model.fit(X, Y, epochs=20, validation_data=(X, Y), verbose=0).history
    assert history["val_loss"][-1] < 0.1 * history["loss"][0]
    assert (history["training"][0], history["val_training"][0]) == (1, 0)


def test_a_function_that_is_not_transformed_gets_the_remedy():
    with pytest.raises(TypeError, match=r"hk\.transform"):
        kerax.Model(lambda x: x)
