"""The shell, names, logits, masks, CLU's classes and the checks."""

import clu.metrics
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn import metrics as skm

from kerax import losses, metrics
from kerax.core import tags
from kerax.core.function import function
from kerax.metrics.lookup import for_output, validate
from tests.losses.samples import batch, sigmoid, softmax

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def tagged(array, **facts):
    return tags.tag(jnp.array(array), **facts)


def figure(identifier, y, p, w=None):
    return for_output(identifier, y, p)(y, p, w)


class Largest(metrics.Metric):
    def __init__(self, name="largest"):
        super().__init__(name=name)
        self.top = self.add_weight(name="top", initializer="zeros")
        self.inner = [metrics.Mean()]

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.top.assign(jnp.maximum(self.top, y_pred.max()))
        self.inner[0].update_state(y_pred)

    def result(self):
        return self.top + self.inner[0].result()


def test_a_subclass_with_a_nested_metric_runs_compiled_and_resets():
    y, p, _ = batch("real")
    metric = Largest()
    assert function(lambda y, p: metric(y, p))(y, p) == pytest.approx(p.max() + p.mean())
    assert len(metric.variables) == 2 and metric.inner[0].count == 12
    metric.reset_states()
    assert metric.result() == 0


def test_subclasses_of_mean_and_keras_2s_reset():
    class Doubled(metrics.Mean):
        resets = 0

        def update_state(self, y_true, y_pred, sample_weight=None):
            super().update_state(2 * y_pred, sample_weight)

        def reset_states(self):
            super().reset_states()
            self.resets += 1

    metric = Doubled()
    assert metric(None, np.array([1, 3]), [3, 1]) == 3 and (metric.total, metric.count) == (12, 4)
    metric.reset_state()
    assert (metric.resets, metric.count) == (1, 0)


@pytest.mark.parametrize("identifier", ["f1", "R2Score", "AUC", clu.metrics.Accuracy])
def test_state_made_during_a_trace_accumulates_and_resets_without_compiling(identifier, caplog):
    (y, p, _), (y2, p2, _) = batch("one_hot"), batch("one_hot", 1)
    metric, eager = for_output(identifier, y, p), for_output(identifier, y, p)
    step = function(lambda y, p: metric(y, p))
    first = step(y, p)
    assert first == pytest.approx(eager(y, p)) and step(y2, p2) == pytest.approx(eager(y2, p2))
    with jax.log_compiles():
        metric.reset_state()
    assert "Compiling" not in caplog.text and step(y, p) == first


def test_names_keep_their_spelling_and_choose_by_shape():
    p = np.zeros((2, 3))
    for name, y, output, cls in [
        ("acc", np.zeros(2), p, metrics.SparseCategoricalAccuracy),
        ("accuracy", np.zeros((2, 1)), p, metrics.SparseCategoricalAccuracy),
        ("Accuracy", p, p, metrics.CategoricalAccuracy),
        ("accuracy", np.zeros(2), p[:, :1], metrics.BinaryAccuracy),
        ("ce", p, p, metrics.CategoricalCrossentropy),
        ("MAE", p, p, metrics.MeanAbsoluteError),
        ("binary_accuracy", p, p, metrics.BinaryAccuracy),
        ("mean_squared_error", p, p, metrics.MeanSquaredError),
        ("AUC", p, p, metrics.AUC),
    ]:
        metric = for_output(name, y, output)
        assert (type(metric), metric.name) == (cls, name)
    assert for_output(metric, p, p) is metric
    assert for_output(metrics.Recall, p, p).name == "recall"
    assert for_output(metrics.mae, p, p).name == "mean_absolute_error"


@pytest.mark.parametrize(
    ("identifier", "message"),
    [
        ("acuracy", "Did you mean 'accuracy'"),
        (3, "got 3"),
        (optax.l2_loss, "lambda y_true"),
        (clu.metrics.CollectingMetric.from_outputs(("logits",)), "CollectingMetric"),
        (clu.metrics.Average.from_output("loss"), "asks for 'loss'"),
    ],
)
def test_validate_refuses(identifier, message):
    with pytest.raises((ValueError, TypeError), match=message):
        validate(identifier)


@pytest.mark.parametrize("identifier", [lambda y, p: abs(y - p).mean(), losses.MeanAbsoluteError()])
def test_one_number_per_batch_is_weighted_by_batch_size(identifier):
    y, p, _ = batch("real")
    metric = for_output(identifier, y, p)
    metric(y[:5], p[:5]), metric(y[5:6], p[5:6])
    assert metric.result() == pytest.approx(abs(y - p)[:6].mean())


@pytest.mark.parametrize("name", ["acc", "ce", "f1", "AUC", "Precision", "BinaryIoU", "F1Score"])
def test_tagged_logits_give_the_figure_of_their_probabilities(name):
    y, z = (x[:, :1] for x in batch("bit_logits")[:2])
    want = figure(name, y, sigmoid(z))
    np.testing.assert_allclose(figure(name, y[:, 0], tagged(z, are_logits=True)), want, 1e-5)


def test_a_threshold_of_zero_stays_on_raw_values():
    y, z, _ = batch("bit_logits")
    got = metrics.BinaryAccuracy(threshold=0.0)(y, tagged(z, are_logits=True))
    assert got == pytest.approx(np.mean(y == (z > 0)))


@pytest.mark.parametrize("name", ["F1Score", "Precision", "Recall", "AUC", "f1"])
def test_integer_labels_stand_for_their_one_hot_form(name):
    ids, z, w = batch("id_logits")
    one_hot = batch("one_hot")[0]
    want = figure(name, one_hot, softmax(z), w)
    np.testing.assert_allclose(figure(name, ids, tagged(z, are_logits=True), w), want, 1e-6)
    competing = tagged(z, are_logits=True, classes_compete=True)
    np.testing.assert_allclose(figure(name, one_hot, competing, w), want, 1e-6)


def test_f1_averages_the_classes_that_occur():
    y, chosen = np.array([0, 0, 1, 1, 1]), np.array([0, 3, 1, 1, 0])
    want = skm.f1_score(y, chosen, average="macro")
    assert figure("f1", y, np.eye(4)[chosen]) == pytest.approx(want)


def test_f1_on_one_unit_does_not_guess_at_logits():
    metric, y, z = metrics.get("f1"), np.array([1, 1, 0, 1]), np.array([0.2, 0.7, 0.0, -3.0])
    assert metric(y[:3], z[:3]) == pytest.approx(skm.f1_score(y[:3], z[:3] > 0.5))
    with pytest.raises(ValueError, match=r"need probabilities.* holds -3"):
        metric(y[3:], z[3:])


@pytest.mark.parametrize("name", ["acc", "ce", "f1", "AUC", "F1Score"])
def test_a_mask_counts_once_with_or_without_weights(name):
    y, p, _ = batch("ids")
    mask = np.arange(12) < 5
    want = figure(name, y[mask], p[mask])
    y, mask = np.where(mask, y, -1).reshape(3, 4), mask.reshape(3, 4)
    p = tagged(p.reshape(3, 4, 4), mask=jnp.array(mask))
    for weights in (None, 2.0 * mask, np.ones(3)):
        np.testing.assert_allclose(figure(name, y, p, weights), want, 1e-6)


def test_clu_classes():
    @flax.struct.dataclass
    class Peak(clu.metrics.Metric):
        peak: jax.Array

        @classmethod
        def empty(cls):
            return cls(-jnp.inf)

        @classmethod
        def from_model_output(cls, predictions):
            return cls(predictions.max(0))

        def merge(self, other):
            return Peak(jnp.maximum(self.peak, other.peak))

        def compute(self):
            return self.peak

    def confidence(logits, **_):
        return logits.max(-1)

    y, z, w = batch("id_logits")
    right, real = z.argmax(1) == y, w > 1
    for identifier, labels, weights, name, want in [
        (clu.metrics.Accuracy, y[:, None].astype("float32"), None, "accuracy", right.mean()),
        (clu.metrics.Accuracy, y, real, "accuracy", right[real].mean()),
        (clu.metrics.Average.from_fun(confidence), y, real, "confidence", z.max(1)[real].mean()),
        (clu.metrics.Average.from_output("logits"), y, None, "average_logits", z.mean()),
        (Peak, y, None, "peak", z.max(0)),
    ]:
        metric = for_output(identifier, labels, z)
        metric(labels, z - 1, weights), metric.reset_state()
        np.testing.assert_allclose(metric(labels, z, weights), want, 1e-5)
        assert metric.name == name
    assert figure(clu.metrics.Std, y, z[:, 0]) == pytest.approx(z[:, 0].std(), rel=1e-5)
    assert figure(clu.metrics.Accuracy, np.array([1, 0]), np.array([[0.9], [0.2]])) == 1
    with pytest.raises(ValueError, match="cannot honour the weight"):
        figure(clu.metrics.Accuracy, y, z, w)


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: metrics.MeanIoU(3), "id_pairs", "class 3, outside the range 0 to 2"),
        (lambda: metrics.MeanIoU(4), "ids", "sparse_y_pred=False"),
        (lambda: metrics.get("f1"), "bits", "several labels per sample"),
        (lambda: metrics.get("f1"), "id_pairs", "labels 0 and 1 for one output unit"),
        (metrics.CategoricalAccuracy, "ids", "use sparse_categorical_accuracy"),
        (metrics.SparseCategoricalAccuracy, "one_hot", "use categorical_accuracy"),
        (lambda: metrics.Recall(class_id=4), "bits", "class_id=4"),
        (lambda: metrics.Recall(top_k=5), "bits", "top_k=5"),
        (lambda: metrics.Recall(thresholds=[2]), "bits", "thresholds must be"),
        (lambda: metrics.AUC(label_weights=[1, 2]), "bits", "label_weights"),
        (lambda: metrics.AUC(multi_label=True, num_labels=3), "bits", "number of units"),
        (lambda: metrics.F1Score(average="binary"), "bits", "average 'binary'"),
    ],
)
def test_bad_input_is_named(make, kind, message):
    with pytest.raises(ValueError, match=message):
        make()(*batch(kind)[:2])


def test_doubtful_input_warns():
    y, z, _ = batch("id_logits")
    with pytest.warns(UserWarning, match="'auc' expects probabilities"):
        metrics.AUC()(y, z)
    with pytest.warns(UserWarning, match=r"label 4 .* counts it as wrong"):
        metrics.SparseCategoricalAccuracy()(y + 1, z)
