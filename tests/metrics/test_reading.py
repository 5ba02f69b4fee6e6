"""Outputs and labels are read as the last layer and the loss mean them."""

import clu.metrics
import numpy as np
import optax
import pytest
from sklearn import metrics as skm

import kerax
from kerax import losses, metrics, ops
from tests.losses.samples import batch, sigmoid, softmax
from tests.metrics.samples import BINARY, figures, passing

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def by_hand(y, p):
    return -(y * ops.log(p + 1e-7) + (1 - y) * ops.log(1 - p + 1e-7)).mean(-1)


def on_logits(y, z):
    return optax.sigmoid_binary_cross_entropy(z, y).mean(-1)


def several_labels():
    y, z, w = batch("bit_logits")
    y[0], y[:, 3], z[:, 3] = 0, 0, -1
    return y, z, w


@pytest.mark.parametrize(
    ("activation", "loss"),
    [
        ("sigmoid", BINARY),
        (None, losses.BinaryFocalCrossentropy(from_logits=True)),
        (None, lambda y, z: 2 * losses.binary_crossentropy(y, z, from_logits=True)),
        ("sigmoid", by_hand),
        (None, on_logits),
    ],
)
def test_several_labels_give_scikit_learns_figures(activation, loss):
    y, z, w = several_labels()
    model = passing(z, activation, loss, metrics=["acc"], weighted_metrics=["f1"])
    logs, pair = figures(model, z, y, 4, sample_weight=w), (y, z > 0)
    want = skm.classification_report(*pair, sample_weight=w, output_dict=True, zero_division=0)
    assert logs["acc"] == pytest.approx((y == (z > 0)).mean())
    assert logs["f1"] == pytest.approx(want["macro avg"]["f1-score"])
    report = model.evaluate(z, y, 4, 0, w, report=True)
    assert list(report.to_dict()) == list(want)
    for name, row in report.to_dict().items():
        assert row == pytest.approx(want[name])
    assert report.accuracy == pytest.approx(skm.accuracy_score(*pair, sample_weight=w))
    matrix = skm.multilabel_confusion_matrix(*pair, sample_weight=w)
    np.testing.assert_allclose(report.confusion_matrix, matrix, rtol=1e-6)


def test_several_labels_in_other_metrics_the_table_and_the_plot():
    y, z, _ = several_labels()
    model = passing(z, "sigmoid", BINARY, metrics=["ce", "F1Score", clu.metrics.Accuracy])
    logs = figures(model, z, y, 4)
    assert logs["ce"] == pytest.approx(logs["loss"])
    assert logs["accuracy"] == pytest.approx((y == (z > 0)).mean())
    assert logs["F1Score"] == pytest.approx(skm.f1_score(y, z > 0, average=None, zero_division=0))
    report = model.evaluate(z, y, 4, 0, report=True, class_names=list("abcd"))
    assert str(report).splitlines()[-1].split()[:2] == ["samples", "avg"]
    with pytest.raises(ValueError, match=r"labels 0 and 1 for each unit, but a target is 0.5"):
        model.evaluate(z, y / 2, 4, 0, report=True)
    pytest.importorskip("matplotlib.pyplot")
    ax = report.plot()
    assert [int(text.get_text()) for text in ax.texts] == report.confusion_matrix.ravel().tolist()


@pytest.mark.parametrize(
    ("activation", "loss"),
    [("softmax", BINARY), ("sigmoid", "categorical_crossentropy"), ("sigmoid", "mse")],
)
def test_one_class_a_row_stays_categorical(activation, loss):
    y, z, _ = batch("one_hot_logits")
    model, pair = passing(z, activation, loss, metrics=["acc", "f1"]), (y.argmax(1), z.argmax(1))
    logs = figures(model, z, y, 4)
    assert logs["acc"] == pytest.approx(skm.accuracy_score(*pair))
    assert logs["f1"] == pytest.approx(skm.f1_score(*pair, average="macro"))
    matrix = model.evaluate(z, y, 4, 0, report=True).confusion_matrix
    assert (matrix == skm.confusion_matrix(*pair)).all()


def test_a_one_hot_row_of_zeros_is_not_class_0():
    y, p, _ = batch("one_hot")
    y[:5] = 0
    for make in (
        metrics.CategoricalAccuracy,
        lambda: metrics.TopKCategoricalAccuracy(2),
        lambda: metrics.OneHotMeanIoU(4),
        lambda: metrics.get(clu.metrics.Accuracy),
    ):
        assert make()(y, p) == pytest.approx(make()(y[5:], p[5:]))


@pytest.mark.parametrize(
    ("loss", "no", "cut"),
    [
        ("mse", 0, 0.5),
        (lambda y, p: abs(y - p), 0, 0.5),
        (on_logits, 0, 0),
        ("hinge", 0, 0),
        ("squared_hinge", -1, 0),
        ("mse", -1, 0),
    ],
)
def test_the_loss_and_not_the_values_says_where_one_unit_is_cut(loss, no, cut):
    z, bits = np.array([[-0.2], [0.1], [0.3], [0.4], [0.7], [1.2]]), np.array([0, 0, 1, 0, 1, 1])
    y, chosen = np.where(bits, 1, no), z[:, 0] > cut
    others = [] if (loss, no) == ("mse", -1) else ["acc", "Precision"]
    model = passing(z, None, loss, metrics=["f1", *others])
    logs = figures(model, z, y, 2)
    assert logs["f1"] == pytest.approx(skm.f1_score(bits, chosen))
    assert model.evaluate(z, y, 2, 0, report=True).accuracy == (bits == chosen).mean()
    if others:
        assert logs["acc"] == pytest.approx((bits == chosen).mean())
        assert logs["Precision"] == pytest.approx(skm.precision_score(bits, chosen))
        inner = figures(model, z[1:5], y[1:5], 2)["f1"]
        assert inner == pytest.approx(skm.f1_score(bits[1:5], chosen[1:5]))


@pytest.mark.parametrize("high", [0.4, 1.5])
def test_f1_of_labels_minus_one_and_one_is_cut_at_zero(high):
    y, z = np.array([-1, -1, -1, 1, 1, 1]), np.array([-0.5, 0.2, high, -0.2, 0.3, high])
    logs = figures(passing(z[:, None], None, "mse", metrics=["f1"]), z[:, None], y, 3)
    assert logs["f1"] == pytest.approx(skm.f1_score(y, np.sign(z)))


def test_labels_that_are_neither_class_are_refused():
    with pytest.raises(ValueError, match="both -1 and 0"):
        metrics.get("f1")(np.array([-1, 0, 1]), np.full(3, 0.7))
    y, p, _ = batch("bits")
    with pytest.raises(ValueError, match="labels 0 and 1 for each unit, but a target is 255"):
        metrics.F1Score(threshold=0.5)(255 * y, p)


@pytest.mark.parametrize("name", ["Precision", "Recall", "AUC"])
def test_smoothed_labels_count_for_the_nearer_class(name):
    y, p, _ = batch("bits")
    assert metrics.get(name)(0.9 * y + 0.05, p) == metrics.get(name)(y, p)


def test_iou_decides_from_scores_or_refuses_them():
    y, z, _ = batch("bit_logits")
    want = skm.jaccard_score(y.ravel(), z.ravel() > 0, average="macro")
    assert metrics.MeanIoU(2)(y, sigmoid(z)) == pytest.approx(want)
    assert metrics.BinaryIoU()(0.99 * y, sigmoid(z)) == pytest.approx(want)
    model = passing(z, None, losses.BinaryCrossentropy(True), metrics=[metrics.MeanIoU(2, "iou")])
    assert figures(model, z, y, 4)["iou"] == pytest.approx(want)
    y, z, _ = batch("one_hot_logits")
    want = skm.jaccard_score(y.argmax(1), z.argmax(1), average="macro")
    assert metrics.MeanIoU(4)(y, kerax.activations.softmax(z)) == pytest.approx(want)
    for classes in (2, 4):
        with pytest.raises(ValueError, match=r"takes class ids, but got 0.*sparse_y_pred=False"):
            metrics.MeanIoU(classes)(y[:, :classes], softmax(z[:, :classes]))


@pytest.mark.parametrize("y", [[[1, 1], [0, 0]], [[1, 0], [0, 1]]])
def test_f1_score_on_sigmoids_under_another_loss_goes_by_the_targets(y):
    model = kerax.Sequential([kerax.layers.Activation("sigmoid")])
    model.compile("sgd", "mse", metrics=[kerax.metrics.F1Score("macro")])
    assert model.evaluate(np.array([[2.0, 1], [-2, -1]]), np.array(y), verbose=0)[1] == 1
