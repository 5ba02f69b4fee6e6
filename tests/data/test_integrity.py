"""Rows stay on their side of a split, and values stay as they were given."""

import gc
import threading

import numpy as np
import pytest

import kerax
from kerax import layers
from kerax.data import Dataset
from kerax.data.inputs import make_source

ROWS = np.eye(20, dtype="float32"), np.ones((20, 1), "float32")
OFFSET, TABLE = 0, None


def values(dataset):
    return [np.asarray(element).tolist() for element in dataset]


def trained_rows(train, **options):
    """Only row i can move weight i."""
    dense = layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = kerax.Sequential([kerax.Input((20,)), dense])
    model.compile("sgd", "mse")
    model.fit(train, **{"epochs": 4, "verbose": 0} | options)
    return set(np.flatnonzero(model.get_weights()[0]).tolist())


def rows_of(batches):
    return {int(row.argmax()) for x, _ in batches for row in x}


def numbered(rows, keeps):
    return rows.enumerate().filter(lambda i, _: keeps(i)).map(lambda _, row: row)


SPLITS = {
    "take first": lambda d: (d.take(4).batch(2), d.skip(4).batch(2)),
    "skip first": lambda d: (d.skip(16).batch(2), d.take(16).batch(2).prefetch(1)),
    "batched": lambda d: (d.batch(2).take(2), d.map(lambda *row: row).batch(2).skip(2)),
    "nested": lambda d: (d.take(20).skip(16).batch(2), d.take(16).shuffle(4).batch(2)),
    "cached": lambda d: (d.take(4).cache().batch(2), d.skip(4).repeat(2).batch(2)),
    "folds": lambda d: (d.skip(4).take(4).batch(2), d.take(4).concatenate(d.skip(8)).batch(2)),
    "middle": lambda d: (d.skip(16).concatenate(d.take(4)).batch(2), d.skip(4).take(12).batch(2)),
    "shards": lambda d: (d.shard(2, 0).batch(2), d.shard(2, 1).batch(2)),
    "numbered": lambda d: tuple(
        numbered(d, f).batch(2) for f in (lambda i: i < 4, lambda i: i > 3)
    ),
}


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize("seed", [None, 1])
def test_the_parts_of_a_shuffled_dataset_share_no_row(name, seed):
    held_out, train = SPLITS[name](Dataset.from_tensor_slices(ROWS).shuffle(20, seed))
    assert trained_rows(train, validation_data=held_out) == set(range(20)) - rows_of(held_out)


@pytest.mark.parametrize("cut", [lambda d: d.skip(10), lambda d: numbered(d, lambda i: i > 9)])
def test_a_part_is_cut_as_without_reshuffling_and_is_still_shuffled_in_each_pass(cut):
    rows, fixed = (Dataset.range(30).shuffle(30, 1, again) for again in (True, False))
    part = cut(rows)
    passes = [values(part), *np.reshape(values(part.repeat(2)), (2, -1)).tolist(), values(part)]
    assert len(set(map(tuple, passes))) == 4
    assert all(sorted(each) == sorted(values(fixed.skip(10))) for each in passes)


def test_shuffles_of_one_seed_stay_in_step_and_apart():
    def make():
        return Dataset.range(31).shuffle(31, 5)

    images, masks, held_out = make().skip(8), make().skip(8), make().take(8)
    pairs = values(Dataset.zip(images, masks).repeat(3))
    assert all(image == mask for image, mask in pairs)
    assert {image for image, _ in pairs} == set(range(31)) - set(values(held_out.repeat(3)))


def test_a_shuffle_inside_interleave_is_split_once():
    rows = Dataset.range(2).interleave(lambda i: Dataset.range(9 * i, 9 * i + 9).shuffle(9))
    assert not set(values(rows.skip(4).repeat(3))) & set(values(rows.take(4).repeat(3)))


def test_take_alone_draws_anew_and_what_it_gave_stays_out_of_a_later_skip():
    rows = Dataset.range(30).shuffle(30)
    earlier, latest = values(rows.take(10)), values(rows.take(10))
    assert set(earlier) != set(latest)
    assert sorted(latest + values(rows.skip(10))) == list(range(30))


def test_holding_out_rows_after_they_were_trained_on_is_refused():
    rows = Dataset.from_tensor_slices(ROWS).shuffle(20)
    trained_rows(rows.take(10).batch(2))
    with pytest.raises(ValueError, match="have been trained on"):
        rows.skip(10)


def test_a_leaking_tf_data_split_is_refused():
    tf = pytest.importorskip("tensorflow")
    leaking, fixed = (
        tf.data.Dataset.from_tensor_slices(ROWS).shuffle(20, 1, again).batch(2)
        for again in (True, False)
    )
    with pytest.raises(ValueError, match="reshuffle_each_iteration=False"):
        trained_rows(leaking.skip(2), validation_data=leaking.take(2))
    with pytest.raises(ValueError, match="reshuffle_each_iteration=False"):
        trained_rows(leaking.shard(2, 0), validation_data=leaking.shard(2, 1))
    assert len(trained_rows(fixed.skip(2), validation_data=fixed.take(2))) == 16


@pytest.mark.parametrize(
    ("finish", "options"),
    [
        (lambda part: part.batch(5), {}),
        (lambda part: part.map(lambda row: row).shuffle(1), {"batch_size": 5}),
        (lambda part: part.repeat().batch(5), {"steps_per_epoch": 3}),
        (lambda part: part.repeat(3).to_iter_dataset().batch(5), {}),
    ],
)
def test_a_slice_of_a_shuffled_grain_dataset_keeps_its_rows(finish, options):
    import grain

    part = grain.MapDataset.source(list(zip(*ROWS, strict=True))).shuffle(3)[:15]
    assert trained_rows(finish(part), **options) == {int(x.argmax()) for x, _ in part}


def test_grain_still_augments_anew_before_a_slice():
    import grain

    def noted(row, generator):
        draws.add(generator.random())
        return row

    draws, rows = set(), grain.MapDataset.source(list(zip(*ROWS, strict=True)))
    assert len(trained_rows(rows.shuffle(3).random_map(noted, seed=1)[:15].batch(5))) == 15
    assert len(draws) == 60


def plus_offset(x):
    return x + OFFSET


def test_functions_keep_the_values_of_their_outer_variables(monkeypatch):
    numbers = Dataset.range(6)
    for step in (2, 3):
        monkeypatch.setitem(globals(), "OFFSET", 6 * step)
        numbers = numbers.filter(lambda x: x % step).map(lambda x: plus_offset(x))  # noqa: B023
    assert values(numbers) == [31, 35]


class Loader:
    def __call__(self, x):
        if TABLE is None:
            self.load()
        return TABLE[x] + OFFSET

    def load(self):
        global TABLE
        TABLE = [5, 6]


def test_an_object_keeps_them_too_but_may_fill_a_global_later(monkeypatch):
    monkeypatch.setitem(globals(), "TABLE", None)
    numbers = Dataset.range(2).map(Loader())
    monkeypatch.setitem(globals(), "OFFSET", 10)
    assert values(numbers) == [5, 6]


def test_functions_still_share_what_they_assign_and_see_what_comes_later():
    def counted(x):
        nonlocal calls
        calls += 1
        return later(x)

    calls, numbers = 0, Dataset.range(3).map(counted)

    def later(x):
        return -x

    assert (values(numbers), calls) == ([0, -1, -2], 3)


def test_no_array_is_shared_with_the_user(tmp_path):
    x, buffer = np.ones((2, 2)), np.zeros(1)
    datasets = Dataset.from_tensor_slices(x), Dataset.from_tensors(x).unbatch()
    x *= 5
    for dataset in datasets:
        for row in dataset:
            row *= 7
        assert values(dataset) == [[1, 1], [1, 1]]
    refilled = Dataset.range(2).map(lambda i: buffer.fill(i) or buffer)
    assert values(refilled.batch(2)) == [[[0], [1]]]
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert np.shares_memory(Dataset.from_tensor_slices(mapped)._plan.arrays, mapped)


def test_padding_and_signatures_change_no_value():
    rows = Dataset.from_generator(lambda: [[1, 2], [0.5], []])
    assert values(rows.padded_batch(3)) == [[[1, 2], [0.5, 0], [0, 0]]]
    with pytest.raises(ValueError, match="padding_values=-1"):
        values(Dataset.from_tensors(np.ones(1, "uint8")).padded_batch(1, 2, -1))
    with pytest.raises(TypeError, match="do not fit int32"):
        values(Dataset.from_generator(lambda: [np.array([2**40])], "int32"))


def stops_at_2(index):
    return next(np.ones((1, 2)) for _ in range(1) if index != 2)


class Stopping(kerax.utils.PyDataset):
    def __len__(self):
        return 4

    __getitem__ = staticmethod(stops_at_2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.range(4).map(stops_at_2),
        lambda: Dataset.range(4).prefetch(1).map(stops_at_2, 2),
        lambda: Dataset.range(4).filter(lambda i: stops_at_2(i).all()).batch(1),
        Stopping,
        lambda: Stopping(workers=2),
        lambda: __import__("grain").MapDataset.range(4).map(stops_at_2),
    ],
)
def test_stop_iteration_from_a_users_function_is_an_error(make):
    with pytest.raises(RuntimeError, match="StopIteration"):
        kerax.Sequential([layers.Identity()]).predict(make(), verbose=0)


@pytest.mark.parametrize("threads", [None, 2])
def test_a_half_read_iterator_in_a_cycle_is_collected(threads):
    cycle = [iter(Dataset.range(99).map(lambda x: x, threads).batch(2))]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    collector = threading.Thread(target=gc.collect, daemon=True)
    collector.start()
    collector.join(60)
    assert not collector.is_alive()


def test_hugging_face_columns_and_batched_streams_are_taken_as_they_are():
    import datasets

    table = datasets.Dataset.from_dict({"x": ROWS[0].tolist()})
    model = kerax.Sequential([layers.Identity()])
    for data in (table["x"], table.to_iterable_dataset().batch(8).with_format("numpy")):
        np.testing.assert_array_equal(model.predict(data, verbose=0), ROWS[0])


@pytest.mark.filterwarnings("error::UserWarning")
def test_predicting_on_data_that_reshuffles_warns():
    model, rows = kerax.Sequential([layers.Identity()]), Dataset.from_tensor_slices(ROWS).shuffle(9)
    for shuffled in (rows, rows.skip(4)):
        with pytest.warns(UserWarning, match="will not line up"):
            model.predict(shuffled.batch(4), verbose=0)
        steady = shuffled.cache()
        assert values(model.predict(steady.batch(4), verbose=0)) == values(x for x, _ in steady)


@pytest.mark.filterwarnings("error::UserWarning")
def test_training_through_a_normalization_that_was_never_adapted_warns(tmp_path):
    def fit(prepare):
        model = kerax.Sequential([kerax.Input((20,)), layers.Normalization(), layers.Dense(1)])
        model.compile("sgd", "mse")
        prepare(model)
        model.fit(*ROWS, verbose=0)
        model.save_weights(tmp_path / "w.h5")

    with pytest.warns(UserWarning, match="never adapted"):
        fit(lambda model: model.predict(ROWS[0], verbose=0))
    fit(lambda model: model.layers[0].adapt(ROWS[0]))
    fit(lambda model: model.load_weights(tmp_path / "w.h5"))
    fit(lambda model: model.set_weights(model.get_weights()))


def test_a_source_says_whether_it_reshuffles_and_refuses_a_leaking_split(tf):
    ours, theirs = Dataset.from_tensor_slices(ROWS), tf.data.Dataset.from_tensor_slices(ROWS)
    for rows in (ours, theirs):
        assert not make_source(rows.batch(2)).reshuffles
        assert make_source(rows.shuffle(20).batch(2)).reshuffles
    batches = theirs.shuffle(20).batch(2)
    make_source(batches.skip(2)).require_disjoint(make_source(*ROWS))
    with pytest.raises(ValueError, match="reshuffle_each_iteration=False"):
        make_source(batches.skip(2)).require_disjoint(make_source(batches.take(2)))
