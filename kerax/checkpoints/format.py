"""One checkpoint on disk: arrays in Orbax's format, and a record that describes and guards them."""

from __future__ import annotations

import base64
import collections
import contextlib
import dataclasses
import functools
import glob
import json
import math
import re
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, Never

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath

from kerax.core.variable import Variable
from kerax.support import errors, files
from kerax.support.files import Place
from kerax.support.types import Config

VERSION = 2
RECORD, ARRAYS, ARRAYS_OF_FORMAT_1 = "checkpoint.json", "kerax_arrays", "arrays"
ORBAX_METADATA, COMMIT_FILE = "_CHECKPOINT_METADATA", "commit_success.txt"
# All that a checkpoint's folder holds. The arrays come first: they show that it is ours.
PARTS = (ARRAYS, ORBAX_METADATA, COMMIT_FILE, RECORD)
_MAX_RECORD_BYTES = 2**28
# Orbax takes milliseconds for each array, and a History may hold thousands of small ones.
_MAX_INLINE_BYTES = 2**14
# Arrays are not compressed, except for small ones inside Orbax's index.
_MAX_BYTES_BEYOND_FILES = 2**26

Groups = dict[str, list[Variable]]
_Arrays = dict[str, np.ndarray | jax.Array]


class DamagedError(ValueError):
    def __init__(self, path: object, reason: str) -> None:
        super().__init__(f"The checkpoint '{path}' is damaged: {reason}.")


@functools.cache
def _orbax() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        import orbax.checkpoint
    return orbax.checkpoint


@dataclasses.dataclass
class _OnlyName:
    """Orbax's `NameFormat`. A manager may delete whatever this finds, so it finds nothing."""

    name: str

    def build_name(self, step: int) -> str:
        return self.name

    def find_all(self, base_path: Place) -> Iterator[Never]:
        return iter(())


def require_reachable(argument: str, folder: Place) -> None:
    """Refuses a URL at which Orbax cannot keep arrays."""
    url = str(folder)
    if "://" in url and (not url.startswith("gs://") or glob.escape(url) != url):
        raise ValueError(
            f"{argument}='{url}' cannot hold checkpoints. Pass a folder on a mounted disk, or a "
            "gs:// URL without *, ? or [ in it."
        )


@contextlib.contextmanager
def _plainly_named(folder: Place) -> Iterator[Place]:
    """Orbax searches a folder by a pattern that begins with its path, as in "units=[64]/*"."""
    if glob.escape(str(folder)) == str(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        (link := Path(scratch, "checkpoint")).symlink_to(folder, target_is_directory=True)
        yield link


def layout_of(variables: list[Variable]) -> list[list[Any]]:
    return [[variable.path, variable.dtype, list(variable.shape)] for variable in variables]


def _names_for(groups: Groups) -> dict[str, list[str]]:
    """A name for each variable's array, such as "weights.head.kernel"."""
    names: dict[str, list[str]] = {group: [] for group in groups}
    uses = collections.Counter[str]()
    for group, variables in groups.items():
        for variable in variables:
            name = re.sub(r"\W+", ".", f"{group}/{variable.path}")
            uses[name] += 1
            names[group].append(name if uses[name] == 1 else f"{name}-{uses[name]}")
    return names


def start_writing(path: Place, step: int, groups: Groups, state: Config) -> Callable[[], None]:
    """Takes a snapshot, and returns a function, for any thread, that finishes writing it."""
    orbax, names = _orbax(), _names_for(groups)
    arrays = {
        name: _storable(variable.value)
        for group, variables in groups.items()
        for name, variable in zip(names[group], variables, strict=True)
        if variable.value.size
    }
    record = {
        "version": VERSION,
        "variables": {name: layout_of(group) for name, group in groups.items()},
        "arrays": names,
        "state": _encode(state, arrays),
    }
    handlers = orbax.DefaultCheckpointHandlerRegistry()
    handlers.add(
        ARRAYS, orbax.args.PyTreeSave, orbax.PyTreeCheckpointHandler(use_compression=False)
    )
    options = orbax.CheckpointManagerOptions(
        step_name_format=_OnlyName(path.name), create=False, save_root_metadata=False
    )
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(_plainly_named(path.parent))
        manager = orbax.CheckpointManager(folder, options=options, handler_registry=handlers)
        items = orbax.args.Composite(**{ARRAYS: orbax.args.PyTreeSave(arrays)})
        stack.enter_context(manager).save(step, args=items, force=True)
        writing = stack.pop_all()

    def finish() -> None:
        writing.close()
        if jax.process_index() == 0:
            # Orbax notes the absolute path here, which a checkpoint should not carry around.
            for folder in (path, path / ARRAYS):
                (folder / COMMIT_FILE).write_text("ok")
            whole = record | {"files": _checksums(path, lambda name: name.split("/")[0] in PARTS)}
            with files.atomic_write(path / RECORD) as draft:
                draft.write_text(json.dumps({"crc32": _checksum(whole), **whole}))

    return finish


def _storable(array: jax.Array) -> np.ndarray | jax.Array:
    # With several processes, Orbax refuses a JAX array that only one of them holds.
    return np.asarray(array) if jax.process_count() > 1 and array.is_fully_addressable else array


def _checksum(record: Config) -> int:
    return zlib.crc32(json.dumps(record).encode())


def _checksums(folder: Place, is_wanted: Callable[[str], bool]) -> dict[str, list[int]]:
    return {name: checksum_of(path) for name, path in files.within(folder) if is_wanted(name)}


def checksum_of(path: Place) -> list[int]:
    """A file's size and CRC-32."""
    size = crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**22):
            size, crc = size + len(chunk), zlib.crc32(chunk, crc)
    return [size, crc]


def _upgraded(record: Config) -> Config:
    """A record of format 1 numbers its arrays, and lists files from within their folder."""
    groups = record["variables"].items()
    return record | {
        "arrays": {name: [f"{name}_{i}" for i in range(len(group))] for name, group in groups},
        "files": {f"{ARRAYS_OF_FORMAT_1}/{name}": x for name, x in record["files"].items()},
    }


class Stored:
    """A checkpoint whose files have been checked. `name` is what errors call it."""

    def __init__(self, path: Place, name: files.PathLike | None = None) -> None:
        self.path, self.name = path, name or path
        try:
            with (path / RECORD).open("rb") as file:
                text = file.read(_MAX_RECORD_BYTES + 1)
            if len(text) > _MAX_RECORD_BYTES:
                raise ValueError("too large")
            record = json.loads(text)
            if record.pop("crc32") != _checksum(record):
                raise ValueError("wrong checksum")
        except (FileNotFoundError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise DamagedError(self.name, f"{RECORD} is missing, cut off or changed") from error
        if record["version"] not in range(1, VERSION + 1):
            raise ValueError(
                f"The checkpoint '{self.name}' has format version {record['version']}, and this "
                f"kerax reads up to {VERSION}. Upgrade kerax."
            )
        self._arrays = ARRAYS
        if record["version"] == 1:
            record, self._arrays = _upgraded(record), ARRAYS_OF_FORMAT_1
        found = _checksums(path, record["files"].__contains__)
        for part, expected in record["files"].items():
            if found.get(part) != expected:
                raise DamagedError(self.name, f"{part} is missing, cut off or changed")
        self._bytes = sum(size for size, _ in record["files"].values())
        self._state, self._names = record["state"], record["arrays"]
        self.layouts: dict[str, list[list[Any]]] = record["variables"]

    def entry(self, name: str) -> Any:
        """A part of the state that holds no large array, or None."""
        return _decode(dict(self._state["dict"]).get(name), {})

    def read(self, groups: Groups) -> tuple[dict[Variable, np.ndarray | jax.Array], Config]:
        """A value for each variable, placed as that is, and the state."""
        wanted = {
            name: variable
            for group, variables in groups.items()
            for name, variable in zip(self._names[group], variables, strict=True)
        }
        arrays = self._restore(wanted)
        values: dict[Variable, Any] = {
            v: arrays.get(name) for name, v in wanted.items() if math.prod(v.shape)
        }
        if any(getattr(value, "shape", None) != v.shape for v, value in values.items()):
            raise DamagedError(self.name, f"its arrays are not those that {RECORD} lists")
        return values, _decode(self._state, arrays)

    def read_whole(self) -> tuple[dict[str, list[np.ndarray]], Config]:
        """Each group's values on the host, and the state."""
        arrays = self._restore({})
        values = {
            group: [
                arrays[name] if math.prod(shape) else np.empty(shape, dtype)
                for name, (_, dtype, shape) in zip(names, self.layouts[group], strict=True)
            ]
            for group, names in self._names.items()
        }
        return values, _decode(self._state, arrays)

    def _restore(self, wanted: dict[str, Variable]) -> Config:
        orbax = _orbax()

        def how(name: str) -> object:
            sharding = wanted[name].layout if name in wanted else None
            if sharding is None or sharding.is_fully_replicated:
                return orbax.RestoreArgs(restore_type=np.ndarray)
            return orbax.ArrayRestoreArgs(restore_type=jax.Array, sharding=sharding)

        with orbax.PyTreeCheckpointer() as checkpointer, _plainly_named(self.path) as path:
            folder = path / self._arrays
            listed = checkpointer.handler.metadata(epath.Path(folder)).tree
            size = sum(math.prod(x.shape) * x.dtype.itemsize for x in listed.values())
            if size > self._bytes + _MAX_BYTES_BEYOND_FILES:
                raise DamagedError(self.name, f"it declares {size} bytes and has {self._bytes}")
            options = {name: how(name) for name in listed}
            return checkpointer.restore(folder, args=orbax.args.PyTreeRestore(restore_args=options))


def _encode(value: object, arrays: _Arrays) -> object:
    """`value` as JSON. Large arrays go into `arrays`."""
    if _is_numeric_array(value):
        array = np.array(value)
        if array.nbytes <= _MAX_INLINE_BYTES:
            data = base64.b64encode(array.tobytes()).decode()
            return {"array": [array.dtype.name, array.shape, data]}
        arrays[name := f"state_{len(arrays)}"] = array
        return {"stored": name}
    if isinstance(value, dict):
        return {"dict": [[_encode(k, arrays), _encode(x, arrays)] for k, x in value.items()]}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, int | float | str | None):
        return value
    errors.warn(
        f"The {type(value).__name__} in the logs is no figure, so a resumed run's History has None "
        "in its place. Log numbers, text, arrays, lists and dicts."
    )
    return None


def require_storable(callback: str, state: object) -> None:
    if isinstance(state, dict | list | tuple):
        for part in state.items() if isinstance(state, dict) else state:
            require_storable(callback, part)
    elif not (isinstance(state, int | float | str | None) or _is_numeric_array(state)):
        raise TypeError(
            f"{callback}.get_state returned a {type(state).__name__}, which a checkpoint cannot "
            "hold. Keep to numbers, text, arrays, lists and dicts."
        )


def _is_numeric_array(value: object) -> bool:
    if not hasattr(value, "__array__"):
        return False
    dtype = np.asarray(value).dtype
    return dtype.kind in "biufc" or jnp.issubdtype(dtype, jnp.floating)


def _decode(value: object, arrays: _Arrays) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case {"array": [dtype, shape, data]}:
            return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()[()]
        case {"stored": name}:
            return arrays[name]
    return value
