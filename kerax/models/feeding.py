"""From the data arguments of a model's methods to feeds, with what the model knows of its input."""

import math
import sys
from typing import Any

import numpy as np

from kerax.core import tensors
from kerax.data import inputs
from kerax.data.array_source import ArraySource
from kerax.data.batches import is_array_like, unpack_x_y_sample_weight
from kerax.data.feed import Feed
from kerax.data.request import Loading
from kerax.data.source import Source
from kerax.data.stream_source import CutSource, StreamSource
from kerax.models import host_stage
from kerax.models.columns import batch_in_known_order, in_known_order
from kerax.models.record import ModelLike
from kerax.models.tables import TableInputs
from kerax.support import dtypes, errors

# Beyond this, and in a stream, it is the step that looks for NaN.
_MAX_SCANNED_BYTES = 2**30
_SCANNED_AT_ONCE = 2**17


def feed(
    model: ModelLike,
    x: Any,
    y: Any,
    sample_weight: Any,
    batch_size: int | None,
    shuffle: bool | str = False,
    argument: str = "x",
    loading: Loading | None = None,
    size_argument: str | None = "batch_size",
) -> Feed:
    learns = bool(loading and loading.is_training)
    x, y = _stack_rows(model, x, y, learns)
    shapes = (
        [each.shape[1:] for each in model._kerax.structure.graph.flat_inputs]
        if model._kerax.structure.graph
        else []
    )
    options = batch_size, shuffle, argument, loading, shapes, size_argument
    source = inputs.make_source(x, y, sample_weight, *options)
    if isinstance(source, StreamSource):
        known, tables = model._kerax.known_columns, TableInputs(model)
        source.arrange = lambda batch: batch_in_known_order(known, learns, tables.of_batch(batch))
    elif isinstance(source, CutSource):
        source.arrays = TableInputs(model).of_batch(source.arrays)
    if loading and loading.is_training and not _is_known_finite(source):
        model._kerax.compilation.has_unchecked_data = True
    is_training = bool(shuffle) or (batch_size == sys.maxsize and y is not None)
    return Feed(host_stage.staged(model, source, rounds_every_length=is_training))


def has_gaps(array: np.ndarray) -> bool:
    if not (array.dtype.kind == "f" or dtypes.is_float(array.dtype)) or not array.size:
        return False
    # In pieces, the flags stay in the cache and take no memory to speak of.
    array = np.atleast_1d(array)
    rows = max(1, _SCANNED_AT_ONCE * len(array) // array.size)
    return not all(np.isfinite(array[i : i + rows]).all() for i in range(0, len(array), rows))


def _is_known_finite(source: Source) -> bool:
    return isinstance(source, ArraySource) and all(
        isinstance(x, np.ndarray) and x.nbytes <= _MAX_SCANNED_BYTES and not has_gaps(x)
        for x in tensors.leaves(source.arrays)
    )


def single_batch(
    model: ModelLike, x: Any, y: Any, weights: Any, loading: Loading | None = None
) -> Feed:
    if not inputs.is_in_memory(x, y):
        raise TypeError(f"x must be the arrays of one batch, got a {type(x).__name__}.")
    return feed(model, x, y, weights, sys.maxsize, loading=loading)


def validation_feed(
    model: ModelLike,
    data: Any,
    own_batch_size: int | None,
    batch_size: int | None,
    loading: Loading | None = None,
) -> Feed:
    is_parts = isinstance(data, tuple) or (isinstance(data, list) and inputs.is_in_memory(data))
    x, y, weights = unpack_x_y_sample_weight(data) if is_parts else (data, None, None)
    size, name = (
        (batch_size, None) if own_batch_size is None else (own_batch_size, "validation_batch_size")
    )
    return feed(model, x, y, weights, size, False, "validation_data", loading, name)


def split(model: ModelLike, x: Any, y: Any, sample_weight: Any, fraction: float) -> tuple[Any, Any]:
    x, y = _stack_rows(model, x, y, learns=True)
    training, held_out = inputs.split_off_validation(x, y, sample_weight, fraction)
    labels = (_class_labels(model, part[1]) for part in (held_out, training))
    for unseen in filter(None, map(inputs.classes_only_in, *labels)):
        errors.warn(
            f"validation_split={fraction} holds out every row of the classes {unseen[:10]}, so "
            "training never sees them. It takes the last rows as they are: shuffle sorted data "
            "before fit."
        )
    return training, held_out


def _class_labels(model: ModelLike, y: Any) -> list[Any]:
    """The targets of the outputs that have a crossentropy."""
    loss, graph = model._kerax.compilation.loss, model._kerax.structure.graph
    if not loss or y is None or not (graph or (is_array_like(y) and loss.is_for_classes())):
        return []
    outputs = model._kerax.structure.outputs_of(graph.outputs if graph else y)
    if not outputs.pairs_with(y):
        return []
    pairs = zip(outputs.arrays(y, "y"), loss.output_tags(outputs), strict=True)
    return [x for x, facts in pairs if x is not None and facts.get("are_logits") is not None]


def warn_if_reshuffled(feed: Feed) -> None:
    if feed.source.reshuffles:
        errors.warn(
            "x is shuffled anew each time that it is read, so the predictions will not line up "
            "with labels from another reading. Predict on data without shuffling."
        )


def step_limit(feed: Feed, steps: float | None, argument: str) -> int | None:
    if steps is None and feed.source.is_endless:
        raise ValueError(f"The data repeats for ever, so {argument} must say where to stop.")
    if isinstance(steps, float) and 0 < steps < math.inf:
        steps = math.ceil(steps)  # Keras 2 scripts pass len(x) / batch_size.
    return None if steps is None else errors.whole_number(argument, steps)


def _stack_rows(model: ModelLike, x: Any, y: Any, learns: bool) -> tuple[Any, Any]:
    """A list of arrays means several inputs, unless the model has one and these are its rows."""
    graph, x = model._kerax.structure.graph, host_stage.as_columns(model, x)
    x, y = (
        in_known_order(model._kerax.known_columns, *each, learns) for each in ((x, "x"), (y, "y"))
    )
    if graph and len(graph.flat_inputs) == 1 and _are_rows(x, graph.flat_inputs[0].ndim):
        x = np.stack(x)
        if len(graph.flat_outputs) == 1 and _are_rows(y, None) and len(y) == len(x):
            y = np.stack(y)
    return x, y


def _are_rows(value: object, batch_ndim: int | None) -> bool:
    if not isinstance(value, list) or not value or not hasattr(value[0], "shape"):
        return False
    shapes = {getattr(row, "shape", None) for row in tensors.leaves(value)}
    return len(shapes) == 1 and batch_ndim in (None, len(value[0].shape) + 1)
