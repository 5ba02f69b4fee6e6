import jax
import numpy as np
import pytest

from kerax import constraints, regularizers
from kerax.core.variable import Variable

W = np.random.default_rng(0).normal(size=(3, 4)).astype("float32")


@pytest.mark.parametrize(
    ("module", "name", "kwargs"),
    [
        (regularizers, "l1", {"l1": 0.25}),
        (regularizers, "l2", {"l2": 0.3}),
        (regularizers, "l1_l2", {"l1": 0.1, "l2": 0.2}),
        (regularizers, "OrthogonalRegularizer", {"factor": 0.5}),
        (regularizers, "OrthogonalRegularizer", {"factor": 0.5, "mode": "columns"}),
        (constraints, "max_norm", {"max_value": 1}),
        (constraints, "max_norm", {"axis": [0, 1]}),
        (constraints, "min_max_norm", {"min_value": 1.0, "max_value": 1.5, "rate": 0.7}),
        (constraints, "non_neg", {}),
        (constraints, "unit_norm", {"axis": 1}),
    ],
)
def test_values_and_configs(keras, module, name, kwargs):
    oracle = getattr(keras, module.__name__.removeprefix("kerax."))
    ours, theirs = getattr(module, name)(**kwargs), getattr(oracle, name)(**kwargs)
    assert module.serialize(ours) == oracle.serialize(theirs)
    loaded, weight = module.deserialize(oracle.serialize(theirs)), Variable(W)
    np.testing.assert_allclose(*jax.jit(lambda w: (loaded(weight), theirs(w)))(W), rtol=1e-5)


def test_old_spellings():
    assert regularizers.l2(l=0.5).l2 == 0.5
    assert regularizers.get("l1_l2").get_config() == {"l1": 0.01, "l2": 0.01}
    assert isinstance(constraints.get("maxnorm"), constraints.maxnorm)
    assert regularizers.get(None) is constraints.get(None) is None


@pytest.mark.parametrize("factor", [-1, float("nan"), float("inf"), "0.1"])
def test_bad_factors_are_named(factor):
    with pytest.raises(ValueError, match=f"l2 must be .*{factor}"):
        regularizers.L2(factor)
