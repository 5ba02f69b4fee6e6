"""What a `Dataset` was made from, which keeps the parts of a shuffled one apart."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from kerax.core import tracking
from kerax.data import stages
from kerax.data.plan import Pass, Plan

_MAX_BUFFERED_BATCHES = 16

Place = tuple[tuple[int, ...], tuple[int, ...]]


@dataclasses.dataclass(eq=False)
class Order:
    """An order that each pass draws anew. Once it is split, all its parts are cut from one draw."""

    # The rounds and place of that draw: the latest one that a part has seen, before the split.
    draw: Place
    buffer_size: int
    parents: tuple[Order, ...]
    is_shuffle: bool = False
    is_split: bool = False
    # Whether a part has been read with other rows in later epochs.
    was_redrawn: bool = False
    shards: set[tuple[int, int]] = dataclasses.field(default_factory=set)

    def with_ancestors(self) -> list[Order]:
        inherited = (each for parent in self.parents for each in parent.with_ancestors())
        return tracking.unique([self, *inherited])

    def varies(self) -> bool:
        return self.is_shuffle or any(x.varies() and not x.is_split for x in self.parents)

    def split(self, method: str) -> None:
        if self.was_redrawn and not self.is_split:
            raise ValueError(
                f"{method} would hold out rows that have been trained on: another part of this "
                "dataset was read for several epochs, and its shuffle gave it other rows in each. "
                "Make all parts before training, or pass reshuffle_each_iteration=False."
            )
        for order in self.with_ancestors():
            order.is_split = True

    def steady(self, plan: Plan) -> Plan:
        """What a part is cut from."""

        def items(visit: Pass, start: int) -> Iterator[object]:
            if self.is_split:
                return plan.items(visit._replace(rounds=self.draw[0], place=self.draw[1]), start)
            self.draw = visit.rounds, visit.place
            self.was_redrawn |= _is_later_epoch(visit)
            return plan.items(visit, start)

        return plan.then(items, plan.size)

    def reshuffled(self, part: Plan) -> Plan:
        """A part keeps its rows, but training still meets them in a new order in each epoch."""
        size = min(self.buffer_size, _MAX_BUFFERED_BATCHES) if part.batched else self.buffer_size
        shuffled = stages.shuffled(part, size, None, True)

        def items(visit: Pass, start: int) -> Iterator[object]:
            return (shuffled if self.is_split and _is_later_epoch(visit) else part).items(
                visit, start
            )

        return part.then(items, part.size)


def _is_later_epoch(visit: Pass) -> bool:
    return any(visit.rounds[1:])


@dataclasses.dataclass
class FixedOrder:
    """An order that was drawn once, and that a script which starts again may draw otherwise."""

    seed: int
    is_split: bool = False


@dataclasses.dataclass(frozen=True)
class Lineage:
    """`origins` are the arrays that the pipeline starts from, by which a checkpoint knows it."""

    origins: tuple[object, ...] = ()
    order: Order | None = None
    # After `repeat`, `take` and `skip` count steps, and make no parts.
    is_repeated: bool = False
    is_cached: bool = False
    is_numbered: bool = False
    fixed: tuple[FixedOrder, ...] = ()

    @property
    def order_to_cut(self) -> Order | None:
        return None if self.is_repeated or self.is_cached else self.order

    @property
    def reshuffles(self) -> bool:
        return bool(self.order and self.order.varies() and not self.is_cached)

    def shuffled(self, rounds: tuple[int, ...], buffer_size: int) -> Lineage:
        parents = (self.order,) if self.order else ()
        order = Order((rounds, ()), buffer_size, parents, is_shuffle=True)
        return Lineage(self.origins, order, fixed=self.fixed)

    def fixed_by(self, seed: int) -> Lineage:
        return dataclasses.replace(self, fixed=(*self.fixed, FixedOrder(seed)))

    def of_part(self) -> Lineage:
        order = self.order and Order(self.order.draw, self.order.buffer_size, (self.order,))
        return dataclasses.replace(self, order=order)

    @staticmethod
    def joined(lineages: Sequence[Lineage]) -> Lineage:
        origins = tuple(origin for each in lineages for origin in each.origins)
        orders = tuple(each.order for each in lineages if each.order and not each.is_cached)
        order = Order(orders[0].draw, orders[0].buffer_size, orders) if orders else None
        fixed = tuple(order for each in lineages for order in each.fixed)
        return Lineage(origins, order, any(each.is_repeated for each in lineages), fixed=fixed)
