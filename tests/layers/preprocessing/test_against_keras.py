"""Vocabularies, values and configs beside those of Keras, whose text layers need TensorFlow."""

import json

import numpy as np
import pytest

import kerax
from kerax import layers

tf = pytest.importorskip("tensorflow")

TEXTS = np.array([
    "The cat sat; the CAT ran!",
    "École's <br />naïve ÉCOLE\u00a0dog",
    "",
    "dog\tdog\nbird, a b c",
    "zebra the a_b [UNK] 3.5",
])  # fmt: skip
NEW_TEXTS = np.array(["the dog dog saw École", "?", "cat"])
WORDS = np.array([["b", "a", "é"], ["a", "", "c"], ["d", "d", "b"], ["[UNK]", "Z", "a"]])
NEW_WORDS = np.array([["a", "x", "y"], ["", "d", "d"], ["zz", "é", "q"]])
IDS = np.array([[7, 2**40, 0], [7, -5, 12], [2**40 + 1, 12, 7], [-1, 3, 3]])
NEW_IDS = np.array([[2**40, 2**32 + 7, 7], [0, -9, 3], [100, 3, 3]])
NUMBERS = np.random.default_rng(0).gamma(2, 3, (731, 4, 3)).astype("float32")
BAGS = ["multi_hot", "count", "tf_idf"]


def pair(keras, name, options, data=None):
    both = getattr(layers, name)(**options), getattr(keras.layers, name)(**options)
    for layer in both if data is not None else ():
        layer.adapt(data)
    return both


def assert_same(ours, theirs, *inputs, tolerance=1e-6):
    for x in inputs:
        got, wanted = np.asarray(ours(x)), np.asarray(theirs(x))
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_tokens": 6, "output_sequence_length": 4},
        {"ngrams": 2, "output_sequence_length": 12},
        {"ngrams": (3, 1), "output_mode": "count"},
        {"split": "character", "standardize": "lower"},
        {"standardize": "strip_punctuation"},
        {"standardize": None, "max_tokens": 40, "pad_to_max_tokens": True, "output_mode": "tf-idf"},
        {"standardize": lambda x: tf.strings.regex_replace(tf.strings.lower(x), "<br />", " ")},
        {"split": lambda x: tf.strings.split(x, "a")},
        *({"output_mode": mode, "max_tokens": 9} for mode in BAGS),
    ],
)
def test_text_vectorization(keras, options):
    ours, theirs = pair(keras, "TextVectorization", options, TEXTS)
    assert ours.get_vocabulary() == theirs.get_vocabulary()
    assert ours.vocabulary_size() == theirs.vocabulary_size()
    assert_same(ours, theirs, TEXTS, NEW_TEXTS[:, None], "the cat, the dog")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"output_sequence_length": 5},
        {"ngrams": 2},
        *({"output_mode": m} for m in [*BAGS, "one_hot"]),
    ],
)
def test_text_that_is_already_in_tokens(keras, options):
    ours, theirs = pair(keras, "TextVectorization", {"split": None, **options}, WORDS)
    assert ours.get_vocabulary() == theirs.get_vocabulary()
    assert_same(ours, theirs, NEW_WORDS, NEW_WORDS[0])


@pytest.mark.parametrize("mode", ["int", "one_hot", *BAGS])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StringLookup", {}),
        ("StringLookup", {"mask_token": "", "num_oov_indices": 3, "max_tokens": 7}),
        ("StringLookup", {"num_oov_indices": 4, "salt": [3, 4]}),
        ("IntegerLookup", {"max_tokens": 12, "pad_to_max_tokens": True}),
        ("IntegerLookup", {"mask_token": 0, "num_oov_indices": 3}),
        ("IntegerLookup", {"num_oov_indices": 5, "oov_method": "farmhash"}),
    ],
)
def test_lookups(keras, name, options, mode):
    data, new = (WORDS, NEW_WORDS) if name == "StringLookup" else (IDS, NEW_IDS)
    ours, theirs = pair(keras, name, {**options, "output_mode": mode}, data)
    assert ours.get_vocabulary() == theirs.get_vocabulary()
    assert ours.get_vocabulary(False) == theirs.get_vocabulary(False)
    assert_same(ours, theirs, new, new[0], new[:, :1], np.array(new[0, 0]))


def test_given_vocabularies_and_their_inverses(keras):
    weighted = {"vocabulary": ["a", "d"], "idf_weights": [0.5, 2.0], "output_mode": "tf_idf"}
    assert_same(*pair(keras, "StringLookup", weighted), NEW_WORDS)
    ids = np.array([[0, 1, 2], [3, 9, -1]])
    ours, theirs = pair(
        keras, "StringLookup", {"vocabulary": ["x", "é"], "mask_token": "", "invert": True}
    )
    assert ours(ids).tolist() == [
        [x.decode() for x in row] for row in theirs(tf.constant(ids)).numpy()
    ]
    assert_same(*pair(keras, "IntegerLookup", {"vocabulary": [8, 4], "invert": True}), ids)


@pytest.mark.parametrize("salt", [None, 133, [2**62, 7]])
def test_hashes_of_every_length(keras, salt):
    rng = np.random.default_rng(0)
    strings = np.array([rng.bytes(size) for size in range(200)], object)
    ours, theirs = pair(keras, "Hashing", {"num_bins": 2**31 - 1, "salt": salt})
    for x in (strings, TEXTS, IDS, np.array([1.5, -2.0])):
        np.testing.assert_array_equal(ours(x), theirs(x))


@pytest.mark.parametrize("mode", ["int", "one_hot", "multi_hot", "count"])
def test_hashing_and_encoding_modes(keras, mode):
    for mask, x in [("", WORDS), (7, IDS)]:
        hashing = pair(keras, "Hashing", {"num_bins": 5, "mask_value": mask, "output_mode": mode})
        assert_same(*hashing, x, x[0], x[:, :1])
    bins = pair(keras, "Discretization", {"bin_boundaries": [0.1, 3, 7.0], "output_mode": mode})
    assert_same(*bins, NUMBERS[:5, 0], NUMBERS[:5, 0, :1], np.array([0.1, 3, -1, np.nan, 7]))
    if mode != "int":
        ids = np.array([[0, 3, 3], [1, 4, 2]])
        encoding = pair(keras, "CategoryEncoding", {"num_tokens": 4, "output_mode": mode})
        assert_same(*encoding, ids, ids[0], ids[:, :1])


@pytest.mark.parametrize("mode", ["int", "one_hot"])
def test_hashed_crossing(keras, mode):
    crossing = pair(keras, "HashedCrossing", {"num_bins": 1009, "output_mode": mode})
    assert_same(*crossing, (WORDS[:, 0], IDS[:, 1]), [WORDS[:, :1], WORDS[:, 2:], IDS[:, :1]])


@pytest.mark.parametrize("options", [{"num_bins": 4}, {"num_bins": 7, "epsilon": 0.05}])
def test_adapted_boundaries(keras, options):
    for data in (NUMBERS, NUMBERS[:9, 0, 0], NUMBERS.round()):
        ours, theirs = pair(keras, "Discretization", options, data)
        np.testing.assert_allclose(ours.bin_boundaries, theirs.bin_boundaries, rtol=1e-6)
        # Keras's own boundaries drift upwards with each batch.
        ours.adapt(tf.data.Dataset.from_tensor_slices(data).batch(100))
        np.testing.assert_allclose(ours.bin_boundaries, theirs.bin_boundaries, rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"axis": None}, {"axis": (1, 2)}, {"axis": 1, "invert": True}]
)
def test_normalization(keras, options):
    for data in (NUMBERS, tf.data.Dataset.from_tensor_slices((NUMBERS, NUMBERS[:, 0])).batch(400)):
        ours, theirs = pair(keras, "Normalization", options, data)
        assert_same(ours, theirs, NUMBERS[:3], tolerance=1e-5)
        assert ours.mean.shape == theirs.mean.shape
        for got, wanted in zip(ours.get_weights(), theirs.get_weights(), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5)
    assert_same(
        *pair(keras, "Normalization", {**options, "mean": 2.0, "variance": 9.0}), NUMBERS[:3]
    )


@pytest.mark.parametrize(
    ("name", "options", "data"),
    [
        ("TextVectorization", {"ngrams": (1, 2), "output_mode": "tf_idf"}, TEXTS),
        ("StringLookup", {"mask_token": ""}, WORDS),
        ("IntegerLookup", {"output_mode": "count"}, IDS),
        ("Discretization", {"num_bins": 3}, NUMBERS[:, 0]),
    ],
)
def test_keras_reads_our_state_and_we_read_its(keras, tmp_path, name, options, data):
    ours, theirs = pair(keras, name, options, data)
    for source, cls in [(theirs, type(ours)), (ours, type(theirs))]:
        store, copy = {}, cls.from_config(json.loads(json.dumps(source.get_config())))
        if name != "Discretization":
            source.save_own_variables(store)
            copy.load_own_variables(store)
            source.save_assets(str(tmp_path))
            copy.load_assets(str(tmp_path))
        assert_same(copy, source, data)


@pytest.mark.filterwarnings("error::UserWarning")
def test_layers_and_models_in_a_tf_data_pipeline(caplog):
    columns = {"text": TEXTS[:4], "word": WORDS[:, 0], "id": IDS[:, 1], "x": NUMBERS[:4, 0]}
    dataset = tf.data.Dataset.from_tensor_slices(columns)
    steps = {
        "text": layers.TextVectorization(output_sequence_length=3),
        "word": layers.StringLookup(output_mode="one_hot"),
        "id": layers.IntegerLookup(),
        "x": layers.Normalization(),
    }
    for name, layer in steps.items():
        layer.adapt(dataset.map(lambda row, name=name: row[name]))
    mapped = dataset.batch(4).map(lambda row: {k: layer(row[k]) for k, layer in steps.items()})
    shapes = {name: spec.shape.as_list() for name, spec in mapped.element_spec.items()}
    assert shapes == {"text": [None, 3], "word": [None, 4], "id": [None], "x": [None, 3]}
    for name, values in next(iter(mapped)).items():
        np.testing.assert_array_equal(values, steps[name](columns[name]))

    texts = dataset.map(lambda row: row["text"])
    assert texts.map(steps["text"]).element_spec == tf.TensorSpec([3], tf.int64)
    model = kerax.Sequential([steps["text"], layers.CategoryEncoding(30)])
    np.testing.assert_array_equal(next(iter(texts.batch(4).map(model))), model(TEXTS[:4]))
    assert "AutoGraph" not in caplog.text


def test_ragged_characters_there_and_back():
    characters = tf.strings.unicode_split(["abc", "é"], "UTF-8")
    lookup = layers.StringLookup()
    lookup.adapt(characters)
    inverse = layers.StringLookup(vocabulary=lookup.get_vocabulary(), invert=True)
    assert lookup(characters).to_list() == [[4, 3, 2], [1]]
    assert inverse(lookup(characters)).to_list() == characters.to_list()
