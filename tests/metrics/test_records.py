"""Precision over huge counts and far from zero."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import metrics as skm

from kerax import metrics
from kerax.metrics.records import Average, Residuals, Sums, histogram


def test_a_mean_does_not_drift_over_billions_of_elements():
    @jax.jit
    def run(values):
        step = Average.from_model_output(values)
        return step, jax.lax.fori_loop(1, 1_000_000, lambda _, sums: sums.merge(step), step)

    # The tests switch XLA's optimizations off, and it is they that could cancel the compensation.
    values = jnp.full(4099, 0.1)
    optimized = {"xla_backend_optimization_level": 3, "xla_llvm_disable_expensive_passes": False}
    step, record = run.lower(values).compile(optimized)(values)
    assert record.exact()[1] == 4_099_000_000
    assert record.exact()[0] == pytest.approx(1e6 * step.exact()[0], rel=1e-9)
    assert float(record.compute()) == pytest.approx(float(step.compute()), rel=2e-7)


def test_ones_still_count_beyond_float32s_integers():
    total = metrics.Sum()
    for value in (2.0**32, 1, 1, 1, -(2.0**32)):
        total.update_state(value)
    assert total.result() == 3


def test_infinity_stays_infinite():
    mean = metrics.Mean()
    mean(np.inf)
    assert mean(1.0) == np.inf


def test_one_large_batch_is_counted_without_drift():
    bins = jnp.arange(1_000_000) % 3 - 1
    got = jax.jit(histogram, static_argnums=2)(bins, jnp.full(bins.shape, 0.1), 2)
    np.testing.assert_allclose(got, [33333.3, 33333.3], rtol=1e-4)


def test_r2_far_from_zero():
    rng = np.random.default_rng(0)
    y = (1e6 + rng.normal(size=(50, 12, 4))).astype("float32")
    p = (y + rng.normal(0, 0.5, y.shape)).astype("float32")
    r2 = metrics.R2Score()
    for pair in zip(y, p, strict=True):
        r2.update_state(*pair)
    want = skm.r2_score(*(x.reshape(-1, 4).astype("float64") for x in (y, p)))
    assert r2.result() == pytest.approx(want, rel=1e-6)


def test_the_empty_record_changes_nothing():
    x = jnp.arange(48.0).reshape(12, 4)
    records = [cls.from_model_output(x) for cls in (Sums, Average)]
    for record in [*records, Residuals.from_model_output(x, x + 1, jnp.ones_like(x))]:
        for merged in (record.empty().merge(record), record.merge(record.empty())):
            np.testing.assert_array_equal(merged.compute(), record.compute())
