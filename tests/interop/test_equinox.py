import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import kerax

eqx = pytest.importorskip("equinox")

X = np.random.default_rng(0).normal(size=(4, 4)).astype("float32")
Y = X[:, :1] * 2


def linear(outputs=1):
    return eqx.nn.Linear(4, outputs, key=jax.random.key(0))


class Normalized(eqx.Module):
    norm: eqx.nn.BatchNorm
    head: eqx.nn.Linear

    def __init__(self):
        self.norm, self.head = eqx.nn.BatchNorm(4, "rows", mode="ema"), linear()

    def __call__(self, x, state):
        x, state = self.norm(x, state)
        return self.head(x), state


def on_batch(module, state):
    return jax.vmap(module, (0, None), (0, None), axis_name="rows")(X, state)


@pytest.mark.parametrize("as_pair", [False, True])
def test_a_stateful_module_trains_as_in_a_hand_written_loop(as_pair):
    module, state = eqx.nn.make_with_state(Normalized)()
    model = kerax.Model((module, state) if as_pair else Normalized())
    model.compile(optax.sgd(0.1), "mse")
    losses = model.fit(X, Y, epochs=3, verbose=0, shuffle=False).history["loss"]

    @eqx.filter_jit
    @eqx.filter_value_and_grad(has_aux=True)
    def step(module, state):
        outputs, state = on_batch(module, state)
        return jnp.mean((outputs - Y) ** 2), state

    for got in losses:
        (loss, state), grads = step(module, state)
        module = eqx.apply_updates(module, jax.tree.map(lambda g: -0.1 * g, grads))
        assert got == pytest.approx(float(loss), rel=1e-5)
    wanted, _ = on_batch(eqx.nn.inference_mode(module), state)
    np.testing.assert_allclose(model.predict(X, verbose=0), wanted, atol=1e-5)
    exported, _ = on_batch(eqx.nn.inference_mode(model.module), model.variables_dict["state"])
    np.testing.assert_allclose(exported, wanted, atol=1e-5)
    model.state = model.state


def test_a_module_whose_state_was_taken_out_gets_the_remedy():
    with pytest.raises(ValueError, match=r"\(module, state\)"):
        kerax.Model(eqx.nn.make_with_state(Normalized)()[0])


def test_each_example_and_each_call_has_its_own_dropout_mask():
    model, ones = kerax.Model(eqx.nn.Sequential([eqx.nn.Dropout(0.5)])), np.ones((2, 64))
    first, second = model(ones, training=True), model(ones, training=True)
    assert not np.array_equal(first[0], first[1])
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(model(ones), ones)


def test_modules_for_one_example_and_for_a_batch_are_told_apart():
    class ForBatches(eqx.Module):
        layer: eqx.nn.Linear

        def __call__(self, x):
            return jax.vmap(self.layer)(x)

    class Centred(eqx.Module):
        def __call__(self, x):
            return x - x.mean(0)

    wanted = jax.vmap(linear(4))(X)
    np.testing.assert_allclose(kerax.Model(linear(4))(X), wanted, atol=1e-6)
    np.testing.assert_allclose(kerax.Model(ForBatches(linear(4)))(X), wanted, atol=1e-6)
    np.testing.assert_allclose(kerax.Model(Centred(), batched=True)(X), X - X.mean(0), atol=1e-6)


class Gaussian(eqx.Module):
    mean: jax.Array
    order: jax.Array

    def log_prob(self, x):
        return -0.5 * jnp.sum((x[self.order] - self.mean) ** 2)

    def __call__(self, x):
        return self.log_prob(x)


@pytest.mark.parametrize(
    "log_prob",
    [
        lambda model, x: jax.vmap(model.log_prob)(x),
        lambda model, x: jax.vmap(model)(x),
        lambda model, x: eqx.filter_vmap(model)(x),
        lambda model, x: model(x),
        lambda model, x: jax.vmap(eqx.filter(model, eqx.is_array).log_prob)(x),
    ],
)
def test_an_objective_uses_the_module_as_equinox_code_does(log_prob):
    model = kerax.Model(Gaussian(jnp.zeros(4), jnp.arange(4)[::-1]))
    model.compile(optax.sgd(1.0), objective=lambda model, x, key: -log_prob(model, x))
    model.train_on_batch(X)
    np.testing.assert_allclose(model.module.mean, X.mean(0)[::-1], atol=1e-6)
