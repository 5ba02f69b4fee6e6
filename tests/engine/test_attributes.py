"""A compiled step follows the Python values that it reads."""

import collections
import types

import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import kerax
from kerax import callbacks, layers

X = np.ones((4, 2), "float32")
GLOBAL = 1.0


def times_global(x):
    return x * GLOBAL


class Scaled(kerax.Model):
    on_class = 1.0

    def __init__(self):
        super().__init__()
        self.plain, self.table, self.array = 1.0, {"a": [1.0]}, np.ones(2, "float32")
        self.config, self.inner = types.SimpleNamespace(gain=1.0), layers.Rescaling(1.0)
        self._hidden, self.unread, self.traces = 1.0, 0, []

    @property
    def shown(self):
        return self._hidden

    def call(self, x):
        self.traces.append(None)
        factor = self.plain * self.table["a"][0] * self.array * self.config.gain * self.shown
        return times_global(self.inner(x) * factor * self.on_class * getattr(self, "later", 1.0))


CHANGES = {
    "plain": lambda model, patch: setattr(model, "plain", 3.0),
    "in a list in a dict": lambda model, patch: model.table["a"].__setitem__(0, 3.0),
    "in an array": lambda model, patch: model.array.fill(3.0),
    "of an object": lambda model, patch: setattr(model.config, "gain", 3.0),
    "of a built-in layer": lambda model, patch: setattr(model.inner, "scale", 3.0),
    "behind a property": lambda model, patch: setattr(model, "_hidden", 3.0),
    "of the class": lambda model, patch: patch.setattr(Scaled, "on_class", 3.0),
    "shadowing the class's": lambda model, patch: setattr(model, "on_class", 3.0),
    "new": lambda model, patch: setattr(model, "later", 3.0),
    "global": lambda model, patch: patch.setitem(globals(), "GLOBAL", 3.0),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_value_takes_effect(name, monkeypatch):
    model = Scaled()
    runs = model.predict_on_batch, kerax.function(lambda x: model(x))
    assert all((run(X) == 1).all() for run in runs * 2)
    CHANGES[name](model, monkeypatch)
    assert all((run(X) == 3).all() for run in runs)


def test_what_changes_nothing_traces_nothing():
    model = Scaled()
    for plain in (2.0, 1.0):
        model.plain = plain
        model.predict_on_batch(X)
    model.traces.clear()
    for plain in (2.0, float("1")):
        model.plain, model.unread = plain, model.unread + 1
        assert (model.predict_on_batch(X) == plain).all()
    assert not model.traces


@pytest.mark.parametrize("hook", ["on_epoch_begin", "on_train_batch_begin"])
def test_callbacks_anneal_a_loss_as_they_do_eagerly(hook):
    class Weighted(kerax.losses.Loss):
        weight = 1.0

        def call(self, y_true, y_pred):
            return self.weight * share * (y_true - y_pred)[:, 0] ** 2

    def anneal(index, logs):
        nonlocal share
        share, loss.weight = 1 / (index + 1), 2.0 + index
        dense.kernel_regularizer.l2 = index / 10

    losses = []
    for is_eager in (False, True):
        loss, share = Weighted(), 1.0
        dense = layers.Dense(1, kernel_initializer="ones", kernel_regularizer="l2")
        model = kerax.Sequential([dense])
        model.compile("sgd", loss, run_eagerly=is_eager)
        listener = callbacks.LambdaCallback(**{hook: anneal})
        losses.append(model.fit(X, X[:, 0], 2, 3, 0, [listener]).history["loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_a_value_that_keeps_changing_is_named():
    model = Scaled()
    with pytest.warns(UserWarning, match=r"`Scaled.plain` has changed 12 times"):
        for model.plain in range(13):
            model.predict_on_batch(X)


class Net(nnx.Module):
    def __init__(self):
        self.linear, self.gain = nnx.Linear(2, 1, use_bias=False, rngs=nnx.Rngs(0)), 1.0

    def __call__(self, x):
        return self.linear(x) * self.gain


def test_what_is_put_into_a_wrapped_nnx_module_is_used():
    model = kerax.Model(module := Net())
    model.compile(kerax.optimizers.SGD(0.0), "mse")
    model.fit(X, X[:, 0], verbose=0)
    model.predict_on_batch(X)
    module.linear.kernel[...] = jnp.ones((2, 1))
    assert (model.predict_on_batch(X) == 2).all()
    module.linear.kernel = nnx.Param(jnp.full((2, 1), 2.0))
    assert (model.get_weights()[0] == 2).all()
    module.gain = 3.0
    model.fit(X, X[:, 0], verbose=0)
    assert (model.predict_on_batch(X) == 12).all() and (module(X) == 12).all()
    module.linear = nnx.Linear(2, 5, use_bias=False, rngs=nnx.Rngs(0))
    with pytest.raises(ValueError, match=r"other weights .*linear/kernel"):
        model.predict_on_batch(X)


def test_a_layer_that_a_module_hides_is_refused_unless_frozen():
    class Holder(nnx.Module):
        def __init__(self, layer):
            self.layer, self.gain = layer, nnx.Param(jnp.ones(()))

        def __call__(self, x):
            return self.layer(x) * self.gain[...]

    class LinenHolder(linen.Module):
        layer: object

        def __call__(self, x):
            return self.layer(x)

    layer = layers.Dense(1, kernel_initializer="ones")
    gradient_of = nnx.grad(lambda module: module(X).sum())
    with pytest.raises(ValueError, match="would never train"):
        gradient_of(Holder(layer))
    with pytest.raises(ValueError, match="would never train"):
        kerax.Model(LinenHolder(layer)).predict(X, verbose=0)
    layer.trainable = False
    assert gradient_of(Holder(layer))["gain"][...] == 8


class Options:
    def __init__(self, values):
        self.values = values

    def __getitem__(self, key):
        return self.values[key]

    def __setitem__(self, key, value):
        self.values[key] = value


@pytest.mark.parametrize("kind", [collections.UserDict, Options, lambda _: collections.deque([1])])
def test_other_containers_and_default_arguments_are_followed(kind):
    config = kind({0: 1})

    @kerax.function
    def step(x, *, config=config):
        return x * config[0]

    assert (step(X) == 1).all()
    config[0] = 3
    assert (step(X) == 3).all()


def test_a_value_that_the_step_first_sets_is_followed():
    state = types.SimpleNamespace(gain=None)

    @kerax.function
    def step(x):
        state.gain = state.gain or 1.0
        return x * state.gain

    step(X)
    state.gain = 3.0
    assert (step(X) == 3).all()
