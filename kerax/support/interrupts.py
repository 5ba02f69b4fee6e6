"""Holding Ctrl-C back while state is half updated."""

# `signal` wraps these in enum lookups, which would take longer than a small step does.
import _signal  # type: ignore[import-not-found,unused-ignore]
import contextlib
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Delivers a SIGINT that arrives during the block only after the block."""
    handler = _signal.getsignal(_signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    received: list[tuple[object, ...]] = []
    try:
        _signal.signal(_signal.SIGINT, lambda *details: received.append(details))
        yield
    finally:
        _signal.signal(_signal.SIGINT, handler)
        if received:
            handler(*received[0])
