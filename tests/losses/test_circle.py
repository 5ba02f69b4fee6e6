import jax
import numpy as np
import pytest

from kerax import losses
from tests.layers.parity import assert_close, normal

# The last label has no match.
LABELS = np.array([0, 1, 0, 1, 1, 2])
VECTORS = normal(6, 4) / np.linalg.norm(normal(6, 4), axis=1, keepdims=True)


def test_values_and_gradients_are_those_of_keras(keras):
    def figures(module, x):
        plain, other = module.Circle(), module.Circle(8.0, 0.25, False, "sum")
        values = plain(LABELS, x), other(LABELS[:, None], x, np.arange(6.0))
        apart = module.circle(LABELS, x, LABELS[:4], x[:4] ** 2, remove_diagonal=False)
        return values, apart, jax.grad(lambda x: plain(LABELS, x))(x)

    assert_close(*jax.jit(lambda x: (figures(losses, x), figures(keras.losses, x)))(VECTORS), 1e-4)
    assert losses.Circle().get_config() == keras.losses.Circle().get_config()


def test_a_batch_without_pairs_costs_nothing_and_one_hot_labels_are_refused():
    loss = jax.jit(jax.value_and_grad(lambda x: losses.Circle()(np.arange(6), x)))
    assert_close(loss(VECTORS), (0, np.zeros((6, 4))), 0)
    with pytest.raises(ValueError, match="integer labels"):
        losses.circle(np.eye(4)[LABELS], VECTORS)
