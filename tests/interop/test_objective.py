import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx

import kerax
from kerax import layers

X = np.random.default_rng(0).normal(size=(12, 3)).astype("float32")
Y = X @ np.float32([[1], [2], [-1]])
QUIET = {"verbose": 0, "shuffle": False}


def squared_error(model, batch, key):
    x, y = batch
    error = model(x) - y
    return jnp.mean(error**2), {"mae": jnp.abs(error), "fit": {"worst": error.max()}}


def test_an_objective_trains_as_the_same_loss_does_with_regularizers_and_statistics():
    def make():
        kerax.utils.set_random_seed(1)
        dense = layers.Dense(2, kernel_regularizer="l2")
        stack = [dense, layers.BatchNormalization(), layers.Dense(1)]
        return kerax.Sequential([kerax.Input((3,)), *stack])

    plain, own = make(), make()
    plain.compile("sgd", "mse", metrics=["mae"])
    own.compile("sgd", objective=squared_error)
    options = {"batch_size": 8, "epochs": 2, "validation_data": (X[:8], Y[:8]), **QUIET}
    wanted, got = (model.fit(X, Y, **options).history for model in (plain, own))
    assert list(got) == ["loss", "mae", "fit_worst", "val_loss", "val_mae", "val_fit_worst"]
    for name, values in wanted.items():
        np.testing.assert_allclose(got[name], values, rtol=1e-5)
    for ours, theirs in zip(own.get_weights(), plain.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_each_objective_has_its_own_figures_and_keys():
    def drawing(name):
        return lambda model, x, key: (model(x).sum(-1), {name: jax.random.uniform(key)})

    model = kerax.Sequential([layers.Dense(1)])
    model.compile("sgd", objective=drawing("a"), validation_objective=drawing("b"))
    history = model.fit(X, batch_size=12, epochs=2, validation_data=X, **QUIET).history
    assert list(history) == ["loss", "a", "val_loss", "val_b"]
    assert history["a"][0] != history["a"][1]
    assert history["val_b"][0] == history["val_b"][1]
    assert model.evaluate(iter([X, X]), verbose=0)[1] != history["val_b"][0]
    assert model._kerax.objective_seeds.state in model.variables


def test_layers_are_built_on_what_the_objective_gives_them():
    def objective(model, batch, key):
        loss = jnp.mean(model(jnp.concatenate([batch["a"], batch["b"]], 1)) ** 2)
        return loss, {"loss": loss}

    model = kerax.Sequential([layers.Dense(1)])
    model.compile("sgd", objective=objective)
    assert list(model.train_on_batch({"a": X, "b": Y}, return_dict=True)) == ["loss"]
    assert model.weights[0].shape == (4, 1)


def test_compiled_metrics_are_computed_beside_an_objective():
    model = kerax.Sequential([kerax.Input((3,)), layers.Dense(1)])
    model.compile("sgd", objective=squared_error, metrics=["mse"])
    logs = model.train_on_batch(X, Y, return_dict=True)
    assert logs["mse"] == pytest.approx(logs["loss"])


class LinenAutoencoder(nn.Module):
    def setup(self):
        self.encoder, self.decoder, self.norm = nn.Dense(2), nn.Dense(3), nn.BatchNorm(momentum=0.5)

    def encode(self, x, train):
        return self.norm(self.encoder(x), use_running_average=not train)


class NnxAutoencoder(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.encoder, self.decoder = nnx.Linear(3, 2, rngs=rngs), nnx.Linear(2, 3, rngs=rngs)
        self.norm = nnx.BatchNorm(2, momentum=0.5, rngs=rngs)

    def encode(self, x):
        return self.norm(self.encoder(x))


@pytest.mark.parametrize("kind", [LinenAutoencoder, NnxAutoencoder])
def test_an_objective_reaches_the_methods_and_parts_of_a_module_without_a_call(kind):
    def objective(model, x, key):
        return (model.decoder(model.encode(x)) - x) ** 2

    model = kerax.Model(kind())
    model.compile(kerax.optimizers.SGD(0.1), objective=objective)
    losses = model.fit(X + 1, epochs=5, **QUIET).history["loss"]
    assert losses[-1] < losses[0]
    trained = model.get_weights()
    assert np.any(model.variables_dict["batch_stats"]["norm"]["mean"] != 0)
    model.evaluate(X, verbose=0)
    assert all(map(np.array_equal, model.get_weights(), trained))


def test_an_objective_may_call_the_model_from_outside_it():
    model = kerax.Model(nn.Dense(1))
    model.compile("sgd", objective=lambda _, batch, key: squared_error(model, batch, key))
    assert model.train_on_batch(X, Y)[0] > model.train_on_batch(X, Y)[0]


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"objective": lambda y, p: 0}, TypeError, "function of .model, batch, key"),
        ({"objective": "mse"}, TypeError, "got 'mse'"),
        ({"objective": squared_error, "loss": "mse"}, ValueError, "loss='mse'"),
        ({"validation_objective": squared_error}, ValueError, "needs an objective"),
    ],
)
def test_bad_arguments_leave_the_model_uncompiled(options, error, text):
    model = kerax.Sequential([layers.Dense(1)])
    with pytest.raises(error, match=text):
        model.compile("sgd", **options)
    assert not model.compiled


def test_an_objective_that_returns_no_loss_is_named():
    model = kerax.Sequential([layers.Dense(1)])
    model.compile("sgd", objective=lambda model, x, key: {"loss": model(x).sum()})
    with pytest.raises(TypeError, match="must return a loss"):
        model.train_on_batch(X)
