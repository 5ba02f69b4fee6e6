"""Figures follow floatx, and no float rounds a label."""

import re

import clu.metrics
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kerax
from kerax import losses, metrics
from kerax.core import tags
from kerax.losses.base import as_loss
from kerax.support import dtypes
from tests.losses.samples import batch, in_float64
from tests.losses.test_values import FORMULAS
from tests.metrics.samples import SPARSE, figures
from tests.metrics.test_values import REFERENCES

# The references of these leave out an epsilon. The test of the losses covers their functions.
EXACT = [row for row in REFERENCES if not re.search("entropy|Poisson|Concord|KL|Logar", row[0])]


@pytest.fixture
def float64(monkeypatch):
    monkeypatch.setattr(dtypes._defaults, "floatx", "float64")
    with jax.enable_x64():
        yield


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options", "kind", "reference"), EXACT)
def test_metrics_in_float64(float64, name, options, kind, reference):
    y, p, w = in_float64(batch(kind))
    got = getattr(metrics, name)(**options)(y, p, w / 3)
    assert got.dtype == "float64"
    np.testing.assert_allclose(got, reference(y, p, w / 3), rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options", "kind"), [row[:3] for row in FORMULAS])
def test_no_loss_passes_through_float32(float64, name, options, kind):
    loss = getattr(losses, name)(**options)
    jaxpr = jax.make_jaxpr(loss)(*in_float64(batch(kind))).jaxpr
    used = jax.interpreters.partial_eval.dce_jaxpr(jaxpr, [True])[0]
    assert "f64" in str(used) and "f32" not in str(used)


def test_counts_and_clu_sums_in_float64(float64):
    y, p, w = in_float64(batch("real"))
    loss = losses.MeanSquaredError("mean_with_sample_weight")
    got = loss(y, tags.tag(jnp.array(p), mask=jnp.ones(12, bool)), w / 3)
    assert got == pytest.approx(np.average(np.square(y - p).mean(1), weights=w), rel=1e-13)
    thirds = metrics.get(clu.metrics.Accuracy)(np.arange(3), np.ones((3, 3)))
    assert float(thirds) == 1 / 3
    with pytest.raises(ValueError, match="not one of the output's"):
        as_loss(SPARSE)(np.array([2**32]), np.full((1, 2), 0.5))


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_labels_stay_whole_beside_a_bfloat16_output(dtype):
    y = np.array([257, 2909, 2999])
    x = 30 * (y[:, None] == np.arange(3000)).astype("float32")
    model = kerax.Sequential([kerax.layers.Softmax(dtype="mixed_bfloat16")])

    def own(y_true, y_pred):
        return y_true == y_pred.argmax(-1)

    listed = ["acc", "f1", "Recall", "sparse_top_k_categorical_accuracy", own]
    model.compile("sgd", SPARSE, metrics=[*listed, clu.metrics.Accuracy])
    loss, *scores = figures(model, x, y.astype(dtype)).values()
    assert loss < 1e-6 and scores == [1] * 6
    assert model.evaluate(x, y.astype(dtype), verbose=0, report=True).classes.tolist() == list(y)
    ranked = jnp.array([[256]], "bfloat16")
    assert metrics.sparse_top_k_categorical_accuracy(y[:1], ranked, 1, True) == 0


def test_ids_beyond_what_float32_holds():
    y, guess = np.array([2**24 + 1, 2**24 + 3]), np.array([2**24, 2**24 + 3])
    assert metrics.Accuracy()(y, guess) == 0.5
    options = {"k": 1, "from_sorted_ids": True}
    wrapped = metrics.MeanMetricWrapper(metrics.sparse_top_k_categorical_accuracy, **options)
    for metric in (wrapped, metrics.SparseTopKCategoricalAccuracy(**options)):
        assert metric(y, guess[:, None]) == 0.5
    with pytest.raises(ValueError, match="cannot tell the id"):
        as_loss(lambda y, p: (y[:, None] == y) * (p @ p.T))(y, np.eye(2, 3))
    assert as_loss(lambda y, p: abs(y - p))(y, np.zeros((2, 1))) == pytest.approx(y.mean())
