"""A model in a checkpoint: all that its HDF5 file would hold, with Orbax keeping the variables."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kerax.checkpoints import entries
from kerax.checkpoints.folder import opened
from kerax.checkpoints.format import Groups
from kerax.configs import serialization
from kerax.core.variable import Variable
from kerax.saving import containers, hdf5, limits, state
from kerax.saving.saveable import Saveable
from kerax.support import files, processes
from kerax.support.files import Place
from kerax.support.types import Config

# What such a checkpoint has in place of the loop that made it.
MAKER = "OrbaxCheckpoint"


@dataclasses.dataclass
class _Recorder(hdf5.Writer):
    values: dict[str, hdf5.Storable]
    names: dict[str, str]
    path: str = ""

    def group(self, path: str, name: str | None = None) -> _Recorder:
        self.names.update({} if name is None else {path: name})
        return _Recorder(self.values, self.names, path)

    def __setitem__(self, key: str, value: hdf5.Storable) -> None:
        self.values[f"{self.path}/{key}"] = value


def capture(model: Saveable, weights_only: bool) -> tuple[Groups, Config]:
    config, recorder = None if weights_only else serialization.serialize(model), _Recorder({}, {})
    if config and (compiled := model.get_compile_config()):
        config["compile_config"] = serialization.serialize(compiled)
    with tempfile.TemporaryDirectory() as assets:
        notes = state.write(model, not weights_only, recorder, Path(assets))
        for name, file in files.within(Path(assets)):
            recorder.group("__assets__")[name] = np.fromfile(file, "uint8")
    manifest = json.dumps({"kerax_format": limits.FORMAT, "notes": notes, "config": config})
    limits.parse_json(manifest)
    recorder.group(containers.OURS)["manifest"] = np.frombuffer(manifest.encode(), "uint8")

    groups: Groups = {"weights": [], "optimizer": [], "other": []}
    kinds = dict.fromkeys(model.optimizer.variables if model.optimizer else (), "optimizer")
    kinds |= dict.fromkeys(model.weights, "weights")
    datasets: Config = {}
    for path, value in recorder.values.items():
        if isinstance(value, Variable):
            kind = kinds.get(value, "other")
            datasets[path] = {"variable": [kind, len(groups[kind])]}
            groups[kind].append(value)
        elif (array := processes.to_host(value)).dtype.kind in "SUO":
            text = array if array.dtype.kind == "S" else np.char.encode(array.astype(str))
            datasets[path] = {
                "text": [text.dtype.str, text.shape, np.frombuffer(text.tobytes(), "uint8")]
            }
        else:
            datasets[path] = array
    return groups, {"loop": MAKER, "datasets": datasets, "names": recorder.names}


@contextlib.contextmanager
def as_file(place: Place) -> Iterator[Place]:
    """A model's file for a checkpoint, or for the latest in a folder. Other places are kept."""
    is_folder = place.is_dir() and not (place / containers.WEIGHTS).exists()
    if not (is_folder and (entries.is_ours(place) or entries.finished(place))):
        yield place
        return
    with opened(place) as stored:
        if (maker := stored.entry("loop")) != MAKER:
            raise ValueError(
                f"The checkpoint '{stored.name}' holds a run of {maker}, and no model's file. "
                "Resume that run, and call model.save."
            )
        arrays, record = stored.read_whole()
    with tempfile.TemporaryDirectory() as scratch:
        with hdf5.writing(file := Path(scratch, containers.WEIGHTS)) as writer:
            for path, name in record["names"].items():
                writer.group(path, name)
            for path, value in record["datasets"].items():
                match value:
                    case {"variable": [kind, index]}:
                        value = arrays[kind][index]
                    case {"text": [dtype, shape, data]}:
                        value = np.frombuffer(data.tobytes(), dtype).reshape(shape)
                group, _, key = path.rpartition("/")
                writer.group(group)[key] = value
        yield file
