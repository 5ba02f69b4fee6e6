import multiprocessing
import threading

import numpy as np
import pytest

import kerax


@pytest.fixture(scope="session")
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="session")
def xy():
    rng = np.random.default_rng(0)
    return rng.normal(size=(40, 3)).astype("float32"), rng.integers(0, 2, 40)


@pytest.fixture(scope="session")
def _compiled():
    model = kerax.Sequential([kerax.Input((3,)), kerax.layers.Dense(2)])
    model.compile("sgd", kerax.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


@pytest.fixture
def model(_compiled):
    """One model, compiled once, that always starts from the same weights."""
    _compiled.set_weights([np.linspace(-1, 1, 6).reshape(3, 2), np.zeros(2)])
    return _compiled


@pytest.fixture(autouse=True)
def _nothing_outlives_a_test():
    children = set(multiprocessing.active_children())
    yield
    assert not [t for t in threading.enumerate() if t.name.startswith("kerax-data")]
    assert set(multiprocessing.active_children()) <= children
