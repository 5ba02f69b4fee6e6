import json

import jax
import numpy as np
import pytest

from kerax import optimizers
from kerax.core.variable import Variable

STEPS = 20
_rng = np.random.default_rng(0)
START = {"kernel": _rng.normal(size=(2, 3)), "bias": _rng.normal(size=3)}
START = {name: value.astype("float32") for name, value in START.items()}
# Epsilon shows only on small gradients, so one column is of size 1e-5.
GRADS = [
    [(_rng.normal(size=w.shape) * [1, 1e-2, 1e-5]).astype("float32") for w in START.values()]
    for _ in range(STEPS)
]

RECIPES = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "clipnorm": 0.5}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "global_clipnorm": 0.9, "weight_decay": 0.1}),
    ("SGD", {"use_ema": True, "ema_momentum": 0.8, "loss_scale_factor": 8.0}),
    ("Adam", {}),
    ("Adam", {"amsgrad": True, "beta_2": 0.9, "clipvalue": 0.3}),
    ("Adam", {"gradient_accumulation_steps": 3, "weight_decay": 0.1, "clipnorm": 0.3}),
    ("Adam", {"use_ema": True, "ema_momentum": 0.7, "ema_overwrite_frequency": 3}),
    ("AdamW", {}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
    ("Adagrad", {}),
    ("Adadelta", {}),
    ("Adamax", {}),
    ("Nadam", {}),
    ("Nadam", {"gradient_accumulation_steps": 2}),
    ("Lion", {}),
    ("Lamb", {"weight_decay": 0.1}),
    ("Ftrl", {}),
    (
        "Ftrl",
        {
            "l1_regularization_strength": 0.5,
            "l2_regularization_strength": 0.2,
            "l2_shrinkage_regularization_strength": 0.1,
            "beta": 0.3,
            "learning_rate_power": -0.4,
        },
    ),
    ("Adafactor", {"clip_threshold": 0.8, "weight_decay": 0.1}),
    ("Muon", {}),
    ("Muon", {"nesterov": False, "rms_rate": None, "adam_lr_ratio": 0.5, "weight_decay": 0.3}),
    ("Muon", {"exclude_layers": ["kern"], "adam_weight_decay": 0.2, "use_ema": True}),
    ("ScheduleFreeAdamW", {"warmup_steps": 5, "weight_decay": 0.1, "beta_1": 0.8}),
]

SCHEDULES = [
    ("ExponentialDecay", (0.1, 4, 0.5), {}),
    ("ExponentialDecay", (0.1, 3, 0.5), {"staircase": True}),
    ("InverseTimeDecay", (0.1, 4, 0.5), {}),
    ("InverseTimeDecay", (0.1, 7, 0.5), {"staircase": True}),
    ("PiecewiseConstantDecay", ([3, 10], [0.1, 0.05, 0.01]), {}),
    ("PolynomialDecay", (0.1, 12), {"power": 2.0}),
    ("PolynomialDecay", (0.1, 6, 0.01), {"power": 0.5, "cycle": True}),
    ("CosineDecay", (0.1, 15), {"alpha": 0.1}),
    ("CosineDecay", (0.01, 10), {"warmup_target": 0.1, "warmup_steps": 5, "alpha": 0.2}),
    ("CosineDecayRestarts", (0.1, 2), {"m_mul": 0.8, "alpha": 0.1}),
    ("CosineDecayRestarts", (0.1, 6), {"t_mul": 1.0}),
]


class KerasRun:
    """Keras's optimizer, compiled through its stateless interface."""

    def __init__(self, keras, optimizer):
        self.optimizer = optimizer
        optimizer.build([keras.Variable(value, name=name) for name, value in START.items()])
        self.weights = list(START.values())
        self.state = [np.asarray(v.numpy()) for v in optimizer.variables]
        self._apply = jax.jit(optimizer.stateless_apply)

    def step(self, grads):
        self.weights, self.state = jax.device_get(self._apply(self.state, grads, self.weights))


def new_weights():
    return [Variable(value, name=name) for name, value in START.items()]


def assert_same(ours, theirs):
    assert [v.shape for v in ours] == [np.shape(x) for x in theirs]
    for variable, expected in zip(ours, theirs, strict=True):
        # Each column is measured against its own size, or the small ones would pass unseen.
        size = np.abs(expected).max(axis=0) if np.ndim(expected) == 2 else np.abs(expected)
        error = np.abs(variable.numpy() - expected)
        assert np.all(error <= 1e-5 * size), (variable, expected)


def compare(keras, ours, theirs, grads=GRADS, rate_at=None):
    weights, run = new_weights(), KerasRun(keras, theirs)
    for index, step_grads in enumerate(grads):
        if rate_at is not None and index == STEPS // 2:
            ours.learning_rate, run.state[rate_at] = 0.002, np.float32(0.002)
        ours.apply_gradients(zip(step_grads, weights, strict=True))
        run.step(step_grads)
    assert_same(weights, run.weights)
    assert_same(ours.variables, run.state)


@pytest.mark.parametrize(("name", "settings"), RECIPES, ids=str)
def test_weights_and_state_follow_keras(keras, name, settings):
    ours, theirs = (getattr(m, name)(0.02, **settings) for m in (optimizers, keras.optimizers))
    compare(keras, ours, theirs, rate_at=1)


@pytest.mark.parametrize(("name", "settings"), RECIPES, ids=str)
def test_configs_equal_those_of_keras_and_round_trip(keras, name, settings):
    ours, theirs = (getattr(m, name)(name="a", **settings) for m in (optimizers, keras.optimizers))
    entry = json.loads(json.dumps(optimizers.serialize(ours)))
    assert entry == keras.optimizers.serialize(theirs)
    assert optimizers.get(entry).get_config() == ours.get_config()


@pytest.mark.parametrize(("name", "args", "settings"), SCHEDULES, ids=str)
def test_schedules_follow_keras(keras, name, args, settings):
    ours, theirs = (
        getattr(m.schedules, name)(*args, **settings) for m in (optimizers, keras.optimizers)
    )
    rates = jax.jit(lambda steps: (ours(steps), jax.vmap(theirs)(steps)))(np.arange(STEPS))
    np.testing.assert_allclose(*rates, rtol=1e-5, atol=1e-8)
    entry = optimizers.schedules.serialize(ours)
    assert entry == keras.optimizers.schedules.serialize(theirs)
    assert optimizers.schedules.deserialize(entry).get_config() == ours.get_config()


@pytest.mark.parametrize("settings", [{}, {"gradient_accumulation_steps": 2}], ids=str)
def test_a_scheduled_optimizer_follows_keras(keras, settings):
    ours, theirs = (
        m.Adam(m.schedules.ExponentialDecay(0.05, 4, 0.5), name="a", **settings)
        for m in (optimizers, keras.optimizers)
    )
    compare(keras, ours, theirs)
    assert int(ours.iterations) == STEPS // settings.get("gradient_accumulation_steps", 1)
    assert ours.get_config() == theirs.get_config()


def test_adafactor_at_a_rate_above_its_cap_follows_keras(keras):
    compare(keras, *(m.Adafactor(0.6) for m in (optimizers, keras.optimizers)), grads=GRADS[:5])


def test_exclusion_from_weight_decay_follows_keras(keras):
    pair = [m.AdamW(0.02, 0.5) for m in (optimizers, keras.optimizers)]
    for optimizer in pair:
        optimizer.exclude_from_weight_decay(var_names=["bias"])
    compare(keras, *pair)


def test_loss_scaling_follows_keras(keras):
    ours, theirs = (
        m.LossScaleOptimizer(m.Adam(0.02, name="a"), 4.0, dynamic_growth_steps=3, name="b")
        for m in (optimizers, keras.optimizers)
    )
    assert ours.get_config() == theirs.get_config()
    spoiled = {4: np.float32("inf"), 5: np.float32("nan")}
    grads = [[kernel, bias * spoiled.get(i, 1)] for i, (kernel, bias) in enumerate(GRADS)]
    compare(keras, ours, theirs, grads, rate_at=5)
    assert int(ours.iterations) == STEPS - 2
    assert float(ours.scale_loss(0.5)) == float(ours.dynamic_scale) / 2 == 16


def test_several_optimizers_follow_keras(keras):
    def several(m):
        by_path = m.OptimizerMap(m.SGD(0.1, momentum=0.5, clipnorm=0.5, name="a"))
        by_path["bi.*"] = m.Adam(0.02, weight_decay=0.1, name="b")
        return m.MultiOptimizer(by_path, name="c")

    ours, theirs = several(optimizers), several(keras.optimizers)
    assert optimizers.serialize(ours) == keras.optimizers.serialize(theirs)
    compare(keras, ours, theirs)
    assert int(ours.iterations) == STEPS


def test_training_goes_on_from_the_state_of_keras(keras):
    run = KerasRun(keras, keras.optimizers.Nadam(0.02))
    for grads in GRADS[:5]:
        run.step(grads)
    ours, weights = optimizers.Nadam(), [Variable(value) for value in run.weights]
    ours.build(weights)
    ours.set_weights(run.state)
    ours.apply(GRADS[5])
    run.step(GRADS[5])
    assert_same(weights + ours.variables, [*run.weights, *run.state])


def test_one_subclass_gives_the_same_numbers_on_both(keras):
    def heavy_ball(base):
        class HeavyBall(base):
            def build(self, variables):
                if self.built:
                    return
                super().build(variables)
                self.speeds = [self.add_variable_from_reference(v, "speed") for v in variables]

            def update_step(self, gradient, variable, learning_rate):
                speed = self.speeds[self._get_variable_index(variable)]
                self.assign(speed, 0.5 * speed + gradient / (self.iterations + 1))
                self.assign_sub(variable, learning_rate * speed)

        return HeavyBall(learning_rate=0.02, clipvalue=0.5, weight_decay=0.1)

    compare(
        keras, heavy_ball(optimizers.Optimizer), heavy_ball(keras.optimizers.Optimizer), rate_at=1
    )


def test_an_optimizer_of_keras_itself_is_refused(keras):
    with pytest.raises(TypeError, match="belongs to Keras itself"):
        optimizers.get(keras.optimizers.Adam())
