"""Threads share a model, and a step that fails leaves it whole."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import kerax
from kerax import layers

X = np.sin(np.arange(192, dtype="float32")).reshape(64, 3)


def in_threads(function, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


@pytest.mark.parametrize("rows", [2, 70])
def test_each_request_gets_its_own_answer_or_its_own_error(rows):
    model = kerax.Sequential([layers.Embedding(10, 1, weights=[np.arange(10.0)[:, None]])])

    def answer(token):
        try:
            return np.unique(model.predict(np.full((rows, 1), token), verbose=0)).tolist()
        except ValueError:
            return None

    tokens = [n % 12 for n in range(120)]
    assert in_threads(answer, tokens) == [[n] if n < 10 else None for n in tokens]


@pytest.mark.parametrize("method", ["__call__", "predict_on_batch"])
def test_first_calls_build_once(method):
    class Slow(layers.Layer):
        def build(self, shape):
            super().build(shape)
            time.sleep(0.1)
            self.kernel = self.add_weight((3, 1))

        def call(self, x):
            return x @ self.kernel

    model = kerax.Sequential([Slow()])
    found = in_threads(lambda rows: getattr(model, method)(X[:rows])[0], [1, 2, 3, 4])
    assert len(model.weights) == 1
    np.testing.assert_allclose(found, [X[0] @ model.get_weights()[0]] * 4, atol=1e-6)


def test_evaluations_keep_their_figures_apart_and_out_of_a_running_fit():
    model = kerax.Sequential([kerax.Input((3,)), layers.Dense(1, kernel_initializer="zeros")])
    model.compile(kerax.optimizers.SGD(0.0), "mae")
    is_done = threading.Event()

    def work(target):
        if not target:
            try:
                return model.fit(X, np.ones(64), 8, 40, verbose=0).history["loss"]
            finally:
                is_done.set()
        losses = []
        while not (losses and is_done.is_set()):
            assert not model.predict_on_batch(X).any() and not model.get_weights()[0].any()
            losses.append(model.evaluate(X, np.full(64, target), 8, verbose=0))
        return losses

    assert list(map(set, in_threads(work, [0, 2, 3]))) == [{1}, {2}, {3}]


def trained_once(function):
    model = kerax.Sequential([kerax.Input((3,)), layers.Dense(1), layers.Lambda(function)])
    model.compile("adam", "mse")
    model.fit(X[:4], X[:4, 0], verbose=0)
    return model, model.get_weights() + model.optimizer.get_weights()


def test_running_out_of_memory_keeps_the_weights_and_the_optimizers_state():
    def greedy(y):
        # With 8,192 rows this asks for more than a process can address.
        pairs = jax.lax.stop_gradient(y * y.T).ravel()
        return y + 0 * jax.numpy.sort(pairs[:, None] - pairs, axis=0)[0, 0]

    model, before = trained_once(greedy)
    with pytest.raises(jax.errors.JaxRuntimeError):
        model.fit(np.ones((8192, 3)), np.ones(8192), 8192, verbose=0)
    np.testing.assert_equal(model.get_weights() + model.optimizer.get_weights(), before)
    model.fit(X[:4], X[:4, 0], verbose=0)
    assert int(model.optimizer.iterations) == 2


def test_a_host_callback_that_raises_in_a_later_run_keeps_them_too():
    def picky(y):
        def check(values):
            if abs(values).max() > 1e6:
                raise OverflowError
            return 0 * values

        return y + jax.pure_callback(check, y, jax.lax.stop_gradient(y))

    model, before = trained_once(picky)
    with pytest.raises(Exception, match="OverflowError"):
        model.fit(X[:4] * 1e9, X[:4, 0], verbose=0)
    np.testing.assert_equal(model.get_weights() + model.optimizer.get_weights(), before)


def test_class_weights_are_data():
    traces = []
    counting = layers.Lambda(lambda x: traces.append(None) or x)
    model = kerax.Sequential([counting, layers.Dense(1, "sigmoid", kernel_initializer="zeros")])
    model.compile(kerax.optimizers.SGD(0.0), "mae")
    for weight in (2.0, 6.0):
        traces.clear()
        loss = model.train_on_batch(X, np.arange(64) % 2, class_weight={0: 0.0, 1: weight})
        assert loss == weight / 4
    assert not traces
