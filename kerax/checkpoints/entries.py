"""Which entries of a user's folder are checkpoints of ours, and removing those alone.

A step's folder is named by its number, as Orbax's tools expect. Anyone may have made a folder of
such a name, so ours are known by what is in them. Buckets cannot rename a folder, so a file beside
one says that it is being written or removed.
"""

import contextlib
import itertools
import os
import re

from etils import epath

from kerax.checkpoints.format import (
    ARRAYS,
    ARRAYS_OF_FORMAT_1,
    COMMIT_FILE,
    ORBAX_METADATA,
    PARTS,
    RECORD,
)
from kerax.support import files
from kerax.support.files import Place

# The second form is that of format 1, where an ".old" one was about to be replaced.
_STEP = re.compile(r"([0-9]+)(?:\.kerax-[0-9]+)?|kerax-step-([0-9]+)(?:\.old)?")
_DRAFT_OF_FORMAT_1 = re.compile(r"kerax-step-[0-9]+\.partial")
_DRAFT_OF_RECORD = re.compile(rf"\.{RECORD}\.[0-9a-f]+\.tmp")
_START_OF_RECORD = re.compile(rb'{"crc32": [0-9]+, "version": [0-9]+, "variables": ')
_UNFINISHED, _ORBAX_DRAFT = ".kerax-unfinished", ".orbax-checkpoint-tmp"


def path_of(folder: Place, number: int, spare: int) -> Place:
    return folder / (f"{number}.kerax-{spare}" if spare else str(number))


def _names_in(folder: Place) -> set[str]:
    return {path.name for path in folder.iterdir()} if folder.is_dir() else set()


def _is_of_format_1(path: Place) -> bool:
    return path.name.startswith("kerax-step-")


def is_ours(path: Place) -> bool:
    if not _STEP.fullmatch(path.name) or os.path.islink(path):
        return False
    signs = (RECORD, ARRAYS_OF_FORMAT_1) if _is_of_format_1(path) else (ARRAYS,)
    return any((path / sign).exists() for sign in signs) or _has_our_record(path)


def _has_our_record(path: Place) -> bool:
    """One that has lost its arrays must be reported as damaged, and not passed over."""
    if not (path / RECORD).is_file():
        return False
    with (path / RECORD).open("rb") as file:
        return bool(_START_OF_RECORD.match(file.read(80)))


def finished(folder: Place) -> list[tuple[int, Place]]:
    """Newest first. A kill may have left two of one step."""
    names = _names_in(folder)
    found = [
        (int(match[1] or match[2]), folder / name)
        for name in names
        if (match := _STEP.fullmatch(name)) and name + _UNFINISHED not in names
    ]
    return sorted((x for x in found if is_ours(x[1])), key=lambda x: (-x[0], x[1].name))


def vacancies(folder: Place, number: int) -> tuple[int, int]:
    """The first spare that is free, and the first that is once our own of this step has gone."""
    names = _names_in(folder)

    def is_free(spare: int) -> bool:
        name = path_of(folder, number, spare).name
        return names.isdisjoint([name, name + _ORBAX_DRAFT, name + _UNFINISHED])

    def will_be_free(spare: int) -> bool:
        return is_free(spare) or is_ours(path_of(folder, number, spare))

    return next(filter(is_free, itertools.count())), next(filter(will_be_free, itertools.count()))


def mark_unfinished(path: Place) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    (path.parent / (path.name + _UNFINISHED)).write_bytes(b"")


def mark_finished(path: Place) -> None:
    (path.parent / (path.name + _UNFINISHED)).unlink()


def move(source: Place, target: Place) -> None:
    """Into a folder that is missing, or holds only what the user put beside a checkpoint."""
    if not _names_in(target).isdisjoint(PARTS):
        return
    mark_unfinished(target)
    for name in PARTS:
        files.copy(source / name, target / name)
    mark_finished(target)
    remove(source)


def remove(path: Place) -> None:
    mark_unfinished(path)
    _empty(path)
    mark_finished(path)


def remove_unfinished(folder: Place) -> None:
    for name in _names_in(folder):
        step = name.removesuffix(_UNFINISHED)
        if _DRAFT_OF_FORMAT_1.fullmatch(name):
            _empty(folder / name)
        elif step != name and _STEP.fullmatch(step):
            _empty(folder / (step + _ORBAX_DRAFT))
            remove(folder / step)


def _empty(path: Place) -> None:
    """Deletes a checkpoint's own files, and then its folder unless the user has put more in it."""
    if os.path.islink(path) or not path.is_dir():
        return
    arrays = ARRAYS_OF_FORMAT_1 if _is_of_format_1(path) else ARRAYS
    names, last = _names_in(path), [arrays + _ORBAX_DRAFT, arrays]
    # After a kill, another library may have taken the name.
    is_left_by_us = not names.isdisjoint(last) or names <= {ORBAX_METADATA} or _has_our_record(path)
    if _is_of_format_1(path) or is_left_by_us:
        first = [*filter(_DRAFT_OF_RECORD.fullmatch, names), RECORD, COMMIT_FILE, ORBAX_METADATA]
        for name in filter(names.__contains__, first):
            (path / name).unlink()
        for name in filter(names.__contains__, last):
            epath.Path(path / name).rmtree()
        remove_if_empty(path)


def remove_if_empty(folder: Place) -> None:
    with contextlib.suppress(OSError, ValueError):
        folder.rmdir()
