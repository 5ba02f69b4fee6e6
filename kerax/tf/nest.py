"""`tf.nest`: lists, tuples and dicts of anything. Unlike in `jax.tree`, None is an element."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kerax.support.nesting import Nesting
from kerax.tf._shapes import TensorShape

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]


def is_nested(seq: object) -> bool:
    return isinstance(seq, list | tuple | Mapping) and not isinstance(seq, TensorShape)


_NESTING = Nesting(
    is_nested, type_error=lambda text: TypeError(f"{text} Or pass check_types=False.")
)
map_up_to = _NESTING.map_up_to


def flatten(structure: object, expand_composites: bool = False) -> list[Any]:
    """There are no composite tensors, so `expand_composites` has nothing to expand."""
    return _NESTING.flatten(structure)


def pack_sequence_as(
    structure: object, flat_sequence: Sequence[object], expand_composites: bool = False
) -> Any:
    return _NESTING.pack(structure, flat_sequence)


def assert_same_structure(
    nest1: object, nest2: object, check_types: bool = True, expand_composites: bool = False
) -> None:
    _NESTING.assert_same(nest1, nest2, check_types)


def map_structure(
    func: Callable[..., object],
    *structure: object,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return map_up_to(structure[0], func, *structure)
