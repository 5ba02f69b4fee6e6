"""What a checkpoint folder holds, and what in it is left alone."""

import itertools
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import orbax.checkpoint as orbax
import pytest
from etils import epath

import kerax
from kerax.checkpoints import entries, folder
from kerax.checkpoints.folder import Checkpoints

FORMAT_1 = Path(__file__).parent / "fixtures" / "v1" / "backup" / "kerax-step-7"
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def save(checkpoints, step, value=0.0, superseded=range(0)):
    groups = {"weights": [kerax.Variable(value, name="w")]}
    path = checkpoints.save(step, groups, {"value": value}, superseded)
    checkpoints.wait()
    return path


def latest_value(checkpoints):
    values, state = checkpoints.latest().read({"weights": [kerax.Variable(0.0)]})
    assert list(values.values()) == [state["value"]]
    return state["value"]


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_orbax_alone_lists_the_steps_and_reads_arrays_by_name(tmp_path):
    names = ["head/kernel", "head/kernel", "head.kernel", "head", "größe [0]"]
    variables = [kerax.Variable(float(index)) for index in range(len(names))]
    for variable, name in zip(variables, names, strict=True):
        variable.path = name
    checkpoints = Checkpoints("folder", tmp_path, None)
    for step in (2, 4, 4):
        assert checkpoints.save(step, {"weights": variables}, {}) == tmp_path / str(step)
    values, _ = checkpoints.latest().read({"weights": variables[::-1]})
    assert [values[variable] for variable in variables] == [4, 3, 2, 1, 0]
    manager = orbax.CheckpointManager(tmp_path)
    assert (manager.all_steps(), sorted(os.listdir(tmp_path))) == ([2, 4], ["2", "4"])
    with warnings.catch_warnings(action="ignore"):  # Orbax asks for a sharding.
        arrays = manager.restore(4)["kerax_arrays"]
    assert arrays == {
        "weights.head.kernel": 0,
        "weights.head.kernel-2": 1,
        "weights.head.kernel-3": 2,
        "weights.head": 3,
        "weights.größe.0.": 4,
    }
    assert not any(os.fsencode(tmp_path) in (x or b"") for x in contents(tmp_path).values())


def test_nothing_that_we_did_not_write_is_removed(tmp_path):
    run = tmp_path / "run"
    elsewhere = save(Checkpoints("folder", tmp_path / "elsewhere", None), 5)
    with orbax.CheckpointManager(run) as theirs:
        theirs.save(2, args=orbax.args.PyTreeSave({"w": np.ones(2)}))
    drafts = ["3.orbax-checkpoint-tmp", "x.orbax-checkpoint-tmp"]
    for name in ("1", "1.kerax-1", "step_3", "metadata", "kerax-step-3", *drafts):
        (run / name).mkdir()
        (run / name / "notes.txt").write_text(name)
    (run / "1" / "checkpoint.json").write_text("{}")
    (run / "4").mkdir()
    (run / "5").symlink_to(elsewhere)
    (run / "6").symlink_to(tmp_path / "gone")
    (run / "7").write_text("a file")
    before, checkpoints = contents(tmp_path), Checkpoints("folder", run, 1)
    assert checkpoints.latest() is None
    for value, step in enumerate([1, 1, 2, 3, 4, 5, 6, 7, 8]):
        assert save(checkpoints, step, float(value)) == checkpoints.paths()[step]
        assert (list(checkpoints.paths()), latest_value(checkpoints)) == ([step], value)
    (note := run / "8" / "scores.txt").write_text("mine")
    assert save(checkpoints, 8, 9.0) == checkpoints.paths()[8]
    checkpoints.clear()
    checkpoints.remove_if_empty()
    assert contents(tmp_path) == before | {note.parent: False, note: b"mine"}


def test_the_latest_are_kept_whatever_their_format(tmp_path):
    for name in ("kerax-step-5", "kerax-step-7.old", "kerax-step-8.partial"):
        shutil.copytree(FORMAT_1, tmp_path / name)
    checkpoints = Checkpoints("folder", tmp_path, 2)
    assert list(checkpoints.paths()) == [7, 5]
    save(checkpoints, 9)
    assert sorted(os.listdir(tmp_path)) == ["9", "kerax-step-7.old"]
    save(checkpoints, 7, superseded=range(7, 99))
    assert os.listdir(tmp_path) == ["7"]


def test_a_kill_at_any_moment_of_saving_a_step_again_leaves_one_whole(tmp_path, monkeypatch):
    """The folder is copied before each change to it, as a kill would leave it."""
    run, moments = tmp_path / "run", itertools.count()
    checkpoints = Checkpoints("folder", run, 1)
    save(checkpoints, 4, 1.0)

    def copying_first(change):
        def changing(*args, **kwargs):
            shutil.copytree(run, tmp_path / f"killed-{next(moments):03}")
            return change(*args, **kwargs)

        return changing

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", copying_first(os.unlink))
        patch.setattr(Path, "write_text", copying_first(Path.write_text))
        patch.setattr(
            epath.Path(run).__class__, "copy", copying_first(epath.Path(run).__class__.copy)
        )
        patch.setattr(entries, "mark_finished", copying_first(entries.mark_finished))
        save(checkpoints, 4, 2.0)
    values = []
    for killed in sorted(tmp_path.glob("killed-*")):
        again = Checkpoints("folder", killed, 1)
        values.append(again.latest().entry("value"))
        again.clear()
        assert os.listdir(killed) == []
    assert (values == sorted(values), set(values)) == (True, {1, 2})


@pytest.mark.parametrize("kind", ["url", "brackets", "epath"])
def test_other_kinds_of_folder(tmp_path, monkeypatch, kind):
    run = tmp_path / ("units=[64] a" if kind != "epath" else "run")
    if kind == "epath":
        # What a bucket's URL becomes, here on the disk.
        monkeypatch.setattr(folder, "_absolute", lambda _, path: epath.Path(path))
    source = run.as_uri() if kind == "url" else run
    checkpoints = Checkpoints("folder", source, 1)
    with checkpoints.claimed():
        for value, step in enumerate([1, 2, 2]):
            save(checkpoints, step, float(value))
    assert (os.listdir(run), latest_value(checkpoints)) == (["2"], 2)
    with folder.opened(source) as stored:
        assert stored.entry("value") == 2
