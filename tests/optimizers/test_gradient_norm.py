"""The norm of the gradients in the logs."""

import jax
import numpy as np
import optax
import pytest

import kerax
from kerax import optimizers

X = np.random.default_rng(0).normal(size=(8, 2)).astype("float32")
Y = np.ones((8, 1), "float32")
# Of the mean squared error at zero weights, for batches of two rows.
NORMS = [np.hypot(np.linalg.norm(2 * rows.mean(0)), 2) for rows in X.reshape(4, 2, 2)]


class Taped(kerax.Sequential):
    def train_step(self, data):
        with kerax.GradientTape() as tape:
            loss = self.compute_loss(*data, self(data[0]))
        grads = tape.gradient(loss, self.weights)
        kerax.ops.cond(loss > 0, lambda: self.optimizer.apply(grads, self.weights), lambda: None)
        return {"loss": loss}


class Stateless(kerax.Sequential):
    def train_step(self, state, data):
        weights, others, slots, sums = state
        gradient = jax.grad(self.compute_loss_and_updates, has_aux=True)
        grads, (loss, *_) = gradient(weights, others, sums, *data, None)
        weights, slots = self.optimizer.stateless_apply(slots, grads, weights)
        return {"loss": loss}, (weights, others, slots, sums)


def compiled(optimizer, cls=kerax.Sequential, metrics=("gradient_norm",), **options):
    model = cls([kerax.Input((2,)), kerax.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(optimizer, "mse", metrics=metrics, **options)
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda: compiled(optimizers.SGD(0.0, global_clipnorm=0.1), steps_per_execution=3),
        lambda: compiled(optimizers.LossScaleOptimizer(optax.sgd(0.0)), steps_per_execution=1),
        lambda: compiled(optimizers.SGD(0.0), Taped, steps_per_execution=1),
        lambda: compiled(optimizers.SGD(0.0), Stateless, steps_per_execution=1),
    ],
    ids=["clipped and fused", "scaled optax", "in a branch", "stateless"],
)
def test_an_epoch_logs_the_mean_norm_of_the_plain_gradients(make):
    model = make()
    model.train_on_batch(9 * X[:2], Y[:2])
    history = model.fit(X, Y, 2, shuffle=False, verbose=0).history
    np.testing.assert_allclose(history["gradient_norm"], np.mean(NORMS), rtol=1e-6)


@pytest.mark.slow
def test_a_step_that_overflows_does_not_count():
    model = compiled(optimizers.LossScaleOptimizer(optimizers.SGD(0.0), 2.0**126))
    x = np.concatenate([X[:2] * 1e4, X[:2]])
    history = model.fit(x, Y[:4], 2, shuffle=False, verbose=0).history
    assert int(model.optimizer.iterations) == 1
    np.testing.assert_allclose(history["gradient_norm"], NORMS[0], rtol=1e-6)


@pytest.mark.slow
def test_only_training_has_it_and_a_file_keeps_the_request(tmp_path):
    compiled("sgd", metrics=["gradient_norm", "mae"]).save(tmp_path / "model.keras")
    model = kerax.models.load_model(tmp_path / "model.keras")
    assert list(model.train_on_batch(X, Y, return_dict=True)) == ["loss", "mae", "gradient_norm"]
    assert list(model.test_on_batch(X, Y, return_dict=True)) == ["loss", "mae"]


def test_without_the_request_no_norm_is_computed():
    model = compiled("sgd", metrics=None)
    assert list(model.train_on_batch(X, Y, return_dict=True)) == ["loss"]
    [executor] = model._kerax.executors.values()
    assert "sqrt" not in executor.latest_program.primitives
