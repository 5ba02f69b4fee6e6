"""Models at URLs. A file system in memory stands in for a bucket."""

import numpy as np
import pytest
from etils.epath import backend, gpath
from fsspec.implementations.memory import MemoryFileSystem

import kerax
from kerax import layers
from kerax.support import files
from tests.callbacks.runs import X, Y, linear_model


class Bucket(MemoryFileSystem):
    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("az://"))


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setattr(Bucket, "store", {})
    monkeypatch.setattr(Bucket, "pseudo_dirs", [""])
    local = backend.fsspec_backend.fs("/")
    monkeypatch.setattr(
        backend.fsspec_backend, "fs", lambda path: Bucket() if "://" in path else local
    )
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setitem(files._PACKAGE_FOR_SCHEME, "az", "fsspec")
    return "az://bucket/models"


@pytest.fixture(params=["bucket", "disk"])
def url(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield request.getfixturevalue("bucket") if request.param == "bucket" else tmp_path.as_uri()
    assert not list(tmp_path.glob("*:"))


@pytest.mark.parametrize("name", ["model.keras", "model.h5", "folder", "folder.keras/"])
def test_a_model_with_assets_goes_there_and_back(url, name):
    lookup = layers.IntegerLookup(vocabulary=[7, 3])
    model = kerax.Sequential([kerax.Input((1,), dtype="int32"), lookup, layers.Embedding(3, 2)])
    for _ in ("new", "again"):
        model.save(f"{url}/{name}")
    ids = np.array([[3], [7]])
    np.testing.assert_equal(
        *(np.array(m(ids)) for m in (kerax.models.load_model(f"{url}/{name}"), model))
    )
    with pytest.raises(FileExistsError, match="overwrite=False"):
        model.save(f"{url}/{name}", overwrite=False)
    with pytest.raises(FileNotFoundError, match=f"no saved model.*other{name.strip('/')}"):
        kerax.models.load_model(f"{url}/other{name}")


def test_model_checkpoint_and_a_trainers_file(url):
    model, twin = linear_model(), linear_model()
    saving = kerax.callbacks.ModelCheckpoint(url + "/{epoch}.weights.h5", save_weights_only=True)
    model.fit(X, Y, epochs=2, verbose=0, callbacks=[saving])
    twin.load_weights(f"{url}/2.weights.h5")
    np.testing.assert_equal(twin.get_weights(), model.get_weights())
    trainer = kerax.Trainer(model, (X, Y), verbose=0)
    trainer.save(f"{url}/run.zip")
    trainer.next_step()
    trainer.load(f"{url}/run.zip")
    np.testing.assert_equal((trainer.step, model.get_weights()), (0, twin.get_weights()))


def test_an_upload_that_breaks_off_leaves_the_earlier_file(bucket, monkeypatch):
    def break_off(source, target, overwrite):
        Bucket().pipe(target, b"PK")
        raise ConnectionError

    model = linear_model()
    model.save(f"{bucket}/model.keras")
    before = {name: file.getvalue() for name, file in Bucket.store.items()}
    monkeypatch.setattr(backend.fsspec_backend, "copy", break_off)
    with pytest.raises(ConnectionError):
        model.save(f"{bucket}/model.keras")
    assert {name: file.getvalue() for name, file in Bucket.store.items()} == before
    assert list(before) == ["/bucket/models/model.keras"]


def test_what_cannot_write_to_a_bucket_refuses_one(bucket):
    with pytest.raises(ValueError, match=r"backup_dir=.* cannot hold checkpoints"):
        kerax.callbacks.BackupAndRestore(bucket)
    with pytest.raises(ValueError, match="is a URL"):
        kerax.callbacks.CSVLogger(f"{bucket}/log.csv")
