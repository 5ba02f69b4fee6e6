"""Walking lists, tuples and dicts of anything. Unlike in `jax.tree`, None is an element."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

Path = tuple[Hashable, ...]


@dataclasses.dataclass(frozen=True)
class Nesting:
    """The rules in which `kerax.tree` and `tf.nest` differ."""

    is_nested: Callable[[object], bool]
    # The kinds of dict that are walked in their own order, and not by sorted keys.
    ordered: tuple[type, ...] = ()
    # What is raised for a list in the place of a tuple.
    type_error: Callable[[str], Exception] = ValueError

    def children(self, node: Any) -> dict[Hashable, object]:
        if not isinstance(node, Mapping):
            return dict(enumerate(node))
        return {
            key: node[key] for key in (node if isinstance(node, self.ordered) else sorted(node))
        }

    def with_children(self, node: Any, children: Iterable[object]) -> object:
        if isinstance(node, collections.deque):
            return collections.deque(children, node.maxlen)
        if not isinstance(node, Mapping):
            return getattr(node, "_make", type(node))(children)
        by_key = dict(zip(self.children(node), children, strict=True))
        factory = [node.default_factory] if hasattr(node, "default_factory") else []
        return type(node)(*factory, {key: by_key[key] for key in node})  # type: ignore[call-arg]

    def with_paths(self, node: object, path: Path = ()) -> list[tuple[Path, Any]]:
        if not self.is_nested(node):
            return [(path, node)]
        children = self.children(node).items()
        return [pair for key, child in children for pair in self.with_paths(child, (*path, key))]

    def flatten(self, node: object) -> list[Any]:
        return [leaf for _, leaf in self.with_paths(node)]

    def map_up_to(
        self, shallow: object, func: Callable[..., object], *others: Any, check_types: bool = False
    ) -> Any:
        """Calls `func` on what the `others` have in the place of each element of `shallow`."""
        if not self.is_nested(shallow):
            return func(*others)
        for other in others:
            self._check_level(shallow, other, check_types)
        results = [
            self.map_up_to(child, func, *(other[key] for other in others), check_types=check_types)
            for key, child in self.children(shallow).items()
        ]
        return self.with_children(shallow, results)

    def pack(self, structure: object, flat_sequence: Sequence[object]) -> Any:
        if len(flat_sequence) != (count := len(self.flatten(structure))):
            raise ValueError(
                f"flat_sequence has {len(flat_sequence)} elements. Pass {count}, as structure has."
            )
        remaining = iter(flat_sequence)
        return self.map_up_to(structure, lambda: next(remaining))

    def assert_same(self, first: object, second: Any, check_types: bool) -> None:
        self._check_level(first, second, check_types)
        for key, child in self.children(first).items() if self.is_nested(first) else ():
            self.assert_same(child, second[key], check_types)

    def _check_level(self, first: object, second: object, check_types: bool) -> None:
        def keys(node: object) -> object:
            return self.is_nested(node) and (isinstance(node, Mapping), {*self.children(node)})

        def family(node: object) -> object:
            return isinstance(node, list), isinstance(node, tuple), getattr(node, "_fields", None)

        def problem() -> str:
            return f"The structures differ: {first!r:.80} and {second!r:.80}."

        if keys(first) != keys(second):
            raise ValueError(f"{problem()} Give them the same lengths and keys.")
        if check_types and self.is_nested(first) and family(first) != family(second):
            raise self.type_error(f"{problem()} Give them the same types.")
