"""Lists, tuples, deques and dicts of anything. Unlike in `jax.tree`, None is an element.

A dict is walked by its sorted keys, and an `OrderedDict` in its own order.
"""

import collections
from collections.abc import Callable, Iterable
from typing import Any

from kerax.support.nesting import Nesting, Path
from kerax.symbolic.shapes import is_shape

__all__ = [
    "MAP_TO_NONE", "assert_same_paths", "assert_same_structure", "flatten", "flatten_with_path",
    "is_nested", "lists_to_tuples", "map_shape_structure", "map_structure", "map_structure_up_to",
    "pack_sequence_as", "traverse",
]  # fmt: skip

_KINDS = (list, tuple, dict, collections.deque, collections.OrderedDict, collections.defaultdict)


class MAP_TO_NONE:
    """What the function of `traverse` returns to have a part replaced with None."""


def is_nested(structure: object) -> bool:
    """Whether `structure` has parts. Of subclasses, only named tuples do."""
    is_named = isinstance(structure, tuple) and hasattr(structure, "_fields")
    return type(structure) in _KINDS or is_named


_NESTING = Nesting(is_nested, ordered=(collections.OrderedDict,))
_OF_SHAPES = Nesting(lambda node: is_nested(node) and not is_shape(node), _NESTING.ordered)


def flatten(structure: object) -> list[Any]:
    """The elements of `structure`, as a list."""
    return _NESTING.flatten(structure)


def flatten_with_path(structure: object) -> list[tuple[Path, Any]]:
    """Each element of `structure`, after the tuple of indices and keys that leads to it."""
    return _NESTING.with_paths(structure)


def pack_sequence_as(structure: object, flat_sequence: Iterable[object]) -> Any:
    """The reverse of `flatten`: the items of `flat_sequence`, arranged as `structure` is."""
    return _NESTING.pack(structure, list(flat_sequence))


def map_structure(
    func: Callable[..., object], *structures: object, none_is_leaf: bool = True
) -> Any:
    """Calls `func` on the elements at each place. Without `none_is_leaf`, None stays None."""

    def unless_none(*elements: object) -> object:
        if len({element is None for element in elements}) > 1:
            raise ValueError(f"The structures differ: only some of {elements!r:.80} are None.")
        return None if elements[0] is None else func(*elements)

    for other in structures[1:]:
        assert_same_structure(structures[0], other)
    first = structures[0] if structures else None
    return map_structure_up_to(first, func if none_is_leaf else unless_none, *structures)


def map_structure_up_to(
    shallow_structure: object, func: Callable[..., object], *structures: object
) -> Any:
    """Calls `func` on what the `structures` have at each element of `shallow_structure`."""
    if not structures:
        raise ValueError("structures is empty. Pass at least one after func.")
    return _NESTING.map_up_to(shallow_structure, func, *structures, check_types=True)


def map_shape_structure(func: Callable[..., object], structure: object) -> Any:
    """Calls `func` on each shape in `structure`: a list or tuple of integers and None."""
    return _OF_SHAPES.map_up_to(structure, func, structure)


def traverse(func: Callable[..., object], structure: object, top_down: bool = True) -> Any:
    """Replaces `structure`, and each part of it, with what `func` returns, unless that is None.

    With `top_down`, `func` sees a part before its own parts, which a replacement skips.
    """
    result = func(structure) if top_down else None
    if result is None and is_nested(structure):
        parts = [traverse(func, x, top_down) for x in _NESTING.children(structure).values()]
        structure = _NESTING.with_children(structure, parts)
    if not top_down:
        result = func(structure)
    return structure if result is None else None if result is MAP_TO_NONE else result


def lists_to_tuples(structure: object) -> Any:
    """`structure`, with a tuple for each list."""
    if not is_nested(structure):
        return tuple(structure) if isinstance(structure, list) else structure
    parts = map(lists_to_tuples, _NESTING.children(structure).values())
    return _NESTING.with_children(() if type(structure) is list else structure, parts)


def assert_same_structure(a: object, b: object, check_types: bool | None = None) -> None:
    """Raises unless `a` and `b` nest alike. With `check_types=False` a list may face a tuple."""
    _NESTING.assert_same(a, b, check_types is not False)


def assert_same_paths(a: object, b: object) -> None:
    """Raises unless the same indices and keys lead to the elements of `a` and of `b`."""
    first, second = (dict(flatten_with_path(each)).keys() for each in (a, b))
    if first != second:
        raise ValueError(
            f"Only a has the paths {[*first - second]}, and only b has {[*second - first]}. Give "
            "them the same lengths and keys."
        )
