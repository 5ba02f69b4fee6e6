"""Each kind of report gives scikit-learn's figures, and its worst rows."""

import pickle
import re
import tracemalloc

import jax
import numpy as np
import pytest
from scipy import special
from sklearn import metrics as skm

import kerax
from kerax import layers, losses, metrics
from kerax.metrics.report.outcomes import Outcomes, outcomes
from kerax.metrics.report.tally import Tally
from tests.metrics.samples import BINARY, SPARSE, passing

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
RNG = np.random.default_rng(0)
Z = RNG.normal(size=(40, 3)).astype("float32")
W = (RNG.uniform(0.5, 2, 40) * (np.arange(40) % 7 > 0)).astype("float32")
NOISY = Z + RNG.normal(size=Z.shape).astype("float32")
BITS, IDS = (NOISY > 0).astype("float32"), NOISY.argmax(1)
PIXELS = RNG.normal(size=(6, 4, 5, 3)).astype("float32")
MASKS = PIXELS + RNG.normal(size=PIXELS.shape).astype("float32")
NAMES = ["<b>$a$</b>", "猫" * 60, "two\nlines"]


def report_of(x, y, activation, loss, weights=None, batch_size=40, report=True, **options):
    model = passing(x, activation, loss)
    return model.evaluate(x, y, batch_size, 0, weights, report=report, **options)


def assert_worst(report, errors, counted=slice(None)):
    rows = np.arange(len(errors))[counted]
    worst = report.worst(1000)
    assert list(worst) == rows[np.argsort(-errors[rows], kind="stable")].tolist()
    np.testing.assert_allclose(worst.errors, errors[worst.rows], rtol=1e-4, atol=1e-6)


def assert_regression(report, y, p, w=None):
    y, p = np.float64(y), np.float64(p)
    oracles = skm.mean_absolute_error, skm.root_mean_squared_error, skm.r2_score
    for name, oracle in zip(("mae", "rmse", "r2"), oracles, strict=True):
        each = oracle(y, p, sample_weight=w, multioutput="raw_values")
        assert [row[name] for row in report.by_target.values()] == pytest.approx(each, rel=1e-9)
        assert report.to_dict()[name] == pytest.approx(oracle(y, p, sample_weight=w), rel=1e-9)


@pytest.mark.parametrize(
    ("activation", "loss", "units", "no"),
    [
        ("sigmoid", BINARY, 1, 0),
        (None, losses.BinaryCrossentropy(from_logits=True), 1, 0),
        (None, "mse", 1, -1),
        ("softmax", SPARSE, 2, 0),
        (None, losses.SparseCategoricalCrossentropy(from_logits=True), 2, 0),
    ],
)
def test_two_classes_get_exact_curves(activation, loss, units, no):
    z, bits = Z[:, :units].round(1), BITS[:, units - 1]
    model = passing(z, activation, loss)
    report = model.evaluate(z, np.where(bits, 1, no), 20, 0, W, report=True)
    p = model.predict(z, 20, 0)
    scores = p[:, 1] - p[:, 0] if units == 2 and not activation else p[:, -1]
    data, options = (bits[W > 0], scores[W > 0]), {"sample_weight": np.float64(W[W > 0])}
    assert report.roc_auc == pytest.approx(skm.roc_auc_score(*data, **options), rel=1e-12)
    want = skm.average_precision_score(*data, **options)
    assert report.average_precision == pytest.approx(want, rel=1e-12)
    curves = skm.roc_curve(*data, **options, drop_intermediate=False)
    curves += skm.precision_recall_curve(*data, **options)
    for got, want in zip(report.roc_curve + report.precision_recall_curve, curves, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-12)
    precision, recall, _ = curves[3:]
    assert report.best_f1 == pytest.approx(
        np.max(2 * precision * recall / (precision + recall + 1e-30))
    )
    at_best = skm.f1_score(bits, scores >= report.best_threshold, sample_weight=W)
    assert at_best == pytest.approx(report.best_f1)
    margin = np.where(bits, 1, -1) * (z[:, 1] - z[:, 0] if units == 2 else z[:, 0])
    errors, worst = np.abs(1 - margin) if no else np.logaddexp(0, -margin), report.worst(8)
    np.testing.assert_allclose(worst.errors, np.sort(errors[W > 0])[::-1][:8], rtol=1e-5)
    np.testing.assert_allclose(worst.errors, errors[worst.rows], rtol=1e-5)


def test_curves_that_are_not_defined_are_nan():
    ones, scores = np.ones(3), np.array([0.2, 0.6, 0.9])
    report = metrics.BinaryReport([[0, 0], [1, 2]], ones, scores, ones)
    assert np.isnan(report.roc_auc) and (report.average_precision, report.best_f1) == (1, 1)
    report = metrics.BinaryReport(np.eye(2), np.array([0, 1, 1]), scores * [1, np.nan, 1], ones)
    assert np.isnan([report.roc_auc, report.average_precision, report.best_threshold]).all()
    with pytest.raises(ValueError, match="knows no rows"):
        report.worst()


def test_regression_keeps_its_precision_far_from_zero():
    p, y = Z * [1, 30, 1] + [1e6, 0, 5], NOISY * [1, 30, 0] + [1e6, 0, 5.1]
    p, y = np.float32(p), np.float32(y)
    report = report_of(p, y, None, "mse", None, 8, class_names=list("abc"))
    assert_regression(report, y, p)
    assert report.by_target["c"]["r2"] == 0 and report.support == 40
    report = report_of(p[:, :2], y[:, :2], None, "huber", W, 8)
    assert_regression(report, y[:, :2], p[:, :2], np.float64(W))
    assert_worst(report, np.abs(np.float64(y) - p)[:, :2].mean(1), W > 0)
    tally, (y, p) = Tally(), np.float64([NOISY, Z]) + 1e9
    for rows in np.split(np.arange(40), 5):
        tally.add([Outcomes("values", 3, y[rows], p[rows], np.ones((8, 3)))])
    assert_regression(tally.report(), y, p)


def test_all_the_targets_decide_between_classes_and_regression():
    model, y = passing(Z[:, :1], None, "mse"), BITS[:, 0].copy()
    assert type(model.evaluate(Z[:, :1], y, 8, 0, report=True)) is metrics.BinaryReport
    for last in (2, -1, 0.5):
        y[-1] = last
        report = model.evaluate(Z[:, :1], y, 8, 0, report=True)
        assert_regression(report, y, Z[:, 0])
    listed = report.worst(3).to_dict()
    assert listed["true"] == y[listed["row"]].tolist()
    assert listed["predicted"] == Z[listed["row"], 0].tolist()
    with pytest.raises(ValueError, match=r"a target is 0\.5"):
        report_of(Z[:, :1], y, "sigmoid", BINARY)
    uncompiled = kerax.Sequential([kerax.Input((1,)), layers.Identity()])
    assert_regression(uncompiled.evaluate(Z[:, :1], y, 8, 0, report=True), y, Z[:, 0])
    with pytest.raises(ValueError, match="need probabilities"):
        uncompiled.evaluate(Z[:, :1], BITS[:, 0], 8, 0, report=True)


def test_masked_steps_count_in_no_regression():
    real = np.arange(4) < np.array([4, 1, 0, 2, 3, 4])[:, None]
    x, y = PIXELS[:, :, 0] * real[..., None], np.where(real[..., None], MASKS[:, :, 0], np.nan)
    model = kerax.Sequential([kerax.Input((4, 3)), layers.Masking()])
    report = model.evaluate(x, y, 3, 0, report=True)
    assert_regression(report, y[real], x[real])
    errors = np.nansum(np.abs(y - x), (1, 2)) / np.maximum(3 * real.sum(1), 1)
    assert_worst(report, errors, real.any(1))


def test_segmentation_leaves_out_the_ignored_class():
    y, chosen = np.where(MASKS[..., 0] > 1, 255, MASKS.argmax(-1)), PIXELS.argmax(-1)
    y[2] = 255
    loss = losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
    report, real = report_of(PIXELS, y, None, loss, batch_size=3), y != 255
    pair = y[real], chosen[real]
    assert report.iou == pytest.approx(skm.jaccard_score(*pair, average=None))
    assert report.dice == pytest.approx(skm.f1_score(*pair, average=None))
    assert report.mean_iou == pytest.approx(skm.jaccard_score(*pair, average="macro"))
    weighted = report.to_dict()["weighted avg"]["iou"]
    assert weighted == pytest.approx(skm.jaccard_score(*pair, average="weighted"))
    assert (report.confusion_matrix == skm.confusion_matrix(*pair)).all()
    images = zip(y, chosen, real, strict=True)
    ious = [skm.jaccard_score(t[r], c[r], average="macro") if r.any() else 0 for t, c, r in images]
    assert_worst(report, 1 - np.array(ious), real.any((1, 2)))


@pytest.mark.parametrize("layout", ["one mask", "channels first", "overlapping masks"])
def test_binary_masks(layout):
    x, y = (
        each if layout == "overlapping masks" else each[..., :1] for each in (PIXELS, MASKS > 0)
    )
    pair = [each.reshape(120, -1).squeeze() for each in (y, x > 0)]
    if layout == "channels first":
        x, y = x.transpose(0, 3, 1, 2), y.transpose(0, 3, 1, 2)
    report = report_of(x, y, "sigmoid", "dice")
    assert isinstance(report, metrics.SegmentationReport)
    assert report.iou == pytest.approx(skm.jaccard_score(*pair, average=None))
    assert report.mean_dice == pytest.approx(skm.f1_score(*pair, average="macro"))
    row = report.worst(1).rows[0]
    own = skm.jaccard_score(*(each[20 * row : 20 * row + 20] for each in pair), average="macro")
    assert report.worst(1).errors == pytest.approx([1 - own])


@pytest.mark.parametrize(
    "source", ["fused", "stream", pytest.param("eager", marks=pytest.mark.slow)]
)
def test_worst_rows_are_numbered_across_batches(source):
    # These logits saturate a softmax, which must not make the worst rows tie.
    z, options = 60 * Z, {"run_eagerly": True} if source == "eager" else {"steps_per_execution": 4}
    model = passing(z, "softmax", SPARSE, **options)
    cuts = [(0, 7), (7, 14), (14, 14), (14, 21), (21, 40)]
    stream = ((z[a:b], IDS[a:b], W[a:b]) for a, b in cuts)
    data = {"x": z, "y": IDS, "sample_weight": W, "batch_size": 4 if source == "fused" else 20}
    data = {"x": stream} if source == "stream" else data
    report = model.evaluate(**data, verbose=0, report=True, class_names=list("abc"))
    errors, worst = -special.log_softmax(np.float64(z), 1)[np.arange(40), IDS], report.worst()
    assert list(worst) == np.argsort(-errors * (W > 0))[:10].tolist()
    assert worst.to_dict()["true"] == ["abc"[i] for i in IDS[worst.rows]]
    assert worst.to_dict()["predicted"] == ["abc"[i] for i in z[worst.rows].argmax(1)]
    with pytest.raises(ValueError, match="count is 1001, but a report keeps its 1000 worst"):
        report.worst(1001)


@pytest.fixture(scope="module")
def several():
    x, image = kerax.Input((3,)), kerax.Input((4, 5, 3))
    outputs = {
        "kind": layers.Softmax()(x),
        "$<i>$": layers.Identity()(x),
        "tags": layers.Activation("sigmoid")(x),
        "sold": layers.Activation("sigmoid")(x[:, :1]),
        "mask": layers.Softmax()(image),
        "unused": x + 1,
    }
    model = kerax.Model([x, image], outputs)
    model.compile(loss={"kind": SPARSE, "$<i>$": "mse", "tags": BINARY, "sold": BINARY})
    y = {"kind": IDS, "$<i>$": NOISY, "tags": BITS, "sold": BITS[:, 0]}
    y["mask"] = np.resize(MASKS, (40, 4, 5, 3)).argmax(-1)
    names = dict.fromkeys(y, NAMES) | {"sold": NAMES[:2]}
    data = [Z, np.resize(PIXELS, (40, 4, 5, 3))], y, 20, 0
    with pytest.raises(ValueError, match=r"output 'sold': class_names must .* the 2 classes"):
        model.evaluate(*data, report=True, class_names=NAMES)
    with pytest.raises(ValueError, match=r"class_names has the keys \['sort'\]"):
        model.evaluate(*data, report=True, class_names={"sort": NAMES})
    return model.evaluate(*data, report=True, class_names=names)


def test_a_dict_of_outputs_gets_a_report_for_each_that_has_targets(several):
    assert {name: type(each).__name__.removesuffix("Report") for name, each in several.items()} == {
        "kind": "Classification",
        "$<i>$": "Regression",
        "tags": "MultiLabel",
        "sold": "Binary",
        "mask": "Segmentation",
    }
    assert several.to_dict()["kind"]["accuracy"] == (Z.argmax(1) == IDS).mean()
    assert_regression(several["$<i>$"], NOISY, Z)
    assert_worst(several["tags"], np.logaddexp(0, np.where(BITS, -Z, Z)).mean(1))
    worst = several.worst(4)["tags"]
    assert worst.to_dict()["wrong"] == ((Z > 0) != BITS).sum(1)[worst.rows].tolist()
    assert repr(pickle.loads(pickle.dumps(several))) == repr(several)


def test_a_list_of_outputs_has_its_own_weights_and_shares_the_class_names():
    x = kerax.Input((3,))
    model = kerax.Model(x, [layers.Softmax(name="z")(x), layers.Identity(name="a")(x)])
    weights = [np.ones(40), W]
    report = model.evaluate(Z, [IDS, NOISY], 40, 0, weights, report=True, class_names=list("xyz"))
    assert list(report) == ["z", "a"] and report["z"].class_names == list("xyz")
    assert report["z"].support.sum() == 40 and list(report["a"].by_target) == list("012")
    assert_regression(report["a"], NOISY, Z, np.float64(W))


def test_any_names_fit_a_terminal_and_stay_text_in_a_notebook(several):
    for shown in (several, several.worst()):
        assert max(len(line) + line.count("猫") for line in repr(shown).splitlines()) < 80
        markup = shown._repr_html_()
        assert markup.startswith('<div class="tex2jax_ignore mathjax_ignore">')
        assert not re.search("<[bi]>", markup)
    lines = [line for line in repr(several["kind"]).splitlines() if line]
    assert len(lines) == 7 and len({len(line) + line.count("猫") for line in lines}) == 1
    assert "&lt;b&gt;$a$" in several._repr_html_() and "猫" * 60 in several._repr_html_()


@pytest.mark.slow
def test_plots_show_the_figures_and_typeset_no_name(several):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    drawn = several.plot()
    for ax in drawn.values():
        named = [t for t in ax.figure.findobj(pyplot.Text) if "$" in t.get_text()]
        assert named and not any(text.get_parse_math() for text in named)
    _, roc, precision, _ = drawn["sold"].figure.axes
    np.testing.assert_array_equal(roc.lines[0].get_data(), several["sold"].roc_curve[:2])
    assert precision.lines[0].get_ydata().tolist() == list(
        several["sold"].precision_recall_curve[0]
    )
    assert [bar.get_width() for bar in drawn["mask"].containers[0]] == list(several["mask"].iou)
    points = drawn["$<i>$"].figure.axes[1].collections[0].get_offsets()
    want = np.stack([Z[:, 1], NOISY[:, 1] - Z[:, 1]], 1)
    np.testing.assert_allclose(sorted(points.tolist()), sorted(want.tolist()), atol=1e-6)
    for each in several.values():
        ax = pyplot.subplots()[1]
        assert each.plot(ax) is ax and ax.has_data()


def test_a_named_kind_overrules_the_guess():
    def named(kind, y, p):
        tally = Tally()
        tally.add(jax.device_get(jax.jit(outcomes, static_argnums=3)(y, p, None, kind)))
        return tally.report()

    p, soft = special.expit(Z), special.expit(NOISY)
    assert_regression(named("regression", BITS[:, 0], p[:, :1]), BITS[:, 0], p[:, 0])
    assert named("segmentation", soft, p).iou[1] == skm.jaccard_score(BITS.ravel(), Z.ravel() > 0)
    want = skm.f1_score(np.eye(3)[IDS], Z > 0, average=None)
    assert named("multilabel", np.eye(3)[IDS], p).f1 == pytest.approx(want)
    assert type(named("classification", MASKS.argmax(-1), PIXELS)) is metrics.ClassificationReport


def test_evaluate_takes_a_kind_for_all_outputs_or_for_each():
    x = kerax.Input((1,))
    model = kerax.Model(x, [layers.Activation("sigmoid", name=name)(x) for name in "ab"])

    def kinds(report):
        found = model.evaluate(Z[:, :1], [BITS[:, 0]] * 2, 40, 0, report=report)
        return {name: type(each) for name, each in found.items()}

    assert kinds("regression") == dict.fromkeys("ab", metrics.RegressionReport)
    assert kinds({"b": "regression"}) == {"a": metrics.BinaryReport, "b": metrics.RegressionReport}
    assert kinds([False, True]) == {"b": metrics.BinaryReport}
    with pytest.raises(ValueError, match=r"report 'regresion'.*regression"):
        kinds("regresion")


@pytest.mark.parametrize("form", ["labels", "values"])
def test_memory_does_not_grow_with_the_rows(form):
    values = RNG.normal(size=(2, 250, 200))
    true, predicted = values > 0 if form == "labels" else values
    weights = np.ones(250 if form == "labels" else (250, 200))
    found, tally = [Outcomes(form, 200, true, predicted, weights, np.zeros(250))], Tally()
    tracemalloc.start()
    held = []
    for _ in range(30):
        tally.add(found)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[9] < 50_000 and len(tally.report().worst(1000)) == 1000


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_targets_keep_the_digits_that_float32_lacks(dtype):
    y = (1e8 + 9 * NOISY.astype("float64")).astype(dtype)
    y[:, 0] = 1e8 + np.arange(40) % 3
    p = np.float32(1e8 + 9 * Z)
    model = passing(p, None, "mse")
    report = model.evaluate(p, y, 20, 0, W, report=True)
    for name, oracle in (("mae", skm.mean_absolute_error), ("r2", skm.r2_score)):
        expected = oracle(np.float64(y), np.float64(p), sample_weight=W)
        assert getattr(report, name) == pytest.approx(expected, rel=1e-7)


def test_rows_of_data_that_reshuffles_have_no_numbers():
    model, rows = passing(Z, None, "mse"), kerax.data.Dataset.from_tensor_slices((Z, NOISY))
    report = model.evaluate(rows.shuffle(40).batch(40), verbose=0, report=True)
    assert_regression(report, NOISY, Z)
    with pytest.raises(ValueError, match="shuffled anew"):
        report.worst()
    steady = rows.shuffle(40, seed=0, reshuffle_each_iteration=False).batch(40)
    ((p, y),) = steady
    assert_worst(model.evaluate(steady, verbose=0, report=True), np.abs(y - p).mean(1))


def test_text_among_the_targets_is_blamed_on_y():
    with pytest.raises(ValueError, match=r"^y holds 'a' in row 0"):
        report_of(Z, np.full(Z.shape, "a"), None, "mse")
