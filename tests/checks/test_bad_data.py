import re

import flax.linen as nn
import numpy as np
import pytest

import kerax
from kerax import layers, losses, metrics, ops
from tests.checks.samples import (
    BINARY,
    BITS,
    IDS,
    ONE_HOT,
    SPARSE,
    TRAININGS,
    X,
    dense,
    in_pairs,
    spoilt,
    two_outputs,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("way", TRAININGS)
def test_infinity_that_a_saturated_unit_hides_from_the_loss_spares_the_weights(way):
    model, step = dense(1, "tanh"), 1 if way == "train_on_batch" else 3
    with pytest.raises(ValueError, match=f"data of step {step} .* weights NaN"):
        TRAININGS[way](model, spoilt(X, np.inf), BITS)
    assert int(model.optimizer.iterations) == step - 1
    assert all(np.isfinite(w).all() for w in model.get_weights())


@pytest.mark.parametrize("eager", [False, True])
def test_nan_targets_dropped_too_late_are_blamed_and_not_the_optimizer(eager):
    model = dense(loss=lambda y, p: ops.where(ops.isnan(y), 0, (y - p) ** 2), run_eagerly=eager)
    with pytest.raises(ValueError, match="data of step 1 holds NaN"):
        model.fit(X, spoilt(BITS), epochs=2, verbose=0)


@pytest.mark.parametrize("eager", [False, True])
def test_nan_in_the_last_row_of_wide_data_is_found(eager):
    x = np.zeros((40, 5000), "float32")
    x[-1, -1] = np.nan
    model = kerax.Sequential([layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=eager)
    with pytest.raises(ValueError, match="data of step 5 holds NaN"):
        model.fit(x, np.ones(40), batch_size=8, shuffle=False, verbose=0)
    assert all(np.isfinite(w).all() for w in model.get_weights())
    with pytest.warns(UserWarning, match="data of step 5 holds NaN"):
        model.evaluate(x, np.ones(40), batch_size=8, verbose=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_nan_in_half_precision_is_found_though_the_loss_hides_it(dtype):
    model = kerax.Sequential([layers.Dense(1), layers.Lambda(lambda z: ops.where(z > 0, z, 0))])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="data of step 1 holds NaN"):
        model.fit(spoilt(X).astype(dtype), BITS, verbose=0)
    assert all(np.isfinite(w).all() for w in model.get_weights())


def test_nan_sample_weights_raise_and_nan_in_evaluation_warns():
    model = dense()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, BITS, sample_weight=spoilt(BITS), verbose=0)
    with pytest.warns(UserWarning, match="data of step 3 holds NaN"):
        assert np.isnan(model.evaluate(in_pairs(spoilt(X), BITS), verbose=0))


def test_divergence_names_its_step_in_the_whole_run():
    model = dense(optimizer=kerax.optimizers.SGD(1e6))
    with pytest.warns(UserWarning, match="diverged") as caught:
        history = model.fit(100 * X, BITS, epochs=6, verbose=0).history
    first = np.isfinite(history["loss"]).argmin() + 1
    assert first > 1 and len(caught) == 1 and f"step {first} " in str(caught[0].message)


def test_every_way_to_predict_warns_once_of_nan():
    model, x = dense(), spoilt(X)
    model.predict(X, verbose=0)
    for predict in (
        lambda: model.predict(x, verbose=0),
        lambda: model.predict(x, 2, verbose=0),
        lambda: model.predict(in_pairs(x, BITS), verbose=0),
        lambda: model.predict_on_batch(x),
    ):
        with pytest.warns(UserWarning, match="NaN.* row 5") as caught:
            assert np.isnan(predict()).sum() == 1
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(("way", "label"), list(zip(TRAININGS, (3, -1, 0.5, np.nan), strict=True)))
def test_impossible_labels_raise_for_a_wrapped_module(way, label):
    model = kerax.Model(nn.Dense(3))
    model.compile("sgd", losses.SparseCategoricalCrossentropy(from_logits=True))
    with pytest.raises(ValueError, match=f"label {label} "):
        TRAININGS[way](model, X, spoilt(IDS, label))


@pytest.mark.parametrize(
    ("layer", "loss", "metric", "y", "message"),
    [
        ((1, "sigmoid"), "mse", None, 100 * BITS, "sigmoid or softmax output.* 100"),
        ((1, "softmax"), BINARY, None, BITS, "softmax over one unit"),
        ((3, "softmax"), "categorical_crossentropy", None, 1 - ONE_HOT, "row sums to 2"),
        ((1, "sigmoid"), "dice", None, 255 * BITS, "dice expects targets.* 255"),
        ((3,), "kl_divergence", None, ONE_HOT, "expects probabilities"),
        ((1,), "hinge", None, IDS, "hinge expects.* 2"),
        ((1, "softplus"), "poisson", None, -BITS, "negative targets"),
        ((1,), "poisson", None, 0 * BITS, "poisson expects rates"),
        ((1,), "msle", None, -BITS, "negative targets"),
        ((1,), "mape", None, BITS, "target is 0"),
        ((1,), "mse", "accuracy", X[:, 0], "regression"),
        ((1, "tanh"), "mse", metrics.Recall, 2 * BITS - 1, "range 0 to 1.* -1"),
        ((1, "sigmoid"), BINARY, metrics.Accuracy, BITS, "equal their labels"),
        ((1, "sigmoid"), BINARY, "categorical_accuracy", BITS, "always picks class 0"),
        ((1, "sigmoid"), losses.BinaryCrossentropy(True), None, BITS, "from_logits=True"),
    ],
)
def test_targets_that_the_loss_output_or_metric_cannot_mean_warn_once(
    layer, loss, metric, y, message, recwarn
):
    dense(*layer, loss=loss, metrics=metric and [metric]).evaluate(X, y, 4, verbose=0)
    named = [w for w in recwarn if re.search(message, str(w.message))]
    assert [warning.filename for warning in named] == [__file__]


def test_ids_that_are_negative_raise_and_fractions_warn():
    model = kerax.Sequential([layers.Embedding(3, 1)])
    with pytest.raises(ValueError, match="id -1"):
        model.predict(IDS - 1.0, verbose=0)
    with pytest.warns(UserWarning, match="id 0.5"):
        model.predict(IDS / 2, verbose=0)


def test_one_of_several_outputs_is_checked_like_a_single_one():
    model = two_outputs()
    with pytest.warns(UserWarning, match=r"validation_split.* classes \[2\]") as caught:
        model.fit(X, [np.arange(8), np.sort(IDS)], validation_split=0.25, verbose=0)
    assert len(caught) == 1
    with pytest.raises(ValueError, match="label 3"):
        model.test_on_batch(X[:2], [IDS[:2], IDS[:2] + 2])


def test_data_without_rows_is_refused():
    model = dense()
    with pytest.raises(ValueError, match="no rows"):
        model.predict(X[:0])
    with pytest.raises(ValueError, match="batch has no rows"):
        model.fit(iter([(X[:0], BITS[:0])]), verbose=0)
    assert int(model.optimizer.iterations) == 0


def test_valid_scripts_print_no_warning():
    ignoring = losses.SparseCategoricalCrossentropy(ignore_class=-1)
    imputing = kerax.Sequential([layers.Lambda(lambda x: ops.where(ops.isnan(x), 0, x)), dense()])
    imputing.compile("sgd", "mse")
    for model, x, y, options in (
        (dense(1, "sigmoid", BINARY), X, np.linspace(0, 1, 8), {"validation_split": 0.25}),
        (dense(1, "sigmoid", BINARY, metrics=["acc", "Recall"]), X, BITS.astype(bool), {}),
        (dense(3, "softmax", SPARSE), X, IDS.astype("uint8"), {"class_weight": {2: 3}}),
        (dense(3, "softmax", ignoring, metrics=["f1"]), X, IDS - 1, {}),
        (dense(1, None, "hinge"), X, 2 * BITS - 1, {"sample_weight": X[:, 0]}),
        (imputing, spoilt(X), BITS, {}),
    ):
        assert np.isfinite(model.fit(x, y, verbose=0, **options).history["loss"]).all()
    masking = kerax.Sequential([layers.Lambda(lambda x: ops.where(x > 0, x, -np.inf))])
    assert np.isneginf(masking.predict(X, verbose=0)).any()


@pytest.mark.parametrize("harden", [ops.round, lambda p: ops.cast(p > 0.5, "float32")])
def test_a_loss_without_a_gradient_is_named(harden):
    model = dense(1, "sigmoid")
    model.compile("sgd", lambda y, p: ops.mean(ops.abs(y - harden(p))))
    with pytest.warns(UserWarning, match="No gradient"):
        model.fit(X, BITS, verbose=0)


def test_masked_out_entries_count_as_missing():
    with pytest.raises(ValueError, match="NaN"):
        dense(1).fit(np.ma.masked_greater(X, X.mean()), BITS, verbose=0)


def test_a_split_beside_validation_data_is_named():
    with pytest.warns(UserWarning, match="validation_split=0.5"):
        dense(1).fit(X, BITS, validation_split=0.5, validation_data=(X, BITS), verbose=0)


def test_a_fractional_number_of_steps_rounds_up():
    model = dense(1)
    model.fit(X, BITS, batch_size=2, steps_per_epoch=2.5, verbose=0)
    assert int(model.optimizer.iterations) == 3
