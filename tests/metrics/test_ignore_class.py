"""The positions that a loss ignores count in no compiled metric."""

import functools
import pickle

import clu.metrics
import numpy as np
import pytest
from sklearn import metrics as skm

import kerax
from kerax import layers, losses, metrics, ops
from tests.metrics.samples import SPARSE, figures, passing

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 5, 4)).astype("float32")
IDS = np.where(RNG.random((6, 5)) < 0.5, X.argmax(-1), RNG.integers(0, 4, (6, 5)))
GAPS = (RNG.random((6, 5)) < 0.3) | (np.arange(6) == 5)[:, None]
Y = np.where(GAPS, 255, IDS)
RIGHT = X.argmax(-1) == IDS


def ignoring(label=255, **options):
    return losses.SparseCategoricalCrossentropy(ignore_class=label, **options)


def every_kind():
    return [
        *("accuracy", "f1", "ce", "AUC", metrics.Precision(name="precision")),
        metrics.SparseCategoricalAccuracy(),
        metrics.SparseTopKCategoricalAccuracy(2),
        metrics.sparse_categorical_crossentropy,
        metrics.F1Score("weighted"),
        metrics.MeanIoU(4, "iou", sparse_y_pred=False),
        metrics.MeanIoU(4, "plain_iou"),
        clu.metrics.Accuracy,
    ]


@pytest.mark.parametrize(("label", "last_axis"), [(255, ()), (-100, (1,)), (0, ())])
def test_figures_and_report_are_those_of_the_other_positions(label, last_axis):
    y = np.where(GAPS, label, IDS)
    x_kept, y_kept = X[y != label], y[y != label]
    want = figures(passing(x_kept, "softmax", SPARSE, metrics=every_kind()), x_kept, y_kept, 99)
    assert want["accuracy"] == pytest.approx(skm.accuracy_score(y_kept, x_kept.argmax(1)))
    model = passing(X, "softmax", ignoring(label), metrics=every_kind())
    y = y.reshape(y.shape + last_axis)
    assert figures(model, X, y, 3) == pytest.approx(want, rel=1e-5)
    matrix = model.evaluate(X, y, 3, 0, report=True).confusion_matrix
    assert (matrix == skm.confusion_matrix(y_kept, x_kept.argmax(1))).all()


class Holding(losses.Loss):
    def call(self, y_true, y_pred):
        return 2 * ignoring()(y_true, y_pred)


@pytest.mark.parametrize(
    "loss",
    [
        losses.SparseCategoricalFocalCrossentropy(ignore_class=255),
        functools.partial(losses.sparse_categorical_crossentropy, ignore_class=255),
        lambda y, p: 2 * losses.sparse_categorical_crossentropy(y, p, ignore_class=255),
        Holding(),
    ],
)
def test_any_way_to_give_the_loss_its_ignore_class(loss):
    model, y = passing(X, "softmax", loss, metrics=["accuracy"]), Y.astype("uint8")
    assert model.evaluate(X, y, 6, 0, report=True).accuracy == pytest.approx(RIGHT[~GAPS].mean())
    assert figures(model, X, y, 6)["accuracy"] == pytest.approx(RIGHT[~GAPS].mean())


@pytest.mark.parametrize("shape", [(6,), (6, 5), (6, 5, 1)])
def test_with_a_mask_and_weights(shape):
    x, weights = X * (np.arange(5) < 4)[:, None], RNG.uniform(0.5, 2, shape)
    model = kerax.Sequential([kerax.Input((5, 4)), layers.Masking(), layers.Activation("softmax")])
    model.compile("sgd", ignoring(), metrics=["acc"], weighted_metrics=["acc"])
    logs, real = figures(model, x, Y, 3, sample_weight=weights), ~GAPS & (np.arange(5) < 4)
    assert logs["acc"] == pytest.approx(RIGHT[real].mean())
    want = np.average(RIGHT, weights=real * weights.reshape(6, -1))
    assert logs["weighted_acc"] == pytest.approx(want)
    report = model.evaluate(x, Y, 3, 0, weights, report=True)
    assert report.accuracy == pytest.approx(want)


def test_each_output_follows_its_own_loss():
    x = kerax.Input((5, 4))
    model = kerax.Model(x, [layers.Softmax(name=name)(x) for name in "ab"])
    model.compile("sgd", [ignoring(0), SPARSE], metrics=[["acc"], ["acc"]])
    logs = figures(model, X, [IDS, IDS], 3)
    assert (logs["a_acc"], logs["b_acc"]) == pytest.approx((RIGHT[IDS > 0].mean(), RIGHT.mean()))
    assert figures(pickle.loads(pickle.dumps(model)), X, [IDS, IDS], 3) == logs


def test_classes_on_the_axis_that_the_loss_names():
    x, iou = X.transpose(0, 2, 1), metrics.MeanIoU(4, "iou", sparse_y_pred=False, axis=1)
    model = passing(x, None, ignoring(from_logits=True, axis=1), metrics=["acc", "ce", "f1", iou])
    logs, pair = figures(model, x, Y, 3), (IDS[~GAPS], X.argmax(-1)[~GAPS])
    assert logs["acc"] == pytest.approx(RIGHT[~GAPS].mean())
    assert logs["ce"] == pytest.approx(logs["loss"])
    assert logs["f1"] == pytest.approx(skm.f1_score(*pair, average="macro"))
    assert logs["iou"] == pytest.approx(skm.jaccard_score(*pair, average="macro"))
    assert model.evaluate(x, Y, 3, 0, report=True).accuracy == pytest.approx(logs["acc"])


@pytest.mark.parametrize("eager", [False, True])
def test_a_custom_step(eager):
    class Own(kerax.Sequential):
        def train_step(self, data):
            self.compiled_metrics.update_state(data[1], self(data[0]))
            return self.get_metrics_result()

    model = passing(X, "softmax", ignoring(), Own, metrics=["acc"], run_eagerly=eager)
    history = model.fit(X, Y, 3, verbose=0).history
    assert history["acc"] == pytest.approx([RIGHT[~GAPS].mean()])


def test_functions_and_subclasses_of_the_users():
    def each(y, p):
        return ops.cast(y == p.argmax(-1), "float32")

    def overall(y, p):
        return each(y, p).mean()

    def by_row(y, p):
        return each(y, p).mean(-1)

    def skipping(y, p):
        return each(y, p).sum() / (y != 255).sum()

    def whole_rows(y, p):
        return ((y == p.argmax(-1)) | (y == 255)).all(-1)

    class Hits(metrics.Sum):
        def update_state(self, y_true, y_pred, sample_weight=None):
            super().update_state(each(y_true, y_pred) + (y_true == 255), sample_weight)

    own = [each, overall, by_row, skipping, whole_rows, Hits("hits")]
    y, right = Y.copy(), RIGHT & ~GAPS
    y[0], right[0] = np.where(GAPS[0], 255, X[0].argmax(-1)), ~GAPS[0]
    logs = figures(passing(X, "softmax", ignoring(), metrics=own), X, y, 3)
    for name in ("each", "overall", "skipping"):
        assert logs[name] == pytest.approx(right[~GAPS].mean()), name
    assert logs["by_row"] == pytest.approx((right[:5].sum(1) / (~GAPS[:5]).sum(1)).mean())
    assert logs["whole_rows"] == pytest.approx((right | GAPS)[:5].all(1).mean())
    assert logs["hits"] == right.sum()


def test_a_subclass_that_cannot_skip_them_is_refused():
    class Blind(metrics.Mean):
        def update_state(self, y_true, y_pred):
            super().update_state(y_true)

    model = passing(X, "softmax", ignoring(), metrics=[Blind("blind")])
    assert "blind" in model.evaluate(X, Y, return_dict=True, verbose=0)
    model = passing(X, "softmax", ignoring(), weighted_metrics=[Blind("blind")])
    with pytest.raises(TypeError, match=r"'blind' .* takes no sample_weight"):
        model.evaluate(X, Y, sample_weight=np.ones(len(X)), verbose=0)


@pytest.mark.parametrize("name", ["f1", "F1Score", "Precision", "AUC"])
def test_a_stray_label_that_no_loss_ignores_is_refused(name):
    def clipping(y, p):
        return losses.sparse_categorical_crossentropy(ops.minimum(y, 3), p)

    with pytest.raises(ValueError, match=r"target 255 is not a class label.*ignore_class"):
        figures(passing(X, "softmax", clipping, metrics=[name]), X, Y, 6)


def test_a_subclass_that_cannot_take_weights_by_position_skips_the_label_itself():
    class ByImage(kerax.metrics.Mean):
        def update_state(self, y_true, y_pred, sample_weight=None):
            super().update_state((y_true != 255).mean((1, 2)), sample_weight)

    model = kerax.Sequential([kerax.layers.Softmax()])
    loss = kerax.losses.SparseCategoricalCrossentropy(ignore_class=255)
    model.compile("sgd", loss, metrics=[ByImage()])
    labels = np.array([[[0, 255], [255, 255]]])
    assert model.evaluate(np.ones((1, 2, 2, 3)), labels, verbose=0)[1] == 0.25
