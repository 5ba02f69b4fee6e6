"""The scikit-learn estimators. `CHECK_TRAINED_ESTIMATORS=1` adds a minute of checks that train."""

import importlib
import os
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import kerax
from kerax import layers, losses
from kerax.wrappers import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer
from kerax.wrappers.scikit_learn import KerasClassifier, KerasRegressor

X = np.random.default_rng(0).normal(size=(32, 2))
WORDS = np.where(X[:, 0] > 0, "up", "down")
QUIET = {"verbose": 0, "epochs": 10}


class Solved(kerax.Model):
    """Least squares in place of training, since scikit-learn's checks fit hundreds of models."""

    def __init__(self, X, y):
        super().__init__()
        self.cuts = np.cumsum([part.shape[1] for part in (y if isinstance(y, list) else [y])])
        self.solution = np.zeros((X.shape[1] + 1, self.cuts[-1]))
        self.compiled, self.optimizer = True, "none"

    def fit(self, x, y, sample_weight=None, **options):
        self.given = {"y": y, **options}
        scale = np.sqrt(np.ones(len(x)) if sample_weight is None else sample_weight)[:, None]
        y = np.hstack(y) if isinstance(y, list) else y
        self.solution = np.linalg.lstsq(np.c_[x, np.ones(len(x))] * scale, y * scale)[0]

    def predict(self, x, verbose=0):
        return np.split(np.c_[x, np.ones(len(x))] @ self.solution, self.cuts[:-1], 1)

    __call__ = predict


class SolvedChances(Solved):
    def predict(self, x, verbose=0):
        return [0.5 + np.tanh(part - 0.5) / 2 for part in super().predict(x)]


def linear(X, y, loss="mse", units=None, activation=None):
    inputs, scale = kerax.Input(X.shape[1:]), layers.Normalization()
    scale.adapt(X)
    widths = [units or part.shape[1] for part in (y if isinstance(y, list) else [y])]
    heads = [layers.Dense(n, activation, kernel_initializer="zeros") for n in widths]
    model = kerax.Model(inputs, [head(scale(inputs)) for head in heads])
    model.compile(kerax.optimizers.SGD(0.3), loss)
    return model


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", [SKLearnClassifier, SKLearnRegressor, SKLearnTransformer])
def test_scikit_learns_checks(cls):
    check_estimator(cls(SolvedChances if cls is SKLearnClassifier else Solved))
    if os.environ.get("CHECK_TRAINED_ESTIMATORS"):
        loss = losses.BinaryCrossentropy(from_logits=True) if cls is SKLearnClassifier else "mse"
        check_estimator(
            cls(linear, model_kwargs={"loss": loss}, fit_kwargs={"verbose": 0, "epochs": 3}),
            expected_failed_checks={
                "check_sample_weight_equivalence_on_dense_data": "A loss is divided by the rows "
                "of its batch, so repeating a row gives other steps than weighting it.",
                "check_methods_subset_invariance": "It allows 1e-7, and in float32 a row's last "
                "digit depends on the size of its batch.",
            },
        )


def test_parameters_survive_clone_and_fit():
    given = {"epochs": 3, "verbose": 0}
    first = SKLearnRegressor(Solved, fit_kwargs=given)
    second = clone(first).set_params(fit_kwargs__batch_size=4).fit(X, X, epochs=5)
    assert second.fit_kwargs == {"epochs": 3, "verbose": 0, "batch_size": 4}
    assert second.model_.given.keys() == {"y", "epochs", "verbose", "batch_size"}
    assert second.model_.given["epochs"] == 5
    assert first.fit(X, X, epochs=9).fit_kwargs == given == {"epochs": 3, "verbose": 0}


def test_labels_in_fits_arguments_are_encoded_too():
    options = {"class_weight": {"up": 3}, "validation_data": (X[:1], ["up"])}
    given = SKLearnClassifier(SolvedChances).fit(X, WORDS, **options).model_.given
    assert (given["class_weight"], given["validation_data"][1].tolist()) == ({1: 3}, [[0, 1]])
    with sklearn.config_context(enable_metadata_routing=True):
        asking = SKLearnRegressor(Solved).set_fit_request(epochs=True)
        assert make_pipeline(asking).fit(X, X, epochs=7)[0].model_.given["epochs"] == 7


def test_class_weight_may_name_a_class_that_a_fold_lacks():
    classifier, y = SKLearnClassifier(SolvedChances), np.arange(32) % 2 * 2
    given = classifier.fit(X, y, class_weight={0: 1, 1: 5, 2: 9}).model_.given
    assert given["class_weight"] == {0: 1, 1: 9}
    with pytest.raises(ValueError, match=r"keys \['Up'\], but the classes are \['down', 'up'\]"):
        classifier.fit(X, WORDS, class_weight={"Up": 3})


@pytest.mark.parametrize("table", [X, pd.DataFrame(X, X[:, 0])])
def test_the_function_sees_no_row_that_validation_holds_out(table):
    def build(X, y):
        seen.extend([X, y])
        return Solved(X, y)

    seen = []
    fitted = SKLearnRegressor(build, fit_kwargs={"validation_split": 0.25}).fit(table, 2 * X)
    np.testing.assert_array_equal(seen, [X[:24], 2 * X[:24]])
    assert len(fitted.model_.given["y"]) == 32


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"loss": losses.SparseCategoricalCrossentropy(from_logits=True)},
        {"loss": "binary_crossentropy", "units": 1, "activation": "sigmoid"},
    ],
)
def test_a_classifier_follows_the_models_loss_and_width(options):
    fitted = SKLearnClassifier(linear, model_kwargs=options, fit_kwargs=QUIET).fit(X, WORDS)
    chances, outputs = fitted.predict_proba(X), fitted.model_.predict(X, verbose=0)
    up = outputs if "units" in options else 1 / (1 + np.exp(-np.diff(outputs)))
    np.testing.assert_allclose(chances, np.hstack([1 - up, up]), atol=1e-6)
    assert np.array_equal(fitted.classes_[chances.argmax(1)], fitted.predict(X))
    assert get_scorer("roc_auc")(fitted, X, WORDS) > 0.95


def test_several_targets():
    both = np.c_[WORDS, np.array(["a", "b"])[(X[:, 1] > 0) * 1]]
    for y, shape in ((both, (2, 32, 2)), (X > 0, (32, 2))):
        fitted = SKLearnClassifier(SolvedChances).fit(X, y)
        assert (fitted.predict(X) == y).mean() > 0.85
        assert (fitted.predict(X).dtype, np.shape(fitted.predict_proba(X))) == (y.dtype, shape)
    heads = SKLearnRegressor(lambda X, y: Solved(X, [y[:, :1], y[:, 1:]])).fit(X, 2 * X)
    np.testing.assert_allclose(heads.predict(X), 2 * X)
    names = SKLearnTransformer(Solved).set_output(transform="pandas").fit_transform(X).columns
    assert list(names) == ["sklearntransformer0", "sklearntransformer1"]


@pytest.mark.slow
def test_a_copy_of_a_model_trains_from_new_weights_on_a_raw_frame():
    frame = pd.DataFrame({"word": WORDS, "size": np.where(X[:, 1] > 1, np.nan, X[:, 1])})
    model = kerax.Sequential([kerax.utils.FeatureSpace.from_frame(frame), layers.Dense(1)])
    model.compile("sgd", "mse")
    model.layers[1].bias.assign([100.0])
    model.optimizer.build(model.trainable_weights)
    model.optimizer.iterations.assign(50)
    fitted = SKLearnRegressor(model, fit_kwargs={"verbose": 0}, random_state=1).fit(frame, X[:, 0])
    found = fitted.predict(frame[["size", "word"]])
    assert np.abs(found).max() < 10
    assert (int(fitted.model_.optimizer.iterations), fitted.epoch_) == (1, 1)
    assert model.layers[1].bias.numpy() == 100
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(frame), found)
    again = clone(fitted).fit(frame, X[:, 0], sample_weight=np.ones(32))
    np.testing.assert_allclose(again.predict(frame), found, atol=1e-6)
    fitted.set_params(warm_start=True).fit(frame, X[:, 0])
    assert int(fitted.model_.optimizer.iterations) == 2


@pytest.mark.slow
def test_keras_2s_estimators_share_out_their_keywords():
    def build(loss, units=1):
        return linear(X, X, loss, units)

    loss = losses.CategoricalCrossentropy(from_logits=True)
    classifier = clone(KerasClassifier(build, loss=loss, epochs=60, verbose=0)).set_params(units=2)
    assert classifier.fit(X, WORDS).epoch == [*range(60)]
    assert classifier.score(X, WORDS) == (classifier.predict(X) == WORDS).mean() > 0.9
    assert np.array_equal(classifier.predict_proba(X)[:, 1] > 0.5, classifier.predict(X) == "up")
    regressor = KerasRegressor(build, loss="mse", verbose=0)
    regressor.fit(X, X[:, 0])
    error = np.mean((regressor.predict(X) - X[:, 0]) ** 2)
    assert regressor.score(X, X[:, 0]) == pytest.approx(-error, rel=1e-4)
    with pytest.raises(ValueError, match="Did you mean 'units'"):
        regressor.set_params(unit=3)


def test_a_failed_fit_names_the_cause_and_keeps_the_last_one(monkeypatch):
    fitted = SKLearnClassifier(SolvedChances).fit(X, WORDS)
    before = fitted.predict(X)
    for params, message in [
        ({"warm_start": True}, "label 0, which is not among"),
        ({"warm_start": False, "model": lambda X, y: Solved(X, X)}, r"widths \[3\], but"),
        ({"model": kerax.Sequential([layers.Dense(3)])}, "must be a compiled Model"),
        ({"model_kwargs": {"units": 3}}, "is for a function"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.set_params(**params).fit(X, np.arange(32) % 3)
        assert np.array_equal(fitted.predict(X), before)
    with pytest.raises(ValueError, match="needs probabilities"):
        SKLearnClassifier(Solved).fit(X, WORDS).predict_proba(9 * X)
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(ImportError, match=r"pip install 'kerax\[sklearn\]'"):
        importlib.reload(kerax.wrappers)
