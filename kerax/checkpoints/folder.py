"""Numbered checkpoints in a folder, and single ones in a file."""

from __future__ import annotations

import concurrent.futures
import contextlib
import errno
import numbers
import os
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import jax
import numpy as np

from kerax.checkpoints import entries
from kerax.checkpoints.format import (
    RECORD,
    DamagedError,
    Groups,
    Stored,
    require_reachable,
    start_writing,
)
from kerax.support import errors, files, locks, processes
from kerax.support.files import PathLike, Place
from kerax.support.types import Config

_LOCK = ".kerax-lock"


class Checkpoints:
    """Saves in the background, and keeps the latest `keep`, or all for None."""

    def __init__(self, argument: str, folder: PathLike, keep: int | None) -> None:
        self.folder, self._keep = _absolute(argument, folder), keep
        require_reachable(argument, self.folder)
        if self.folder.is_file():
            raise NotADirectoryError(f"{argument}='{folder}' is a file. Pass a folder.")
        self._saving: concurrent.futures.Future[None] | None = None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other runs out of a local folder. The system ends the claim with the process."""
        if not isinstance(self.folder, Path):
            yield
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            is_taken = jax.process_index() == 0 and not stack.enter_context(
                locks.on_file(self.folder / _LOCK)
            )
            if processes.any_says(is_taken) if jax.process_count() > 1 else is_taken:
                raise RuntimeError(
                    f"The checkpoint folder '{self.folder}' is in use by another run that is still "
                    "going. Give this run a folder of its own, or stop that one first."
                )
            yield

    def _finished(self) -> list[tuple[int, Place]]:
        self.wait()
        if jax.process_count() > 1:
            processes.any_says(True)  # Waits for the first process, which finishes and removes.
        return entries.finished(self.folder)

    def paths(self) -> dict[int, Place]:
        """The finished checkpoints, newest first."""
        paths: dict[int, Place] = {}
        for number, path in self._finished():
            paths.setdefault(number, path)
        return paths

    def latest(self) -> Stored | None:
        """The newest checkpoint that is whole."""
        damage = []
        for number, path in self._finished():
            try:
                stored = Stored(path)
            except DamagedError as error:
                damage.append(str(error))
                continue
            if damage:
                errors.warn(f"{' '.join(damage)} Going back to that of step {number}.")
            return stored
        if damage:
            raise ValueError(f"{' '.join(damage)} There is no other. Remove it to start afresh.")
        return None

    def numbered(self, number: int | numbers.Integral | None) -> Stored:
        """The checkpoint of a step, or for None the latest."""
        paths = self.paths()
        if number is None and (stored := self.latest()):
            return stored
        if number is None or int(number) not in paths:
            wanted = "checkpoint" if number is None else f"checkpoint of step {number}"
            raise FileNotFoundError(f"'{self.folder}' has no {wanted}. Its steps: {sorted(paths)}.")
        return Stored(paths[int(number)])

    def save(
        self, number: int, groups: Groups, state: Config, superseded: range = range(0)
    ) -> Place:
        """Starts a save. Once that is whole, those whose numbers are `superseded` are removed."""
        self.wait()
        spare = destination = 0
        if jax.process_index() == 0:
            entries.remove_unfinished(self.folder)
            spare, destination = entries.vacancies(self.folder, number)
            entries.mark_unfinished(entries.path_of(self.folder, number, spare))
        if jax.process_count() > 1:
            spare, destination = processes.from_first(np.array([spare, destination], "int32"))
        path, home = (entries.path_of(self.folder, number, n) for n in (spare, destination))
        finish_writing = start_writing(path, number, groups, state)

        def finish() -> None:
            finish_writing()
            if jax.process_index() == 0:
                entries.mark_finished(path)
                self._prune(number, path, superseded)
                if home != path:
                    entries.move(path, home)

        pool = concurrent.futures.ThreadPoolExecutor(1, "kerax-checkpoint")
        self._saving = pool.submit(finish)
        pool.shutdown(wait=False)
        return home

    def _prune(self, newest: int, kept: Place, superseded: range) -> None:
        others = [(n, path) for n, path in entries.finished(self.folder) if path != kept]
        earlier = sorted({n for n, _ in others if n < newest and n not in superseded}, reverse=True)
        surplus = [] if self._keep is None else earlier[self._keep - 1 :]
        for number, path in reversed(others):
            if number == newest or number in surplus or number in superseded:
                entries.remove(path)

    def wait(self) -> None:
        """Returns when the latest save is on disk, and raises what went wrong with it."""
        if self._saving:
            concurrent.futures.wait([self._saving])
            saved, self._saving = self._saving, None
            saved.result()

    def clear(self) -> None:
        """Removes the checkpoints."""
        self.wait()
        if jax.process_index() == 0:
            entries.remove_unfinished(self.folder)
            for _, path in reversed(entries.finished(self.folder)):
                entries.remove(path)

    def remove_if_empty(self) -> None:
        entries.remove_if_empty(self.folder)


def _absolute(argument: str, value: object) -> Place:
    place = files.as_place(argument, value)
    return place.absolute() if isinstance(place, Path) else place


def write_to_file(file: IO[bytes], groups: Groups, state: Config) -> None:
    """Writes a checkpoint's folder as an uncompressed zip archive."""
    if jax.process_count() > 1:
        raise ValueError("Several processes cannot save to one file. Set checkpoint_dir.")
    with tempfile.TemporaryDirectory() as scratch:
        start_writing(folder := Path(scratch, "0"), 0, groups, state)()
        with zipfile.ZipFile(file, "w") as archive:
            for name, path in files.within(folder):
                archive.write(path, name)


@contextlib.contextmanager
def opened(source: PathLike | IO[bytes]) -> Iterator[Stored]:
    """The checkpoint in a binary file or at a path, or the latest of a folder of them."""
    if not isinstance(source, str | os.PathLike) and hasattr(source, "read"):
        with _unzipped(source, getattr(source, "name", type(source).__name__)) as stored:
            yield stored
    elif not (place := _absolute("source", source)).is_dir():
        if not place.exists():
            raise FileNotFoundError(f"There is no checkpoint at '{place}'.")
        with files.on_disk(place) as file, _unzipped(file, place) as stored:
            yield stored
    else:
        require_reachable("source", place)
        is_single = (place / RECORD).exists() or entries.is_ours(place)
        yield Stored(place) if is_single else Checkpoints("source", place, None).numbered(None)


@contextlib.contextmanager
def _unzipped(file: Path | IO[bytes], name: PathLike) -> Iterator[Stored]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(file) as archive:
                if any(x.compress_type != zipfile.ZIP_STORED for x in archive.infolist()):
                    raise zipfile.BadZipFile("it is compressed")
                archive.extractall(folder)
        except (zipfile.BadZipFile, EOFError, ValueError, RuntimeError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            raise DamagedError(name, f"it is no checkpoint's archive ({error})") from error
        yield Stored(Path(folder), name)
