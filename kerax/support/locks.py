"""Locks for objects that are also copied and pickled."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

_by_owner: dict[int, threading.RLock] = {}


class Lock(type(threading.RLock())):  # type: ignore[misc]
    """A re-entrant lock whose copy is a new one."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Lock, ()


def is_in_turn(owner: object) -> bool:
    return id(owner) in _by_owner


@contextlib.contextmanager
def turn_at(owner: object) -> Iterator[None]:
    """Lets threads in one at a time, for something that is done to `owner` only once."""
    lock = _by_owner.setdefault(id(owner), threading.RLock())
    with lock:
        try:
            yield
        finally:
            _by_owner.pop(id(owner), None)


@contextlib.contextmanager
def on_file(path: Path) -> Iterator[bool]:
    """Whether this block has the file to itself, among threads and processes. It never waits."""
    import filelock

    lock = filelock.FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        yield False
        return
    try:
        yield True
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()
