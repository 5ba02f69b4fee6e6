"""Knowing the files that a save has written, so that no others are ever removed."""

import contextlib
import os
from collections.abc import Iterator

from kerax.checkpoints.entries import remove_if_empty
from kerax.checkpoints.format import checksum_of
from kerax.saving.containers import CONFIG, METADATA, WEIGHTS
from kerax.support import files

# A size and a checksum for each file, by its name within a saved folder, or "" for a single file.
Written = dict[str, list[int]]


@contextlib.contextmanager
def recording(path: str, is_whole_model: bool) -> Iterator[Written]:
    """Yields a record, which is filled once the block has saved to `path`."""
    place, written = files.as_place("filepath", path), Written()

    def assets() -> set[str]:
        return {f"assets/{name}" for name, _ in files.within(place / "assets")}

    theirs = assets() if place.is_dir() else set()
    yield written
    names = [""]
    if place.is_dir():
        names = [WEIGHTS, *([CONFIG, METADATA, *(assets() - theirs)] if is_whole_model else [])]
    written.update({name: checksum_of(place / name) for name in names if (place / name).is_file()})


def remove(path: str, written: Written) -> None:
    """Leaves any file that has been changed or replaced since."""
    place = files.as_place("filepath", path)
    for name, checksum in written.items():
        file = place / name
        if file.is_file() and not os.path.islink(file) and checksum_of(file) == checksum:
            file.unlink()
            for depth in range(name.count("/") + 1) if name else ():
                remove_if_empty(file.parents[depth])
