"""Every loss against Keras, and against NumPy in float64 under any split into batches."""

import inspect
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings

from kerax import losses
from kerax.core import tags
from tests.losses.samples import CLASSES, ROWS, batch, in_float64, seeds, sigmoid, softmax, splits


def binary(y, p):
    return -y * np.log(p) - (1 - y) * np.log(1 - p)


def picked(ids, p):
    return p[np.arange(len(p)), ids]


def margin(y, p):
    return np.maximum(1 - (2 * y - 1) * p, 0)


def cosine(y, p):
    return (y * p).sum(-1) / np.linalg.norm(y, axis=-1) / np.linalg.norm(p, axis=-1)


def huber(error, delta):
    return np.where(error < delta, error**2 / 2, delta * (error - delta / 2))


LOGITS = {"from_logits": True}
# Class, arguments, kind of data, and the formula, whose last axis is averaged if it has two.
FORMULAS = [
    ("MeanSquaredError", {}, "real", lambda y, p: (y - p) ** 2),
    ("MeanAbsoluteError", {}, "real", lambda y, p: abs(y - p)),
    ("MeanAbsolutePercentageError", {}, "real", lambda y, p: 100 * abs(1 - p / y)),
    ("MeanSquaredLogarithmicError", {}, "positive", lambda y, p: np.log((1 + y) / (1 + p)) ** 2),
    ("Huber", {"delta": 0.5}, "real", lambda y, p: huber(abs(y - p), 0.5)),
    ("LogCosh", {}, "real", lambda y, p: np.log(np.cosh(y - p))),
    ("CosineSimilarity", {}, "real", lambda y, p: -cosine(y, p)),
    ("Hinge", {}, "bit_logits", margin),
    ("SquaredHinge", {}, "bit_logits", lambda y, p: margin(y, p) ** 2),
    (
        "CategoricalHinge",
        {},
        "one_hot_logits",
        lambda y, p: np.maximum(1 + (p - y * p).max(1) - p[y == 1], 0),
    ),
    ("KLDivergence", {}, "one_hot", lambda y, p: -np.log(p[y == 1])),
    ("Poisson", {}, "positive", lambda y, p: p - y * np.log(p)),
    ("Dice", {"axis": 1}, "bits", lambda y, p: 1 - 2 * (y * p).sum(1) / (y + p).sum(1)),
    (
        "Tversky",
        {"axis": 1, "alpha": 0.2, "beta": 0.8},
        "bits",
        lambda y, p: 1 - (y * p).sum(1) / (0.2 * p + 0.8 * y).sum(1),
    ),
    ("BinaryCrossentropy", {}, "bits", binary),
    (
        "BinaryCrossentropy",
        LOGITS | {"label_smoothing": 0.2},
        "bit_logits",
        lambda y, z: binary(0.8 * y + 0.1, sigmoid(z)),
    ),
    ("BinaryFocalCrossentropy", {}, "bits", lambda y, p: (y - p) ** 2 * binary(y, p)),
    ("CategoricalCrossentropy", {}, "one_hot", lambda y, p: -np.log(p[y == 1])),
    (
        "CategoricalFocalCrossentropy",
        {},
        "one_hot",
        lambda y, p: (-y * (1 - p) ** 2 * np.log(p) / 4).sum(1),
    ),
    ("SparseCategoricalCrossentropy", {}, "ids", lambda y, p: -np.log(picked(y, p))),
    (
        "SparseCategoricalCrossentropy",
        LOGITS,
        "id_logits",
        lambda y, z: -np.log(picked(y, softmax(z))),
    ),
    (
        "SparseCategoricalFocalCrossentropy",
        {},
        "ids",
        lambda y, p: picked(y, -((1 - p) ** 2) * np.log(p) / 4),
    ),
    (
        "CategoricalGeneralizedCrossEntropy",
        {"q": 0.3},
        "ids",
        lambda y, p: (1 - picked(y, p) ** 0.3) / 0.3,
    ),
]
MORE = [
    ("CosineSimilarity", {"axis": 0}, "real"),
    ("Dice", {}, "bits"),
    ("Tversky", {"alpha": 0.3}, "bits"),
    (
        "BinaryFocalCrossentropy",
        LOGITS | {"apply_class_balancing": True, "gamma": 1.5, "label_smoothing": 0.1},
        "bit_logits",
    ),
    ("CategoricalCrossentropy", LOGITS | {"label_smoothing": 0.1}, "one_hot_logits"),
    ("CategoricalCrossentropy", {}, "bits"),
    (
        "CategoricalFocalCrossentropy",
        LOGITS | {"alpha": [0.1, 0.2, 0.3, 0.4], "label_smoothing": 0.1},
        "one_hot_logits",
    ),
    ("SparseCategoricalCrossentropy", {"ignore_class": 1}, "ids"),
    (
        "SparseCategoricalCrossentropy",
        {"ignore_class": 1, "reduction": "mean_with_sample_weight"},
        "ids",
    ),
    ("SparseCategoricalCrossentropy", LOGITS | {"label_smoothing": 0.1}, "id_logits"),
    (
        "SparseCategoricalFocalCrossentropy",
        LOGITS | {"ignore_class": 2, "alpha": [0.1, 0.2, 0.3, 0.4]},
        "id_logits",
    ),
    *[
        ("MeanSquaredError", {"reduction": r}, "real")
        for r in ("sum", "mean", "none", None, "mean_with_sample_weight")
    ],
]


def test_every_keras_name_exists_with_its_arguments(keras):
    for name in {n for n in dir(keras.losses) if n[0] != "_"}:
        ours, theirs = (
            inspect.signature(getattr(m, name)).parameters for m in (losses, keras.losses)
        )
        assert list(ours) == list(theirs), name
        assert all(ours[n].default == theirs[n].default for n in ours if n != "name"), name


@pytest.mark.parametrize(("name", "options", "kind"), [row[:3] for row in FORMULAS] + MORE)
def test_matches_keras(keras, name, options, kind):
    y, p, w = batch(kind)
    ours, theirs = getattr(losses, name)(**options), getattr(keras.losses, name)(**options)
    assert ours.get_config() == theirs.get_config()
    ours = losses.deserialize({"class_name": name, "config": theirs.get_config()})
    weights = w if ours.call(y, p).shape == w.shape else None

    def figures(loss):
        return loss(y, p), loss(y, p, weights), jax.grad(lambda p: loss(y, p, weights).sum())(p)

    for got, want in zip(*(jax.jit(lambda f=f: figures(f))() for f in (ours, theirs)), strict=True):
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-6)


def test_ctc_matches_keras(keras):
    labels = np.array([[1, 2, 0], [3, 3, 1]], "int32")
    logits, weights = batch("real")[1].reshape(2, 6, CLASSES), np.array([1, 3], "float32")
    got, want = (jax.jit(m.CTC())(labels, logits, weights) for m in (losses, keras.losses))
    np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize(("name", "options", "kind", "formula"), FORMULAS)
@settings(max_examples=5)
@given(seeds, splits())
def test_any_split_gives_numpys_mean(name, options, kind, formula, seed, parts):
    y, p, w = batch(kind, seed)
    loss = getattr(losses, name)(**options)
    total = sum(len(rows) * float(loss(y[rows], p[rows], w[rows])) for rows in parts)
    want = formula(*in_float64([y, p])).reshape(len(y), -1).mean(1) * w
    assert total / len(y) == pytest.approx(want.mean(), rel=2e-5, abs=1e-6)


@settings(max_examples=5)
@given(seeds, splits())
def test_any_split_gives_the_ctc_of_all_paths(seed, parts):
    rng, loss = np.random.default_rng(seed), jax.jit(losses.CTC())
    logits = rng.normal(size=(ROWS, 3, CLASSES)).astype("float32")
    labels = rng.integers((1, 0), CLASSES, (ROWS, 2))
    p, likelihood = softmax(logits.astype("float64")), np.zeros(ROWS)
    for path in itertools.product(range(CLASSES), repeat=3):
        spelt = [label for label, _ in itertools.groupby(path) if label]
        spells_row = [spelt == row[row > 0].tolist() for row in labels]
        likelihood += p[:, range(3), path].prod(1) * spells_row
    total = sum(len(rows) * float(loss(labels[rows], logits[rows])) for rows in parts)
    assert total / ROWS == pytest.approx(-np.log(likelihood).mean(), rel=2e-5)


def test_every_loss_has_a_property_based_test():
    classes = {getattr(losses, name) for name in losses.__all__}
    untested = {each.__name__ for each in classes if isinstance(each, type)}
    assert untested - {row[0] for row in FORMULAS} <= {"Loss", "Reduction", "CTC", "Circle"}


@given(seeds, splits())
def test_the_count_tag_makes_ignored_labels_exact(seed, parts):
    y, p, _ = batch("ids", seed)
    loss = losses.SparseCategoricalCrossentropy(ignore_class=0)
    values = [loss(y[rows], p[rows]) for rows in parts]
    counts = [tags.get_tag(value, "count") for value in values]
    want = -np.log(picked(y, p.astype("float64")))[y != 0].mean()
    assert np.average(values, weights=counts) == pytest.approx(want, rel=1e-5)
