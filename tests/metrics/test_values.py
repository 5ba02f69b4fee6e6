"""Every metric against Keras, and against scikit-learn or NumPy under any split into batches."""

import functools
import inspect
import re

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from sklearn import metrics as skm

from kerax import metrics
from kerax.metrics.report.outcomes import outcomes
from kerax.metrics.report.tally import Tally
from tests.losses.samples import CLASSES, batch, in_float64, seeds, splits
from tests.losses.test_values import FORMULAS, cosine, picked


def mean_of(formula):
    return lambda y, p, w: np.average(formula(y, p).reshape(len(y), -1).mean(1), weights=w)


def scikit(score, **options):
    return lambda y, p, w: score(y, p, sample_weight=w, **options)


def on_classes(score, **options):
    def ids(x):
        return x.argmax(1) if x.ndim == 2 else x

    return lambda y, p, w: score(ids(y), ids(p), sample_weight=w, **options)


def flat(score, threshold=0.5, **options):
    def reference(y, p, w):
        return score(y.ravel(), p.ravel() > threshold, sample_weight=w.repeat(CLASSES), **options)

    return reference


def cell(row, column):
    return lambda *data: flat(skm.confusion_matrix)(*data)[row, column]


def best_at(best, given, value):
    def reference(y, p, w):
        called, w = p[..., None] > np.linspace(0, 1, 200), w[:, None, None]
        tp, fp = ((called * w * side[..., None]).sum((0, 1)) for side in (y, 1 - y))
        rates = {
            "precision": tp / np.maximum(tp + fp, 1e-30),
            "recall": tp / (y * w[..., 0]).sum(),
            "specificity": 1 - fp / ((1 - y) * w[..., 0]).sum(),
        }
        return rates[best][rates[given] >= value].max(initial=0)

    return reference


def binned_auc(y, p, w):
    return skm.roc_auc_score(y.ravel(), np.ceil(p.ravel() * 199), sample_weight=w.repeat(CLASSES))


def covariance(y, p):
    return (y * p).mean(1) - y.mean(1) * p.mean(1)


def concordance(y, p):
    return 2 * covariance(y, p) / (y.var(1) + p.var(1) + (y - p).mean(1) ** 2)


def in_top_2(ids, p):
    return picked(ids, p) >= np.sort(p)[:, -2]


iou = functools.partial(on_classes, skm.jaccard_score, average="macro")
FOUR = {"num_classes": CLASSES}
REFERENCES = [
    *[
        ("LogCoshError" if name == "LogCosh" else name, options, kind, mean_of(formula))
        for name, options, kind, formula in FORMULAS
        if name == "LogCosh" or (hasattr(metrics, name) and name != "CosineSimilarity")
    ],
    ("CosineSimilarity", {}, "real", mean_of(cosine)),
    (
        "PearsonCorrelation",
        {},
        "real",
        mean_of(lambda y, p: covariance(y, p) / y.std(1) / p.std(1)),
    ),
    ("ConcordanceCorrelation", {}, "real", mean_of(concordance)),
    (
        "RootMeanSquaredError",
        {},
        "real",
        lambda *data: scikit(skm.mean_squared_error)(*data) ** 0.5,
    ),
    ("R2Score", {}, "real", scikit(skm.r2_score)),
    (
        "R2Score",
        {"class_aggregation": None},
        "real",
        scikit(skm.r2_score, multioutput="raw_values"),
    ),
    (
        "R2Score",
        {"class_aggregation": "variance_weighted_average"},
        "real",
        scikit(skm.r2_score, multioutput="variance_weighted"),
    ),
    ("Accuracy", {}, "id_pairs", scikit(skm.accuracy_score)),
    ("BinaryAccuracy", {"threshold": 0.7}, "bits", flat(skm.accuracy_score, 0.7)),
    ("CategoricalAccuracy", {}, "one_hot", on_classes(skm.accuracy_score)),
    ("SparseCategoricalAccuracy", {}, "ids", on_classes(skm.accuracy_score)),
    (
        "TopKCategoricalAccuracy",
        {"k": 2},
        "one_hot",
        mean_of(lambda y, p: in_top_2(y.argmax(1), p)),
    ),
    ("SparseTopKCategoricalAccuracy", {"k": 2}, "ids", mean_of(in_top_2)),
    ("TrueNegatives", {}, "bits", cell(0, 0)),
    ("FalsePositives", {}, "bits", cell(0, 1)),
    ("FalseNegatives", {}, "bits", cell(1, 0)),
    ("TruePositives", {}, "bits", cell(1, 1)),
    ("Precision", {}, "bits", flat(skm.precision_score)),
    ("Recall", {"thresholds": 0.3}, "bits", flat(skm.recall_score, 0.3)),
    ("AUC", {}, "bits", binned_auc),
    ("PrecisionAtRecall", {"recall": 0.6}, "bits", best_at("precision", "recall", 0.6)),
    ("RecallAtPrecision", {"precision": 0.51}, "bits", best_at("recall", "precision", 0.51)),
    (
        "SensitivityAtSpecificity",
        {"specificity": 0.6},
        "bits",
        best_at("recall", "specificity", 0.6),
    ),
    (
        "SpecificityAtSensitivity",
        {"sensitivity": 0.6},
        "bits",
        best_at("specificity", "recall", 0.6),
    ),
    *[
        ("F1Score", {"average": a}, "one_hot", on_classes(skm.f1_score, average=a))
        for a in (None, "micro", "macro", "weighted")
    ],
    (
        "FBetaScore",
        {"beta": 2.0, "threshold": 0.4},
        "bits",
        lambda y, p, w: skm.fbeta_score(y, p > 0.4, beta=2, average=None, sample_weight=w),
    ),
    ("MeanIoU", FOUR, "id_pairs", iou()),
    ("IoU", FOUR | {"target_class_ids": [1, 3], "sparse_y_pred": False}, "ids", iou(labels=[1, 3])),
    ("OneHotMeanIoU", FOUR, "one_hot", iou()),
    ("OneHotIoU", FOUR | {"target_class_ids": [2]}, "one_hot", iou(labels=[2])),
    ("BinaryIoU", {}, "bits", flat(skm.jaccard_score, average="macro")),
]
MORE = [
    ("BinaryAccuracy", {"threshold": 0.0}, "bit_logits"),
    ("Precision", {"thresholds": [0.7, 0.2, 0.5]}, "bits"),
    ("Precision", {"top_k": 2}, "bit_logits"),
    ("Recall", {"top_k": 2, "class_id": 1, "thresholds": 0.3}, "bits"),
    ("TrueNegatives", {"thresholds": [0.7, 0.2, 0.5]}, "bits"),
    ("PrecisionAtRecall", {"recall": 0.5, "class_id": 2}, "bits"),
    ("AUC", {"curve": "PR"}, "bits"),
    ("AUC", {"curve": "PR", "summation_method": "minoring"}, "bits"),
    ("AUC", {"summation_method": "majoring", "from_logits": True}, "bit_logits"),
    ("AUC", {"thresholds": [0.6, 0.3], "label_weights": [1, 2, 3, 4]}, "bits"),
    ("AUC", {"multi_label": True, "label_weights": [1, 2, 3, 4]}, "bits"),
    ("AUC", {"multi_label": True, "num_labels": 4, "curve": "PR"}, "bits"),
    ("MeanIoU", FOUR | {"ignore_class": 0}, "id_pairs"),
]


def test_every_keras_name_exists_with_its_arguments(keras):
    for name in (n for n in dir(keras.metrics) if n[0] != "_"):
        ours, theirs = (
            inspect.signature(getattr(m, name)).parameters for m in (metrics, keras.metrics)
        )
        assert list(ours) == list(theirs), name
        assert all(ours[n].default == theirs[n].default for n in ours if n != "name"), name
    untested = {n for n in metrics.__all__ if n[0].isupper() and not n.isupper()}
    untested -= {row[0] for row in REFERENCES}
    untested -= {name for name in untested if name.endswith("Report")}
    assert untested == {"Metric", "Mean", "Sum", "MeanMetricWrapper"}


@pytest.mark.filterwarnings("ignore::UserWarning:keras")
@pytest.mark.parametrize(("name", "options", "kind"), [row[:3] for row in REFERENCES] + MORE)
def test_matches_keras(keras, name, options, kind):
    ours, theirs = getattr(metrics, name)(**options), getattr(keras.metrics, name)(**options)
    assert re.fullmatch(rf"{ours.name}(_\d+)?", theirs.name)
    ours = metrics.get({"class_name": name, "config": theirs.get_config()})
    ours = metrics.deserialize(metrics.serialize(ours))
    for seed in (0, 1):
        y, p, w = batch(kind, seed)
        # Keras counts IoU in integers, and wants some metrics' weights in the targets' shape.
        w = np.ceil(w) if "IoU" in name else w
        is_elementwise = kind.startswith("bit") and name != "FBetaScore"
        is_elementwise &= "class_id" not in options
        full = w[:, None] * np.ones_like(p) if is_elementwise and not hasattr(ours, "fn") else w
        ours.update_state(y, p, w if seed else None)
        theirs.update_state(y, p, full if seed else None)
        np.testing.assert_allclose(ours.result(), theirs.result(), rtol=2e-5, atol=1e-6)
        assert ours.result().shape == theirs.result().shape


def test_functions_match_keras(keras):
    kinds = {"sparse": "ids", "binary": "bits", "top": "one_hot", "categorical": "one_hot"}
    for name in (n for n in metrics.__all__ if n.endswith(("_accuracy", "_correlation"))):
        y, p, _ = batch(kinds.get(name.split("_")[0], "real"))
        got, want = (getattr(m, name)(y, p) for m in (metrics, keras.metrics))
        assert got.shape == want.shape, name
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_rarer_arguments_match_keras(keras):
    y, p, w = batch("real")
    ids, scores, _ = batch("ids")
    for run in (
        lambda m: m.R2Score(num_regressors=2)(y[:, :1], p[:, :1]),
        lambda m: m.SparseTopKCategoricalAccuracy(2, from_sorted_ids=True)(ids, scores.argsort()),
        lambda m: m.MeanMetricWrapper(m.huber, delta=0.3)(y, p, w),
        lambda m: m.SparseCategoricalCrossentropy(ignore_class=1)(ids, scores, w),
        lambda m: m.Mean()(y, w),
        lambda m: m.Mean()(y, abs(p)),
        lambda m: m.Sum()(y, w),
    ):
        assert run(metrics) == pytest.approx(float(run(keras.metrics)), rel=1e-5)


@pytest.mark.parametrize(("name", "options", "kind", "reference"), REFERENCES)
@settings(max_examples=5)
@given(seeds, splits())
def test_any_split_gives_the_float64_figure(name, options, kind, reference, seed, parts):
    y, p, w = batch(kind, seed)
    metric = getattr(metrics, name)(**options)
    for rows in parts:
        metric.update_state(y[rows], p[rows], w[rows])
    want = reference(*in_float64([y, p, w]))
    np.testing.assert_allclose(metric.result(), want, rtol=2e-5, atol=2e-6)


@settings(max_examples=5)
@given(seeds, splits())
def test_any_split_gives_the_same_wrapped_function_f1_and_report(seed, parts):
    y, p, w = batch("ids", seed)
    wrapped = metrics.MeanMetricWrapper(metrics.sparse_top_k_categorical_accuracy, k=2)
    f1, counts = metrics.get("f1"), Tally()
    for rows in parts:
        counts.add(jax.device_get(outcomes(y[rows], p[rows], w[rows])))
        for metric in (wrapped, f1):
            metric.update_state(y[rows], p[rows], w[rows])
    data = in_float64([y, p, w])
    assert wrapped.result() == pytest.approx(mean_of(in_top_2)(*data), rel=1e-5)
    assert f1.result() == pytest.approx(on_classes(skm.f1_score, average="macro")(*data), rel=1e-5)
    want = on_classes(skm.confusion_matrix)(*data)
    np.testing.assert_allclose(counts.report(None).confusion_matrix, want, rtol=1e-5)


@given(seeds, splits())
def test_any_split_gives_the_same_mean_and_sum(seed, parts):
    y, _, w = batch("positive", seed)
    mean, total = metrics.Mean(), metrics.Sum()
    for rows in parts:
        mean(y[rows], w[rows]), total(y[rows], w[rows])
    assert mean.result() == pytest.approx(np.average(y.mean(1), weights=w), rel=1e-5)
    assert total.result() == pytest.approx(y.sum(1) @ w, rel=1e-5)
