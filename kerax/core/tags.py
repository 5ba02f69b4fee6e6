"""Facts that travel beside an array, which has no room for attributes.

| Tag | Value |
|---|---|
| `mask` | Which positions are real and not padding |
| `unrounded` | The wider array that mixed precision has cast this one from |
| `cast_from` | The 16-bit floats that these integers were cast from |
| `is_whole` | That these floats were integers, which a float `Input` has cast |
| `softmax_of`, `sigmoid_of` | The logits that these probabilities were computed from |
| `are_logits` | Whether the compiled loss reads this output as logits (True) or probabilities |
| `classes_compete` | Whether that loss picks one class (True), or has a yes or no for each unit |
| `checks_labels` | That it refuses labels outside the classes |
| `is_margin` | That it is a hinge, whose labels are -1 and 1 |
| `cuts_at_zero` | A function that tells whether it takes a negative score for a no |
| `listener` | A function that built-in crossentropies tell how they read this output |
| `ratio_of` | The two arrays that this value is one minus the ratio of the sums of |
| `count` | How many items a loss value is the mean of, where that is not the batch size |
| `shares` | The `(value, count)` pairs that a total loss is the sum of |
| `features` | The outputs of the layers that a `Distiller` read in the same pass |
| `is_tracked` | That this is what calling a metric returned |

A tag belongs to one array object, so any arithmetic yields an untagged array.
"""

import weakref
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from kerax.core import tracing
from kerax.support.types import Tensor

T = TypeVar("T")
_tags: dict[int, dict[str, Any]] = {}


def get_tag(array: object, name: str) -> Any:
    return _tags.get(id(array), {}).get(name)


def tags_of(array: object) -> dict[str, Any]:
    return dict(_tags.get(id(array), {}))


def tag(array: object, **facts: object) -> Any:
    """Attaches facts to `array` itself and returns it. For an argument, use `retagged`."""
    if id(array) not in _tags:
        if all(fact is None for fact in facts.values()):
            return array
        _tags[id(array)] = {}
        weakref.finalize(array, _tags.pop, id(array), None).atexit = False
    _tags[id(array)].update(facts)
    return array


def retagged(array: Tensor, **facts: object) -> Any:
    """An equal array with these facts changed, leaving the original's as they are."""
    if all(get_tag(array, name) is fact for name, fact in facts.items()):
        return array
    return tag(jnp.copy(array), **{**tags_of(array), **facts})


def keep_through_grad(tree: T) -> T:
    """Lets the arrays' tags outlive a `jax.grad` of the user's that returns them as `aux`."""
    for array in jax.tree.leaves(tree):
        if (primal := tracing.primal_of(array)) is not array:
            tag(primal, **jax.tree.map(tracing.primal_of, tags_of(array)))
    return tree


def _is_static(fact: object) -> bool:
    return isinstance(fact, bool) or callable(fact)


@jax.tree_util.register_pytree_node_class
class Tagged:
    """Carries a structure of arrays through a JAX transformation together with its tags."""

    def __init__(self, tree: object) -> None:
        self.arrays, self.structure = jax.tree.flatten(tree)
        every = [tags_of(array) for array in self.arrays]
        self.flags = [{k: v for k, v in tags.items() if _is_static(v)} for tags in every]
        self.facts = [{k: v for k, v in tags.items() if not _is_static(v)} for tags in every]

    def unwrap(self) -> Any:
        for array, flags, facts in zip(self.arrays, self.flags, self.facts, strict=True):
            tag(array, **flags, **facts)
        return jax.tree.unflatten(self.structure, self.arrays)

    def tree_flatten(self) -> tuple[Any, Any]:
        return (self.arrays, self.facts), (self.structure, self.flags)

    @classmethod
    def tree_unflatten(cls, static: Any, children: Any) -> "Tagged":
        tagged = cls.__new__(cls)
        (tagged.structure, tagged.flags), (tagged.arrays, tagged.facts) = static, children
        return tagged
