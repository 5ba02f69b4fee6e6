"""Matching targets, losses, weights and metrics to a model's outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kerax.core import tensors
from kerax.support import errors


class Outputs:
    """A model's outputs in a row, each with a name."""

    def __init__(
        self, y_pred: object, layer_names: Sequence[str] | None, listed: Sequence[str] = ()
    ) -> None:
        by_path = dict(tensors.named_leaves(y_pred))
        self.values = list(by_path.values())
        self._layer_names = list(layer_names or ())
        if len(self._layer_names) != len(by_path):
            self._layer_names = [f"output_{i + 1}" for i in range(len(by_path))]
        self.names = _distinct(list(by_path) if isinstance(y_pred, dict) else self._layer_names)
        # A list pairs with a dict of outputs by sorted key, which is the order of `names`.
        self._listed = listed if sorted(listed) == sorted(self.names) else self.names

    def __len__(self) -> int:
        return len(self.values)

    def each(self, given: object, argument: str) -> list[Any]:
        """One entry an output, from a dict by name, a list in order, or one value for all."""
        if isinstance(given, dict):
            if given.keys() <= set(self._layer_names) and not given.keys() <= set(self.names):
                return [given.get(name) for name in self._layer_names]
            for name in given:
                errors.one_of(f"output name in {argument}:", name, self.names)
            return [given.get(name) for name in self.names]
        if not isinstance(given, list | tuple):
            return [given] * len(self)
        if len(given) != len(self):
            raise ValueError(
                f"{argument} has {len(given)} entries, but the model has {len(self)} output(s): "
                f"{', '.join(self.names)}. Give one entry an output, or a dict by name."
            )
        by_name = dict(zip(self._listed, given, strict=True))
        return [by_name[name] for name in self.names]

    def arrays(self, given: object, argument: str) -> list[Any]:
        """Like `each` for targets or weights, which may be nested and may hold unused entries."""
        by_path = dict(tensors.named_leaves(given))
        if len(self) == 1 and len(by_path) == 1:
            return list(by_path.values())
        if isinstance(given, dict):
            known = {k: v for k, v in by_path.items() if k in (*self.names, *self._layer_names)}
            return self.each(known or by_path, argument)
        is_nested = isinstance(given, list | tuple) and len(given) != len(by_path) == len(self)
        return self.each(list(by_path.values()) if is_nested else given, argument)

    def pairs_with(self, y: object) -> bool:
        """Whether `y` has one array for each output."""
        by_path = dict(tensors.named_leaves(y))
        return len(by_path) == len(self) or set(self.names) <= by_path.keys()


def _distinct(names: list[str]) -> list[str]:
    repeats = [names[:index].count(name) for index, name in enumerate(names)]
    return [f"{name}_{n}" if n else name for name, n in zip(names, repeats, strict=True)]
