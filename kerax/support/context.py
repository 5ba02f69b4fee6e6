"""Context variables, set for the length of a block."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


@contextlib.contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[T]:
    """Gives a context variable a value for the length of a `with` block."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)
