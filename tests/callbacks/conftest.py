import pytest

from kerax.engine.executor import Executor
from tests.callbacks.runs import linear_model


@pytest.fixture(scope="session")
def _compiled_once():
    return linear_model()


@pytest.fixture
def model(_compiled_once):
    """An untrained model whose steps are already compiled."""
    _compiled_once.set_weights([0 * weight.astype(bool) for weight in _compiled_once.get_weights()])
    _compiled_once.optimizer.learning_rate = 0.05
    _compiled_once.optimizer.iterations.assign(0)
    return _compiled_once


@pytest.fixture
def dispatches(monkeypatch):
    """The number of steps in each dispatch, which the clock is kept from limiting."""
    lengths, run = [], Executor.run

    def recorded(self, span, *args):
        lengths.append(span.stop - span.start)
        return run(self, span, *args)

    monkeypatch.setattr(Executor, "run", recorded)
    monkeypatch.setattr(Executor, "pace", property(lambda _: 256, lambda *_: None))
    return lengths
