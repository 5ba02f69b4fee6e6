"""Running a model's text, lookup and hashing layers on the host, ahead of its compiled step.

A trace of the model, with a `HostColumn` in place of each text array, shows which functions of
which arrays it asks for. Batches then carry the results of those in place of the text.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import host, tensors
from kerax.core.host import HostColumn, Recipe, Rows
from kerax.core.scope import nested_scope
from kerax.data.array_source import ArraySource
from kerax.data.batches import as_array, is_array_like, narrowed
from kerax.data.source import Source
from kerax.data.stream_source import DerivedSource
from kerax.layers.preprocessing.base import is_wide
from kerax.layers.preprocessing.columns import as_column
from kerax.layers.preprocessing.tables import is_frame
from kerax.layers.record import traits_of
from kerax.layers.tree import all_layers
from kerax.models import padding, stateless
from kerax.models.batch_parts import parts_of
from kerax.models.record import ModelLike
from kerax.models.tables import TableInputs
from kerax.support.types import Tensor

# Each length compiles the model again, so after these many, lengths go up to a power of two.
_EXACT_LENGTHS = 4
_SHORTEST_ROUNDED_LENGTH = 8


def _has_stage(model: ModelLike) -> bool:
    return any(traits_of(layer).reads_host_data for layer in all_layers(model))


@dataclasses.dataclass(frozen=True)
class _Plan:
    structure: jax.tree_util.PyTreeDef
    # The shape of a row for each array of a batch that is text, and None for the others.
    text_shapes: tuple[Any, ...]
    recipes: tuple[Recipe, ...] = ()

    def numbers_among(self, columns: list[Any]) -> list[Any]:
        """The arrays that go to the device."""
        read = {recipe.column for recipe in self.recipes}
        return [
            None if shape is not None else _for_device(column) if index in read else column
            for index, (column, shape) in enumerate(zip(columns, self.text_shapes, strict=True))
        ]

    def batch_of(self, numbers: list[Any], rows: int, result_of: host.ResultOf) -> object:
        """The batch as the model sees it."""
        columns = []
        for index, (array, shape) in enumerate(zip(numbers, self.text_shapes, strict=True)):
            column = functools.partial(HostColumn, index, result_of=result_of)
            is_text = shape is not None
            columns.append(column((rows, *shape)) if is_text else host.with_origin(array, column))
        return jax.tree.unflatten(self.structure, columns)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class _Prepared:
    numbers: list[Any]
    results: list[Any]
    plan: _Plan = dataclasses.field(metadata={"static": True})


def as_model_sees(batch: object) -> Any:
    """Inside a step, a prepared batch in its first form, with stand-ins that know their results."""
    if not isinstance(batch, _Prepared):
        return batch
    results = dict(zip(batch.plan.recipes, batch.results, strict=True))

    def result_of(recipe: Recipe, shape: object, dtype: str) -> Tensor:
        if recipe not in results:
            raise RuntimeError(
                "A preprocessing layer was called in the step, but not when the model was traced "
                "for its host stage. Create such layers in __init__, and call them every time."
            )
        return results[recipe]

    rows = len(jax.tree.leaves((batch.results, batch.numbers))[0])
    return batch.plan.batch_of(batch.numbers, rows, result_of)


def numbers_of(batch: object) -> object:
    """A prepared batch in its first form, with None for its text."""
    if not isinstance(batch, _Prepared):
        return batch
    return jax.tree.unflatten(batch.plan.structure, batch.numbers)


def _plan_for(model: ModelLike, batch: object) -> _Plan:
    columns, structure = jax.tree.flatten(batch)
    plan = _Plan(structure, tuple(x.shape[1:] if host.is_text(x) else None for x in columns))
    key = structure, tuple((x.ndim, host.is_text(x)) for x in columns)
    if key not in model._kerax.host_recipes:
        model._kerax.host_recipes[key] = _find_recipes(model, plan, columns)
    return dataclasses.replace(plan, recipes=model._kerax.host_recipes[key])


def _find_recipes(model: ModelLike, plan: _Plan, columns: list[Any]) -> tuple[Recipe, ...]:
    recipes: dict[Recipe, Any] = {}

    def result_of(recipe: Recipe, shape: object, dtype: str) -> Tensor:
        if recipe not in recipes:
            recipes[recipe] = narrowed(np.asarray(recipe.compute(columns)))
        return jnp.asarray(recipes[recipe])

    def rehearse(step: Callable[[object], object], numbers: list[Any]) -> None:
        with nested_scope():
            step(plan.batch_of(numbers, len(columns[0]), result_of))

    def forward(batch: object) -> None:
        model(parts_of(model, batch)[0], training=False)

    def own(name: str) -> Callable[[object], object]:
        return functools.partial(stateless.call, model, name)

    numbers = [x if x is None else narrowed(_for_device(x)) for x in plan.numbers_among(columns)]
    own_steps = [own(name) for name in stateless.STEPS if _is_own(getattr(model, name))]
    failures = []
    for step in (forward, *own_steps):
        # A model with its own steps need not be callable on their batches.
        try:
            jax.eval_shape(functools.partial(rehearse, step), numbers)
        except Exception as failure:
            failures.append(failure)
    if len(failures) > len(own_steps):
        raise failures[-1]
    return tuple(recipes)


def _is_own(step: Callable[[object], object]) -> bool:
    return not step.__module__.startswith("kerax.")


def _for_device(column: Any) -> Any:
    """Several processes cannot share wide ids, and need not once the host has read them."""
    is_shared = jax.process_count() > 1 and isinstance(column, np.ndarray) and is_wide(column)
    return column.astype("float32") if is_shared else column


def _prepare(plan: _Plan, batch: object) -> Any:
    columns = jax.tree.leaves(batch)
    results = [recipe.compute(columns) for recipe in plan.recipes]
    is_plain = not results and all(shape is None for shape in plan.text_shapes)
    return batch if is_plain else _Prepared(plan.numbers_among(columns), results, plan)


def staged(model: ModelLike, source: Source, *, rounds_every_length: bool) -> Source:
    """The source with the model's host layers applied: to all rows at once, if it has them."""
    if not _has_stage(model):
        return source
    if not isinstance(source, ArraySource):
        return _StagedSource(model, source, rounds_every_length)
    first = jax.tree.map(lambda array: array[: source.batch_size], source.arrays)
    prepared = _prepare(_plan_for(model, first), source.arrays)
    if not any(isinstance(leaf, Rows) for leaf in jax.tree.leaves(prepared)):
        source.arrays = prepared
        return source
    source.arrays = np.arange(source.rows)
    return _StagedSource(model, source, rounds_every_length, prepared)


class _StagedSource(DerivedSource):
    """Prepares each batch of a stream, or takes the rows that `source` names from `prepared`."""

    def __init__(
        self, model: ModelLike, source: Source, rounds: bool, prepared: object = None
    ) -> None:
        super().__init__(source)
        self._model, self._source, self._prepared = model, source, prepared
        self._exact_lengths: set[int] = set()
        self._most_exact = 0 if rounds else _EXACT_LENGTHS

    def batches(self, pass_index: int, start: int) -> Generator[Any]:
        self._source.seed = self.seed
        batches: Any = self._source.batches(pass_index, start)
        with contextlib.closing(batches):
            for batch in batches:
                prepared, rows = self._prepared, batch
                if prepared is None:
                    prepared = _prepare(_plan_for(self._model, batch), batch)
                    rows = np.arange(len(jax.tree.leaves(batch)[0]))
                yield self._batch(prepared, rows)

    def _batch(self, prepared: object, rows: np.ndarray) -> Any:
        """Lengths are rounded up only for a model that gives the same results for that."""

        def exact() -> Any:
            return jax.tree.map(functools.partial(_take_exactly, rows=rows), prepared)

        known = self._model._kerax
        if known.ignores_padding is False:
            return exact()
        rounded = jax.tree.map(functools.partial(self._take, rows=rows), prepared)
        if known.ignores_padding is None and _shapes(rounded) != _shapes(batch := exact()):
            known.ignores_padding = padding.is_ignored(self._model, self._forward, batch, rounded)
            return rounded if known.ignores_padding else batch
        return rounded

    def _forward(self, batch: object) -> object:
        return self._model(parts_of(self._model, as_model_sees(batch))[0], training=False)

    def _take(self, column: Any, rows: np.ndarray) -> Any:
        if not isinstance(column, Rows):
            return column[rows]
        length = max(column.longest(rows), 1)
        if len(self._exact_lengths) < self._most_exact:
            self._exact_lengths.add(length)
        if length not in self._exact_lengths:
            length = max(_SHORTEST_ROUNDED_LENGTH, 1 << (length - 1).bit_length())
            if self._prepared is not None and self.steps != 1:
                length = min(length, column.longest())
        return column.take(rows, length)


def _take_exactly(column: Any, rows: np.ndarray) -> Any:
    is_uneven = isinstance(column, Rows)
    return column.take(rows, max(column.longest(rows), 1)) if is_uneven else column[rows]


def _shapes(batch: object) -> list[tuple[int, ...]]:
    return [array.shape for array in jax.tree.leaves(batch)]


def for_direct_call(model: ModelLike, inputs: object) -> object:
    """The inputs of `model(x)`, with lists of text as arrays and wide ids kept for the host."""
    is_ready = all(isinstance(x, jax.Array | HostColumn) for x in tensors.leaves(inputs))
    if is_ready or not _has_stage(model):
        return inputs

    def convert(leaf: Any) -> object:
        if isinstance(leaf, jax.Array) or not (
            is_array_like(leaf) or isinstance(leaf, str | bytes)
        ):
            return leaf
        column = as_array(leaf, "inputs")
        if is_wide(column):
            return host.with_origin(tensors.as_tensor(_for_device(column)), column.reshape)
        return column

    return jax.tree.map(convert, as_columns(model, inputs), is_leaf=is_array_like)


def as_columns(model: ModelLike, inputs: Any) -> Any:
    """A frame as a dict if the model has several inputs, and lists of text as arrays of objects."""
    if not _has_stage(model):
        return inputs
    inputs, graph = TableInputs(model).of(inputs), model._kerax.structure.graph
    if is_frame(inputs) and graph and graph.flat_inputs[1:]:
        return dict(inputs)

    def convert(leaf: Any) -> object:
        return as_column(leaf) if isinstance(leaf, list | tuple) else leaf

    return jax.tree.map(convert, inputs, is_leaf=is_array_like)
