"""Whatever a batch hook does, it sees and gets what it would with one dispatch a step."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import kerax
from kerax.engine import lookahead
from kerax.engine.executor import Executor
from tests.models.samples import assert_same_weights, classifier, rows


def on_threads(model):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda _: int(model.optimizer.iterations), range(4)))


def without_jit(model):
    with jax.disable_jit():
        return model.get_weights()[0].tolist()


ACTIONS = {
    "reads": lambda model: model.get_weights()[0].tolist(),
    "copies": lambda model: copy.deepcopy(model.weights[0]).numpy().tolist(),
    "reads on threads": on_threads,
    "reads without jit": without_jit,
    "reads in a trace": lambda model: float(jax.jit(lambda: model.weights[0].value.sum())()),
    "evaluates": lambda model: model.evaluate(*rows(8), verbose=0),
    "sets the rate": lambda model: setattr(model.optimizer, "learning_rate", 0.1),
    "freezes": lambda model: setattr(model.layers[0], "trainable", False),
    "stops": lambda model: setattr(model, "stop_training", True),
    "raises": lambda model: 1 / 0,
}


@pytest.fixture
def run(monkeypatch):
    previews, preview = [], Executor.preview
    monkeypatch.setattr(
        Executor, "preview", lambda *a: previews.append(preview(*a)) or previews[-1]
    )
    monkeypatch.setattr(lookahead, "_QUIET_STEPS", 8)
    monkeypatch.setattr(lookahead, "_MAX_LOST_RACES", math.inf)

    def run(looks_ahead, action, data):
        monkeypatch.setattr(lookahead, "_QUICK_STEP_SECONDS", math.inf if looks_ahead else 0)
        model, seen = classifier(noisy=True), []

        def hook(batch, logs):
            seen.append((batch, dict(logs), action(model) if batch == 21 else None))

        previews.clear()
        callbacks = [kerax.callbacks.LambdaCallback(on_train_batch_end=hook)]
        try:
            seen.append(model.fit(*data, 4, 2, 0, callbacks, shuffle=False).history)
        except (ZeroDivisionError, ValueError) as error:
            seen.append(str(error))
        assert any(previews) == looks_ahead
        return model, seen

    return run


@pytest.mark.skipif(jax.device_count() > 1, reason="looks ahead on one device only")
@pytest.mark.parametrize("action", [*ACTIONS, "bad label"])
def test_no_hook_can_tell(run, action):
    x, y = rows(200)
    y = np.where(np.arange(200) == 170, 7, y) if action == "bad label" else y
    (got, seen), (want, expected) = (
        run(looks_ahead, ACTIONS.get(action, bool), (x, y)) for looks_ahead in (True, False)
    )
    assert seen == expected
    assert_same_weights(got, want)
    assert int(got.optimizer.iterations) == int(want.optimizer.iterations)


def test_a_host_callback_in_the_step_runs_once_a_step(monkeypatch):
    monkeypatch.setattr(lookahead, "_QUICK_STEP_SECONDS", math.inf)
    calls, model = [], classifier()

    def counted(y_true, y_pred):
        return jax.pure_callback(lambda y: calls.append(1) or y, y_true, y_true)

    model.compile("sgd", "sparse_categorical_crossentropy", metrics=[counted])
    hook = kerax.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: None)
    model.fit(*rows(200), batch_size=2, verbose=0, callbacks=[hook])
    assert len(calls) == 100
