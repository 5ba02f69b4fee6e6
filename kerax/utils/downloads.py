"""`get_file`: a download that reaches the cache only when it is whole."""

import hashlib
import http.client
import os
import urllib.parse
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from kerax.callbacks.progbar import Progbar
from kerax.support import errors, output
from kerax.support.files import PathLike, as_path, atomic_write
from kerax.utils import archives

_SECONDS_OF_SILENCE = 60
_KIB = 1024


def cache_folder(cache_dir: PathLike | None = None, cache_subdir: PathLike = "datasets") -> Path:
    """Keras's cache, so that neither library fetches what the other has."""
    root = cache_dir or os.environ.get("KERAS_HOME") or "~/.keras"
    return as_path("cache_dir", root) / cache_subdir


def get_file(
    fname: PathLike | None = None,
    origin: str | None = None,
    untar: bool = False,
    md5_hash: str | None = None,
    file_hash: str | None = None,
    cache_subdir: PathLike = "datasets",
    hash_algorithm: str = "auto",
    extract: bool = False,
    archive_format: str | Sequence[str] | None = "auto",
    cache_dir: PathLike | None = None,
    force_download: bool = False,
) -> str:
    """Downloads `origin` unless it is cached, and returns its path or that of its unpacked folder.

    The cache is `cache_dir/cache_subdir`, by default under `$KERAS_HOME` or `~/.keras`.
    """
    url = urllib.parse.urlsplit(str(origin))
    if not isinstance(origin, str) or url.scheme not in ("http", "https", "ftp", "file"):
        raise ValueError(f"origin must be a URL such as 'https://host/data.zip', got {origin!r}.")
    errors.one_of("hash_algorithm", hash_algorithm, ("auto", "md5", "sha256"))
    if file_hash is None and md5_hash is not None:
        file_hash, hash_algorithm = md5_hash, "md5"
    if hash_algorithm == "auto":
        hash_algorithm = "sha256" if len(file_hash or "") == 64 else "md5"
    formats = _archive_formats("tar" if untar else archive_format) if extract or untar else []
    name = Path(fname or url.path.rpartition("/")[2])
    if name.name in ("", "..") or (len(name.parts) > 1 and not name.is_absolute()):
        raise ValueError(
            f"'{name}' cannot name a file in the cache. Pass a plain name or an absolute path as "
            "fname, and folders as cache_subdir."
        )
    file = result = cache_folder(cache_dir, cache_subdir) / name
    if formats and fname and "." in name.name:
        result = file.with_name(f"{name.name.partition('.')[0]}_extracted")
    elif formats:
        file = file.with_name(f"{name.name}_archive")

    expected = file_hash.lower() if file_hash else None
    is_stale = not file.exists() or (expected and _digest(file, hash_algorithm) != expected)
    if force_download or is_stale:
        with atomic_write(file) as draft:
            _download(origin, draft)
            if expected and (found := _digest(draft, hash_algorithm)) != expected:
                raise ValueError(
                    f"The file at {origin} has the {hash_algorithm} hash {found}, but file_hash is "
                    f"{expected}. It was discarded: try again, or correct file_hash."
                )
    if formats:
        archives.unpack(file, result, formats)
    return os.path.abspath(result)


def _archive_formats(given: str | Sequence[str] | None) -> list[str]:
    if given == "auto":
        return ["tar", "zip"]
    names = [given] if isinstance(given, str) or given is None else given
    return [str(errors.one_of("archive_format", name, ("tar", "zip"))) for name in names]


def _digest(file: Path, algorithm: str) -> str:
    with file.open("rb") as stream:
        hasher = hashlib.new(algorithm, usedforsecurity=False)
        return hashlib.file_digest(stream, lambda: hasher).hexdigest()


def _download(origin: str, file: Path) -> None:
    output.show(f"Downloading {origin}")
    try:
        with (
            urllib.request.urlopen(origin, timeout=_SECONDS_OF_SILENCE) as response,
            file.open("wb") as stream,
        ):
            promised = int(response.headers.get("Content-Length", 0))
            bar = Progbar(promised // _KIB or None, unit_name="KiB")
            while chunk := response.read(64 * _KIB):
                stream.write(chunk)
                bar.update(stream.tell() // _KIB, finalize=False)
            # A connection that closes early looks like the end of the file.
            if stream.tell() < promised:
                raise OSError(f"it broke off after {stream.tell()} of {promised} bytes")
            bar.update(stream.tell() // _KIB, finalize=True)
    except (OSError, http.client.HTTPException) as error:
        raise OSError(
            f"The download of {origin} failed: {error}. Try again, or fetch the file another way "
            f"and put it in '{file.parent}'."
        ) from error
