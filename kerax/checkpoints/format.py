"""One checkpoint on disk: arrays in Orbax's format, and a record that describes and guards them."""

from __future__ import annotations

import base64
import contextlib
import functools
import glob
import json
import math
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core.variable import Variable
from kerax.support import errors, files

VERSION = 1
RECORD, _ARRAYS = "checkpoint.json", "arrays"
_MAX_RECORD_BYTES = 2**28
# Orbax takes milliseconds for each array, and a History may hold thousands of small ones.
_MAX_INLINE_BYTES = 2**14
# Arrays are not compressed, except for small ones inside Orbax's index.
_MAX_BYTES_BEYOND_FILES = 2**26

Groups = dict[str, list[Variable]]


class DamagedError(ValueError):
    def __init__(self, path: Any, reason: str) -> None:
        super().__init__(f"The checkpoint '{path}' is damaged: {reason}.")


@functools.cache
def _orbax() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        import orbax.checkpoint
    return orbax.checkpoint


def _checkpointer() -> Any:
    return _orbax().AsyncCheckpointer(_orbax().PyTreeCheckpointHandler(use_compression=False))


@contextlib.contextmanager
def _plainly_named(folder: Path) -> Iterator[Path]:
    """Orbax searches a folder by a pattern that begins with its path, as in "units=[64]/*"."""
    if glob.escape(str(folder)) == str(folder):
        yield folder
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        (link := Path(scratch, "checkpoint")).symlink_to(folder, target_is_directory=True)
        yield link


def layout_of(variables: list[Variable]) -> list[list[Any]]:
    return [[variable.path, variable.dtype, list(variable.shape)] for variable in variables]


def start_writing(path: Path, groups: Groups, state: dict[str, Any]) -> Callable[[], None]:
    """Takes a snapshot, and returns a function, for any thread, that finishes writing it."""
    arrays = {
        f"{name}_{index}": _storable(variable.value)
        for name, group in groups.items()
        for index, variable in enumerate(group)
        if variable.value.size
    }
    record = {
        "version": VERSION,
        "variables": {name: layout_of(group) for name, group in groups.items()},
        "state": _encode(state, arrays),
    }
    checkpointer, writing = _checkpointer(), contextlib.ExitStack()
    folder = writing.enter_context(_plainly_named(path)) / _ARRAYS
    checkpointer.save(folder, args=_orbax().args.PyTreeSave(arrays), force=True)

    def finish() -> None:
        with writing:
            checkpointer.wait_until_finished()
            checkpointer.close()
        if jax.process_index() == 0:
            # Orbax notes the absolute path here, which a checkpoint should not carry around.
            for marker in (path / _ARRAYS).glob("commit_success.txt"):
                marker.write_text("ok")
            whole = record | {"files": _checksums(path / _ARRAYS)}
            with files.atomic_write(path / RECORD) as draft:
                draft.write_text(json.dumps({"crc32": _checksum(whole), **whole}))

    return finish


def _storable(array: jax.Array) -> Any:
    # With several processes, Orbax refuses a JAX array that only one of them holds.
    return np.asarray(array) if jax.process_count() > 1 and array.is_fully_addressable else array


def _checksum(record: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(record).encode())


def _checksums(folder: Path) -> dict[str, list[int]]:
    found = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            crc = 0
            with path.open("rb") as file:
                while chunk := file.read(2**22):
                    crc = zlib.crc32(chunk, crc)
            found[path.relative_to(folder).as_posix()] = [path.stat().st_size, crc]
    return found


class Stored:
    """A checkpoint whose files have been checked. `name` is what errors call it."""

    def __init__(self, path: Path, name: Any = None) -> None:
        self.path, self.name = path, name or path
        try:
            if (path / RECORD).stat().st_size > _MAX_RECORD_BYTES:
                raise ValueError("too large")
            record = json.loads((path / RECORD).read_bytes())
            if record.pop("crc32") != _checksum(record):
                raise ValueError("wrong checksum")
        except (FileNotFoundError, ValueError, LookupError, TypeError, RecursionError) as error:
            raise DamagedError(self.name, f"{RECORD} is missing, cut off or changed") from error
        if record["version"] != VERSION:
            raise ValueError(
                f"The checkpoint '{self.name}' has format version {record['version']}, and this "
                f"kerax reads up to {VERSION}. Upgrade kerax."
            )
        found = _checksums(path / _ARRAYS)
        for file, expected in record["files"].items():
            if found.get(file) != expected:
                raise DamagedError(self.name, f"{_ARRAYS}/{file} is missing, cut off or changed")
        self._bytes = sum(size for size, _ in record["files"].values())
        self._state = record["state"]
        self.layouts: dict[str, list[list[Any]]] = record["variables"]

    def entry(self, name: str) -> Any:
        """A part of the state that holds no large array, or None."""
        return _decode(dict(self._state["dict"]).get(name), {})

    def read(self, groups: Groups) -> tuple[dict[Variable, Any], dict[str, Any]]:
        """A value for each variable, placed as that is, and the state."""
        orbax = _orbax()
        wanted = {f"{n}_{i}": v for n, group in groups.items() for i, v in enumerate(group)}

        def how(name: str) -> Any:
            sharding = wanted[name].layout if name in wanted else None
            if sharding is None or sharding.is_fully_replicated:
                return orbax.RestoreArgs(restore_type=np.ndarray)
            return orbax.ArrayRestoreArgs(restore_type=jax.Array, sharding=sharding)

        with _checkpointer() as checkpointer, _plainly_named(self.path) as path:
            folder = path / _ARRAYS
            listed = checkpointer.metadata(folder).item_metadata.tree
            size = sum(math.prod(x.shape) * x.dtype.itemsize for x in listed.values())
            if size > self._bytes + _MAX_BYTES_BEYOND_FILES:
                raise DamagedError(self.name, f"it declares {size} bytes and has {self._bytes}")
            options = {name: how(name) for name in listed}
            arrays = checkpointer.restore(
                folder, args=orbax.args.PyTreeRestore(restore_args=options)
            )
        values = {v: arrays.get(name) for name, v in wanted.items() if math.prod(v.shape)}
        if any(getattr(value, "shape", None) != v.shape for v, value in values.items()):
            raise DamagedError(self.name, f"its arrays are not those that {RECORD} lists")
        return values, _decode(self._state, arrays)


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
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


def _decode(value: Any, arrays: dict[str, Any]) -> Any:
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
