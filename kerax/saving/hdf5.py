"""Arrays in HDF5: written one at a time with checksums, and read without leaving the file."""

from __future__ import annotations

import contextlib
import io
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from kerax.core.variable import Variable
from kerax.saving import limits
from kerax.support import processes
from kerax.support.types import TensorLike

if TYPE_CHECKING:
    import h5py
    from _typeshed import ReadableBuffer

# What a layer may store: text too.
Storable = TensorLike | str | Sequence[str]


class _Sink(io.FileIO):
    """Keeps a failed write from HDF5, which can crash the process when it then closes the file."""

    failure: OSError | None = None

    def write(self, data: ReadableBuffer) -> int:
        rest = whole = memoryview(data).cast("B")
        with self._deferring():
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._deferring():
            super().truncate(size)
        return size or 0

    @contextlib.contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error

    def check(self) -> None:
        if self.failure:
            raise self.failure


class Writer:
    """One group of a file that is being written. It is what `save_own_variables` fills."""

    def __init__(self, file: h5py.File, sink: _Sink, path: str = "") -> None:
        self._file, self._sink, self._path = file, sink, path

    def group(self, path: str, name: str | None = None) -> Writer:
        if name is not None:
            self._file.require_group(path).attrs["name"] = name
        return Writer(self._file, self._sink, path)

    def __setitem__(self, key: str, value: Storable) -> None:
        array = _on_host(value)
        is_bfloat16 = array.dtype == jnp.bfloat16
        data = array.view("V2") if is_bfloat16 else array
        dataset = self._file.create_dataset(f"{self._path}/{key}", data=data)
        dataset.attrs["crc32"] = np.uint32(_checksum(array))
        if is_bfloat16:
            dataset.attrs["dtype"] = "bfloat16"
        self._sink.check()


def _on_host(value: Storable) -> np.ndarray:
    array = value.numpy() if isinstance(value, Variable) else processes.to_host(value)
    return np.char.encode(array.astype(str)) if array.dtype.kind in "UO" else array


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view("uint8").data)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Writer]:
    import h5py

    with _Sink(path, "w+") as sink:
        # This version of the format is the first with checksums on its own structures.
        with h5py.File(sink, "w", libver=("v108", "v108")) as file:
            yield Writer(file, sink)
        sink.check()


class Store(Mapping[str, np.ndarray]):
    """Arrays that are read when asked for. It is what `load_own_variables` gets."""

    def __init__(self, datasets: Mapping[str, h5py.Dataset]) -> None:
        self.datasets = datasets

    def __getitem__(self, key: str) -> np.ndarray:
        dataset = self.datasets[key]
        with limits.as_damage():
            array, checksum = np.asarray(dataset[()]), dataset.attrs.get("crc32")
            if checksum is not None and checksum != _checksum(array):
                raise OSError(f"the checksum of {dataset.name} does not match")
        return array.view(jnp.bfloat16) if array.dtype == "V2" else array

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.datasets, key=lambda key: (len(key), key)))

    def __len__(self) -> int:
        return len(self.datasets)


class Reader:
    """The index of an open file, made before any array is read."""

    def __init__(self, file: h5py.File, size: int) -> None:
        self.groups: dict[str, h5py.Group] = {}
        self.datasets: dict[str, dict[str, h5py.Dataset]] = {}
        pending, seen = [("", file["/"])], set[object]()
        while pending:
            path, group = pending.pop()
            limits.require(group.id not in seen, f"its group '{path}' is linked twice")
            limits.require(path.count("/") < limits.MAX_DEPTH, "its groups are nested too deep")
            limits.require(len(seen) + len(group) <= limits.MAX_OBJECTS, "it has too many objects")
            seen.add(group.id)
            self.groups[path], self.datasets[path] = group, {}
            for name in group:
                child = _child(group, name)
                if hasattr(child, "shape"):
                    seen.add(child.id)
                    self.datasets[path][name] = child
                else:
                    pending.append((f"{path}/{name}".lstrip("/"), child))
        every = [each for group in self.datasets.values() for each in group.values()]
        self.value_count = sum(math.prod(each.shape) for each in every)
        declared = sum(
            math.prod(each.chunks or ()) + math.prod(each.shape) * each.dtype.itemsize
            for each in every
        )
        limits.require_expansion(declared, size)

    def store(self, path: str) -> Store:
        return Store(self.datasets.get(path, {}))

    def attribute(self, path: str, name: str) -> Any:
        """A string, a list of strings, or None."""
        with limits.as_damage():
            value = self.groups[path].attrs.get(name) if path in self.groups else None
            if isinstance(value, np.ndarray):
                return [_text(each) for each in value]
            return None if value is None else _text(value)


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _child(group: h5py.Group, name: str) -> h5py.Group | h5py.Dataset:
    import h5py

    is_plain = isinstance(group.get(name, getlink=True), h5py.HardLink)
    limits.require(is_plain, f"'{name}' is a soft or external link, and links are not followed")
    child = group[name]
    if isinstance(child, h5py.Dataset):
        is_inside = not child.external and not child.is_virtual
        limits.require(is_inside, f"'{child.name}' links to data in an external file")
    return child


@contextlib.contextmanager
def reading(source: IO[bytes]) -> Iterator[Reader]:
    import h5py

    with contextlib.ExitStack() as stack:
        with limits.as_damage():
            size = source.seek(0, io.SEEK_END)
            reader = Reader(stack.enter_context(h5py.File(source, "r")), size)
        yield reader
