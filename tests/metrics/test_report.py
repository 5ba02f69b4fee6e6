import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from sklearn import metrics as skm

import kerax
from kerax import metrics
from kerax.metrics.report.outcomes import Outcomes, outcomes
from kerax.metrics.report.tally import Tally
from tests.losses.samples import batch, seeds, splits
from tests.metrics.samples import SPARSE, passing


def counted(*batches):
    tally = Tally()
    for each in batches:
        tally.add(jax.device_get(outcomes(*each)))
    return tally


def assert_equals_scikit_learn(report, y, chosen, w=None, **options):
    want = skm.classification_report(
        y, chosen, sample_weight=w, output_dict=True, zero_division=0, **options
    )
    got = report.to_dict()
    assert list(got) == list(want)
    for name, figures in want.items():
        assert got[name] == pytest.approx(figures, rel=1e-5)
    matrix = skm.confusion_matrix(y, chosen, sample_weight=w)
    np.testing.assert_allclose(report.confusion_matrix, matrix, rtol=1e-5)


@pytest.mark.parametrize("kind", ["id_logits", "one_hot"])
@settings(max_examples=5)
@given(seeds, splits())
def test_any_split_gives_scikit_learns_report_and_f1(kind, seed, parts):
    (y, p, w), ids = batch(kind, seed), batch("ids", seed)[0]
    counts, f1 = counted(*((y[rows], p[rows], w[rows]) for rows in parts)), metrics.get("f1")
    for rows in parts:
        f1(y[rows], p[rows], w[rows])
    assert_equals_scikit_learn(counts.report(), ids, p.argmax(1), w)
    assert f1.result() == pytest.approx(counts.report().macro_average["f1-score"], rel=1e-5)


@pytest.mark.parametrize(("kind", "threshold"), [("bits", 0.5), ("bit_logits", 0)])
def test_one_unit_at_each_step(kind, threshold):
    y, p, _ = batch(kind)
    model = passing(p[..., None], None, kerax.losses.BinaryCrossentropy(threshold == 0))
    report = model.evaluate(p[..., None], y, 5, 0, report=True, class_names=["no", "yes"])
    assert_equals_scikit_learn(report, y.ravel(), p.ravel() > threshold, target_names=["no", "yes"])
    assert report.confusion_matrix.dtype == "int64"


def test_classes_that_never_occur_are_left_out():
    y, chosen = np.array([0, 0, 1, 1, 1]), np.array([0, 3, 1, 1, 0])
    counts = counted((y, np.eye(4)[chosen]))
    assert_equals_scikit_learn(counts.report(), y, chosen)
    assert counts.report(list("abcd")).class_names == ["a", "b", "d"]
    for names in (list("abc"), list("aabc"), "abcd", ["a", "b", "c", "accuracy"]):
        with pytest.raises(ValueError, match="each of the 4 classes"):
            counts.report(names)


def test_targets_that_are_not_labels_are_refused():
    y, p, _ = batch("positive")
    for targets, outputs in ((y, p), (y[:, 0], p), (y[:, 0] + 2, p[:, :1])):
        with pytest.raises(ValueError, match="class label"):
            counted((targets, outputs, None, "classification")).report()
    with pytest.raises(ValueError, match="target 4 is not a class label"):
        passing(p, "softmax", SPARSE).evaluate(p, np.arange(12) % 5, verbose=0, report=True)
    with pytest.raises(ValueError, match="needs class labels"):
        passing(p, "softmax", SPARSE).evaluate(p, verbose=0, report=True)


@pytest.mark.parametrize("options", [{}, {"run_eagerly": True}, {"steps_per_execution": 3}])
def test_each_run_counts_its_own_rows_once_and_logs_nothing(options):
    x = np.random.default_rng(0).normal(size=(41, 3)).astype("float32")
    y, model, logged = np.arange(41) % 3, passing(x, "softmax", SPARSE, **options), []
    listener = kerax.callbacks.LambdaCallback(on_test_end=logged.append)
    for rows in (41, 8):
        report = model.evaluate(x[:rows], y[:rows], 2, 0, callbacks=[listener], report=True)
        assert_equals_scikit_learn(report, y[:rows], x[:rows].argmax(1))
    assert logged == [{}, {}]


def test_memory_follows_the_pairs_that_occur():
    classes = 50_000
    model = kerax.Sequential([kerax.Input((3,)), kerax.layers.Dense(classes)])
    x = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")
    chosen = model.predict(x, verbose=0).argmax(1)
    y = np.where(np.arange(64) < 16, classes - 1, chosen)
    assert_equals_scikit_learn(model.evaluate(x, y, verbose=0, report=True), y, chosen)
    every, tally = np.arange(classes), Tally()
    found = [Outcomes("classes", classes, every, every, np.ones(classes), np.zeros(classes))]
    tracemalloc.start()
    for _ in range(50):
        tally.add(found)
    report = tally.report()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 and report.accuracy == 1 and (report.support == 50).all()
    pytest.importorskip("matplotlib.pyplot")
    ax = report.plot()
    assert ax.images[0].get_array().shape == (1000, 1000)


def test_text_html_and_plot():
    report = metrics.ClassificationReport([[3, 1], [0, 4]], ["<b>cat</b>", r"$\dog$"])
    lines = str(report).splitlines()
    assert lines[1].split() == ["<b>cat</b>", "1.0000", "0.7500", "0.8571", "4"]
    assert len({len(line) for line in lines if line}) == 1
    assert "<b>" not in report._repr_html_() and "&lt;b&gt;cat" in report._repr_html_()
    pytest.importorskip("matplotlib.pyplot")
    ax = report.plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["3", "1", "0", "4"]
    assert [label.get_text() for label in ax.get_yticklabels()] == report.class_names
