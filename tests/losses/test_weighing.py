"""Weights and masks for losses and metrics that give one number for the batch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kerax
from kerax import losses, metrics
from kerax.core import tags
from kerax.losses.base import as_loss
from tests.losses.samples import batch
from tests.metrics.samples import figures, passing

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def mean_square(y, p):
    return jnp.square(y - p).mean()


def root_mean_square(y, p):
    return jnp.sqrt(mean_square(y, p))


@pytest.mark.parametrize("by_step", [False, True])
@pytest.mark.parametrize("reduce", [jnp.mean, jnp.sum])
def test_a_mean_or_a_sum_is_weighted_term_by_term(reduce, by_step):
    y, p, w = batch("real")
    w = abs(y) if by_step else w[:, None]
    loss = as_loss(lambda y, p: reduce(jnp.square(y - p)))
    got = jax.value_and_grad(lambda p: loss(y, p, w))(p)
    want = jax.value_and_grad(lambda p: reduce(w * jnp.square(y - p)))(p)
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5)


def test_class_weight_trains_as_with_a_value_for_each_sample():
    (y, x, _), trained = batch("bits"), []
    for loss in (losses.binary_crossentropy, lambda y, p: losses.binary_crossentropy(y, p).mean()):
        model = kerax.Sequential([kerax.layers.Dense(1, "sigmoid", kernel_initializer="ones")])
        model.compile("sgd", loss)
        model.fit(x, y[:, 0], 2, shuffle=False, class_weight={0: 1, 1: 9}, verbose=0)
        trained.append(model.get_weights()[0])
    np.testing.assert_allclose(*trained, rtol=1e-6)


def test_a_loss_that_is_handed_on_keeps_its_count():
    (y, p, _), inner = batch("ids"), losses.SparseCategoricalCrossentropy(ignore_class=0)
    y, p, w = y.reshape(3, 4), p.reshape(3, 4, 4), np.array([1.0, 0, 3])
    assert as_loss(lambda y, p: inner(y, p))(y, p, w) == pytest.approx(inner(y, p, w))


def test_any_other_figure_takes_equal_weights_and_refuses_the_rest():
    y, p, w = batch("real")
    p[0], loss = y[0], as_loss(root_mean_square)
    got = jax.grad(lambda p: loss(y, p, np.full(12, 2)))(p)
    np.testing.assert_allclose(got, 2 * jax.grad(root_mean_square, 1)(y, p), rtol=1e-5)
    for figure in (loss, metrics.MeanMetricWrapper(root_mean_square)):
        with pytest.raises(ValueError, match="not their mean, so sample_weight"):
            figure(y, p, w)
    want = np.average(np.square(y - p).mean(1), weights=w)
    assert metrics.MeanMetricWrapper(mean_square)(y, p, w) == pytest.approx(want)


@pytest.mark.parametrize("loss", [losses.Dice(), losses.tversky, lambda y, p: losses.Dice()(y, p)])
def test_an_overlap_is_that_of_all_rows_as_often_as_their_weights_say(loss):
    (y, p, _), times = batch("bits"), np.arange(12) % 3
    model = passing(p, None, loss, weighted_metrics=[metrics.MeanMetricWrapper(loss, "same")])
    for weights, rows in ((None, np.arange(12)), (times, np.arange(12).repeat(times))):
        want = 1 - 2 * (y * p)[rows].sum() / (y + p)[rows].sum()
        logs = figures(model, p, y, 11, sample_weight=weights)
        assert logs == pytest.approx({"loss": want, "same": want}, rel=1e-5)
    masked = tags.tag(jnp.array(p), mask=jnp.array(times > 0))
    assert as_loss(loss)(y, masked) == pytest.approx(as_loss(loss)(y[times > 0], p[times > 0]))
