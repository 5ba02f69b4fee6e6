"""Configs, clones, copies and pickles."""

import copy
import json
import pickle

import numpy as np
import pytest

import kerax
from kerax import layers, ops
from kerax.models import clone_model, model_from_json
from kerax.support import names
from tests.saving import samples
from tests.saving.samples import assert_close, assert_same_weights, mlp, normal, reloaded

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, Y = normal(4, 3), normal(4, 1, seed=1)
SCALE = 3.0


def test_a_graph_survives_json():
    model, _ = samples.nested_and_shared(kerax)
    twin = model_from_json(model.to_json())
    assert json.loads(twin.to_json()) == json.loads(model.to_json())
    assert kerax.Model.from_config(model.get_config()).output_names == model.output_names


@pytest.mark.parametrize("sequential", [False, True])
def test_symbolic_losses_and_metrics_are_kept(sequential, tmp_path):
    model = mlp()
    hidden = model.layers[0].output
    model = model if sequential else kerax.Model(model.input, model.output)
    model.add_loss(ops.sum(hidden**2))
    model.add_metric(ops.max(hidden), "most")
    model.compile("sgd", "mse")
    for twin in (reloaded(model, tmp_path / "m.keras"), clone_model(model, call_function=call)):
        twin.set_weights(model.get_weights())
        twin(X), model(X)
        assert_close(twin.losses, model.losses)
        assert "most" in [metric.name for metric in twin.metrics]


def call(layer, *args, **kwargs):
    return layer(*args, **kwargs)


def test_a_layer_shared_between_nested_models_stays_one(tmp_path):
    shared = layers.Dense(3)
    model = kerax.Sequential([kerax.Input((3,)), kerax.Sequential([shared]), shared])
    for twin in (reloaded(model, tmp_path / "m.keras"), clone_model(model)):
        assert twin.layers[1] is twin.layers[0].layers[0] is not shared


def test_a_model_that_starts_inside_another_keeps_its_mode(tmp_path):
    hidden = layers.Dense(64)(kerax.Input((3,)))
    model = kerax.Model(hidden, layers.Dropout(0.5)(hidden, training=True))
    assert not np.all(reloaded(model, tmp_path / "m.keras")(np.ones((1, 64))))


def test_loaded_names_are_not_given_out_again(tmp_path):
    kerax.Sequential([kerax.Input((3,)), layers.Dense(2)]).save(tmp_path / "m.keras")
    names.reset_names()
    model = kerax.models.load_model(tmp_path / "m.keras")
    model.add(layers.Dense(1))
    assert [layer.name for layer in model.layers] == ["dense", "dense_1"]


def test_a_lambda_needs_safe_mode_off_and_keeps_its_globals(tmp_path):
    shift = 1.0
    model = kerax.Sequential(
        [kerax.Input((3,)), layers.Lambda(lambda x: ops.abs(x) * SCALE + shift)]
    )
    with pytest.raises(ValueError, match="safe_mode=False"):
        reloaded(model, tmp_path / "m.keras")
    for twin in (reloaded(model, tmp_path / "m.keras", safe_mode=False), clone_model(model)):
        assert_close(twin(X), abs(X) * 3 + 1)


def test_clones_have_new_weights_unless_a_function_keeps_them():
    class Unregistered(layers.Dense):
        pass

    inputs = kerax.Input((3,))
    model = kerax.Model(inputs, Unregistered(1)(mlp()(inputs)) * 2)
    assert not np.array_equal(clone_model(model).get_weights()[0], model.get_weights()[0])
    seen, start = [], kerax.Input((3,))
    twin = clone_model(model, start, lambda layer: seen.append(layer.name) or layer, recursive=True)
    assert (twin.input, seen) == (start, ["hidden", "head", "unregistered"])
    assert_close(twin(X), model(X))
    with pytest.raises(ValueError, match="input_tensors must be 1"):
        clone_model(model, [start, start])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_train_the_same_and_apart(duplicate):
    model = mlp()
    model.add(layers.Dropout(0.5))
    model.compile("adam", "mse", metrics=["mae", kerax.metrics.RootMeanSquaredError()])
    model.fit(X, Y, verbose=0)
    twin, idle = duplicate(model), duplicate(model)
    before = model.get_weights()
    samples.assert_trains_the_same(model, twin, X, Y)
    assert_close(idle.get_weights(), before, 0)


def test_a_deep_model_is_copied_without_deep_recursion():
    x = inputs = kerax.Input((3,))
    for _ in range(250):
        x = x + 1
    model = kerax.Model(inputs, layers.Dense(1)(x))
    assert_same_weights(copy.deepcopy(model), model)
