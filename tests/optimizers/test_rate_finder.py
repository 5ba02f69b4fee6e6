"""The learning-rate finder."""

import numpy as np
import optax
import pytest

import kerax
from kerax import layers, optimizers
from kerax.models.rate_finder import find_learning_rate
from kerax.models.rate_search import LearningRateSearch

X = np.random.default_rng(0).normal(size=(16, 2)).astype("float32")
Y = X @ np.array([[3.0], [-2.0]], "float32")
RATES = np.geomspace(1e-6, 10, 100)
QUIET = pytest.mark.filterwarnings("ignore:The loss did not clearly fall")


def noisy(optimizer, is_built=True):
    kerax.utils.set_random_seed(1)
    stack = [layers.BatchNormalization(), layers.Dropout(0.2), layers.Dense(1)]
    model = kerax.Sequential([*[kerax.Input((2,))][:is_built], *stack])
    model.compile(optimizer, "mse", metrics=["mae"], steps_per_execution=1)
    return model


def linear(optimizer):
    model = kerax.Sequential([kerax.Input((2,)), layers.Dense(1, kernel_initializer="zeros")])
    model.compile(optimizer, "mse")
    return model


def state_of(model):
    variables = model.variables + model.optimizer.variables
    return [variable.numpy() for variable in variables]


def test_it_takes_one_step_at_each_rate_and_stops_when_they_diverge(recwarn):
    model = linear(optimizers.SGD(optimizers.schedules.CosineDecay(0.1, 9), decay=1.0))
    search = find_learning_rate(model, X, Y, min_rate=1e-3, max_rate=1e3, steps=40)
    inputs, weights, expected = np.c_[X, np.ones(16)], np.zeros((3, 1)), []
    for rate in search.rates:
        expected.append(np.mean((inputs @ weights - Y) ** 2))
        weights -= rate * inputs.T @ (inputs @ weights - Y) / 8
    np.testing.assert_allclose(search.losses[:17], expected[:17], rtol=1e-3)
    assert 1 < search.rates[-1] < 1e3 and 0.01 < search.suggestion < 0.5
    assert not model.optimizer.built and not model.history and not recwarn


@QUIET
@pytest.mark.parametrize("case", ["trained on a dataset", "unbuilt", "interrupted"])
@pytest.mark.slow
def test_a_fit_afterwards_equals_one_without_it(case):
    def batches():
        yield from [(X[:8] + np.random.normal(), Y[:8])] * 3
        raise KeyboardInterrupt

    def outcome(searches):
        model = noisy(optimizers.Adam(0.1, use_ema=True), is_built=case != "unbuilt")
        data = X, Y, 8
        if "dataset" in case:
            data = (kerax.data.Dataset.from_tensor_slices((X, Y)).shuffle(16).batch(8),)
        history = model.fit(*data, verbose=0) if "trained" in case else None
        before, figures = state_of(model), model.get_metrics_result()
        if searches and case == "interrupted":
            with pytest.raises(KeyboardInterrupt):
                find_learning_rate(model, batches(), min_rate=1.0)
        elif searches:
            find_learning_rate(model, *data, min_rate=1.0, max_rate=1e30, steps=10)
        np.testing.assert_equal(state_of(model), before)
        assert model.history is history and model.get_metrics_result().items() >= figures.items()
        logs = model.fit(*data, epochs=2, verbose=0).history
        return logs, state_of(model), np.random.normal(), kerax.random.normal(()).item()

    np.testing.assert_equal(outcome(True), outcome(False))


@QUIET
def test_the_optimizers_that_a_function_chooses_stay_unused():
    own = optimizers.SGD(0.5, gradient_accumulation_steps=2)
    model = linear(optimizers.MultiOptimizer(lambda weight: own))
    search = find_learning_rate(model, X, Y, min_rate=0.01, max_rate=0.1, steps=10)
    assert (np.diff(search.losses) < 0).all()
    assert not own.built and float(own.learning_rate) == 0.5


def test_the_suggestion_is_half_way_down_and_noise_has_none():
    noise = np.random.default_rng(0).normal(0, 0.05, (20, 100))
    assert [LearningRateSearch(RATES, 2 + each).suggestion for each in noise] == [None] * 20
    curve = 2 - np.tanh(2 * np.log10(RATES / 1e-3)) + RATES**3
    noise[:, 0] += 2
    assert all(5e-4 < LearningRateSearch(RATES, curve + x).suggestion < 2e-3 for x in noise)


@pytest.mark.slow
def test_the_plot_marks_the_suggestion():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    search = LearningRateSearch(RATES, 2 - np.tanh(np.log10(RATES / 1e-3)) + RATES**3)
    axes = search.plot(figure.subplots())
    assert axes.get_xscale() == "log" and axes.get_ylim()[1] < 4
    assert axes.lines[-1].get_xdata()[0] == search.suggestion


def test_what_cannot_be_searched_is_refused():
    with pytest.raises(ValueError, match="min_rate must be above 0 and below"):
        find_learning_rate(linear("sgd"), X, Y, min_rate=1, max_rate=0.1)
    with pytest.raises(AttributeError, match="inject_hyperparams"):
        find_learning_rate(linear(optax.sgd(0.1)), X, Y)
