"""JAX's persistent compilation cache, turned on unless the user has a say in it."""

import contextlib
import hashlib
import os
import platform
import tempfile
import threading
from pathlib import Path

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

_MAX_BYTES = 2**29
_DIGEST_BYTES = 32
# Each with JAX's default, which says that the user has not set it, and ours.
_SETTINGS = {
    "jax_compilation_cache_max_size": (-1, _MAX_BYTES),
    "jax_persistent_cache_min_compile_time_secs": (1.0, 0.1),
    # XLA's own files would be neither bounded nor checked.
    "jax_persistent_cache_enable_xla_caches": ("xla_gpu_per_fusion_autotune_cache_dir", "none"),
}


class Store:
    """In place of JAX's, which runs a damaged entry or warns of it for ever."""

    def __init__(self, folder: Path) -> None:
        self._path = folder
        features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
        self._processor = repr((platform.machine(), features))

    def _file_of(self, key: str) -> Path:
        return self._path / hashlib.sha256(f"{key} {self._processor}".encode()).hexdigest()

    def get(self, key: str) -> bytes | None:
        if not _is_enabled():
            return None
        file, value = self._file_of(key), None
        with contextlib.suppress(OSError):
            content = file.read_bytes()
            if content[:_DIGEST_BYTES] == _digest(file, content[_DIGEST_BYTES:]):
                value = content[_DIGEST_BYTES:]
                os.utime(file)
        return value

    def put(self, key: str, value: bytes) -> None:
        file = self._file_of(key)
        limit = jax.config.values["jax_compilation_cache_max_size"]
        if (room := limit - len(value) - _DIGEST_BYTES) < 0 <= limit or not _is_enabled():
            return
        with contextlib.suppress(OSError):
            if limit >= 0:
                self._shrink_to(room)
            handle, draft = tempfile.mkstemp(dir=self._path)
            try:
                with open(handle, "wb") as opened:
                    opened.write(_digest(file, value) + value)
                os.replace(draft, file)
            finally:
                Path(draft).unlink(missing_ok=True)

    def _shrink_to(self, room: int) -> None:
        stats = {file: file.stat() for file in self._path.iterdir() if file.is_file()}
        for file in sorted(stats, key=lambda file: -stats[file].st_mtime_ns):
            if (room := room - stats[file].st_size) < 0:
                file.unlink(missing_ok=True)


def _is_enabled() -> bool:
    """JAX asks only once, and a user may change their mind."""
    return jax.config.values["jax_enable_compilation_cache"]


def _digest(file: Path, value: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + value).digest()


class _State:
    lock = threading.Lock()
    has_tried = False
    folder: str | None = None


def turn_on() -> None:
    """Called before each step is traced, so a user's setting holds whenever it is made."""
    with _State.lock:
        chosen = jax.config.values["jax_compilation_cache_dir"]
        if _State.folder and chosen != _State.folder:
            _State.folder = None
            _swap_settings(to_ours=False)
            compilation_cache.reset_cache()
        is_wanted = chosen is None and _is_enabled()
        # Processes that compile together would wait for one that has found the program.
        if _State.has_tried or not is_wanted or jax.process_count() > 1:
            return
        _State.has_tried = True
        try:
            from jax._src import compilation_cache as internals
        except ImportError:  # JAX does not promise to keep it.
            return
        if folder := _private_folder():
            _State.folder = str(folder)
            _swap_settings(to_ours=True)
            compilation_cache.reset_cache()
            internals._cache = Store(folder)  # type: ignore[assignment]
            compilation_cache.set_cache_dir(_State.folder)


def _swap_settings(to_ours: bool) -> None:
    for name, pair in _SETTINGS.items():
        old, new = pair if to_ours else pair[::-1]
        if jax.config.values[name] == old and name.upper() not in os.environ:
            jax.config.update(name, new)


def _private_folder() -> Path | None:
    """Whoever can write to the cache can run code as its reader."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kerax-compiled")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    is_private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder.absolute() if is_private else None
