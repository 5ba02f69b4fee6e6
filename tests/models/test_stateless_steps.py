"""Keras 3's steps for JAX, and what a step or an optimizer may ask of the loss."""

import jax
import numpy as np
import optax
import pytest

import kerax
from kerax import callbacks, layers, optimizers

X = np.sin(np.arange(48, dtype="float32")).reshape(16, 3)
Y = X[:, :1] ** 2


def trained(cls=kerax.Sequential, optimizer=None, stack=None, batch_size=4, **options):
    kerax.utils.set_random_seed(0)
    stack = stack or (lambda: [layers.BatchNormalization(), layers.Dropout(0.2), layers.Dense(1)])
    model = cls([kerax.Input((3,)), *stack()])
    model.compile(optimizer or optimizers.Adam(0.1), "mse", metrics=["mae"])
    history = model.fit(X, Y, batch_size, epochs=2, shuffle=False, verbose=0, **options)
    return model, history.history


def linear():
    return [layers.Dense(1, kernel_initializer="ones")]


def assert_close(ours, theirs, tolerance=1e-5):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance), ours, theirs)


class Stateless(kerax.Sequential):
    def train_step(self, state, data):
        weights, others, slots, figures = state
        gradient_of = jax.value_and_grad(self.compute_loss_and_updates, has_aux=True)
        (_, aux), grads = gradient_of(weights, others, figures, *data, None, training=True)
        loss, y_pred, others, figures = aux
        weights, slots = self.optimizer.stateless_apply(slots, grads, weights)
        logs, updated = {}, []
        for metric in self.metrics:
            own = figures[len(updated) :][: len(metric.variables)]
            given = (loss,) if metric.name == "loss" else (data[1], y_pred)
            updated += (own := metric.stateless_update_state(own, *given))
            logs[metric.name] = metric.stateless_result(own)
        return logs, (weights, others, slots, updated)

    def test_step(self, state, data):
        return super().test_step(state, data)

    def predict_step(self, state, data):
        outputs, others = self.stateless_call(*state, data)
        return -outputs, others


def test_stateless_steps_do_what_the_built_in_ones_do():
    (ours, history), (usual, expected) = (
        trained(cls, validation_data=(X, Y)) for cls in (Stateless, kerax.Sequential)
    )
    assert_close(history, expected)
    assert_close(ours.get_weights(), usual.get_weights())
    assert_close(ours.predict(X, verbose=0), -usual.predict(X, verbose=0))


class Taped(kerax.Sequential):
    def train_step(self, data):
        with kerax.GradientTape() as tape:
            loss = self.compute_loss(y=data[1], y_pred=self(data[0], training=True))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


PLATEAU = optax.chain(optax.sgd(0.05), optax.contrib.reduce_on_plateau(0.5, patience=1, rtol=0.9))


@pytest.mark.parametrize("cls", [kerax.Sequential, Taped])
@pytest.mark.parametrize("tx", [optax.lbfgs(), PLATEAU, optax.polyak_sgd(0.3)])
def test_optax_is_given_the_loss_and_its_function(cls, tx):
    def loss_of(params):
        return ((X @ params[0] + params[1] - Y) ** 2).mean()

    @jax.jit
    def step(params, state):
        value, grad = jax.value_and_grad(loss_of)(params)
        updates, state = tx.update(grad, state, params, value=value, grad=grad, value_fn=loss_of)
        return optax.apply_updates(params, updates), state

    params = [jax.numpy.ones((3, 1)), jax.numpy.zeros(1)]
    expected = step(*step(params, tx.init(params)))[0]
    assert_close(trained(cls, tx, linear, 16)[0].get_weights(), expected, 1e-4)


def test_a_scaled_loss_reaches_optax_unscaled():
    scaled = optimizers.LossScaleOptimizer(optax.polyak_sgd(0.3))
    ours, plain = (trained(optimizer=x, stack=linear)[0] for x in (scaled, optax.polyak_sgd(0.3)))
    assert_close(ours.get_weights(), plain.get_weights())


@pytest.mark.parametrize("overwrite", [None, 3])
def test_the_moving_average_moves_once_an_update(overwrite):
    def weights(batch_size, steps):
        options = {"ema_overwrite_frequency": overwrite, "gradient_accumulation_steps": steps}
        optimizer = optimizers.Adam(0.1, use_ema=True, ema_momentum=0.7, **options)
        return trained(optimizer=optimizer, stack=linear, batch_size=batch_size)[0].get_weights()

    assert_close(weights(2, 2), weights(4, None))


@pytest.mark.parametrize("on_epoch", [False, True])
def test_swapping_validates_the_average_and_leaves_training_alone(on_epoch):
    def run(*listeners):
        optimizer = optimizers.SGD(0.1, use_ema=True, ema_momentum=0.8)
        return trained(optimizer=optimizer, validation_data=(X, Y), callbacks=listeners)

    seen = []
    note = callbacks.LambdaCallback(on_epoch_end=lambda *_: seen.append(note.model.get_weights()))
    (model, history), (plain, expected) = run(callbacks.SwapEMAWeights(on_epoch), note), run()
    assert_close((model.get_weights(), history["loss"]), (plain.get_weights(), expected["loss"]))
    assert history["val_loss"][-1] == pytest.approx(model.evaluate(X, Y, verbose=0)[0])
    assert np.allclose(seen[-1][-2], model.get_weights()[-2]) == on_epoch
    with pytest.raises(ValueError, match="use_ema=True"):
        trained(callbacks=[callbacks.SwapEMAWeights()])


def test_compile_leaves_a_models_own_loss_alone_but_not_an_earlier_compiles():
    model = kerax.Sequential()
    model.loss = own = kerax.losses.Huber()
    model.compile("sgd")
    assert model.loss is own
    model.compile("sgd", "mse")
    model.compile("sgd")
    assert model.loss is None


def test_early_stopping_goes_back_to_the_averages_that_were_validated():
    model = kerax.Sequential(linear())
    model.compile(optimizers.SGD(0.3, use_ema=True, ema_momentum=0.9), "mse")
    listeners = [callbacks.SwapEMAWeights(), callbacks.EarlyStopping(restore_best_weights=True)]
    history = model.fit(X, Y, 4, 3, 0, listeners, validation_data=(X, Y)).history
    assert model.evaluate(X, Y, verbose=0) == pytest.approx(min(history["val_loss"]))
