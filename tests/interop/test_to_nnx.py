import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import kerax
from kerax import layers

X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")
Y = X[:, :1] * 2


def make():
    kerax.utils.set_random_seed(1)
    stack = [layers.BatchNormalization(), layers.Dense(4, trainable=False), layers.Dropout(0.5)]
    return kerax.Sequential([kerax.Input((3,)), *stack, layers.Dense(1)])


def test_an_nnx_loop_trains_as_fit_does_and_copies_back():
    model, twin = make(), make()
    before, block = model.get_weights(), kerax.to_nnx(model)
    optimizer = nnx.Optimizer(block, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def step(block, optimizer):
        loss, grads = nnx.value_and_grad(lambda block: jnp.mean((block(X) - Y) ** 2))(block)
        optimizer.update(block, grads)
        return loss

    twin.compile(optax.sgd(0.1), "mse")
    for _ in range(3):
        assert step(block, optimizer) == pytest.approx(twin.train_on_batch(X, Y), rel=1e-5)
    assert all(map(np.array_equal, model.get_weights(), before))
    assert block.copy_back() is model
    for ours, theirs in zip(model.get_weights(), twin.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    block.eval()
    np.testing.assert_allclose(block(X), model(X), atol=1e-6)


def test_a_layer_in_an_nnx_module_trains_only_through_to_nnx():
    class Holder(nnx.Module):
        def __init__(self, layer):
            self.layer = layer

        def __call__(self, x):
            return self.layer(x)

    dense = layers.Dense(1)
    with pytest.raises(ValueError, match="no weights yet"):
        kerax.to_nnx(dense)
    with pytest.raises(ValueError, match="to_nnx"):
        kerax.Model(Holder(dense))
    dense.build((None, 3))
    model = kerax.Model(Holder(kerax.to_nnx(dense)))
    model.compile("sgd", "mse")
    assert model.train_on_batch(X, Y) > model.train_on_batch(X, Y)


def test_a_layer_that_uses_the_global_generator_draws_anew():
    class Noise(layers.Layer):
        def call(self, x):
            return kerax.random.normal(x.shape)

    block = kerax.to_nnx(Noise())
    assert not np.array_equal(block(X), block(X))
