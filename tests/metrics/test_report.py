import numpy as np
import pytest
from hypothesis import given, settings
from sklearn import metrics as skm

from kerax import metrics
from kerax.metrics.report import ConfusionCounts
from tests.losses.samples import batch, seeds, splits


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
    counts, f1 = ConfusionCounts(), metrics.get("f1")
    for rows in parts:
        counts(y[rows], p[rows], w[rows]), f1(y[rows], p[rows], w[rows])
    assert_equals_scikit_learn(counts.report(), ids, p.argmax(1), w)
    assert f1.result() == pytest.approx(counts.report().macro_average["f1-score"], rel=1e-5)


@pytest.mark.parametrize(("kind", "threshold"), [("bits", 0.5), ("bit_logits", 0)])
def test_one_unit_at_each_step(kind, threshold):
    (y, p, _), counts = batch(kind), ConfusionCounts()
    counts(y, p[..., None])
    report = counts.report(["no", "yes"])
    assert_equals_scikit_learn(report, y.ravel(), p.ravel() > threshold, target_names=["no", "yes"])
    assert report.confusion_matrix.dtype == "int64"


def test_classes_that_never_occur_are_left_out():
    y, chosen, counts = np.array([0, 0, 1, 1, 1]), np.array([0, 3, 1, 1, 0]), ConfusionCounts()
    counts(y, np.eye(4)[chosen])
    assert_equals_scikit_learn(counts.report(), y, chosen)
    assert counts.report(list("abcd")).class_names == ["a", "b", "d"]
    for names in (list("abc"), list("aabc"), "abcd", ["a", "b", "c", "accuracy"]):
        with pytest.raises(ValueError, match="each of the 4 classes"):
            counts.report(names)


def test_targets_that_are_not_labels_are_refused():
    y, p, _ = batch("positive")
    for targets, outputs in ((y, p), (y[:, 0], p), (y[:, 0] / 99, p[:, :1]), ([y, y], [p, p])):
        with pytest.raises(ValueError, match="class label"):
            ConfusionCounts()(targets, outputs)
    with pytest.raises(ValueError, match="nothing to report"):
        ConfusionCounts().report()


def test_text_html_and_plot():
    report = metrics.ClassificationReport([[3, 1], [0, 4]], ["<b>cat</b>", r"$\dog$"])
    lines = str(report).splitlines()
    assert lines[1].split() == ["<b>cat</b>", "1.0000", "0.7500", "0.8571", "4"]
    assert len({len(line) for line in lines if line}) == 1
    assert "<b>" not in report._repr_html_() and "&lt;b&gt;cat" in report._repr_html_()
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ax = report.plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["3", "1", "0", "4"]
    assert [label.get_text() for label in ax.get_yticklabels()] == report.class_names
    pyplot.close(ax.figure)
