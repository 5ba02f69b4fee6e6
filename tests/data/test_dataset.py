import threading
import time

import jax
import numpy as np
import pytest

import kerax
from kerax.core.seeds import set_random_seed
from kerax.data import AUTOTUNE, Dataset, TensorSpec
from kerax.data.inputs import make_source
from kerax.data.stream_source import CutSource

X = np.arange(22, dtype="float32").reshape(11, 2)
Y = np.arange(11)


def pairs(D):
    return D.from_tensor_slices((X, Y))


def ragged(D, spec):
    def rows():
        for n in (1, 5, 2, 7, 3, 6, 2):
            yield list(range(1, n + 1)), [n, 0]

    return D.from_generator(rows, output_signature=(spec([None], "int32"), spec([2], "float32")))


PIPELINES = {
    "slices": lambda D, _: D.from_tensor_slices({"b": [1.5, 2], "a": ([[1], [2]], [True, False])}),
    "tensors": lambda D, _: D.from_tensors((X, [1, 2])).repeat(2),
    "range": lambda D, _: D.range(9, 1, -3).enumerate(5),
    "batch": lambda D, _: pairs(D).batch(4),
    "drop": lambda D, _: pairs(D).map(lambda x, y: [x * 2, {"y": y}]).batch(4, True),
    "batch twice": lambda D, _: pairs(D).batch(2, True).batch(2).prefetch(-1),
    "repeat": lambda D, _: pairs(D).skip(2).take(4).repeat().batch(3).take(5),
    "all and none": lambda D, _: pairs(D).take(-1).concatenate(pairs(D).skip(-1)).skip(9),
    "empty repeat": lambda D, _: D.range(0).repeat(),
    "filter": lambda D, _: pairs(D).filter(lambda x, y: y % 3 > 0).repeat(2).batch(4).cache(),
    "take while": lambda D, _: D.range(9).take_while(lambda n: n < 4).concatenate(D.range(2)),
    "zip": lambda D, _: D.zip((pairs(D), {"n": D.range(5).repeat()})).shard(3, 1),
    "unbatch": lambda D, _: pairs(D).filter(lambda x, y: y > 0).batch(4).unbatch(),
    "cache": lambda D, _: pairs(D).map(lambda x, y: x + 1, -1).cache().repeat(2).batch(5),
    "window": lambda D, _: D.range(11).window(3, 2, 2).flat_map(lambda w: w.batch(3)),
    "sparse window": lambda D, _: D.range(11).window(2, 5).flat_map(lambda w: w.batch(2)),
    "window pairs": lambda D, _: (
        pairs(D).window(4, 1, 1, True).flat_map(lambda x, y: D.zip((x.batch(4), y.batch(4))))
    ),
    "interleave": lambda D, _: D.range(6).interleave(lambda n: D.range(10 * n, 11 * n), 2, 2),
    "padded": lambda D, spec: ragged(D, spec).padded_batch(3),
    "padded to": lambda D, spec: ragged(D, spec).padded_batch(3, ([8], [None]), (-1, 0.0)),
}


def assert_same(ours, theirs):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("name", PIPELINES)
def test_elements_and_cardinality_match_tf_data(tf, name):
    ours = PIPELINES[name](Dataset, TensorSpec)
    theirs = PIPELINES[name](tf.data.Dataset, tf.TensorSpec)
    for _ in range(2):
        assert_same(list(ours.as_numpy_iterator()), list(theirs.as_numpy_iterator()))
    assert ours.cardinality() == int(theirs.cardinality())


@pytest.mark.parametrize("to_boundary", [False, True])
def test_buckets_match_tf_data(tf, to_boundary):
    options = {"bucket_boundaries": [3, 8], "bucket_batch_sizes": [2, 3, 1]}
    options["pad_to_bucket_boundary"] = to_boundary
    ours = ragged(Dataset, TensorSpec).bucket_by_sequence_length(lambda x, _: len(x), **options)
    theirs = ragged(tf.data.Dataset, tf.TensorSpec).bucket_by_sequence_length(
        lambda x, _: tf.shape(x)[0], **options
    )
    assert_same(list(ours), list(theirs.as_numpy_iterator()))


@pytest.mark.parametrize("shuffles", [False, True])
@pytest.mark.parametrize("name", PIPELINES)
def test_seeking_gives_the_rest_of_the_same_pass(name, shuffles):
    dataset = PIPELINES[name](Dataset, TensorSpec)
    plan = (dataset.shuffle(3) if shuffles else dataset)._plan
    whole = list(plan.run(7, 1))
    for start in range(len(whole) + 1):
        assert_same(list(plan.run(7, 1, start=start)), whole[start:])


def test_seeking_maps_only_what_it_yields():
    seen = []
    dataset = Dataset.range(1000).map(lambda n: seen.append(n) or n).shuffle(100).repeat().batch(8)
    batch = next(make_source(dataset).batches(0, 10**6))
    assert seen == batch.tolist()


@pytest.mark.parametrize("buffer_size", [5, 30])
def test_shuffle_is_new_on_each_iteration_and_repeatable(buffer_size):
    def orders(global_seed, **options):
        set_random_seed(global_seed)
        dataset = Dataset.range(30).shuffle(buffer_size, **options)
        return [list(dataset.take(30)) for _ in range(2)]

    first, second = orders(1)
    assert first != second and sorted(first) == sorted(second) == list(range(30))
    assert all(value < place + buffer_size for place, value in enumerate(first))
    assert orders(1) == [first, second] != orders(2)
    assert orders(1, seed=4) == orders(2, seed=4) != orders(2, seed=5)
    first, second = orders(1, reshuffle_each_iteration=False)
    assert first == second != sorted(first)


def test_shuffles_under_repeat_cache_and_zip():
    rows = Dataset.range(20)
    twice = list(rows.shuffle(20).repeat(2))
    assert twice[:20] != twice[20:]
    frozen = rows.shuffle(20).cache()
    assert list(frozen) == list(frozen)
    assert all(a == b for a, b in Dataset.zip(rows.shuffle(9, 1), rows.shuffle(9, 1)))
    assert any(a != b for a, b in Dataset.zip(rows.shuffle(9), rows.shuffle(9)))


def test_a_pass_depends_only_on_the_source_seed_and_its_index():
    one, other = (make_source(pairs(Dataset).shuffle(11).batch(4)) for _ in range(2))
    other.seed = one.seed
    assert_same(list(one.batches(3, 1)), list(other.batches(3, 0))[1:])
    assert next(one.batches(0, 0))[1].tolist() != next(one.batches(1, 0))[1].tolist()


@pytest.mark.parametrize("drop", [False, True])
def test_shuffled_arrays_are_gathered_by_block_in_the_same_order(model, xy, drop):
    def pipeline():
        return Dataset.from_tensor_slices(xy).cache().shuffle(25, 1).batch(16, drop)

    assert isinstance(make_source(pipeline().prefetch(AUTOTUNE)), CutSource)
    gathered = model.predict(pipeline().prefetch(AUTOTUNE), verbose=0)
    streamed = model.predict(pipeline().map(lambda x, y: x), verbose=0)
    assert len(gathered) == (32 if drop else 40)
    np.testing.assert_array_equal(gathered, streamed)


def test_cache_runs_upstream_once_and_in_place_changes_do_not_reach_the_data():
    calls, data = [], X.copy()

    def double(x):
        calls.append(1)
        x *= 2
        return x

    dataset = Dataset.from_tensor_slices(data).map(double).cache().map(double).batch(11)
    for _ in range(2):
        np.testing.assert_array_equal(dataset.get_single_element(), X * 4)
    assert len(calls) == 33
    np.testing.assert_array_equal(data, X)


@pytest.mark.parametrize("calls", [3, AUTOTUNE])
def test_slow_maps_run_on_threads_in_order(calls, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    threads = set()

    def slow(n):
        threads.add(threading.get_ident())
        time.sleep(0.002)
        return n

    assert list(Dataset.range(30).map(slow, calls)) == list(range(30))
    assert len(threads - {threading.get_ident()}) > 1


def test_autotune_keeps_random_maps_repeatable():
    def noisy(_):
        time.sleep(0.001)
        return np.random.rand(), threading.current_thread() is threading.main_thread()

    assert all(on_main for _, on_main in Dataset.range(20).map(noisy, AUTOTUNE))


def test_threads_end_when_a_later_stage_fails_or_the_loop_is_left():
    dataset = Dataset.range(99).map(lambda n: n, 2).prefetch(2).batch(2).prefetch(2)
    next(iter(dataset))
    with pytest.raises(ZeroDivisionError) as held:
        list(dataset.batch(2).map(lambda _: 1 / 0).prefetch(1).batch(2))
    assert held.traceback
    assert not [t for t in threading.enumerate() if t.name.startswith("kerax-data")]


def test_small_methods(tmp_path):
    assert Dataset.range(5).apply(lambda d: d.skip(1)).reduce(0, lambda a, b: a + b) == 10
    spec = TensorSpec((None, 2), "float32"), TensorSpec((None,), "int64")
    assert pairs(Dataset).batch(4).element_spec == spec
    assert len(pairs(Dataset).batch(4)) == 3
    for name in ("b.txt", "a.txt", "c.csv"):
        (tmp_path / name).touch()
    found = Dataset.list_files(tmp_path / "*.txt", shuffle=False)
    assert list(found) == [str(tmp_path / "a.txt"), str(tmp_path / "b.txt")]
    typed = Dataset.from_generator(range, "float32", (), args=[2])
    assert_same(list(typed), [np.float32(0), np.float32(1)])
    sides = [Dataset.from_tensors(n).repeat() for n in (0, 1)]
    assert 0.75 < np.mean(list(Dataset.sample_from_datasets(sides, [1, 4]).take(2000))) < 0.85
    assert sorted(Dataset.sample_from_datasets([Dataset.range(3), Dataset.range(3, 9)])) == [
        *range(9)
    ]


def test_layers_and_ops_run_inside_map():
    scale = kerax.layers.Rescaling(0.5)
    dataset = pairs(Dataset).map(lambda x, y: (scale(x), kerax.ops.one_hot(y, 11)), AUTOTUNE)
    assert_same(next(iter(dataset.batch(11))), (X / 2, np.eye(11, dtype="float32")))


@pytest.mark.parametrize(
    "action, message",
    [
        (lambda: Dataset.from_tensor_slices((X, Y[:3])), "same number of rows"),
        (lambda: Dataset.from_tensor_slices([[1], [2], [3, 4]]), "row 2 has 2"),
        (lambda: Dataset.from_generator(iter([])), "without calling it"),
        (lambda: list(ragged(Dataset, TensorSpec).batch(2)), "Row 1 .* padded_batch"),
        (lambda: list(ragged(Dataset, TensorSpec).padded_batch(2, ([3], [2]))), "do not fit"),
        (lambda: list(Dataset.from_generator(lambda: [[1]], "int32", [2])), "Element 0"),
        (lambda: list(Dataset.range(9).map(lambda n: int("x" if n == 6 else n))), "row 6"),
        (lambda: list(Dataset.range(2).flat_map(lambda n: n)), "must return a Dataset"),
        (lambda: len(Dataset.range(2).repeat()), "infinite"),
        (lambda: Dataset.range(2).batch(0), "batch_size"),
        (lambda: Dataset.range(2).cache("file"), "filename='file'"),
        (lambda: Dataset.zip((Dataset.range(2), X)), "Only Datasets"),
        (lambda: Dataset.list_files("no/such/*"), "No file matches"),
    ],
)
def test_errors(action, message):
    with pytest.raises((ValueError, TypeError), match=message):
        action()
