"""MultiOptimizer, Muon and ScheduleFreeAdamW in whole runs."""

import jax
import numpy as np
import optax
import pytest

import kerax
from kerax import callbacks, layers, optimizers
from kerax.optimizers import SGD, MultiOptimizer, Muon, OptimizerMap, ScheduleFreeAdamW

X = np.random.default_rng(0).normal(size=(4, 2)).astype("float32")
ONES = np.ones(2, "float32")


def several():
    shared = Muon(0.01, use_ema=True, learning_rate_multipliers={"head": 0.5})
    keys = {
        ".*head/kernel": shared,
        ".*body/bias": ScheduleFreeAdamW(0.02),
        ".*body/kernel": shared,
    }
    return MultiOptimizer(OptimizerMap(SGD(0.04, momentum=0.5), keys))


def compiled(optimizer, dtype=None):
    kerax.utils.set_random_seed(0)
    stack = [layers.Dense(2, name=name, dtype=dtype) for name in ("body", "head")]
    model = kerax.Sequential([kerax.Input((2,)), *stack], name="net")
    model.compile(optimizer, "mse")
    return model


def state_of(model):
    return model.get_weights() + model.optimizer.get_weights()


class Stop(callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 3:
            raise KeyboardInterrupt


@pytest.mark.slow
def test_runs_in_half_precision_resume_and_reload(tmp_path):
    def fit(model, *more):
        plateau = callbacks.ReduceLROnPlateau("loss", 0.5, patience=1, min_delta=9)
        options = {"epochs": 4, "shuffle": False, "verbose": 0}
        return model.fit(X / 9, X / 9, callbacks=[plateau, *more], **options).history

    whole, broken, resumed = (compiled(several(), "mixed_float16") for _ in range(3))
    np.testing.assert_allclose(fit(whole)["learning_rate"], [0.04, 0.04, 0.02, 0.01], rtol=1e-6)
    assert int(whole.optimizer.iterations) == 4
    with pytest.raises(KeyboardInterrupt):
        fit(broken, callbacks.BackupAndRestore(tmp_path / "backup"), Stop())
    fit(resumed, callbacks.BackupAndRestore(tmp_path / "backup"))
    np.testing.assert_equal(state_of(resumed), state_of(whole))
    whole.save(tmp_path / "model.keras")
    loaded = kerax.models.load_model(tmp_path / "model.keras")
    for model in (whole, loaded):
        model.train_on_batch(X / 9, X / 9)
    np.testing.assert_equal(state_of(loaded), state_of(whole))


def test_a_scheduler_keeps_the_proportions_through_a_rate_of_zero():
    slow, fast = SGD(0.01), SGD(0.04)
    model = compiled(MultiOptimizer(lambda weight: slow if "body" in weight.path else fast))
    scheduler = callbacks.LearningRateScheduler(lambda epoch: 0.1 * epoch)
    model.fit(X, X, epochs=2, verbose=0, callbacks=scheduler)
    np.testing.assert_allclose([slow.lr, fast.lr], [0.025, 0.1], rtol=1e-6)
    model.optimizer.learning_rate.assign(0.4)
    np.testing.assert_allclose([slow.lr, fast.lr], [0.1, 0.4], rtol=1e-6)


def test_steps_follow_a_setting_of_one_optimizer_and_optax_may_be_another():
    a, b, own = kerax.Variable(ONES, name="a"), kerax.Variable(ONES, name="b"), SGD(1.0)
    optimizer = MultiOptimizer(OptimizerMap(optax.sgd(2.0), {"a": own}))
    optimizer.apply([ONES, ONES], [a, b])
    own.learning_rate_multipliers = {"a": 0.5}
    optimizer.apply([ONES, ONES], [a, b])
    assert np.array([a, b])[:, 0].tolist() == [-0.5, -3]


@pytest.mark.parametrize("make", [several, Muon])
def test_tx_starts_from_the_state_of_the_model(make):
    state = compiled(make()).state
    fresh = jax.eval_shape(state.tx.init, state.params)
    assert jax.tree.structure(fresh) == jax.tree.structure(state.opt_state)


def test_a_sequentials_name_begins_a_path_as_in_keras():
    muon, own = Muon(exclude_layers="net/head"), SGD(momentum=0.5)
    model = compiled(MultiOptimizer(OptimizerMap(muon, {"net/.*/bias": own})))
    model.optimizer.build(model.weights)
    assert [len(muon.slots_of(weight)) for weight in model.weights] == [1, 0, 2, 0]
    assert [len(own.slots_of(weight)) for weight in model.weights] == [0, 1, 0, 1]


def test_a_schedule_in_one_optimizer_leaves_all_rates_as_they_are():
    plain, scheduled = SGD(0.5), SGD(optimizers.schedules.CosineDecay(0.1, 9))
    with pytest.raises(TypeError, match="follows a schedule"):
        MultiOptimizer(OptimizerMap(scheduled, {"a": plain})).learning_rate = 0.1
    assert float(plain.learning_rate) == 0.5


def test_maps_that_cannot_be_meant_are_reported():
    with pytest.warns(UserWarning, match="'head' of optimizer_map matches no weight"):
        compiled(MultiOptimizer(OptimizerMap("sgd", {"head": "adam"}))).state  # noqa: B018
    with pytest.raises(ValueError, match="all match 'ab'"):
        OptimizerMap("sgd", {"a.": "adam", ".b": "adam"})["ab"]
    with pytest.raises(ValueError, match="wraps no other"):
        OptimizerMap(optimizers.LossScaleOptimizer("sgd"))
    with pytest.raises(TypeError, match="For a dict, pass OptimizerMap"):
        MultiOptimizer({"a": SGD()})


@pytest.mark.slow
def test_a_file_of_keras_goes_on_with_its_state(keras, tmp_path):
    by_path = keras.optimizers.OptimizerMap(keras.optimizers.Muon())
    by_path["net/.*bias"] = keras.optimizers.ScheduleFreeAdamW()
    theirs = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)], name="net")
    theirs.compile(keras.optimizers.MultiOptimizer(by_path), "mse")
    theirs.train_on_batch(X, X)
    theirs.save(tmp_path / "model.keras")
    ours = kerax.models.load_model(tmp_path / "model.keras")
    for model in (ours, theirs):
        model.train_on_batch(X, -X)
    for got, wanted in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-7)
