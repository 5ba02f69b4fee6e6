"""Figures, the amount of training, callbacks and names, through whole runs."""

import csv

import numpy as np
import pytest
from sklearn import metrics as skm

from kerax import callbacks, losses, metrics
from tests.checks.samples import BITS, IDS, ONE_HOT, X, dense, in_pairs, two_outputs
from tests.losses.samples import softmax

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_logits_of_one_hot_classes_are_thresholded_after_a_softmax():
    model = dense(3, loss=losses.CategoricalCrossentropy(from_logits=True), metrics=["Recall"])
    model.set_weights([np.eye(3), np.full(3, 5)])
    want = skm.recall_score(ONE_HOT.ravel(), softmax(X).ravel() > 0.5)
    assert model.evaluate(X, ONE_HOT, verbose=0)[1] == pytest.approx(want) != 1


def test_the_figures_of_several_outputs_are_named_and_the_same_at_any_batch_size():
    model = two_outputs()
    whole, parts = (model.evaluate(X, [BITS, IDS], size, verbose=0) for size in (8, 5))
    assert parts == pytest.approx(whole, rel=1e-6)
    assert model.metrics_names == ["loss", *(f"{name}_loss" for name in model.output_names)]


@pytest.mark.parametrize("fused", [1, 4])
def test_steps_that_divide_by_neither_the_data_nor_the_fusion_are_all_taken(fused):
    model = dense(steps_per_execution=fused)
    model.fit(X, BITS, 2, 4, initial_epoch=1, steps_per_epoch=5, verbose=0)
    assert int(model.optimizer.iterations) == 15


def test_less_training_or_validation_than_was_asked_for_is_reported():
    model = dense()
    with pytest.warns(UserWarning, match="initial_epoch=5 is past epochs=2"):
        model.fit(X, BITS, epochs=2, initial_epoch=5, verbose=0)
    with pytest.warns(UserWarning, match="validation_data ran out before epoch 2"):
        history = model.fit(X, BITS, epochs=2, validation_data=in_pairs(X, BITS), verbose=0)
    assert [len(values) for values in history.history.values()] == [2, 1]


def test_a_misspelt_monitor_warns_once_a_fit_and_lists_the_names():
    model, stopper = dense(metrics=["mae"]), callbacks.EarlyStopping("mea")
    for _ in range(2):
        with pytest.warns(UserWarning, match="'mea'.*loss, mae") as caught:
            model.fit(X, BITS, epochs=3, callbacks=[stopper], verbose=0)
        assert len(caught) == 1


def test_nan_is_never_best_in_any_fit_that_a_callback_serves():
    model, stopper = dense(), callbacks.EarlyStopping("score", mode="max", patience=9)
    for scores, best in (([np.nan, 5, np.nan], 1), ([1, np.nan, 2], 2)):
        scoring = callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, logs, scores=scores: logs.update(score=scores[epoch])
        )
        model.fit(X, BITS, epochs=3, callbacks=[scoring, stopper], verbose=0)
        assert stopper.best_epoch == best


def test_names_stay_text(tmp_path):
    model = dense(metrics=[metrics.MeanAbsoluteError(name="=1+1")])
    model.fit(X, BITS, callbacks=[callbacks.CSVLogger(tmp_path / "log.csv")], verbose=0)
    header = next(csv.reader((tmp_path / "log.csv").read_text().splitlines()))
    assert sorted(header) == ["'=1+1", "epoch", "loss"]
    report = metrics.ClassificationReport([[1, 0], [0, 1]], class_names=["<i>", "a&b"])
    assert "&lt;i&gt;" in report._repr_html_() and "a&amp;b" in report._repr_html_()
