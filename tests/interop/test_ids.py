import jax
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx

import kerax

IDS, TARGETS = np.array([[0, 4], [1, 2]]), np.zeros((2, 2, 3))


def haiku():
    hk = pytest.importorskip("haiku")
    return hk.transform(lambda ids: hk.Embed(5, 3)(ids))


def equinox():
    eqx = pytest.importorskip("equinox")

    class Text(eqx.Module):
        table: eqx.nn.Embedding

        def __call__(self, ids):
            return jax.vmap(self.table)(ids)

    return Text(eqx.nn.Embedding(5, 3, key=jax.random.key(0)))


@pytest.mark.parametrize(
    "make", [lambda: nn.Embed(5, 3), lambda: nnx.Embed(5, 3, rngs=nnx.Rngs(0)), haiku, equinox]
)
def test_an_id_past_the_embedding_is_named_and_the_weights_stay(make):
    model = kerax.Model(make())
    model.compile("sgd", "mse")
    model.train_on_batch(IDS, TARGETS)
    before = model.get_weights()
    with pytest.raises(ValueError, match="id 5, which is out of range for its 5 rows"):
        model.train_on_batch(IDS + 1, TARGETS)
    with pytest.raises(ValueError, match="id -1,"):
        model(IDS - 1)
    assert all(map(np.array_equal, model.get_weights(), before))


def test_inside_a_remat_a_bad_id_still_stops_training():
    model = kerax.Model(nn.remat(nn.Embed)(5, 3))
    model.compile("sgd", "mse")
    assert np.isfinite(model.train_on_batch(IDS, TARGETS))
    with pytest.raises(ValueError, match="gets an id that is out of range for its 5 rows"):
        model.train_on_batch(IDS - 1, TARGETS)
    assert np.isfinite(model.get_weights()[0]).all()
