"""Finds the files, prints the diff and what is left, and writes."""

import difflib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from kerax.port.documents import Unreadable, lines_of, port_notebook, port_script
from kerax.support.files import atomic_write

PORTED, SOMETHING_LEFT, BAD_PATH = 0, 1, 2
_INSTALLED = ("site-packages", "node_modules", "__pycache__")


def run(paths: Sequence[Path], write: bool) -> int:
    for path in paths:
        if not (path.is_dir() or path.is_file()):
            _tell(f"{path}: there is no such file or folder. Pass a script, notebook or folder.")
            return BAD_PATH
    files = {file.resolve(): file for path in paths for file in _files(path)}
    changed = left = failed = 0
    for file in files.values():
        try:
            is_changed, remarks = _port_file(file, write)
        except Unreadable as error:
            is_changed, remarks = False, [f"{file}{error} The file is left alone."]
        except OSError as error:
            is_changed, remarks = False, [f"{file}: {error.strerror or error}. It is left alone."]
            failed += 1
        changed, left = changed + is_changed, left + len(remarks)
        for remark in remarks:
            _tell(remark)
    outcome = (
        "changed" if write else "to change (--write applies the diff)" if changed else "differ"
    )
    _tell(f"{changed} of {len(files)} files {outcome}; {left or 'nothing'} left to do by hand.")
    return BAD_PATH if failed else SOMETHING_LEFT if left else PORTED


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if _is_users(Path(folder, name)))
        found = (Path(folder, name) for name in sorted(names) if name.endswith((".py", ".ipynb")))
        yield from filter(Path.is_file, found)


def _is_users(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return not (folder.name.startswith(".") or folder.name in _INSTALLED or is_environment)


def _port_file(file: Path, write: bool) -> tuple[bool, list[str]]:
    port = port_notebook if file.suffix == ".ipynb" else port_script
    content = file.read_bytes()
    result = port(content)
    is_changed = result.content != content
    for place, before, after in result.parts:
        name = f"{file}{place}"
        for line in difflib.unified_diff(lines_of(before), lines_of(after), name, name):
            ending = (
                "" if line.endswith("\n") else "\n" + "\\ No newline at end of file\n" * (not place)
            )
            _show(line + ending)
    if write and is_changed:
        with atomic_write(file) as draft:
            draft.write_bytes(result.content)
        result = port(result.content)  # For the line numbers of the file as it is now.
    return is_changed, [f"{file}{remark}" for remark in result.remarks]


def _show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


def _tell(message: str) -> None:
    sys.stdout.flush()
    print(message, file=sys.stderr)
