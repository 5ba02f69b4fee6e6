import gzip
import hashlib
import importlib
import io
import json
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest

from kerax import datasets
from kerax.datasets import _files

REAL_HASHES = _files.HASHES
rng = np.random.default_rng(0)


def npz(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def texts(count):
    return np.array([rng.integers(1, 60, n).tolist() for n in rng.integers(1, 20, count)], object)


def pixels(*shape):
    return rng.integers(0, 256, shape, "uint8")


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return gzip.compress(header + array.tobytes())


def cifar(folder, names, rows, label_keys):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name in names:
            batch = {key: rng.integers(0, 10, rows).tolist() for key in label_keys}
            content = pickle.dumps({b"data": pixels(rows, 3072), **batch}, 3)
            info = tarfile.TarInfo(f"{folder}/{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return stream.getvalue()


CIFAR10_BATCHES = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
FILES = {
    "mnist.npz": npz(
        x_train=pixels(5, 28, 28), y_train=pixels(5), x_test=pixels(3, 28, 28), y_test=pixels(3)
    ),
    "imdb.npz": npz(x_train=texts(30), y_train=pixels(30), x_test=texts(20), y_test=pixels(20)),
    "reuters.npz": npz(x=texts(40), y=pixels(40)),
    "imdb_word_index.json": json.dumps({"the": 1}).encode(),
    "reuters_word_index.json": json.dumps({"of": 2}).encode(),
    "boston_housing.npz": npz(x=rng.random((21, 13)), y=rng.random(21)),
    "california_housing.npz": npz(x=rng.random((700, 8)), y=rng.random(700)),
    "cifar-100-python.tar.gz": cifar(
        "cifar-100-python", ["train", "test"], 4, [b"fine_labels", b"coarse_labels"]
    ),
    "cifar-10-python.tar.gz": cifar("cifar-10-batches-py", CIFAR10_BATCHES, 1, [b"labels"]),
    **{f"{part}-images-idx3-ubyte.gz": idx(pixels(4, 28, 28)) for part in ("train", "t10k")},
    **{f"{part}-labels-idx1-ubyte.gz": idx(pixels(4)) for part in ("train", "t10k")},
}


@pytest.fixture
def mirror(server, monkeypatch):
    server.files |= FILES
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setattr(_files, "HASHES", hashes)
    return server


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mnist", {}),
        ("fashion_mnist", {}),
        ("cifar10", {}),
        ("cifar100", {}),
        ("cifar100", {"label_mode": "coarse"}),
        ("imdb", {}),
        ("imdb", {"num_words": 30, "skip_top": 5, "maxlen": 12, "seed": 1}),
        ("imdb", {"num_words": 30, "start_char": None, "oov_char": None, "index_from": 0}),
        ("reuters", {"num_words": 40, "maxlen": 15, "test_split": 0.3}),
        ("boston_housing", {}),
        ("california_housing", {"version": "small", "seed": 2}),
    ],
)
def test_loaders_match_keras_and_share_its_cache(keras, mirror, cache, monkeypatch, name, options):
    def from_mirror(fname, origin, file_hash, **rest):
        file = origin.rpartition("/")[2]
        assert REAL_HASHES[file] == file_hash
        cache.mkdir(parents=True, exist_ok=True)
        return keras.utils.get_file(fname, mirror.url + file, cache_dir=str(cache.parent), **rest)

    oracle = importlib.import_module(f"keras.src.datasets.{name}")
    monkeypatch.setattr(oracle, "get_file", from_mirror)
    (x_train, y_train), test = oracle.load_data(**options)
    if name == "cifar10":  # Keras spreads each batch's one row over 10,000.
        x_train, y_train = x_train[::10_000], y_train[::10_000]
    mirror.requests.clear()
    from_cache = getattr(datasets, name).load_data(**options)
    assert not mirror.requests
    shutil.rmtree(cache)
    for ours in (from_cache, getattr(datasets, name).load_data(**options)):
        for a, b in zip((*ours[0], *ours[1]), (x_train, y_train, *test), strict=True):
            assert (a.dtype, a.tolist()) == (b.dtype, b.tolist())
            assert a.flags.writeable


def test_word_indices_and_topics(keras, mirror):
    assert datasets.imdb.get_word_index() == {"the": 1}
    assert datasets.reuters.get_word_index() == {"of": 2}
    assert datasets.reuters.get_label_names() == keras.datasets.reuters.get_label_names()


def test_a_cache_from_keras_2_is_read(cache):
    with tarfile.open(fileobj=io.BytesIO(FILES["cifar-10-python.tar.gz"])) as archive:
        archive.extractall(cache, filter="data")
    assert datasets.cifar10.load_data()[0][0].shape == (5, 32, 32, 3)


@pytest.mark.filterwarnings("error")
def test_arrays_pickled_with_numbers_for_flags_are_read_quietly():
    content = pickle.dumps(np.arange(3, dtype="uint8"), 2)
    old = content.replace(pickle.NEWFALSE + pickle.NEWTRUE, b"K\0K\1")
    assert old != content
    assert _files.ArrayUnpickler(io.BytesIO(old), encoding="bytes").load().tolist() == [0, 1, 2]


def test_a_file_of_ones_own_is_read_in_place(tmp_path, mirror, cache):
    x, y = np.arange(3 * 28 * 28).reshape(3, 28, 28).astype("uint8"), np.array([7, 1, 2], "uint8")
    np.savez(tmp_path / "own.npz", x_train=x[:2], y_train=y[:2], x_test=x[2:], y_test=y[2:])
    loaded = datasets.mnist.load_data(tmp_path / "own.npz")
    np.testing.assert_equal(loaded, ((x[:2], y[:2]), (x[2:], y[2:])))
    assert not mirror.requests
    assert not list(cache.glob("*"))


def test_real_mnist_is_read_in_place(shared):
    (x, y), (x_test, _) = datasets.mnist.load_data(shared / "data/mnist/mnist.npz")
    assert (x.shape, x_test.shape, y[:3].tolist()) == ((60000, 28, 28), (10000, 28, 28), [5, 0, 4])


def test_a_cut_off_download_is_not_kept_and_a_damaged_file_is_replaced(mirror, cache):
    mirror.cut_off.add("mnist.npz")
    with pytest.raises(OSError, match="broke off"):
        datasets.mnist.load_data()
    assert not list(cache.iterdir())
    mirror.cut_off.clear()
    (cache / "mnist.npz").write_bytes(FILES["mnist.npz"][:500])
    assert len(datasets.mnist.load_data()[0][0]) == 5


def test_a_cached_pickle_cannot_run_code(mirror, cache, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    cache.mkdir(parents=True)
    (cache / "reuters.npz").write_bytes(npz(x=np.array([MakesFolder()]), y=pixels(1)))
    assert len(datasets.reuters.load_data()[0][0]) == 32
    assert not (tmp_path / "ran").exists()
