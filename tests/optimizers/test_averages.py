"""When the moving averages of `use_ema` start again, and when they do not."""

import copy

import numpy as np
import pytest

import kerax

X = np.eye(2, dtype="float32")


def linear():
    return kerax.Sequential([kerax.Input((2,)), kerax.layers.Dense(2, use_bias=False)])


def average_of(model):
    return model.optimizer.slots_of(model.weights[0])[0].numpy()


@pytest.fixture(scope="module")
def trained():
    model = linear()
    model.compile(kerax.optimizers.SGD(0.5, use_ema=True), "mse")
    for _ in range(3):
        model.train_on_batch(X, 9 * X)
    assert not np.allclose(average_of(model), model.get_weights()[0])
    return model


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


@pytest.mark.parametrize("how", ["set_weights", "load_weights", "merge_lora"])
def test_fit_does_not_go_back_to_the_weights_that_were_replaced(model, how, tmp_path):
    if how == "set_weights":
        model.layers[0].set_weights([X + 5])
    elif how == "load_weights":
        linear().save_weights(tmp_path / "other.weights.h5")
        model.load_weights(tmp_path / "other.weights.h5")
    else:
        model.layers[0].enable_lora(1, b_initializer="ones")
        model.merge_lora()
    wanted, model.optimizer.learning_rate = model.get_weights(), 0.0
    model.fit(X, X, verbose=0)
    np.testing.assert_allclose(model.get_weights(), wanted, atol=1e-6)


@pytest.mark.parametrize("how", ["load_model", "load_weights", "optimizer first"])
def test_averages_that_come_with_the_weights_are_kept(trained, model, how, tmp_path):
    trained.save(tmp_path / "model.keras")
    model.set_weights([X])
    if how == "load_model":
        model = kerax.models.load_model(tmp_path / "model.keras")
    elif how == "load_weights":
        model.load_weights(tmp_path / "model.keras")
    else:
        model.optimizer.set_weights(trained.optimizer.get_weights())
        model.set_weights(trained.get_weights())
    np.testing.assert_array_equal(average_of(model), average_of(trained))


def test_only_what_changes_starts_again(model):
    wanted, (kernel,) = average_of(model), model.get_weights()
    model.optimizer.finalize_variable_values(model.weights)
    model.set_weights([kernel])
    kernel[0, 0] = wanted[0, 0] = 0
    model.set_weights([kernel])
    np.testing.assert_array_equal(average_of(model), wanted)


@pytest.mark.parametrize("between", ["loading", "saving", "evaluating"])
def test_a_weight_that_is_assigned_between_fits_is_kept(model, between, tmp_path):
    model.fit(X, 9 * X, verbose=0)
    if between == "loading":
        model.save(tmp_path / "model.keras")
        model = kerax.models.load_model(tmp_path / "model.keras")
    wanted = -model.get_weights()[0]
    model.weights[0].assign(wanted)
    if between == "saving":
        model.save(tmp_path / "model.keras")
        model = kerax.models.load_model(tmp_path / "model.keras")
    elif between == "evaluating":
        model.evaluate(X, X, verbose=0, callbacks=kerax.callbacks.SwapEMAWeights())
    model.optimizer.learning_rate = 0.0
    model.fit(X, X, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], wanted, atol=1e-6)


def test_assigning_between_steps_leaves_the_average_to_follow(model):
    before, model.optimizer.learning_rate = average_of(model), 0.0
    model.weights[0].assign(X)
    model.train_on_batch(X, X)
    np.testing.assert_allclose(average_of(model), 0.99 * before + 0.01 * X, rtol=1e-5)


@pytest.mark.parametrize("how", ["set_weights", "assign"])
def test_schedule_free_steps_are_not_pulled_back_to_replaced_weights(how):
    model = linear()
    model.compile(kerax.optimizers.ScheduleFreeAdamW(0.0), "mse")
    model.optimizer.build(model.weights)
    for wanted in (X + 5, X - 5):
        model.set_weights([wanted]) if how == "set_weights" else model.weights[0].assign(wanted)
        model.fit(X, X, verbose=0)
        np.testing.assert_array_equal(model.get_weights()[0], wanted)
