"""Update rules. A built-in optimizer registers its own here, and so needs no private methods."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import jax
import optax

from kerax.core import tensors
from kerax.core.variable import Variable
from kerax.optimizers.layout import Arrays, Variables
from kerax.support.types import Tensor

T = TypeVar("T")
# Slot names with their starting values (None: the weight's). Keras lists one group after another,
# and within a group weight by weight.
SlotGroups: TypeAlias = list[dict[str, float | None]]


@dataclasses.dataclass
class Step:
    """What an update rule works from. It replaces the entries of `slots` and `extras`."""

    grads: Arrays
    params: Arrays
    slots: dict[str, Arrays]
    extras: list[Tensor]
    rate: Tensor
    count: Tensor
    # The number of this update, from 1, as a float. It lags `count` when gradients accumulate.
    number: Tensor
    variables: Variables | None

    @property
    def weights(self) -> Sequence[Variable | None]:
        """The variable of each of the params, where those are known."""
        return tensors.leaves(self.variables) or [None] * len(jax.tree.leaves(self.params))

    def in_groups(self, labels: Sequence[T], rule: Callable[[T, "Step"], Arrays]) -> Arrays:
        """Runs `rule(label, step)` once for each label, on the weights that have it."""
        structure = tensors.flatten(self.params)[1]
        grads, params, variables = map(tensors.leaves, (self.grads, self.params, self.variables))
        slots = {name: structure.flatten_up_to(tree) for name, tree in self.slots.items()}
        updates, extras = list(params), self.extras
        for label in dict.fromkeys(labels):
            at = [index for index, each in enumerate(labels) if each == label]
            part = dataclasses.replace(
                self,
                grads=[grads[i] for i in at],
                params=[params[i] for i in at],
                variables=[variables[i] for i in at],
                slots={name: [flat[i] for i in at] for name, flat in slots.items()},
                extras=list(extras),
            )
            moves = jax.tree.leaves(rule(label, part))
            for place, index in enumerate(at):
                updates[index] = moves[place]
                for name, flat in slots.items():
                    flat[index] = part.slots[name][place]  # type: ignore[index]
            changes = zip(extras, part.extras, self.extras, strict=True)
            self.extras = [latest if new is old else new for old, new, latest in changes]
        self.slots.update({name: structure.unflatten(flat) for name, flat in slots.items()})
        return structure.unflatten(updates)

    def through(self, piece: optax.GradientTransformation, tree: Arrays, **slot_of: str) -> Arrays:
        """Runs a piece of Optax on our slots, given by the fields of its state that they fill."""
        blank = jax.eval_shape(piece.init, ())
        fields = {field: self.slots[name] for field, name in slot_of.items()}
        if "count" in blank._fields:
            fields["count"] = self.number.astype("int32") - 1
        updates, state = piece.update(tree, blank._replace(**fields), self.params)
        self.slots.update({name: getattr(state, field) for field, name in slot_of.items()})
        return updates

    def per_weight(self, rule: Callable[..., tuple[Tensor, ...]], *names: str) -> Arrays:
        """Runs `rule(grad, weight, *slots) -> (update, *slots)` on each weight."""
        results = jax.tree.map(rule, self.grads, self.params, *(self.slots[n] for n in names))
        outer, inner = jax.tree.structure(self.params), jax.tree.structure((0, *names))
        updates, *slots = jax.tree.transpose(outer, inner, results)
        self.slots.update(zip(names, slots, strict=True))
        return updates

    def descend(self, directions: Arrays) -> Arrays:
        return optax.tree.scale(-self.rate, directions)


@functools.singledispatch
def updates(optimizer: object, step: Step) -> Arrays | None:
    """What to add to the params, or None where `update_step` decides that."""
    return None


@functools.singledispatch
def slots(optimizer: object) -> SlotGroups:
    return []


@functools.singledispatch
def has_slot(optimizer: object, name: str, weight: Variable | None) -> bool:
    return True


@functools.singledispatch
def weight_decay(optimizer: object, weight: Variable | None) -> float | None:
    return getattr(optimizer, "weight_decay", None)


@functools.singledispatch
def slot_shape(optimizer: object, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape


def rule(
    cls: type[T], slot_groups: Callable[[T], SlotGroups]
) -> Callable[[Callable[[T, Step], Arrays]], object]:
    """Makes a function the `updates` of a class, beside the slots that it works on."""
    slots.register(cls, slot_groups)
    return functools.partial(updates.register, cls)


def has_rule(cls: type) -> bool:
    return updates.dispatch(cls) is not updates.dispatch(object)
