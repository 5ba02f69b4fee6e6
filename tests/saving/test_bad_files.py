"""Damaged, mismatched and overreaching files give an error, and nothing is lost."""

import json
import os
import sys
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kerax
from kerax import layers
from kerax.models import load_model
from tests.saving.samples import FIXTURES, assert_close, assert_same_weights, mlp

FILES = ["model.keras", "model.h5", "model.weights.h5"]


@pytest.fixture(scope="module")
def original():
    return load_model(FIXTURES / "format1" / "model.keras")


@pytest.mark.parametrize("file", FILES)
@settings(max_examples=60)
@given(data=st.data())
def test_a_cut_or_corrupt_file_is_right_or_called_damaged(file, original, tmp_path_factory, data):
    content = bytearray((FIXTURES / "format1" / file).read_bytes())
    random = data.draw(st.randoms(use_true_random=True))
    start = random.randrange(len(content))
    if (kind := random.choice(["cut", "bit", "zeros", "noise"])) == "cut":
        del content[start:]
    elif kind == "bit":
        content[start] ^= 1 << random.randrange(8)
    else:
        size = min(random.choice([4, 64, 4096]), len(content) - start)
        content[start : start + size] = random.randbytes(size) if kind == "noise" else bytes(size)
    path = tmp_path_factory.getbasetemp() / file
    path.write_bytes(content)
    model, before = original, original.get_weights()
    try:
        model = original.load_weights(path) or original if "weights" in file else load_model(path)
    except ValueError as error:
        assert "damaged" in str(error) and file in str(error)
    assert_close(model.get_weights(), before, 0)
    assert model.layers[1].get_vocabulary() == ["", "[UNK]", "good", "film", "a", "bad"]


@pytest.mark.parametrize("name", ["m.keras", "m.h5", "folder"])
def test_a_full_disk_leaves_the_earlier_file(name, tmp_path):
    resource = pytest.importorskip("resource")
    model, larger, limits = mlp(), mlp(units=4000), resource.getrlimit(resource.RLIMIT_FSIZE)
    model.save(tmp_path / name)
    files = sorted(tmp_path.rglob("*"))
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            larger.save(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(tmp_path.rglob("*")) == files
    assert_same_weights(load_model(tmp_path / name), model)


def test_a_folders_other_files_are_left_alone(tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(FileExistsError, match="no model's"):
        mlp().save(tmp_path)
    assert os.listdir(tmp_path) == ["config.json"]


def test_weights_that_do_not_fit_leave_the_model_untouched(tmp_path):
    saved, model = mlp(), mlp()
    saved.save_weights(tmp_path / "w.h5")
    model.pop()
    before = model.get_weights()
    with pytest.raises(ValueError, match="'head', and the model has no such layer"):
        model.load_weights(tmp_path / "w.h5")
    model.add(layers.Dense(2, name="head"))
    with pytest.raises(ValueError, match=r"'head'.*\(4, 2\).*\(4, 1\)"):
        model.load_weights(tmp_path / "w.h5")
    assert_close(model.layers[0].get_weights(), before, 0)
    with pytest.warns(UserWarning, match="'head'"):
        model.load_weights(tmp_path / "w.h5", skip_mismatch=True)
    assert_same_weights(model.layers[0], saved.layers[0])
    head = kerax.Sequential([kerax.Input((4,)), layers.Dense(1, name="head")])
    head.load_weights(tmp_path / "w.h5", by_name=True)
    assert_same_weights(head, saved.layers[1])


def rewritten(folder, member, change):
    mlp().save(folder / "good.keras")
    with (
        zipfile.ZipFile(folder / "good.keras") as good,
        zipfile.ZipFile(folder / "bad.keras", "w", zipfile.ZIP_DEFLATED) as bad,
    ):
        members = {name: good.read(name).decode("latin1") for name in good.namelist()}
        for name, text in (members | {member: change(members.get(member))}).items():
            bad.writestr(name, text.encode("latin1"))
    return folder / "bad.keras"


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("config.json", lambda x: x.replace('"units": 4', '"units": 4000000000'), "too large"),
        ("config.json", lambda x: x.replace("[null, 3]", "[null, 99999, 99999, 3]"), "too large"),
        ("config.json", lambda x: "[" * 200 + "]" * 200, "nested"),
        ("config.json", lambda x: "[" * 200_000, "nested"),
        ("config.json", lambda x: x + " " * 2**26, "too large"),
        ("config.json", lambda x: x.replace('"layers"', '"other"'), "other"),
        ("metadata.json", lambda x: x.replace('_format": ', '_format": 9'), "Upgrade kerax"),
        ("assets/../../outside.txt", lambda x: "text", "outside the model"),
    ],
)
def test_a_file_past_the_limits_is_refused(member, change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load_model(rewritten(tmp_path, member, change))


@pytest.mark.parametrize(("module", "name"), [("this", "s"), ("jax.numpy", "save")])
def test_a_name_in_a_file_imports_nothing(module, name, tmp_path):
    entry = json.dumps({"module": module, "class_name": "function", "config": name})
    with pytest.raises(ValueError, match="neither part of kerax"):
        load_model(rewritten(tmp_path, "config.json", lambda x: x.replace('"tanh"', entry)))
    assert "this" not in sys.modules


@pytest.mark.parametrize("kind", ["link", "storage", "virtual", "cycle", "huge"])
def test_hdf5_that_reaches_outside_or_declares_too_much_is_refused(kind, tmp_path):
    model, other = mlp(), str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["data"] = np.ones(4, "float32")
    model.save_weights(tmp_path / "w.h5")
    with h5py.File(tmp_path / "w.h5", "r+") as file:
        group = file["layers/dense/vars"]
        del group["1"]
        if kind == "storage":
            group.create_dataset("1", (4,), "float32", external=[(other, 0, 16)])
        elif kind == "virtual":
            layout = h5py.VirtualLayout((4,), "float32")
            layout[:] = h5py.VirtualSource(other, "data", (4,))
            group.create_virtual_dataset("1", layout)
        elif kind == "huge":
            group.create_dataset("1", (2**20, 2**20), "float32", chunks=True)
        else:
            group["1"] = h5py.ExternalLink(other, "data") if kind == "link" else file["layers"]
    with pytest.raises(ValueError, match="is refused"):
        model.load_weights(tmp_path / "w.h5")
