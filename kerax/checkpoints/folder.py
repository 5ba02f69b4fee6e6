"""Numbered checkpoints in a folder, and single ones in a file."""

from __future__ import annotations

import concurrent.futures
import contextlib
import errno
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO, Any

import jax

from kerax.checkpoints.format import RECORD, DamagedError, Groups, Stored, start_writing
from kerax.support import errors, files, locks, processes

# Whatever else lies in the folder is not ours. An ".old" one is about to be replaced.
_OURS = re.compile(r"kerax-step-(\d+)(|\.old|\.partial)")
_LOCK = ".kerax-lock"


class Checkpoints:
    """Saves in the background, and keeps the latest `keep`, or all for None."""

    def __init__(self, argument: str, folder: Any, keep: int | None) -> None:
        self.folder, self._keep = files.as_path(argument, folder).absolute(), keep
        if self.folder.exists() and not self.folder.is_dir():
            raise NotADirectoryError(f"{argument}='{folder}' is a file. Pass a folder.")
        self._saving: concurrent.futures.Future[None] | None = None

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other runs out of the folder. The system ends the claim with the process."""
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

    def _path(self, number: int, suffix: str = "") -> Path:
        return self.folder / f"kerax-step-{number}{suffix}"

    def _entries(self) -> list[tuple[int, str, Path]]:
        folders = (x for x in self.folder.glob("kerax-*") if x.is_dir() and not x.is_symlink())
        matches = ((_OURS.fullmatch(path.name), path) for path in folders)
        return sorted((int(match[1]), match[2], path) for match, path in matches if match)

    def paths(self) -> dict[int, Path]:
        """The finished checkpoints, newest first."""
        self.wait()
        if jax.process_count() > 1:
            processes.any_says(True)  # Waits for the first process, which renames and removes.
        return {n: path for n, suffix, path in self._entries()[::-1] if suffix != ".partial"}

    def latest(self) -> Stored | None:
        """The newest checkpoint that is whole."""
        damage = []
        for number, path in self.paths().items():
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

    def numbered(self, number: Any) -> Stored:
        """The checkpoint of a step, or for None the latest."""
        paths = self.paths()
        if number is None and (stored := self.latest()):
            return stored
        if number not in paths:
            wanted = "checkpoint" if number is None else f"checkpoint of step {number}"
            raise FileNotFoundError(f"'{self.folder}' has no {wanted}. Its steps: {sorted(paths)}.")
        return Stored(paths[number])

    def save(
        self, number: int, groups: Groups, state: dict[str, Any], superseded: range = range(0)
    ) -> Path:
        """Starts a save. Once that is whole, those whose numbers are `superseded` are removed."""
        self.wait()
        draft = self._path(number, ".partial")
        if jax.process_index() == 0:
            shutil.rmtree(draft, ignore_errors=True)
        finish_writing = start_writing(draft, groups, state)

        def finish() -> None:
            finish_writing()
            if jax.process_index() == 0:
                self._publish(number)
                self._prune(number, superseded)

        pool = concurrent.futures.ThreadPoolExecutor(1, "kerax-checkpoint")
        self._saving = pool.submit(finish)
        pool.shutdown(wait=False)
        return self._path(number)

    def _publish(self, number: int) -> None:
        path, old = self._path(number), self._path(number, ".old")
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(old, ignore_errors=True)
            path.rename(old)
        self._path(number, ".partial").rename(path)
        shutil.rmtree(old, ignore_errors=True)

    def _prune(self, newest: int, superseded: range) -> None:
        others = [n for n, suffix, _ in self._entries() if suffix != ".partial" and n != newest]
        earlier = [n for n in reversed(others) if n < newest and n not in superseded]
        surplus = [] if self._keep is None else earlier[self._keep - 1 :]
        self._remove([*surplus, *(n for n in others if n in superseded)])

    def _remove(self, numbers: Container[int]) -> None:
        for _, suffix, path in self._entries():
            if suffix == ".partial":
                shutil.rmtree(path)
        for number, _, path in self._entries():
            if number in numbers:
                # Renamed first, so that a kill does not leave what looks like a damaged one.
                shutil.rmtree(path.rename(self._path(number, ".partial")))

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
            self._remove(range(sys.maxsize))

    def remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            self.folder.rmdir()


def write_to_file(file: IO[bytes], groups: Groups, state: dict[str, Any]) -> None:
    """Writes a checkpoint's folder as an uncompressed zip archive."""
    if jax.process_count() > 1:
        raise ValueError("Several processes cannot save to one file. Set checkpoint_dir.")
    with tempfile.TemporaryDirectory() as folder:
        start_writing(Path(folder), groups, state)()
        with zipfile.ZipFile(file, "w") as archive:
            for path in sorted(Path(folder).rglob("*")):
                archive.write(path, path.relative_to(folder))


@contextlib.contextmanager
def opened(source: Any) -> Iterator[Stored]:
    """The checkpoint in a binary file or at a path, or the latest of a folder of them."""
    file = source if hasattr(source, "read") else files.as_path("source", source).absolute()
    if isinstance(file, Path) and file.is_dir():
        is_single = (file / RECORD).exists() or _OURS.fullmatch(file.name)
        yield Stored(file) if is_single else Checkpoints("source", file, None).numbered(None)
        return
    name = file if isinstance(file, Path) else getattr(file, "name", type(file).__name__)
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
