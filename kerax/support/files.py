"""Writing a file so that a full disk or a kill leaves the earlier one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]

_FORMATS = frozenset([
    "bz2", "csv", "gguf", "gz", "h5", "hdf", "hdf5", "jax", "joblib", "jpg", "json", "keras",
    "lite", "mat", "mlmodel", "mlpackage", "msgpack", "npy", "npz", "onnx", "ort", "parquet",
    "pb", "pbtxt", "pickle", "pkl", "png", "pt", "pt2", "pte", "pth", "safetensors", "tar",
    "tflite", "tgz", "txt", "xml", "xz", "yaml", "yml", "zip",
])  # fmt: skip


def as_path(argument: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise TypeError(f"{argument} must be a path, as a string or a Path, got {value!r}.")
    if "://" in os.fspath(value):
        raise ValueError(f"{argument}={value!r} is a URL. Pass a path on a mounted disk.")
    return Path(value).expanduser()


def path_for(argument: str, value: object, *own_suffixes: str) -> Path:
    """`as_path` for a file to write, refusing a suffix that promises a format it will not have."""
    path = as_path(argument, value)
    suffix = path.suffix.lower()
    if suffix[1:] in _FORMATS and suffix not in own_suffixes and not path.is_dir():
        remedy = "Use model.export for that, or end" if suffix == ".jax" else "End"
        raise ValueError(
            f"{argument}='{value}' has the suffix {suffix}, which names a format that this does "
            f"not write. {remedy} the path in {own_suffixes[0]}."
        )
    return path


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yields an empty file beside `path`, which replaces `path` if the block ends well.

    Missing folders are made. A symbolic link keeps pointing at the file, which keeps its mode.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"'{path}' is a folder. Pass the path of a file.")
    if target.exists() and not target.is_file():
        raise OSError(f"'{path}' is a device or a pipe. Pass the path of a regular file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    draft.touch(exist_ok=False)
    try:
        if target.exists():
            # Before anything is written, so that a private file's content is never readable.
            draft.chmod(target.stat().st_mode & 0o777 | 0o600)
        yield draft
        _flush_to_disk(draft, os.O_RDWR)
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Windows and some network drives cannot flush a folder.
        _flush_to_disk(target.parent, os.O_RDONLY)


def _flush_to_disk(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
