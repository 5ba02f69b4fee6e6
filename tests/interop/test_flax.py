import copy

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from flax import nnx
from flax.training import train_state

import kerax
from kerax import layers

X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")
Y = (X[:, 0] > 0).astype("int32")
ONES = np.ones((2, 64), "float32")
LOSS = kerax.losses.SparseCategoricalCrossentropy(from_logits=True)


def assert_close(ours, theirs):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-6), ours, theirs)


class Linen(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train)(nn.Dense(4, use_bias=False)(x))
        self.sow("intermediates", "hidden", x)
        return nn.Dense(2)(nn.tanh(x))


class Nnx(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.norm, self.dropout = nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
        self.head = nnx.Linear(3, 2, rngs=rngs)

    def __call__(self, x):
        self.seen = nnx.Intermediate(x)
        return self.head(self.dropout(self.norm(x)))


class TrainState(train_state.TrainState):
    batch_stats: dict


@jax.jit
def linen_step(state, x, y):
    def loss_of(params):
        variables = {"params": params, "batch_stats": state.batch_stats}
        logits, new = state.apply_fn(variables, x, True, mutable=["batch_stats"])
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), new

    (loss, new), grads = jax.value_and_grad(loss_of, has_aux=True)(state.params)
    return state.apply_gradients(grads=grads, **new), loss


def test_linen_gives_the_losses_and_weights_of_a_hand_written_train_state_loop():
    variables, tx = Linen().init(jax.random.key(0), X, False), optax.adam(0.01)
    state = TrainState.create(apply_fn=Linen().apply, tx=tx, **variables)
    model = kerax.Model(Linen().bind(variables))
    model.compile(tx, LOSS)
    for got in model.fit(X, Y, batch_size=4, epochs=3, shuffle=False, verbose=0).history["loss"]:
        state, first = linen_step(state, X[:4], Y[:4])
        state, second = linen_step(state, X[4:], Y[4:])
        assert got == pytest.approx(float((first + second) / 2), rel=1e-6)
    for field in ("step", "params", "batch_stats", "opt_state"):
        assert_close(getattr(model.state, field), getattr(state, field))
    assert_close(model.predict(X, verbose=0), model.module.apply(model.variables_dict, X, False))


def test_state_goes_out_to_a_loop_of_ones_own_and_comes_back():
    model = kerax.Model(Linen())
    model.compile("adam", LOSS)
    model.train_on_batch(X, Y)
    start = model.state
    model.train_on_batch(X, Y)
    model.train_on_batch(X, Y)
    wanted = model.get_weights()
    model.state = linen_step(start, X, Y)[0]
    model.train_on_batch(X, Y)
    assert_close(model.get_weights(), wanted)
    assert int(model.optimizer.iterations) == 3
    with pytest.raises(ValueError, match="batch_stats does not fit"):
        model.state = start.replace(batch_stats={})
    assert_close(model.get_weights(), wanted)


def test_the_state_of_keras_layers_applies_like_a_linen_module():
    stack = [layers.BatchNormalization(), layers.Dropout(0.5), layers.Dense(2)]
    model = kerax.Sequential([kerax.Input((3,)), *stack])
    model.compile("sgd", LOSS)
    state = model.state
    variables = {"params": state.params, "batch_stats": state.batch_stats}
    assert_close(jax.jit(state.apply_fn)(variables, X), model(X))
    _, new = state.apply_fn(variables, X, True, rngs=jax.random.key(0), mutable=["batch_stats"])
    model.state = state.replace(**new)
    assert_close(stack[0].moving_mean.numpy(), 0.01 * X.mean(0))


def test_nnx_gives_the_losses_and_weights_of_a_hand_written_loop_with_dropout():
    module, twin = Nnx(), Nnx()
    for each in (module, twin):
        each(X)
    nnx.pop(twin, nnx.Intermediate)
    model = kerax.Model(module)
    model.compile(optax.adam(0.01), LOSS)
    optimizer = nnx.Optimizer(twin, optax.adam(0.01), wrt=nnx.Param)

    @nnx.jit
    def step(twin, optimizer):
        loss, grads = nnx.value_and_grad(lambda module: LOSS(Y, module(X)))(twin)
        optimizer.update(twin, grads)
        nnx.pop(twin, nnx.Intermediate)
        return loss

    for got in model.fit(X, Y, epochs=3, shuffle=False, verbose=0).history["loss"]:
        assert got == pytest.approx(float(step(twin, optimizer)), rel=1e-5)
    kinds = (nnx.Param, nnx.BatchStat)
    assert_close(nnx.state(module, kinds), nnx.state(twin, kinds))
    assert model.module is module
    twin.eval()
    assert_close(model.predict(X, verbose=0), twin(X))


def test_a_long_list_of_nnx_layers_keeps_its_order():
    rngs = nnx.Rngs(0)
    module = nnx.Sequential(*(nnx.Linear(3, 3, rngs=rngs) for _ in range(12)))
    assert_close(kerax.Model(module)(X), module(X))


class ByArgument(nn.Module):
    @nn.compact
    def __call__(self, x, *, is_training):
        return nn.Dropout(0.5, deterministic=not is_training)(x)


class ByField(nn.Module):
    deterministic: bool = True

    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.5, deterministic=self.deterministic)(x)


@pytest.mark.parametrize(
    "make",
    [
        ByArgument,
        ByField,
        lambda: nn.Dropout(0.5, deterministic=True),
        lambda: nn.Sequential([nn.Dropout(0.5)]),
        lambda: nnx.Dropout(0.5, rngs=nnx.Rngs(0)),
        lambda: nnx.Sequential(nnx.Dropout(0.5)),
    ],
)
def test_the_mode_reaches_dropout_which_draws_new_keys(make):
    model = kerax.Model(make())
    assert not np.array_equal(model(ONES, training=True), model(ONES, training=True))
    np.testing.assert_array_equal(jax.jit(model)(ONES), ONES)

    def objective(model, x, key):
        return jnp.std(model(x)), {"forced": jnp.std(model(x, training=True))}

    model.compile(objective=objective)
    loss, forced = model.test_step(jnp.asarray(ONES)).values()
    assert loss == 0 < forced


class LinenRecurrent(nn.Module):
    @nn.compact
    def __call__(self, ids, lengths):
        carry, _ = nn.RNN(nn.OptimizedLSTMCell(4), return_carry=True)(
            nn.Embed(5, 3)(ids), seq_lengths=lengths
        )
        return nn.Dense(2)(carry[1])


class NnxRecurrent(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.embed, self.rnn = nnx.Embed(5, 3, rngs=rngs), nnx.RNN(nnx.GRUCell(3, 2, rngs=rngs))

    def __call__(self, ids, lengths):
        return self.rnn(self.embed(ids))[jnp.arange(len(ids)), lengths - 1]


@pytest.mark.parametrize("kind", [LinenRecurrent, NnxRecurrent])
def test_recurrent_modules_train_on_several_inputs(kind):
    ids, lengths = np.stack([Y + 1, Y + 3, 0 * Y], 1), np.full(8, 2)
    model = kerax.Model(kind())
    model.compile(optax.adam(0.05), LOSS, metrics=["accuracy"])
    assert model.fit([ids, lengths], Y, epochs=30, verbose=0).history["accuracy"][-1] == 1
    with pytest.raises(ValueError, match=r"'length'. Did you mean 'lengths'"):
        model({"ids": ids, "length": lengths})
    with pytest.raises(TypeError, match="do not fit"):
        model((ids, lengths, lengths))


class Counting(nn.Module):
    @nn.compact
    def __call__(self, x):
        calls = self.variable("counts", "calls", lambda: 0)
        calls.value += not self.is_initializing()
        self.variable("constants", "one", lambda: 1.0)
        draw = nn.vmap(
            lambda module, row: jax.random.uniform(module.make_rng("noise")),
            split_rngs={"noise": True, "params": False},
        )
        return draw(self, x), self.is_mutable_collection("constants")


def test_mutable_collections_and_random_streams_can_be_named():
    model = kerax.Model(Counting(), mutable=["counts"], rngs=["noise"])
    noise, are_constants_mutable = model(X, training=True)
    model(X, training=True)
    model(X)
    assert model.variables_dict["counts"]["calls"] == 2
    assert len(set(np.asarray(noise))) == len(X)
    assert not are_constants_mutable
    with pytest.raises(ValueError, match="Did you mean 'counts'"):
        kerax.Model(Counting(), mutable=["count"])(X)
    with pytest.raises(ValueError, match="for Flax linen modules"):
        kerax.Model(Nnx(), rngs=["noise"])


def test_modules_train_among_keras_layers_and_can_be_frozen():
    inputs, linen, frozen = kerax.Input((3,)), layers.Module(Linen()), layers.Module(Nnx())
    model = kerax.Model(inputs, layers.Dense(2)(linen(inputs) + frozen(inputs)))
    frozen.trainable = False
    before = linen.get_weights(), frozen.get_weights()
    model.compile("sgd", LOSS)
    model.train_on_batch(X, Y)
    assert not any(map(np.array_equal, linen.get_weights(), before[0]))
    assert all(map(np.array_equal, frozen.get_weights(), before[1]))
    assert model.output_shape == (None, 2)


@pytest.mark.parametrize("kind", [Linen, Nnx])
def test_weights_files_and_copies_hold_a_trained_module(kind, tmp_path):
    model, fresh = kerax.Model(kind()), kerax.Model(kind())
    model(X, training=True)
    fresh(X)
    model.save_weights(tmp_path / "module.weights.h5")
    fresh.load_weights(tmp_path / "module.weights.h5")
    for other in (fresh, copy.deepcopy(model)):
        assert_close(other(X), model(X))
