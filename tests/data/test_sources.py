import multiprocessing
import os
import runpy
import sys
import threading
from pathlib import Path

import grain
import numpy as np
import pytest
import tensorflow_datasets as tfds

import kerax
from kerax.data import Dataset
from kerax.data.inputs import make_source
from kerax.data.py_dataset import PyDataset

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Batches(PyDataset):
    def __init__(self, x, y, **options):
        super().__init__(**options)
        self.x, self.y, self.events = x, y, []

    def __len__(self):
        return -(-len(self.x) // 16)

    def __getitem__(self, index):
        return self.x[16 * index :][:16], self.y[16 * index :][:16]

    def on_epoch_begin(self):
        self.events.append("begin")

    def on_epoch_end(self):
        self.events.append("end")


class KeraxPoints(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    rows = ()

    def _info(self):
        point = tfds.features.Tensor(shape=(3,), dtype=np.float32)
        features = {"point": point, "side": tfds.features.ClassLabel(num_classes=2), "id": np.str_}
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("point", "side"),
            disable_shuffling=True,
        )

    def _split_generators(self, _):
        return {"train": self._generate_examples(0), "test": self._generate_examples(30)}

    def _generate_examples(self, first):
        for index, (x, y) in enumerate(self.rows[first:]):
            yield index, {"point": x, "side": y, "id": str(index)}


class KeraxNeedsTensorflow(KeraxPoints):
    def _split_generators(self, _):
        __import__("tensorflow")


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory, xy):
    KeraxPoints.rows = list(zip(*xy, strict=True))
    folder = tmp_path_factory.mktemp("tfds")
    kerax.data.load("kerax_points", data_dir=folder)
    return folder


def records(x, y):
    return grain.MapDataset.source(list(zip(x, y, strict=True)))


def loader(x, y, epochs=1, **options):
    sampler = grain.samplers.IndexSampler(40, grain.sharding.NoSharding(), num_epochs=epochs)
    return grain.DataLoader(data_source=list(zip(x, y, strict=True)), sampler=sampler, **options)


def memory_mapped(x, y, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r"), y


def hugging_face(x, y):
    return library("datasets").Dataset.from_dict({"point": x.tolist(), "label": y.tolist()})


def torch_rows(x, y):
    torch = library("torch")
    return torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y))


def keras_batches(x, y):
    methods = {name: vars(Batches)[name] for name in ("__len__", "__getitem__")}
    return type("Theirs", (library("keras").utils.PyDataset,), {"x": x, "y": y, **methods})()


library = pytest.importorskip
SOURCES = {
    "lists": lambda x, y, _: (x.tolist(), y.tolist()),
    "jax": lambda x, y, _: (kerax.ops.convert_to_tensor(x), y),
    "pandas": lambda x, y, _: (
        library("pandas").DataFrame(x).astype({0: "Float64"}),
        library("pandas").Series(y, dtype="category"),
    ),
    "sparse": lambda x, y, _: (library("scipy.sparse").csr_matrix(x), y),
    "memory map": memory_mapped,
    "dataset": lambda x, y, _: Dataset.from_tensor_slices((x, y)).batch(16),
    "dataset of samples": lambda x, y, _: Dataset.from_tensor_slices({"x": x, "labels": y}),
    "dataset from generator": lambda x, y, _: Dataset.from_generator(
        lambda: zip(x, y, strict=True)
    ),
    "list of batches": lambda x, y, _: [((a,), (b,)) for a, b in Batches(x, y)],
    "weighted": lambda x, y, _: [(a, b, np.ones(len(b))) for a, b in Batches(x, y)],
    "PyDataset": lambda x, y, _: Batches(x, y),
    "PyDataset on threads": lambda x, y, _: Batches(x, y, workers=3),
    "PyDataset in processes": lambda x, y, _: Batches(x, y, workers=2, use_multiprocessing=True),
    "Keras PyDataset": lambda x, y, _: keras_batches(x, y),
    "grain": lambda x, y, _: records(x, y).batch(16),
    "grain samples": lambda x, y, _: records(x, y),
    "grain filtered": lambda x, y, _: records([*x, x[0]], [*y, 9]).filter(lambda r: r[1] < 9),
    "grain iter": lambda x, y, _: records(x, y).to_iter_dataset().batch(16),
    "grain iter samples": lambda x, y, _: records(x, y).to_iter_dataset(),
    "grain loader": lambda x, y, _: loader(x, y, operations=[grain.transforms.Batch(16)]),
    "grain loader samples": lambda x, y, _: loader(x, y),
    "tfds builder": lambda x, y, folder: KeraxPoints(data_dir=folder),
    "tfds source": lambda x, y, at: tfds.data_source("kerax_points", split="train", data_dir=at),
    "tfds load": lambda x, y, folder: kerax.data.load(
        "kerax_points", data_dir=folder, as_supervised=True, batch_size=16
    )["train"],
    "tf.data": lambda x, y, _: (
        library("tensorflow").data.Dataset.from_tensor_slices((x, y)).batch(16)
    ),
    "datasets": lambda x, y, _: hugging_face(x, y),
    "datasets stream": lambda x, y, _: hugging_face(x, y).to_iterable_dataset(),
    "torch rows": lambda x, y, _: torch_rows(x, y),
    "torch loader": lambda x, y, _: library("torch").utils.data.DataLoader(torch_rows(x, y), 16),
}


def trained(model, *data, **options):
    start = model.get_weights()
    model.fit(*data, verbose=0, shuffle=False, **{"epochs": 2, "batch_size": 16, **options})
    weights = model.get_weights()
    model.set_weights(start)
    return np.concatenate([each.ravel() for each in weights])


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_trains_to_the_same_weights(model, xy, data_dir, name):
    data = SOURCES[name](*xy, data_dir)
    data = data if isinstance(data, tuple) else (data,)
    np.testing.assert_allclose(trained(model, *data), trained(model, *xy), atol=1e-7)


@pytest.mark.parametrize(
    "name", [n for n in SOURCES if n.startswith(("grain", "tf", "Py", "data"))]
)
def test_a_source_resumes_in_the_middle_of_a_pass(xy, data_dir, name):
    source = make_source(SOURCES[name](*xy, data_dir), batch_size=16, shuffle=True)
    np.testing.assert_equal(list(source.batches(1, 1)), list(source.batches(1, 0))[1:])


@pytest.mark.parametrize("name", ["grain samples", "tfds source", "datasets", "dataset of samples"])
def test_samples_are_shuffled_anew_each_epoch(xy, data_dir, name):
    source = make_source(SOURCES[name](*xy, data_dir), batch_size=40, shuffle=True)
    first, second = (
        kerax.utils.unpack_x_y_sample_weight(*source.batches(n, 0))[1].tolist() for n in (0, 1)
    )
    assert first != second and sorted(first) == sorted(second) == sorted(xy[1])


def test_a_grain_shuffle_moves_on_each_epoch():
    source = make_source(grain.MapDataset.range(30).shuffle(1).batch(30))
    first, second = (next(source.batches(n, 0)).tolist() for n in (0, 1))
    assert first != second and sorted(first) == sorted(second)


@pytest.mark.parametrize("workers", [None, 0, 2])
def test_a_generator_that_refills_its_buffer_is_read_no_further_than_needed(model, xy, workers):
    x, y, threads = xy[0][:32], xy[1][:32], []

    def refilling():
        buffer = np.zeros((16, 3), "float32")
        while True:
            for batch, labels in Batches(x, y):
                threads.append(threading.current_thread() is threading.main_thread())
                buffer[:] = batch
                yield buffer, labels

    got = trained(model, refilling(), steps_per_epoch=4, workers=workers)
    np.testing.assert_allclose(got, trained(model, x, y, epochs=4), atol=1e-7)
    # The first batch shows whether batch_size is to batch it.
    assert threads[1:] == [not workers] * 7


def test_batch_size_batches_a_generator_of_samples(model, xy):
    found = model.predict(iter(xy[0].tolist()), batch_size=16, verbose=0)
    np.testing.assert_allclose(found, model.predict(xy[0], batch_size=16, verbose=0), atol=1e-6)


def test_a_pipeline_is_read_on_another_thread(model, xy):
    threads = set()
    dataset = Dataset.from_tensor_slices(xy).batch(16)
    model.fit(dataset.map(lambda *b: threads.add(threading.get_ident()) or b), verbose=0)
    assert threads and threading.get_ident() not in threads


@pytest.mark.parametrize("steps", [None, 3])
def test_py_dataset_hooks_surround_each_pass(model, xy, steps):
    train, held_out = Batches(*xy), Batches(*xy)
    model.fit(train, epochs=2, steps_per_epoch=steps, validation_data=held_out, verbose=0)
    assert train.events == held_out.events == ["begin", "end"] * 2


def test_fit_overrides_the_workers_of_a_py_dataset(model):
    class Origins(Batches):
        def __getitem__(self, index):
            return np.full((1, 3), [os.getpid() != parent, np.random.rand(), 0], "float32")

    parent = os.getpid()
    model.set_weights([np.eye(3, 2), np.zeros(2)])
    found = model.predict(Origins(range(64), None), verbose=0, workers=2, use_multiprocessing=True)
    assert found[:, 0].all() and len(set(found[:, 1])) == 4


@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"workers": 2, "use_multiprocessing": 1}])
def test_a_workers_error_reaches_the_caller(model, xy, options):
    class Failing(Batches):
        def __getitem__(self, index):
            return {}["missing"] if index == 1 else super().__getitem__(index)

    with pytest.raises(KeyError, match="batch 1 of Failing"):
        model.fit(Failing(*xy), verbose=0, **options)


def test_threads_end_when_a_callback_fails(model, xy):
    dataset = Dataset.from_tensor_slices(xy).map(lambda *row: row, 2).batch(16).repeat().prefetch(2)
    failing = kerax.callbacks.LambdaCallback(on_epoch_end=lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.fit(dataset, steps_per_epoch=2, callbacks=[failing], verbose=0)


def test_batched_data_keeps_its_batches_whatever_batch_size_says(model, xy):
    dataset = Dataset.from_tensor_slices(xy).batch(16)
    for data in (dataset, Batches(*xy), iter(Batches(*xy))):
        before = int(model.optimizer.iterations)
        with pytest.warns(UserWarning, match="batch_size=8 does not apply to x"):
            model.fit(data, batch_size=8, verbose=0)
        assert int(model.optimizer.iterations) - before == len(dataset)
    with pytest.warns(UserWarning, match="already comes in batches of 16"):
        model.fit(dataset, batch_size=32, verbose=0)
    model.fit(Batches(*xy), batch_size=16, epochs=9, verbose=0)
    model.fit(Dataset.from_tensor_slices(xy).take(8).batch(16), batch_size=16, verbose=0)
    for held_out in (dataset, dataset.unbatch(), iter(Batches(*xy))):
        logs = model.fit(*xy, batch_size=8, validation_data=held_out, verbose=0).history
        assert logs["val_loss"][0] == pytest.approx(model.evaluate(dataset, verbose=0), abs=1e-6)
    with pytest.warns(UserWarning, match="validation_batch_size=8"):
        model.fit(*xy, batch_size=8, validation_data=dataset, validation_batch_size=8, verbose=0)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda x, y: Dataset.from_tensor_slices((x, y)), "single samples.*batch_size"),
        (lambda x, y: Dataset.from_tensor_slices((x, x)), "single samples"),
        (lambda x, y: Dataset.from_tensor_slices((x, y)).take(0).batch(2), "no batches"),
        (lambda x, y: Dataset.from_tensor_slices((x, y)).batch(2).repeat(), "steps_per_epoch"),
        (lambda x, y: records(x, y).repeat().batch(2), "steps_per_epoch"),
        (lambda x, y: records(x, y).repeat().to_iter_dataset().batch(2), "steps_per_epoch"),
        (lambda x, y: loader(x, y, None), "steps_per_epoch"),
        (lambda x, y: {"train": Dataset.range(2)}, r"x\['train'\]"),
        (lambda x, y: [(x[:16], y[:16]), (x[:16], y[:3])], "Batch 1 of x"),
        (lambda x, y: ([[1, 2, 3], [1, 2]], [0, 1]), "row 1 has 2"),
        (lambda x, y: (np.array([[1], [2], [1, 2]], object), y[:3]), "row 2 has 2"),
        (lambda x, y: (np.array([[1, 2, 3], [1, "?", 3]], object), y[:2]), "row 1, column 1"),
        (lambda x, y: (x[:1], ["cat"]), "y holds 'cat' in row 0"),
        (lambda x, y: [{"colour": np.array(["red"]), "label": y[:1]}], "colour.*'red'"),
        (
            lambda x, y: (library("pandas").DataFrame({"a": [1], "sex": ["F"]}), y[:1]),
            r"\['sex'\], such as 'F'",
        ),
        (lambda x, y: 5, "got 5"),
    ],
)
def test_errors_name_the_place(model, xy, make, message):
    data = make(*xy)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*(data if isinstance(data, tuple) else (data,)), verbose=0)


@pytest.mark.slow
def test_the_workers_of_a_grain_loader_end_with_fit(model, xy):
    endless = loader(*xy, None, operations=[grain.transforms.Batch(16)], worker_count=1)
    model.fit(endless, steps_per_epoch=2, verbose=0)
    assert not multiprocessing.active_children()


@pytest.mark.slow
def test_the_tfds_and_grain_example(shared, monkeypatch, capsys):
    data = str(shared / "data/mnist/mnist.npz")
    monkeypatch.setattr(sys, "argv", ["tfds_grain.py", data, "--rows=600", "--epochs=3"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/tfds_grain.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.7


def test_load_takes_the_arguments_of_tfds(data_dir, xy, model):
    def load(**options):
        return kerax.data.load("kerax_points", data_dir=data_dir, **options)

    (head, test), info = load(split=["train[:25%]", "test"], with_info=True)
    assert (len(head), len(test), info.splits["train"].num_examples) == (10, 10, 40)
    assert set(next(iter(head))) == {"point", "side", "id"}
    np.testing.assert_equal(load(split="train", as_supervised=True, batch_size=-1), xy)
    shuffled = load(split="train", shuffle_files=True).map(lambda row: int(row["id"]))
    assert list(shuffled) != sorted(shuffled) == list(range(40))
    np.testing.assert_equal(
        model.predict(KeraxPoints(data_dir=data_dir), verbose=0),
        model.predict(xy[0][30:], verbose=0),
    )


def test_load_reads_what_tensorflow_prepared(tf, data_dir, tmp_path, xy):
    KeraxPoints(data_dir=tmp_path, file_format="tfrecord").download_and_prepare()
    options = {"data_dir": tmp_path, "as_supervised": True, "batch_size": -1}
    x, y = kerax.data.load("kerax_points", split="train[5:9]+test", **options)
    rows = [*range(5, 9), *range(30, 40)]
    np.testing.assert_equal((x, y), (xy[0][rows], xy[1][rows]))
    path = next(tmp_path.rglob("*train.tfrecord*"))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="ends after 39 of its 40"):
        kerax.data.load("kerax_points", split="train", **options)


def test_load_says_when_preparing_needs_tensorflow(data_dir, monkeypatch):
    with pytest.raises(ValueError, match="download=False"):
        kerax.data.load("kerax_needs_tensorflow", data_dir=data_dir, download=False)
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(ImportError, match="TFDS itself needs TensorFlow"):
        kerax.data.load("kerax_needs_tensorflow", data_dir=data_dir)
