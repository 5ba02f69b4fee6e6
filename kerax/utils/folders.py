"""Listing the files in a folder of classes, in Keras's order."""

import os
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from kerax.support import errors
from kerax.support.files import PathLike, as_path


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def existing_folder(directory: PathLike) -> str:
    if not as_path("directory", directory).is_dir():
        raise FileNotFoundError(f"directory '{directory}' is not a folder. Check the path.")
    return os.path.expanduser(directory)


def class_folders(root: str, argument: str, wanted: Sequence[str] | None) -> dict[str, str]:
    """Maps each class name, in the order of the labels, to the name of its folder."""
    found = sorted(each.name for each in os.scandir(root) if each.is_dir())
    if wanted is None or len(wanted) == 0:
        return {name: name for name in found if _is_visible(name)}
    if isinstance(wanted, str) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{argument} must be a list that names each class once, got {wanted!r}.")
    # macOS stores an accent apart from its letter, and a keyboard types the two as one.
    folders = {_composed(name): name for name in found} | {".": "."}
    return {
        name: folders[errors.one_of(f"folder in {argument}", _composed(name), folders)]
        for name in wanted
    }


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", str(name))


def files_by_class(
    root: str, subfolders: Iterable[str], suffixes: tuple[str, ...], follow_links: bool
) -> tuple[list[str], np.ndarray]:
    """The visible files with one of the suffixes, in either case, and each one's class number."""
    found = []
    for number, subfolder in enumerate(subfolders):
        start = os.path.join(root, subfolder)
        for parent, children, names in os.walk(start, onerror=_raise, followlinks=follow_links):
            children[:] = filter(_is_visible, children)
            wanted = (name for name in names if name.lower().endswith(suffixes))
            found += [(number, parent, name) for name in filter(_is_visible, wanted)]
    found.sort()
    paths = [os.path.join(parent, name) for _, parent, name in found]
    return paths, np.array([number for number, _, _ in found], "int32")


def _raise(error: OSError) -> None:
    raise error


def nothing_found(root: str, suffixes: tuple[str, ...], remedy: str) -> ValueError:
    return ValueError(f"Found no {', '.join(suffixes)} files to use in '{root}'. {remedy}")
