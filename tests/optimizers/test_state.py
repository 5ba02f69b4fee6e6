import copy
import functools
import pickle
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest
from flax.training.train_state import TrainState

from kerax import optimizers
from kerax.core import tensors
from kerax.core.function import function
from kerax.core.variable import Variable

ONES = np.ones(2, "float32")
GRADS = {"w": ONES * 0.5, "b1": -ONES}


def new_params():
    return {"w": Variable([1.0, 2.0], name="w"), "b1": Variable([3.0, 4.0], name="b1")}


def values(tree):
    return [variable.numpy() for variable in tensors.leaves(tree)]


def assert_close(ours, expected):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-6)


@functools.partial(jax.jit, donate_argnums=0)
def own_step(state):
    return state.apply_gradients(grads=GRADS)


@pytest.mark.parametrize(
    "make",
    [lambda: optimizers.Adam(0.1), lambda: optimizers.get(optax.adam(0.1))],
    ids=["recipe", "optax"],
)
def test_weights_without_a_gradient_keep_their_value_and_slots(make):
    optimizer, (w, b) = make(), new_params().values()
    optimizer.apply_gradients([(ONES, w), (ONES, b)])
    before = values([b, optimizer.slots_of(b)])
    optimizer.apply_gradients([(ONES, w), (None, b)])
    optimizer.apply([ONES], [w])
    np.testing.assert_array_equal(values([b, optimizer.slots_of(b)]), before)
    np.testing.assert_allclose(w.numpy(), [0.7, 1.7], rtol=1e-4)
    assert int(optimizer.iterations) == 3

    slots, late = optimizer.slots_of(w), Variable(ONES)
    optimizer.apply([ONES], [late])
    assert optimizer.slots_of(w) == slots
    assert len(optimizer.slots_of(late)) == 2
    assert np.all(late.numpy() < 1)


@pytest.mark.parametrize("make", [optimizers.Adam, lambda: optimizers.get(optax.adam(0.1))])
def test_building_again_keeps_slots_and_lists_them_in_the_order_given(make):
    optimizer, params = make(), new_params()
    optimizer.build([params["b1"]])
    known = optimizer.slots_of(params["b1"])
    optimizer.build({"layer": params})
    slots = [v for v in optimizer.variables if v.shape]
    assert slots == optimizer.slots_of(params["w"]) + known


def test_building_a_recipe_compiles_nothing(caplog):
    params = [Variable(np.ones((7, 11)))]
    with jax.log_compiles():
        optimizers.LossScaleOptimizer(optimizers.Nadam(use_ema=True)).build(params)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize(
    "make",
    [
        lambda: optimizers.SGD(0.5),
        lambda: optimizers.get(optax.inject_hyperparams(optax.sgd)(0.5)),
        lambda: optimizers.LossScaleOptimizer(optimizers.SGD(0.5), initial_scale=1.0),
    ],
    ids=["recipe", "optax", "scaled"],
)
def test_a_new_rate_is_used_without_a_new_trace(make):
    optimizer, w, traces = make(), Variable(ONES), []
    assert float(optimizer.learning_rate) == 0.5

    @function
    def step():
        traces.append(None)
        optimizer.apply_gradients([(ONES, w)])

    step()
    traced = len(traces)
    optimizer.learning_rate = 0.25
    step()
    optimizer.lr.assign(optimizer.lr / 2)
    step()
    assert len(traces) == traced
    assert w.numpy().tolist() == [0.125, 0.125]


def test_compiled_steps_follow_changed_settings():
    optimizer, w = optimizers.SGD(1.0), Variable(ONES)
    step = function(lambda: optimizer.apply([ONES], [w]))
    step()
    optimizer.clipvalue = 0.5
    step()
    optimizer.learning_rate = lambda count: count
    step()
    assert w.numpy().tolist() == [-1.5, -1.5]


@pytest.mark.parametrize(
    "make",
    [
        lambda: optimizers.AdamW(
            optimizers.schedules.CosineDecay(0.1, 5), clipnorm=0.5, gradient_accumulation_steps=2
        ),
        lambda: optimizers.get(optax.noisy_sgd(0.1, key=0)),
    ],
    ids=["recipe", "optax with a random key"],
)
def test_a_loop_of_ones_own_continues_with_the_same_numbers(make):
    optimizer, params = make(), new_params()
    optimizer.apply(GRADS, params)
    state = optimizer.train_state(None, params)
    assert isinstance(state, TrainState)
    assert state.step.dtype == "int32"
    assert state.tx is optimizer.tx
    for _ in range(3):
        state = own_step(state)
        optimizer.apply(GRADS)

    other, other_params = make(), new_params()
    other.load_train_state(state, other_params)
    own_step(state)
    assert_close(values([other_params, other.variables]), values([params, optimizer.variables]))
    assert int(other.variables[0]) == 4


def test_tx_works_on_plain_arrays():
    optimizer, params = optimizers.Nadam(0.1), new_params()
    state = TrainState.create(apply_fn=None, params=jax.tree.map(np.array, params), tx=optimizer.tx)
    optimizer.apply(GRADS, params)
    assert_close(values(params), own_step(state).params)


def test_a_wrapped_transformation_has_the_state_of_a_hand_written_loop():
    adam = optax.inject_hyperparams(optax.adam)(0.1)
    tx = optax.multi_transform({"on": adam, "off": optax.set_to_zero()}, {"b1": "on", "w": "off"})
    optimizer, params = optimizers.get(tx), new_params()
    expected = TrainState.create(apply_fn=None, params=jax.tree.map(np.array, params), tx=tx)
    with pytest.raises(AttributeError, match="Build or train the model first"):
        _ = optimizer.learning_rate
    optimizer.apply(GRADS, params)
    state, expected = optimizer.train_state(None, params), own_step(expected)
    assert jax.tree.structure(state) == jax.tree.structure(expected)
    assert_close(state, expected)
    assert [len(optimizer.slots_of(v)) for v in params.values()] == [0, 2]
    assert optimizer.variables[1] is optimizer.learning_rate


def test_a_state_that_does_not_fit_changes_nothing():
    optimizer, params = optimizers.Adam(), new_params()
    state = optimizer.train_state(None, params)
    before = values([params, optimizer.variables])
    state = state.replace(params=GRADS, step=7)
    slots = state.opt_state.slots | {"velocity": {"w": np.ones(3), "b1": ONES}}
    with pytest.raises(ValueError, match=r"shape \(3,\) for 'adam/w_velocity'"):
        optimizer.load_train_state(
            state.replace(opt_state=state.opt_state._replace(slots=slots)), params
        )
    with pytest.raises(ValueError, match=r"state\.opt_state has the structure"):
        optimizer.load_train_state(state.replace(opt_state=()), params)
    with pytest.raises(ValueError, match="weights holds shape"):
        optimizer.set_weights([5, 0.5, ONES, ONES, ONES, np.ones(3)])
    with pytest.raises(ValueError, match="weights has 1 arrays"):
        optimizer.set_weights([5])
    assert_close(values([params, optimizer.variables]), before)
    optimizer.load_train_state(state, params)
    assert int(optimizer.iterations) == 7


def test_constraints_follow_the_update_and_finalizing_takes_the_average():
    optimizer, w = optimizers.SGD(1.0, use_ema=True, ema_momentum=0.5), Variable(ONES * 0)
    w.constraint = lambda value: value.clip(0, 3.5)
    optimizer.build([w])
    w.assign(ONES)
    optimizer.finalize_variable_values([w])
    for _ in range(2):
        optimizer.apply([np.float32([-1, 0.25])])
    assert w.numpy().tolist() == [3, 0.5]
    optimizer.finalize_variable_values([w])
    assert w.numpy().tolist() == [2.5, 0.625]
    optimizer.apply([np.float32([-9, 9])])
    assert w.numpy().tolist() == [3.5, 0]


def test_stateless_apply_and_copies_leave_the_original_alone():
    optimizer, w = optimizers.SGD(0.5, momentum=0.5), Variable(ONES)
    optimizer.apply([ONES], [w])
    weights, state = jax.jit(optimizer.stateless_apply)(optimizer.get_weights(), [ONES], [w.value])
    assert_close([weights, state], [[-0.25 * ONES], [2, 0.5, -0.75 * ONES]])
    assert_close(pickle.loads(pickle.dumps(optimizer)).get_weights(), optimizer.get_weights())
    twin, twin_w = copy.deepcopy((optimizer, w))
    twin.apply([ONES])
    assert_close(twin_w.numpy(), weights)
    assert_close([w.numpy(), optimizer.get_weights()], [0.5 * ONES, [1, 0.5, -0.5 * ONES]])


SHARDED = """
import jax, numpy as np, optax
jax.config.update("jax_num_cpu_devices", 4)
from kerax import optimizers
from kerax.core.variable import Variable
sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("x",)), jax.P("x"))
for optimizer in optimizers.Adam(use_ema=True), optimizers.get(optax.adam(0.1)):
    w = Variable(jax.device_put(np.ones((8, 3), "float32"), sharding))
    optimizer.build([w])
    for _ in range(2):
        print({s.data.shape for v in optimizer.slots_of(w) for s in v.value.addressable_shards})
        optimizer.apply([np.ones((8, 3))])
"""


@pytest.mark.slow
def test_slots_are_sharded_like_their_weights(pytestconfig):
    command = [sys.executable, "-c", SHARDED]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert printed.splitlines() == ["{(2, 3)}"] * 4
