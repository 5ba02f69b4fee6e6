"""What the preprocessing layers take, refuse and keep. Nothing here needs TensorFlow."""

import copy
import json
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kerax
from kerax import layers
from kerax.data import Dataset

TEXTS = ["The cat sat.", "the dog", "A dog, the end"]
VOCABULARY = ["", "[UNK]", "the", "dog", "sat", "end", "cat", "a"]


def adapted(layer, data, **options):
    layer.adapt(data, **options)
    return layer


def test_adapt_takes_every_kind_of_data():
    pd = pytest.importorskip("pandas")
    pairs = Dataset.from_tensor_slices((TEXTS, [0, 1, 0]))
    for data in [
        TEXTS,
        tuple(TEXTS),
        np.array(TEXTS, "S"),
        pd.Series(TEXTS, index=[5, 3, 1]),
        pd.Series(TEXTS, dtype="category"),
        pd.DataFrame({"text": TEXTS}),
        iter(TEXTS),
        [np.array(TEXTS[:2]), np.array(TEXTS[2:])],
        list(zip(TEXTS, [0, 1, 0], strict=True)),
        pairs,
        pairs.batch(2),
    ]:
        assert adapted(layers.TextVectorization(), data).get_vocabulary() == VOCABULARY
    assert adapted(layers.TextVectorization(), pairs.repeat(), steps=3).vocabulary_size() == 8
    assert adapted(layers.TextVectorization(), TEXTS, batch_size=1, steps=1).vocabulary_size() == 5
    assert adapted(layers.StringLookup(), [["a", "b"], ["b"]]).get_vocabulary(False) == ["b", "a"]


def test_normalization_is_exact_for_samples_batches_and_frames():
    pd = pytest.importorskip("pandas")
    x = np.random.default_rng(0).normal(1e4, 0.5, (50, 2))
    rows = Dataset.from_tensor_slices(x)
    for data in (x, x.tolist(), pd.DataFrame(x), rows, rows.batch(7)):
        layer = adapted(layers.Normalization(), data)
        np.testing.assert_allclose(layer.mean, x.mean(0, keepdims=True), rtol=1e-6)
        np.testing.assert_allclose(layer.variance, x.var(0, keepdims=True), rtol=1e-3)
    single = adapted(layers.Normalization(input_shape=[1], axis=None), x[:, 0])
    assert abs(kerax.Sequential([single]).predict(x[:, 0], verbose=0).std() - 1) < 1e-2


def test_layers_in_a_dataset():
    vectorize = adapted(layers.TextVectorization(), TEXTS)
    dataset = Dataset.from_tensor_slices(TEXTS)
    expected = [[2, 6, 4, 0], [2, 3, 0, 0], [7, 3, 2, 5]]
    assert next(iter(dataset.batch(3).map(vectorize))).tolist() == expected
    assert next(iter(dataset.map(vectorize).padded_batch(3))).tolist() == expected


@pytest.mark.parametrize(
    ("standardize", "split"),
    [
        (lambda text: text.lower().replace(".", ""), lambda text: text.split()),
        (lambda text: re.sub(r"\.", "", str.lower(text)), str.split),
        (lambda texts: np.char.replace(np.char.lower(texts), ".", ""), np.char.split),
    ],
)
def test_functions_may_be_written_for_one_string_or_for_arrays(standardize, split):
    layer = layers.TextVectorization(standardize=standardize, split=split, vocabulary=VOCABULARY)
    assert layer(TEXTS[:2]).tolist() == [[2, 6, 4], [2, 3, 0]]


def test_known_hashes():
    letters = ["A", "B", "C", "D", "E"]
    assert layers.Hashing(3)(letters).tolist() == [1, 0, 1, 1, 2]
    assert layers.Hashing(3, salt=[133, 137])(letters).tolist() == [1, 2, 1, 0, 2]


def test_wide_ids_never_wrap():
    ids = [2**40 + 5, 5, 2**32 + 5]
    assert layers.IntegerLookup(vocabulary=ids)(ids).tolist() == [1, 2, 3]
    assert layers.IntegerLookup(vocabulary=ids, invert=True)([1, 2, 3]).tolist() == ids
    assert layers.Hashing(2**62)(["a"])[0] > 2**32


@pytest.mark.parametrize(
    "layer",
    [
        layers.IntegerLookup(vocabulary=[3, 1], idf_weights=[2.0, 4.0], output_mode="tf_idf"),
        layers.Hashing(4, output_mode="multi_hot"),
        layers.CategoryEncoding(3, "count"),
        layers.Discretization([1, 2.5], output_mode="one_hot"),
        layers.Normalization(mean=[1, 2, 3], variance=[4, 4, 1]),
    ],
)
def test_traced_values_configs_and_copies_agree(layer):
    x = np.array([[3, 1, 1], [0, 7, 2]])
    expected = layer(x)
    np.testing.assert_allclose(jax.jit(layer)(jnp.asarray(x)), expected)
    assert layer(kerax.Input((3,))).shape == (None, *expected.shape[1:])
    rebuilt = layers.deserialize(json.loads(json.dumps(layers.serialize(layer))))
    for other in (rebuilt, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        np.testing.assert_array_equal(other(x), expected)


def test_count_weights():
    counts = layers.CategoryEncoding(3, "count")([[0, 0], [1, 2]], count_weights=[[1, 2], [3, 4]])
    assert counts.tolist() == [[3, 0, 0], [0, 3, 4]]


def test_assets_keep_tokens_that_lines_cannot(tmp_path):
    for words in (["a\nb", "c\r", "", "\x85"], ["plain", "é"]):
        folder = tmp_path / str(len(words))
        folder.mkdir()
        layer = adapted(layers.StringLookup(), words)
        layer.save_assets(folder)
        loaded = layers.StringLookup.from_config(layer.get_config())
        loaded.load_assets(folder)
        assert loaded.get_vocabulary() == layer.get_vocabulary()
    assert [path.name for path in folder.iterdir()] == ["vocabulary.txt"]


def test_vocabulary_from_a_windows_file(tmp_path):
    path = tmp_path / "words.txt"
    path.write_bytes("\ufeffthé\r\ndog\r\n".encode())
    assert layers.StringLookup(vocabulary=path)(["dog", "thé"]).tolist() == [2, 1]
    with pytest.raises(ValueError, match="may not read files"):
        layers.StringLookup.from_config({"vocabulary": str(path)})


def test_keras_2_configs_and_names():
    old = layers.experimental.preprocessing
    config = {"dtype": "string", "batch_input_shape": [None], "output_mode": "binary"}
    config |= {"vocabulary": ["a"], "vocabulary_size": 2, "has_input_vocabulary": True}
    model = kerax.Sequential([old.TextVectorization.from_config(config)])
    assert model.input.dtype == "string"
    assert model(["a a"]).tolist() == [[0, 1]]
    assert old.CategoryEncoding(max_tokens=3).num_tokens == 3
    assert old.IntegerLookup(mask_value=0, vocabulary=[4])([0, 4]).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: layers.StringLookup().adapt(["a", float("nan")]), "nan in row 1"),
        (lambda: layers.IntegerLookup().adapt(["a"]), "numbers, but has 'a' in row 0"),
        (lambda: layers.Normalization().adapt([[1, 2], [3, np.nan]]), "row 1, column 1"),
        (lambda: layers.TextVectorization().adapt([]), "data is empty"),
        (lambda: layers.TextVectorization().adapt([["a", "b"]]), "split=None"),
        (lambda: layers.TextVectorization().adapt(Dataset.range(2).repeat()), "steps must"),
        (lambda: layers.TextVectorization().adapt([{"text": "a"}]), "Pick one"),
        (lambda: layers.TextVectorization()(["a"]), "no vocabulary yet"),
        (lambda: layers.TextVectorization(output_mode="tfidf"), "Did you mean 'tf_idf'"),
        (lambda: layers.TextVectorization(pad_to_max_tokens=True), "max_tokens must"),
        (lambda: layers.TextVectorization(ragged=True), "ragged=True"),
        (lambda: layers.StringLookup(sparse=True), "sparse=True"),
        (lambda: layers.StringLookup(vocabulary=["a", "a"]), r"repeats \['a'\]"),
        (lambda: layers.StringLookup(2, vocabulary=["a", "b"]), "max_tokens is 2"),
        (lambda: layers.StringLookup(vocabulary=["a"], output_mode="tf_idf"), "idf_weights must"),
        (lambda: layers.StringLookup(vocabulary=["a"], num_oov_indices=0)(["b"]), "'b' is not in"),
        (lambda: layers.StringLookup(vocabulary=["a"]).adapt(["b"]), "was given a vocabulary"),
        (lambda: layers.Discretization([2, 1]), "ascending order"),
        (lambda: layers.Discretization(num_bins=2)([1.0]), "no bin boundaries yet"),
        (lambda: adapted(layers.Normalization(), [1, 2, 3])([[1], [2]]), "pass axis=None"),
        (lambda: layers.HashedCrossing(3)([["a"], ["b", "c"]]), "two or more columns"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        action()


def test_a_failed_adapt_changes_nothing():
    layer = adapted(layers.TextVectorization(output_mode="count"), TEXTS)
    before = layer(TEXTS)
    for data, message in [(iter(["new", None]), "None in row 0"), (["new"], "width 7")]:
        with pytest.raises(ValueError, match=message):
            layer.adapt(data)
    np.testing.assert_array_equal(layer(TEXTS), before)
