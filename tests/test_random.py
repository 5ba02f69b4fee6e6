import jax
import numpy as np
import pytest

from kerax import random
from kerax.core.function import function
from kerax.symbolic import KerasTensor

X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("normal", ((2, 3), 1.0, 2.0)),
        ("truncated_normal", ((2, 3), 1.0, 2.0)),
        ("uniform", ((2, 3), -1.0, 2.0)),
        ("randint", ((2, 3), 2, 50)),
        ("categorical", (X / 3, 5)),
        ("gamma", ((2, 3), 2.0)),
        ("beta", ((2, 3), 2.0, 3.0)),
        ("binomial", ((2, 3), 9.0, 0.4)),
        ("shuffle", (X.ravel(),)),
        ("dropout", (X, 0.4)),
        ("dropout", (X, 0.4, (1, None))),
    ],
)
def test_a_seed_gives_the_numbers_of_keras(keras, name, args):
    both = jax.jit(lambda: [getattr(m, name)(*args, seed=3) for m in (random, keras.random)])
    np.testing.assert_allclose(*both(), rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("seeded", [False, True])
def test_a_compiled_step_draws_anew_on_each_call(seeded):
    seed = random.SeedGenerator(1) if seeded else None
    step = function(lambda: (random.uniform((), seed=seed), random.uniform((), seed=seed)))
    assert len({float(x) for x in (*step(), *step())}) == 4


def test_shuffle_keeps_slices_whole():
    columns = np.asarray(random.shuffle(X, axis=1, seed=3)).T.tolist()
    assert sorted(columns) == X.T.tolist() != columns


def test_symbolic_inputs():
    assert random.dropout(KerasTensor((None, 3)), 0.5).shape == (None, 3)
    with pytest.raises(ValueError, match="unknown size"):
        random.normal((None, 3))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="randint"):
        random.uniform((2,), dtype="int32")
    with pytest.raises(ValueError, match=r"rate .* 1\.5"):
        random.dropout(X, 1.5)
