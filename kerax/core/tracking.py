"""Finding the variables, layers and metrics that an object holds in its attributes."""

import enum
import itertools
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Protocol, TypeVar

T = TypeVar("T")


class Order(enum.Enum):
    """How a subclass's layers and weights are listed, which decides their places in a file."""

    # As they were given to it, also where a list is filled after a later attribute is set.
    KERAS_3 = enum.auto()
    # Attribute by attribute, as in model and checkpoint format 1.
    ATTRIBUTES = enum.auto()
    # The same, with a dict's values sorted by key.
    KERAS_2 = enum.auto()


order: ContextVar[Order] = ContextVar("order", default=Order.KERAS_3)
clock = itertools.count()


class _Made(Protocol):
    _made_at: int


M = TypeVar("M", bound=_Made)


class Arrivals:
    """The order in which an owner came by its parts. Being no container, it is not searched."""

    def __init__(self) -> None:
        self._known: dict[type, list[object]] = {}
        self.latest_assignment = 0

    def note(self, owner: object, kind: type[M]) -> list[M]:
        """Takes in the parts that are new, and returns all of that kind in order."""
        held = held_by(owner, kind)
        rank = {id(part): index for index, part in enumerate(self._known.get(kind, ()))}

        def arrival(part: M) -> tuple[int, int]:
            # No list tells when it is appended to, but a part is mostly made for that.
            return rank.get(id(part), len(rank)), max(part._made_at, self.latest_assignment)

        held.sort(key=arrival)
        self._known[kind] = list(held)
        return held


def held_by(owner: object, kind: type[T]) -> list[T]:
    """Each `kind` in the owner's attributes and their lists, tuples and dicts, in order, once."""
    found = (item for value in list(vars(owner).values()) for item in _search(value, kind))
    return unique(item for item in found if item is not owner)


def unique(items: Iterable[T]) -> list[T]:
    return list({id(item): item for item in items}.values())


def _search(value: object, kind: type[T]) -> Iterator[T]:
    if isinstance(value, kind):
        yield value
    elif isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        is_data = len(value) > 256 and isinstance(next(iter(items)), str | bytes | int | float)
        if is_data:
            return
        if isinstance(value, dict) and order.get() is Order.KERAS_2:
            items = [value[key] for key in sorted(value, key=str)]
        for item in items:
            yield from _search(item, kind)
