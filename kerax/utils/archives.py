"""Unpacking tar and zip files, which may not write outside their folder."""

import os
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path, PureWindowsPath


def unpack(archive: Path, folder: Path, formats: Collection[str]) -> None:
    """Adds the archive's files to `folder`, which a bad archive leaves as it was."""
    with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=folder.parent) as scratch:
        draft = Path(scratch, "content")
        draft.mkdir()
        try:
            if "tar" in formats and tarfile.is_tarfile(archive):
                with tarfile.open(archive) as tar:
                    _check_names(tar.getnames())
                    tar.extractall(draft, filter="data")
            elif "zip" in formats and zipfile.is_zipfile(archive):
                with zipfile.ZipFile(archive) as zipped:
                    _check_names(zipped.namelist())
                    zipped.extractall(draft)
            else:
                raise ValueError(f"it is not a {' or '.join(formats)} file")
        except (ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"'{archive}' was not unpacked: {error}. Check its origin, and pass "
                "force_download=True to fetch it again."
            ) from error
        _move(draft, folder, replace_link=False)


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        path = PureWindowsPath(name)  # It splits at both kinds of slash.
        if path.anchor or ".." in path.parts:
            raise ValueError(f"its entry {name!r} would land outside the folder")


def _move(source: Path, target: Path, replace_link: bool = True) -> None:
    if replace_link and target.is_symlink():
        # A link that an earlier archive left must not lead this one elsewhere.
        target.unlink()
    if source.is_dir() and not source.is_symlink() and target.is_dir():
        for entry in list(source.iterdir()):
            _move(entry, target / entry.name)
    else:
        os.replace(source, target)
