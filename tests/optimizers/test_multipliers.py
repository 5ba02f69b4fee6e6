"""Learning rates by layer."""

import copy

import jax
import numpy as np
import optax
import pytest
from flax import linen

import kerax
from kerax import callbacks, layers, optimizers
from kerax.kernels import jaxprs, rows

X = np.random.default_rng(0).normal(size=(4, 2)).astype("float32")


class Speed(optimizers.Optimizer):
    def build(self, variables):
        super().build(variables)
        self.speeds = self.add_optimizer_variables(variables, "speed")

    def update_step(self, gradient, variable, learning_rate):
        speed = self.speeds[self._get_variable_index(variable)]
        variable.assign_sub(learning_rate**2 * speed.assign_add(gradient))


class Pair(kerax.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.first, self.second = layers.Dense(2), layers.Dense(2)

    def call(self, x):
        return self.second(self.first(x))


def with_backbone():
    inputs = kerax.Input((2,))
    backbone = kerax.Model(inputs, layers.Dense(2, name="dense_1")(inputs), name="backbone")
    return kerax.Sequential([kerax.Input((2,)), backbone, layers.Dense(2, name="dense_10")])


def moved(model, **options):
    before = model.get_weights()
    model.fit(X, X + 9, verbose=0, **options)
    return [abs(new - old).max() for new, old in zip(model.get_weights(), before, strict=True)]


@pytest.mark.parametrize("cls", [optimizers.Nadam, optimizers.Ftrl, optimizers.Muon, Speed])
def test_a_multiplier_equals_an_optimizer_at_that_rate(cls):
    ours, plain = ([kerax.Variable(X, name=name) for name in "abc"] for _ in range(2))
    scaled = cls(0.4, weight_decay=0.5, learning_rate_multipliers={ours[0]: 0.25, "c": 0})
    slow, fast = cls(0.1, weight_decay=0.5), cls(0.4, weight_decay=0.5)
    for grad in (X**2, -X, X + 1):
        scaled.apply([grad] * 3, ours)
        slow.apply([grad], plain[:1])
        fast.apply([grad], plain[1:2])
    np.testing.assert_allclose(np.array(ours), np.array(plain), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (lambda m: {m.layers[0]: 0.1, "bias": 2}, [0.1, 2, 1, 2]),
        (lambda m: {"dense_1": 0.5, m.weights[3]: 3}, [0.5, 0.5, 1, 3]),
    ],
)
def test_keys_choose_weights_and_come_back_from_a_file(keys, expected, tmp_path):
    model = with_backbone()
    schedule = optimizers.schedules.ExponentialDecay(0.01, 1, 0.5)
    model.compile(optimizers.Lion(schedule, learning_rate_multipliers=keys(model)), "mse")
    np.testing.assert_allclose(moved(model), np.multiply(expected, 0.01), rtol=1e-3)
    model.save(tmp_path / "model.keras")
    loaded = kerax.models.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(moved(loaded), np.multiply(expected, 0.005), rtol=1e-3)


@pytest.mark.slow
def test_a_layer_is_found_again_in_a_subclass_that_renames_it(tmp_path):
    model = Pair()
    model.compile(optimizers.Lion(0.01, learning_rate_multipliers={model.second: 0.1}), "mse")
    model(X)
    model.save(tmp_path / "model.keras")
    loaded = kerax.models.load_model(tmp_path / "model.keras", custom_objects={"Pair": Pair})
    assert loaded.second.name != model.second.name
    for each in (loaded, copy.deepcopy(model)):
        np.testing.assert_allclose(moved(each), [0.01, 0.01, 0.001, 0.001], rtol=1e-3)


def _by_multiplier(name):
    return optimizers.Lion(0.01, learning_rate_multipliers={name: 0.1})


def _by_map(name):
    return optimizers.MultiOptimizer(optimizers.OptimizerMap("lion", {f".*{name}/.*": "sgd"}))


def _chooser(name):
    own, other = optimizers.SGD(), optimizers.Lion()

    def choose(weight):
        return own if f"{name}/" in weight.path else other

    return choose


def _by_function(name):
    return optimizers.MultiOptimizer(_chooser(name))


def _by_exclusion(name):
    return optimizers.Muon(exclude_layers=f"{name}/")


@pytest.mark.slow
@pytest.mark.parametrize("optimizer_for", [_by_multiplier, _by_map, _by_function, _by_exclusion])
def test_a_name_keeps_its_layer_when_loading_gives_it_to_another(optimizer_for, tmp_path):
    kerax.backend.clear_session()
    layers.Dense(1)
    model = loaded = Pair()
    model.compile(optimizer_for(model.first.name), "mse")
    model.fit(X, X, verbose=0)
    for _ in range(2):
        loaded.save(tmp_path / "model.keras")
        kerax.backend.clear_session()
        own = {"Pair": Pair, "choose": _chooser(model.first.name)}
        loaded = kerax.models.load_model(tmp_path / "model.keras", custom_objects=own)
    assert loaded.second.name == model.first.name
    np.testing.assert_allclose(moved(loaded), moved(model), rtol=1e-3)


@pytest.mark.slow
def test_callbacks_scale_all_and_new_multipliers_count_under_loss_scaling():
    model = with_backbone()
    model.compile(optimizers.LossScaleOptimizer(optimizers.Lion(1.0), 2.0), "mse")
    model.layers[0].trainable = False
    model.optimizer.learning_rate_multipliers = {"backbone": 0.1}
    scheduler = callbacks.LearningRateScheduler(lambda epoch: 0.01)
    np.testing.assert_allclose(moved(model, callbacks=scheduler), [0, 0, 0.01, 0.01], rtol=1e-3)
    model.layers[0].trainable = True
    np.testing.assert_allclose(moved(model), [0.001, 0.001, 0.01, 0.01], rtol=1e-3)
    model.optimizer.learning_rate_multipliers = None
    np.testing.assert_allclose(moved(model), [0.01] * 4, rtol=1e-3)


@pytest.mark.slow
def test_the_parts_of_a_flax_module_go_by_name():
    model = kerax.Model(linen.Sequential([linen.Dense(2), linen.Dense(2)]))
    model.compile(optimizers.Lion(0.01, learning_rate_multipliers={"layers_0": 0.1}), "mse")
    model(X)
    np.testing.assert_allclose(moved(model), [0.001, 0.001, 0.01, 0.01], rtol=1e-3)


def test_a_table_is_still_updated_by_rows():
    table, other = (kerax.Variable(np.ones((4096, 4), "float32")) for _ in range(2))
    optimizer = optimizers.SGD(1.0, learning_rate_multipliers={table: 0.25})
    optimizer.build([table, other])

    def step(values, ids):
        grads = jax.grad(lambda values: values[0][ids].sum())(values)
        return optimizer.stateless_apply(optimizer.get_weights(), grads, values)[0][0]

    arguments = [table.value, other.value], np.array([3, 3, 7], "int32")
    traced = jax.make_jaxpr(rows.by_rows(step))(*arguments)
    assert "scatter" in [each.primitive.name for each in jaxprs.equations(traced)]
    assert jax.jit(rows.by_rows(step))(*arguments)[[0, 3, 7], 0].tolist() == [1, 0.5, 0.75]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: {"dense": 0.1}, "'dense' of learning_rate_multipliers matches none.*dense_10"),
        (lambda: {layers.Dense(1, name="stray"): 0.1}, "<Dense 'stray'> .* matches none"),
        (lambda: {"dense_1": 0.1, "backbone": 0.2}, "'dense_1' .* no effect.* later 'backbone'"),
        (lambda: {"*": 0.1}, "not a regular expression"),
        (lambda: {"backbone": -1}, r"\['backbone'\] must be a number at least 0"),
        (lambda: {0: 0.1}, "must be a layer, a weight or a name, got 0"),
        (lambda: [0.1], "must be a dict"),
    ],
)
def test_bad_multipliers_are_refused_and_change_nothing(given, message):
    model = with_backbone()
    before = model.get_weights()
    with pytest.raises((ValueError, TypeError), match=message):
        model.compile(optimizers.SGD(learning_rate_multipliers=given()), "mse")
        model.fit(X, X, verbose=0)
    np.testing.assert_equal(model.get_weights(), before)


def test_an_optax_transformation_refuses_them():
    with pytest.raises(AttributeError, match="has to be set on the Optax transformation"):
        optimizers.get(optax.sgd(0.1)).learning_rate_multipliers = {"bias": 2}


class Reversing(optimizers.SGD):
    def apply(self, grads, trainable_variables=None):
        super().apply([-jax.numpy.clip(grad, -2, 2) for grad in grads], trainable_variables)


class ReversingPairs(optimizers.SGD):
    def apply_gradients(self, pairs):
        return super().apply_gradients((-jax.numpy.clip(g, -2, 2), w) for g, w in pairs)


@pytest.mark.parametrize(("cls", "factor"), [(Reversing, 1), (Reversing, 2), (ReversingPairs, 1)])
def test_loss_scaling_calls_an_own_apply_with_unscaled_finite_gradients(cls, factor):
    weight = kerax.Variable([0.0, 0.0])
    optimizer = optimizers.LossScaleOptimizer(cls(1.0, loss_scale_factor=factor), 8.0)
    for gradient in ([0.5, 3.0], [0.5, np.inf]):
        optimizer.apply_gradients([(optimizer.scale_loss(np.float32(gradient)), weight)])
    assert weight.numpy().tolist() == [0.5, 2 / factor]
    assert (int(optimizer.iterations), float(optimizer.dynamic_scale)) == (1, 4)


@pytest.mark.slow
def test_an_own_apply_counts_in_mixed_float16():
    model = kerax.Sequential([kerax.Input((2,)), layers.Dense(2, dtype="mixed_float16")])
    model.compile(Reversing(0.01), "mse", metrics=["gradient_norm"])
    history = model.fit(X, X + 9, epochs=8, verbose=0).history
    assert history["loss"][0] == history["loss"][1] < history["loss"][-1]
    assert 9 < history["gradient_norm"][-1] < 30
