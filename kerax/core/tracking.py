"""Finding the variables, layers and metrics that an object holds in its attributes."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def held_by(owner: Any, kind: type[T]) -> list[T]:
    """Each `kind` in the owner's attributes and their lists, tuples and dicts, in order, once."""
    return unique(item for item in _search(vars(owner), kind) if item is not owner)


def unique(items: Iterable[T]) -> list[T]:
    return list({id(item): item for item in items}.values())


def _search(value: Any, kind: type[T]) -> Iterator[T]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        is_data = len(value) > 256 and isinstance(next(iter(items)), str | bytes | int | float)
        for item in () if is_data else items:
            yield from _search(item, kind)
