"""What a `Dataset` was made from, which keeps the parts of a shuffled one apart."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Iterator, Sequence

from kerax.data import stages
from kerax.data.plan import Pass, Plan
from kerax.support import tracking

_MAX_BUFFERED_BATCHES = 16

Place = tuple[tuple[int, ...], tuple[int, ...]]


@dataclasses.dataclass(eq=False)
class Order:
    """An order that each pass draws anew. Once it is split, all its parts are cut from one draw."""

    # The rounds and place of that draw: the latest one that a part has seen, before the split.
    draw: Place
    buffer_size: int
    parents: tuple[Order, ...]
    # The user's, by which two datasets that are zipped stay in step.
    seed: int | None = None
    is_shuffle: bool = False
    is_split: bool = False
    # Whether a part has been read with other rows in later epochs.
    was_redrawn: bool = False
    shards: set[tuple[int, int]] = dataclasses.field(default_factory=set)

    def with_ancestors(self) -> list[Order]:
        inherited = (each for parent in self.parents for each in parent.with_ancestors())
        return tracking.unique([self, *inherited])

    def varies(self) -> bool:
        return self.is_shuffle or any(parent.varies() for parent in self.parents)

    def split(self, method: str) -> None:
        if self.was_redrawn and self.varies() and not self.is_split:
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
            self.was_redrawn |= any(visit.rounds[1:])
            return plan.items(visit, start)

        return plan.then(items, plan.size)

    def reshuffled(self, part: Plan) -> Plan:
        """A part keeps its rows, but gives them in a new order in each pass."""
        size = min(self.buffer_size, _MAX_BUFFERED_BATCHES) if part.batched else self.buffer_size
        shuffled = stages.shuffled(part, size, self.seed, True)

        def items(visit: Pass, start: int) -> Iterator[object]:
            # The pass of the draw stays as it was seen, since a further part may be cut from it.
            is_other = self.is_split and visit.rounds != self.draw[0]
            return (shuffled if is_other else part).items(visit, start)

        return part.then(items, part.size)

    def inheriting(self, parents: tuple[Order, ...]) -> Order:
        return Order(self.draw, self.buffer_size, parents, self.seed)


# Shuffles that are alike are one order, as of images and their masks, or where a function makes
# the dataset anew for each part.
_seeded: weakref.WeakValueDictionary[object, Order] = weakref.WeakValueDictionary()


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
    # The first, count and step of each selection of rows.
    cuts: tuple[tuple[int, int | None, int], ...] = ()

    @property
    def order_to_cut(self) -> Order | None:
        return None if self.is_repeated or self.is_cached else self.order

    @property
    def reshuffles(self) -> bool:
        return bool(self.order and self.order.varies() and not self.is_cached)

    @property
    def orders(self) -> list[Order]:
        return self.order.with_ancestors() if self.order else []

    @property
    def selection(self) -> str:
        """Which rows of its origins it gives, as far as that is the same in every run."""
        seeds = [x.seed for x in self.orders if x.is_split and x.seed is not None]
        return str([*self.cuts, *seeds, *(x.seed for x in self.fixed if x.is_split)])

    def shuffled(
        self, first: int, buffer_size: int, seed: int | None, size: float | None
    ) -> Lineage:
        parents, rounds = (self.order,) if self.order else (), (first,) if seed is None else ()
        order = Order((rounds, ()), buffer_size, parents, seed, is_shuffle=True)
        if seed is not None and not parents:
            order = _seeded.setdefault((seed, buffer_size, size), order)
        return Lineage(self.origins, order, fixed=self.fixed, cuts=self.cuts)

    def with_inner_datasets(self) -> Lineage:
        """They may shuffle, and nothing shows it before they are read."""
        if self.order_to_cut or self.is_repeated:
            return self
        return dataclasses.replace(self, order=Order(((), ()), 1, ()), is_cached=False)

    def cut(self, first: int, count: int | None, step: int) -> Lineage:
        cuts = self.cuts if self.is_repeated else (*self.cuts, (first, count, step))
        return dataclasses.replace(self, cuts=cuts)

    def fixed_by(self, seed: int) -> Lineage:
        return dataclasses.replace(self, fixed=(*self.fixed, FixedOrder(seed)))

    def numbered(self) -> Lineage:
        """Numbering alone must not fix the order, so it is split apart from what came before."""
        order = self.order and self.order.inheriting((self.order,))
        return dataclasses.replace(self, order=order, is_numbered=True)

    @staticmethod
    def joined(lineages: Sequence[Lineage]) -> Lineage:
        origins = tuple(origin for each in lineages for origin in each.origins)
        orders = tuple(each.order for each in lineages if each.order and not each.is_cached)
        order = orders[0].inheriting(orders) if orders else None
        fixed = tuple(order for each in lineages for order in each.fixed)
        cuts = tuple(cut for each in lineages for cut in each.cuts)
        is_repeated = any(each.is_repeated for each in lineages)
        return Lineage(origins, order, is_repeated, fixed=fixed, cuts=cuts)
