import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerax import utils
from kerax.data import Dataset
from kerax.preprocessing.sequence import TimeseriesGenerator

SIDES = st.sampled_from(["pre", "post"])
SERIES = np.arange(120.0).reshape(40, 3)


def assert_same(ours, theirs):
    ours, theirs = (jax.tree.leaves(list(x)) for x in (ours, theirs))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(a, np.asarray(b), strict=True)


@pytest.mark.parametrize("x", [2, [0, 2], [[1], [3]], [[0, 1], [2, 1]], [1.0, 0.0], ["1", "0"]])
@pytest.mark.parametrize("classes", [None, 5])
def test_to_categorical_matches_keras(keras, x, classes):
    assert_same([utils.to_categorical(x, classes)], [keras.utils.to_categorical(x, classes)])


def test_to_categorical_works_under_jit():
    rows = jax.jit(lambda x: utils.to_categorical(x, 3))(jnp.array([[2], [0]]))
    assert rows.tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(("axis", "order"), [(-1, 2), (0, 1), (1, 3), (None, 2)])
def test_normalize_matches_keras(keras, axis, order):
    x = np.vstack([SERIES, np.zeros(3)])
    np.testing.assert_allclose(
        utils.normalize(x, axis, order), keras.utils.normalize(x, axis, order)
    )


@given(
    st.lists(st.lists(st.integers(0, 99)), min_size=1), st.none() | st.integers(1, 6), SIDES, SIDES
)
def test_pad_sequences_matches_keras(keras, rows, maxlen, padding, truncating):
    arguments = rows, maxlen, "int32", padding, truncating, -1
    assert_same([utils.pad_sequences(*arguments)], [keras.utils.pad_sequences(*arguments)])


@pytest.mark.parametrize("dtype", [object, str])
def test_pad_sequences_keeps_whole_words(dtype):
    padded = utils.pad_sequences([["one"], ["two", "three"]], dtype=dtype, value="<pad>")
    assert padded.tolist() == [["<pad>", "one"], ["two", "three"]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sequence_stride": 3, "sampling_rate": 2, "start_index": 4, "end_index": 33},
        {"targets": None, "batch_size": None},
        {"targets": SERIES[20:, 0]},
    ],
)
def test_timeseries_windows_match_keras(keras_with_tf, options):
    options = {"targets": SERIES[5:, 0], "sequence_length": 5, "batch_size": 7, **options}
    ours = utils.timeseries_dataset_from_array(SERIES, **options)
    assert_same(ours, keras_with_tf.utils.timeseries_dataset_from_array(SERIES, **options))


@pytest.mark.parametrize("format", ["tf", "grain"])
def test_shuffled_windows_keep_their_targets(format):
    dataset = utils.timeseries_dataset_from_array(
        np.arange(30), np.arange(4, 30), 4, shuffle=True, seed=1, format=format
    )
    ((x, y),) = dataset
    assert (x[:, -1] + 1 == y).all()
    assert sorted(y) == list(range(4, 30)) != list(y)


@pytest.mark.parametrize(
    "options",
    [{}, {"sampling_rate": 2, "stride": 3, "reverse": True, "end_index": 30}, {"shuffle": True}],
)
def test_timeseries_generator_matches_keras(keras, options):
    from keras.src.legacy.preprocessing import sequence

    def batches(cls):
        np.random.seed(0)
        made = cls(SERIES, SERIES[:, 0], 5, start_index=2, batch_size=4, **options)
        return [made[index] for index in range(len(made))]

    assert_same(batches(TimeseriesGenerator), batches(sequence.TimeseriesGenerator))


@pytest.mark.parametrize(
    "sizes", [{"left_size": 0.8}, {"right_size": 7}, {"left_size": 5, "right_size": 0.3}]
)
def test_split_dataset_matches_keras(keras_with_tf, sizes):
    arrays, options = (SERIES, np.arange(40)), {"shuffle": True, "seed": 3, **sizes}
    theirs = keras_with_tf.utils.split_dataset(arrays, **options)
    for source in (arrays, Dataset.from_tensor_slices(arrays)):
        for a, b in zip(utils.split_dataset(source, **options), theirs, strict=True):
            assert_same(a, b)


def test_split_dataset_cuts_batches_by_sample():
    left, right = utils.split_dataset(Dataset.range(10).batch(4).prefetch(1), 0.7)
    assert [batch.tolist() for batch in (*left, *right)] == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: utils.to_categorical([1, 2, 3], 3), "num_classes=4"),
        (lambda: utils.to_categorical([-1, 1]), "holds -1"),
        (lambda: utils.to_categorical([0.5]), "holds 0.5"),
        (lambda: utils.to_categorical(["cat"]), "cat"),
        (lambda: utils.pad_sequences([1, 2]), r"sequences\[0\] is 1"),
        (lambda: utils.pad_sequences([[1], ["a"]]), r"sequences\[1\]"),
        (lambda: utils.pad_sequences([[[1]], [[1, 2]]]), r"sequences\[1\] has steps"),
        (lambda: utils.timeseries_dataset_from_array(SERIES, None, 41), "sequence_length=41"),
        (lambda: TimeseriesGenerator(SERIES, SERIES, 40), "length=40"),
        (lambda: utils.split_dataset(SERIES, 30, 20), "left_size=30"),
        (lambda: utils.split_dataset(SERIES), "left_size=None"),
        (lambda: utils.split_dataset(Dataset.range(3).repeat(), 1), "endless"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
