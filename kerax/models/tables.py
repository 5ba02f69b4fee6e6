"""Handing frames and dicts of raw columns to a model that holds a `FeatureSpace`."""

import collections
from collections.abc import Collection
from typing import Any

import jax

from kerax.core.host import HostColumn
from kerax.data.batches import LABEL_KEYS, is_array_like, tuple_if_parts
from kerax.layers.preprocessing import tables
from kerax.layers.preprocessing.tables import NamedColumns, TableReader
from kerax.layers.tree import all_layers
from kerax.models.record import ModelLike


class TableInputs:
    """Turns each table among a model's inputs into a dict of the columns that it can use."""

    def __init__(self, model: ModelLike) -> None:
        self._readers: dict[str, list[TableReader]] = collections.defaultdict(list)
        for layer in all_layers(model):
            if isinstance(layer, TableReader):
                for name in layer.inputs:
                    self._readers[name].append(layer)
        self._graph = model._kerax.structure.graph
        self._names = [x.name for x in self._graph.input_layers] if self._graph else []
        self._keys = self._names
        if self._graph and isinstance(self._graph.inputs, dict):
            self._keys = list(self._graph.inputs)

    def __bool__(self) -> bool:
        """False if the model reads no table, or only one that it puts together itself."""
        names = [*self._names, *self._keys] if self._graph else self._readers
        return any(name in self._readers for name in names)

    def of(self, inputs: object) -> object:
        if not self:
            return inputs
        if self._graph and tables.is_table(inputs):
            has_names = {*map(str, inputs)} >= {*self._names}
            return self._columns(inputs, self._names if has_names else self._keys)
        return self._within(inputs)

    def of_batch(self, batch: object) -> Any:
        if self and isinstance(parts := tuple_if_parts(batch), tuple):
            return self.of(parts[0]), *parts[1:]
        return self.of(batch)

    def _within(self, node: object) -> object:
        if tables.is_table(node):
            readers = {r for name in map(str, node) for r in self._readers.get(name, ())}
            if readers:
                return self._columns(node, sorted({k for r in readers for k in r.inputs}))
        if isinstance(node, dict):
            return {key: self._within(part) for key, part in node.items()}
        if isinstance(node, list | tuple) and not is_array_like(node):
            return (list if isinstance(node, list) else tuple)(map(self._within, node))
        return node

    def _columns(self, table: NamedColumns, needed: Collection[str]) -> dict[str, object]:
        # Without a graph, `call` may read any other column that is not of dates.
        kept = [
            str(name)
            for name, column in table.items()
            if name in LABEL_KEYS or not (self._graph or _holds_dates(column))
        ]
        columns = tables.columns_of(table, dict.fromkeys([*needed, *kept]))
        return {name: self._read(name, column) for name, column in columns.items()}

    def _read(self, name: str, column: object) -> object:
        if not (readers := self._readers.get(name)):
            return self._within(column)
        if isinstance(column, jax.Array | HostColumn):
            return column
        forms = [reader.read(name, column) for reader in readers]
        is_one_type = len({reader.inputs[name].dtype for reader in readers}) == 1
        return forms[0] if is_one_type else column


def _holds_dates(column: object) -> bool:
    return getattr(getattr(column, "dtype", None), "kind", None) in ("m", "M")
