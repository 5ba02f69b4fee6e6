"""`FeatureSpace` on tables with gaps: alone, in datasets, in models and in files."""

import copy
import pickle
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import kerax
from kerax import layers
from kerax.data import Dataset
from kerax.utils import FeatureSpace

NAN = np.nan
LONG = 2**60
FRAME = pd.DataFrame(
    {
        "user": pd.array([LONG, LONG, LONG, LONG + 1, LONG + 1, None], "Int64"),
        "age": [NAN, 20, 40, 20, 40, NAN],
        "city": [None, "Oslo", "Oslo", "Oslo", "Rome", None],
        "grade": pd.Categorical([3, 3, 3, None, 7, 7]),
        "member": pd.array([True, True, True, False, False, None], "boolean"),
        "note": ["a fine day out", None, "a dull day in", "rain all the day", "so very fine", ""],
    }
)
Y = np.arange(6.0)


def adapted(**options):
    features = {"user": "integer_categorical", "note": FeatureSpace.text(3)}
    return FeatureSpace.from_frame(FRAME, features, **options)


def encoder(space):
    return kerax.Model(space.get_inputs(), space.get_encoded_features())


def test_gaps_and_unseen_values_in_every_kind_of_column():
    space = adapted(output_mode="dict")
    new = {
        "age": [50, None, pd.NA],
        "city": ["Rome", NAN, "Bonn"],
        "grade": [7.0, NAN, 4],
        "member": [False, None, True],
        "note": ["Day off", None, "new"],
        "user": [LONG + 1, None, LONG + 2],
    }
    found = {name: np.asarray(x) for name, x in space(new).items()}
    assert found.pop("age").tolist() == [[2], [0], [0]]
    assert found.pop("note").tolist() == [[1, 1, 0], [0, 0, 0], [1, 0, 0]]
    ids = {name: x.argmax(1).tolist() for name, x in found.items()}
    assert ids == {"city": [3, 2, 0], "grade": [2, 3, 0], "member": [2, 3, 1], "user": [2, 3, 0]}
    sample = space({name: column[0] for name, column in new.items()})
    assert (sample["age"].tolist(), sample["city"].tolist()) == ([2], [0, 0, 0, 1])


def test_the_kind_of_a_column_is_inferred():
    more = {
        "count": pd.array([1, 2, 3, 4, 5, None], "Int8"),
        "flag": np.arange(6) > 2,
        "band": pd.cut(np.arange(6), 2),
        "zip": ["01234"] * 6,
        "blank": None,
    }
    found = FeatureSpace.from_frame(FRAME.assign(**more)).preprocessors
    by_kind = {
        layers.Normalization: ["age", "user", "count"],
        layers.StringLookup: ["city", "band", "zip"],
        layers.IntegerLookup: ["grade", "member", "flag"],
        layers.TextVectorization: ["note"],
    }
    assert {k: type(x) for k, x in found.items()} == {k: c for c in by_kind for k in by_kind[c]}


def test_numbers_that_float32_cannot_normalize_keep_their_differences():
    steps = np.array([0, 10, NAN, 20])
    frame = pd.DataFrame({"seconds": 1.7e9 + steps, "huge": 1e20 * steps, "tiny": 1e-10 * steps})
    model = kerax.Sequential([FeatureSpace.from_frame(frame.assign(usual=steps))])
    found = pickle.loads(pickle.dumps(model)).predict(frame.assign(usual=steps), verbose=0)
    assert found.dtype == "float32"
    np.testing.assert_allclose(found.T, np.tile([-1, 0, 0, 1], (4, 1)) * 1.5**0.5, atol=1e-6)
    for name in frame:
        with pytest.raises(ValueError, match=f"'{name}': values from .* cannot be normalized"):
            FeatureSpace({name: "float_normalized"}).adapt(frame)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"day": ["2024-01-02", "2024-01-03 10:00"]}, "'day' holds dates such as '2024-01-02'"),
        ({"day": ["1/2/2024", None]}, "'day' holds dates"),
        ({"size": [*"123456", *"?" * 6]}, r"'size' looks like numbers, but holds the text '\?'"),
        ({"": [1, 2]}, "the empty name"),
    ],
)
def test_columns_that_would_be_misread_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        FeatureSpace.from_frame(pd.DataFrame(columns))


def test_columns_may_be_named_like_the_keys_of_a_config(tmp_path):
    frame = pd.DataFrame({"class_name": ["a", "b"], "config": [1, 3]})
    model = kerax.Sequential([FeatureSpace.from_frame(frame)])
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        kerax.models.load_model(tmp_path / "model.keras")(frame), model(frame)
    )


def test_a_released_model_still_predicts_from_a_raw_frame():
    model = kerax.models.load_model(Path(__file__).with_name("released_table_model.keras"))
    # Its Dense has the weights 0, 1, 2 and so on.
    encoded = np.asarray(adapted(crosses=[("city", "grade")], crossing_dim=4)(FRAME))
    expected = encoded @ np.arange(encoded.shape[1])
    np.testing.assert_allclose(model.predict(FRAME, verbose=0)[:, 0], expected, rtol=1e-6)


def test_gaps_reach_no_statistic_and_a_constant_column_stays_small():
    kinds = {"a": "float_discretized", "b": "float", "c": "float_normalized", "d": "float_rescaled"}
    space = FeatureSpace(kinds, num_discretization_bins=2)
    space.adapt({"a": [1, NAN, 2, 3, 10], **dict.fromkeys("bcd", (0.5, NAN, 0.5, 0.5, None))})
    assert space.preprocessors["a"].bin_boundaries == [2]
    assert space(dict.fromkeys("abcd", (NAN, 1.5))).tolist() == [
        [0, 1, 0.5, 0, 0.5],
        [1, 0, 1.5, 1, 1.5],
    ]


@pytest.mark.parametrize("limit", [2**22, 500])
def test_bins_are_equally_full_however_many_batches_there_are(monkeypatch, limit):
    monkeypatch.setattr("kerax.layers.preprocessing.numeric._VALUES_PER_CHUNK", limit)
    x, layer = np.random.default_rng(0).gamma(2, 3, 20_000), layers.Discretization(num_bins=4)
    layer.adapt(x, batch_size=32)
    shares = [(x < boundary).mean() for boundary in layer.bin_boundaries]
    np.testing.assert_allclose(shares, [0.25, 0.5, 0.75], atol=layer.epsilon)


def test_frames_dicts_and_datasets_teach_and_give_the_same():
    kinds = {"age": "float_normalized", "city": "string_categorical", "note": "text"}
    kinds |= {"grade": "integer_hashed", **dict.fromkeys(["member", "user"], "integer_categorical")}
    rows = Dataset.from_tensor_slices((dict(FRAME), Y))
    results = []
    for data in (FRAME, dict(FRAME), rows, rows.batch(4), [FRAME[:1], FRAME[1:]]):
        space = FeatureSpace(kinds, crosses=[("city", "grade")])
        space.adapt(data, verbose=0)
        results.append(space(FRAME))
    results.append([x for x, _ in rows.map(lambda x, y: (space(x), y))])
    results.append(np.vstack(list(rows.batch(4).map(lambda x, _: x).map(space))))
    for result in results:
        np.testing.assert_allclose(result, results[0], atol=1e-6)


def test_a_model_reads_any_form_of_the_table_as_the_space_does():
    space = adapted(crosses=[("city", "user")])
    model, wanted = encoder(space), np.asarray(space(FRAME))
    extras = {"when": pd.Timestamp(0), "tags": [[]] * 6, "label": "x"}
    untidy = FRAME[FRAME.columns[::-1]].assign(**extras)
    lists = {name: column.tolist() for name, column in FRAME.items()}
    rows = Dataset.from_tensor_slices({**FRAME, "when": untidy.when}).batch(3)
    for x in (untidy, lists, rows, [(untidy[:3],), (untidy[3:],)]):
        np.testing.assert_allclose(model.predict(x, 3, verbose=0), wanted, atol=1e-6)
    np.testing.assert_allclose(model(untidy), wanted, atol=1e-6)
    # In these rows, whole columns are empty, and pandas gives them the dtype of numbers.
    last = pd.DataFrame({name: [NAN] * 3 for name in FRAME})
    np.testing.assert_allclose(model.predict(last, verbose=0), space(last), atol=1e-6)
    assert np.array_equal(space(last)[0, :5], wanted[5, :5])


def test_a_loaded_stack_predicts_from_a_raw_frame(tmp_path):
    model = kerax.Sequential([adapted(), layers.Dense(1)])
    model.compile("sgd", "mse")
    losses = model.fit(FRAME, Y, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    wanted = model.layers[1](model.layers[0](FRAME))
    for name in ("model.keras", "model.h5"):
        model.save(tmp_path / name)
        loaded = kerax.models.load_model(tmp_path / name, compile=False)
        np.testing.assert_allclose(loaded.predict(FRAME, verbose=0), wanted, atol=1e-6)


def test_copies_and_files_of_a_space_read_the_same(tmp_path):
    space = adapted(crosses=[("city", "grade")])
    space.save(tmp_path / "space.keras")
    released = Path(__file__).with_name("released_feature_space.keras")
    for twin in (
        *map(kerax.models.load_model, [tmp_path / "space.keras", released]),
        pickle.loads(pickle.dumps(space)),
        kerax.models.clone_model(kerax.Sequential([space])),
        kerax.models.clone_model(kerax.Sequential([space]), clone_function=copy.deepcopy),
    ):
        np.testing.assert_array_equal(twin(FRAME), space(FRAME))


def test_a_stack_may_be_adapted_late_and_anew():
    space = FeatureSpace({"dense": "float"})
    model = kerax.Sequential([space, layers.Dense(1, kernel_initializer="ones")])
    for mean in (2, 5):
        space.adapt({"dense": [mean - 1, mean + 1]})
        gaps = pd.DataFrame({"dense": [NAN, 1], "other": "text"})
        assert model.predict(gaps, verbose=0).tolist() == [[mean], [1]]
    with pytest.raises(ValueError, match=r"lacks the columns \['dense'\].*Rename 'Dense'"):
        model({"Dense": np.ones(2)})


def test_a_subclass_and_a_second_input_take_frames_too():
    class Weighed(kerax.Model):
        def __init__(self):
            super().__init__()
            self.space = FeatureSpace.from_frame(FRAME[["age"]])

        def call(self, table):
            return self.space(table)[:, 0] * table["factor"]

    model, wanted = Weighed(), [0, -2, 2, -2, 2, 0]
    frame = FRAME.assign(factor=2, when=pd.Timestamp(0))
    assert model.predict(frame, verbose=0).tolist() == wanted
    other = kerax.Input((1,))
    both = kerax.Model(
        [other, model.space.get_inputs()], model.space.get_encoded_features() * other
    )
    assert both.predict([np.full(6, 2.0), frame], verbose=0)[:, 0].tolist() == wanted


def test_gradients_pass_through_numbers():
    space = FeatureSpace.from_frame(FRAME[["age"]])
    slopes = jax.grad(lambda age: space({"age": age}).sum())(np.array([NAN, 25], "float32"))
    np.testing.assert_allclose(slopes, [0, 0.1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(columns="city"), r"lacks the columns \['city'\]"),
        (lambda x: x.rename(columns={"age": "Age"}), "Rename 'Age'"),
        (lambda x: pd.concat([x, x.age], axis=1), r"\['age'\] more than once"),
        (lambda x: x.assign(age=[1, 2, "?", 4, 5, 6]), r"'age' must hold numbers.*'\?' in row 2"),
        (lambda x: x.assign(age=pd.Timestamp(0)), "'age' must hold numbers"),
        (lambda x: x.assign(age=np.inf), "'age' must hold finite numbers"),
        (lambda x: x.assign(grade=2.5), "'grade' must hold integers, but has 2.5"),
    ],
)
def test_a_bad_column_is_named_and_changes_nothing(change, message):
    space = FeatureSpace.from_frame(FRAME[["age", "city", "grade"]])
    before, bad = space(FRAME), change(FRAME)
    for action in (space, kerax.Sequential([space]).predict, lambda x: space.adapt([FRAME[:2], x])):
        with pytest.raises(ValueError, match=message):
            action(bad)
    np.testing.assert_array_equal(space(FRAME), before)


def test_a_new_width_that_one_feature_refuses_changes_no_other():
    space = FeatureSpace.from_frame(FRAME[["age", "note"]])
    before = space(FRAME)
    with pytest.raises(ValueError, match="'note_preprocessor' is in use"):
        space.adapt(FRAME[:3].assign(age=7))
    np.testing.assert_array_equal(space(FRAME), before)


def _strict():
    return FeatureSpace.from_frame(
        FRAME[["city"]], {"city": FeatureSpace.string_categorical(num_oov_indices=0)}
    )


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: _strict()({"city": ["Bonn"]}), "Column 'city': 'Bonn' is not in"),
        (lambda: encoder(_strict()).predict({"city": ["Bonn"]}), "Column 'city': 'Bonn'"),
        (lambda: FeatureSpace({"a": "float"})({"a": [NAN]}), "'a' .* call adapt"),
        (lambda: FeatureSpace({"a": "text"})({"a": ["x"]}), "not adapted yet"),
        (lambda: FeatureSpace({"a": "float_normalized"}).adapt({"a": [NAN]}), r"\['a'\] have no"),
        (lambda: FeatureSpace({"a": "float_normalised"}), "Did you mean 'float_normalized'"),
        (lambda: FeatureSpace({"a": "float"})(np.ones((2, 1))), r"dict with the columns \['a'\]"),
        (lambda: adapted(crosses=[("age", "city")]), "'age' gives floats"),
        (lambda: adapted(crosses=[("cty", "grade")]), "Did you mean 'city'"),
        (lambda: adapted().adapt(Dataset.from_tensors(dict(FRAME)).repeat()), "for ever"),
        (lambda: FeatureSpace({"a": FeatureSpace.integer_hashed(3, "int")})({"a": 1}), "'a' gives"),
        (lambda: FeatureSpace.from_frame(FRAME.assign(t=pd.Timestamp(0))), "'t' .* Drop it"),
        (lambda: FeatureSpace.from_frame(FRAME.assign(t=[*"12345?"])), r"'t' .* '\?' at index 5"),
        (lambda: FeatureSpace.from_frame(FRAME.assign(t=1j)), "'t'"),
        (lambda: FeatureSpace.from_frame(FRAME.assign(t="1,5")), "'t' .* decimal"),
    ],
)
def test_bad_use(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action()


def test_a_pipeline_hands_on_raw_values_masks_and_the_mode(tmp_path):
    lookup = layers.IntegerLookup(vocabulary=[LONG, LONG + 1], mask_token=0)
    embed = layers.Embedding(4, 1, lambda shape, dtype: np.arange(4.0)[:, None], mask_zero=True)
    ids = np.array([[LONG, LONG + 1, 0]])
    pooled = layers.Pipeline([layers.Pipeline([lookup, embed]), layers.GlobalAveragePooling1D()])
    assert pooled(ids).tolist() == [[2.5]]
    assert kerax.Sequential([pooled]).predict(ids, verbose=0).tolist() == [[2.5]]
    noisy, x = layers.Pipeline([layers.Dense(50), layers.Dropout(0.5)]), np.ones((1, 2))
    model = kerax.Sequential([kerax.Input((2,)), noisy])
    assert not noisy(x).all()
    model.save(tmp_path / "model.keras")
    found = kerax.models.load_model(tmp_path / "model.keras").predict(x, verbose=0)
    assert found.all()
    np.testing.assert_allclose(found, noisy(x, training=False), atol=1e-6)
    with pytest.raises(TypeError, match="Lambda"):
        layers.Pipeline([abs])


def test_codes_that_were_read_as_numbers_find_their_category():
    codes = pd.DataFrame({"code": ["01234", "1.50", "7", "07", "A1", None]})
    space = FeatureSpace.from_frame(codes, {"code": "string_categorical"})
    as_text = space({"code": ["01234", "1.50", "7", "9", None]})
    np.testing.assert_array_equal(space({"code": np.array([1234, 1.5, 7, 9, NAN])}), as_text)
    assert space({"code": ["1234"]}).tolist() == space({"code": ["9"]}).tolist()
