"""A resumed run finds its place in a Grain pipeline without reading up to it."""

import contextlib
import itertools
import json
import random

import grain
import numpy as np
import pytest

import kerax
from kerax.data.bookmark import Bookmark
from kerax.data.feed import Feed
from kerax.data.inputs import make_source
from kerax.data.stream_source import DerivedSource

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SIZE, ROWS = 4, 5000
NO_BUFFER = grain.ReadOptions(0, 0)
experimental = grain.experimental


class Counted:
    """It has no `__repr__`, so that a loader takes each new one for other data."""

    def __init__(self):
        self.reads = 0

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        self.reads += 1
        return np.array([index, 1, 2], "float32") / ROWS, index % 2


def shuffled(records, seed=1):
    return grain.MapDataset.source(records).shuffle(seed)


def rows(records, seed=1):
    return shuffled(records, seed).to_iter_dataset(NO_BUFFER)


def kept(row):
    return round(row[0][0] * ROWS) % 7 > 0


def interleaved(records):
    ends = [0, 0, 5, 700, 1500, 1502, 4000, ROWS]
    parts = [grain.MapDataset.source(records)[a:b] for a, b in itertools.pairwise(ends)]
    parts = [part.to_iter_dataset(NO_BUFFER) for part in parts]
    return experimental.InterleaveIterDataset(parts, cycle_length=3).batch(SIZE)


def loader(records, operations=(), seed=1, **options):
    sampler = grain.samplers.IndexSampler(ROWS, grain.sharding.NoSharding(), True, 1, seed)
    return grain.DataLoader(
        data_source=records,
        sampler=sampler,
        operations=operations,
        read_options=NO_BUFFER,
        **options,
    )


PIPELINES = {
    "iter": lambda r: rows(r).batch(SIZE),
    "samples": rows,
    "filter": lambda r: rows(r).filter(kept).batch(SIZE),
    "random map": lambda r: rows(r).random_map(lambda x, g: (x[0] + g.random(), x[1]), seed=1),
    "mix": lambda r: grain.IterDataset.mix([rows(r), rows(r, 2)], [1, 2]).batch(SIZE),
    "zip": lambda r: experimental.ZipIterDataset([rows(r), rows(r, 2)]).map(lambda x: x[1]),
    "interleave": interleaved,
    "prefetch": lambda r: experimental.ThreadPrefetchIterDataset(
        rows(r).batch(SIZE), prefetch_buffer_size=1
    ),
    "repeat": lambda r: experimental.RepeatIterDataset(
        shuffled(r)[:999].to_iter_dataset(NO_BUFFER)
    ).batch(SIZE),
    "map": lambda r: shuffled(r).batch(SIZE),
    "map with gaps": lambda r: shuffled(r).filter(kept),
    "loader": lambda r: loader(r, [grain.transforms.Batch(SIZE)]),
    "loader samples": loader,
}


def source_for(data):
    source = make_source(data, batch_size=SIZE, shuffle=True)
    source.seed = 3
    return source


def capacity_of(_):
    return 64


def take(bookmark, count):
    """Takes batches as the engine does, with more read than taken."""
    feed, taken = bookmark.training, []
    while len(taken) < count:
        if not (span := feed.peek(100, capacity_of)):
            feed.seek(feed.pass_index + 1)
            continue
        span = span._replace(stop=min(span.stop, span.start + count - len(taken)))
        x = span.block.arrays[0]
        taken += list(x[span.start : span.stop]) if span.block.capacity > 1 else [x]
        feed.advance(span.stop - span.start)
        bookmark.note(span)
    return taken


def broken_off(source, step):
    """The state after `step` batches, as a file holds it, and the batches that come next."""
    with contextlib.closing(Feed(source)) as feed:
        bookmark = Bookmark(feed, None)
        take(bookmark, step)
        return json.loads(json.dumps(bookmark.get_state())), take(bookmark, 20)


@contextlib.contextmanager
def resumed(source, state):
    with contextlib.closing(Feed(source)) as feed:
        bookmark = Bookmark(feed, None)
        bookmark.set_state(state)
        bookmark.seek(capacity_of)
        yield bookmark


@pytest.mark.parametrize("name", PIPELINES)
def test_a_resumed_pipeline_reads_few_records_and_goes_on_exactly(name):
    state, expected = broken_off(source_for(PIPELINES[name](Counted())), 900)
    # The second round is a run that was saved again before it took a step.
    for _ in range(2):
        source = source_for(PIPELINES[name](records := Counted()))
        records.reads = 0
        with resumed(source, state) as bookmark:
            assert 0 < records.reads <= 12 * SIZE
            state = bookmark.get_state()
            np.testing.assert_equal(take(bookmark, 20), expected)


@pytest.mark.parametrize("name", ["interleave", "mix", "repeat", "map with gaps"])
@pytest.mark.parametrize("step", [1, 2, 5, 1260])
def test_the_first_steps_and_later_passes_resume_too(name, step):
    state, expected = broken_off(source_for(PIPELINES[name](Counted())), step)
    with resumed(source_for(PIPELINES[name](Counted())), state) as bookmark:
        np.testing.assert_equal(take(bookmark, 20), expected)


def test_noting_states_changes_no_batch():
    data = interleaved(Counted())
    np.testing.assert_equal(list(source_for(data).batches(0, 0)), list(data))


def test_a_derived_source_keeps_the_position_of_its_own():
    class Doubled(DerivedSource):
        def __init__(self, records):
            self.inner = source_for(rows(records).batch(SIZE))
            super().__init__(self.inner)

        def batches(self, pass_index, start):
            return ((2 * x, y) for x, y in self.inner.batches(pass_index, start))

    state, expected = broken_off(Doubled(Counted()), 200)
    with resumed(Doubled(records := Counted()), state) as bookmark:
        assert records.reads <= 12 * SIZE
        np.testing.assert_equal(take(bookmark, 20), expected)


def own_stage(state):
    class Cursor(grain.DatasetIterator):
        def __next__(self):
            return next(self._parent)

        def get_state(self):
            return state()

        def set_state(self, _):
            pass

    class Stage(grain.IterDataset):
        def __iter__(self):
            return Cursor(iter(self._parent))

    return lambda records: Stage(rows(records).batch(SIZE))


def as_before(records):
    return rows(records).batch(SIZE)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (as_before, lambda r: rows(r).map_with_index(lambda _, row: row).batch(SIZE)),
        (own_stage(dict),) * 2,
        (own_stage(object),) * 2,
        (own_stage(lambda: 1 / 0),) * 2,
    ],
    ids=["refused", "ignored", "not JSON", "missing"],
)
def test_a_state_that_does_not_serve_is_made_up_for_by_reading(before, after):
    state, expected = broken_off(source_for(before(Counted())), 50)
    with resumed(source_for(after(Counted())), state) as bookmark:
        np.testing.assert_equal(take(bookmark, 20), expected)


def test_noise_from_the_seeded_global_generators_is_drawn_again_alike():
    def noisy():
        kerax.utils.set_random_seed(0)
        batches = as_before(Counted())
        return source_for(batches.map(lambda b: (b[0] + np.random.rand() + random.random(), b[1])))

    state, expected = broken_off(noisy(), 50)
    with resumed(noisy(), state) as bookmark:
        np.testing.assert_equal(take(bookmark, 20), expected)


def test_a_checkpoint_without_grains_state_is_resumed_by_reading():
    state, expected = broken_off(source_for(as_before(Counted())), 50)
    del state["mark"]
    with resumed(source_for(as_before(records := Counted())), state) as bookmark:
        assert records.reads == 50 * SIZE
        np.testing.assert_equal(take(bookmark, 20), expected)


@pytest.mark.parametrize("make", [rows, loader])
def test_another_order_takes_the_state_but_is_noticed(make):
    state, _ = broken_off(source_for(make(Counted())), 50)
    other = source_for(make(Counted(), seed=2))
    with pytest.warns(UserWarning, match="other batches"), resumed(other, state) as bookmark:
        assert bookmark.training.taken == 50


@pytest.mark.slow
def test_a_loader_with_workers_restores_its_state():
    def source():
        return make_source(loader(records, [grain.transforms.Batch(SIZE)], worker_count=2))

    records = list(map(Counted().__getitem__, range(ROWS)))
    state, expected = broken_off(source(), 301)
    # The batch of this row can no longer be made.
    first_row, _ = next(iter(loader(records)))
    records[round(first_row[0] * ROWS)] = np.zeros(9), 0
    with resumed(source(), state) as bookmark:
        np.testing.assert_equal(take(bookmark, 20), expected)


def test_fit_resumes_bit_for_bit_with_a_pipeline_for_validation_too(tmp_path):
    def fit(folder, fails_at=None):
        def checked(batch):
            if next(count) == fails_at:
                raise ConnectionError
            return batch

        kerax.utils.set_random_seed(0)
        model = kerax.Sequential([kerax.Input((3,)), kerax.layers.Dense(1)])
        model.compile("sgd", "mse")
        count, records = itertools.count(), Counted()
        history = model.fit(
            rows(records).filter(kept).batch(SIZE).map(checked),
            epochs=2,
            steps_per_epoch=470,
            validation_data=as_before(Counted()),
            validation_steps=3,
            callbacks=[kerax.callbacks.BackupAndRestore(tmp_path / folder, save_freq=300)],
            verbose=0,
        )
        return records.reads, (model.get_weights(), history.history)

    _, unbroken = fit("unbroken")
    with pytest.raises(ConnectionError):
        fit("broken", 920)
    reads, outcome = fit("broken")
    np.testing.assert_equal(outcome, unbroken)
    assert reads < (40 + 20) * SIZE
