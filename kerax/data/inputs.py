"""From the data arguments of `fit`, `evaluate` and `predict` to a `Source`."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from kerax.core import seeds
from kerax.data import adapters, tf_pipelines
from kerax.data.adapters import Loading, Stream
from kerax.data.array_source import ArraySource
from kerax.data.batches import as_arrays, count_rows, is_array_like, pack_x_y_sample_weight
from kerax.data.dataset import Dataset
from kerax.data.plan import streamed
from kerax.data.source import Source
from kerax.data.stream_source import CutSource, Shapes, StreamSource, as_batch, is_sample
from kerax.support import errors

DEFAULT_BATCH_SIZE = 32
_MAX_BATCHES_AHEAD = 256


def is_in_memory(x: Any, y: Any = None) -> bool:
    """Whether `x` is arrays with a row a sample, and not an iterable of batches."""
    if is_array_like(x):
        return True
    is_list_of_batches = isinstance(x, list) and all(isinstance(b, tuple | dict) for b in x)
    if not isinstance(x, list | tuple | dict) or (is_list_of_batches and y is None):
        return False
    return all(map(is_array_like, jax.tree.leaves(x, is_leaf=is_array_like)))


def make_source(
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    batch_size: int | None = None,
    shuffle: bool | str = False,
    argument: str = "x",
    loading: Loading | None = None,
    shapes: Shapes = (),
    size_argument: str | None = "batch_size",
) -> Source:
    """`argument` is what errors call the data, and `shapes` are those of one sample's inputs.

    Without a `size_argument` to name, `batch_size` is only for data that is not yet batched.
    """
    errors.one_of("shuffle", shuffle, (True, False, "batch"))
    if batch_size is not None:
        batch_size = errors.whole_number(size_argument or "batch_size", batch_size)
    source: Source
    if is_in_memory(x, y):
        arrays = _in_memory_batch(x, y, sample_weight, argument)
        source = ArraySource(arrays, batch_size or DEFAULT_BATCH_SIZE, shuffle, argument)
        source.seed = seeds.draw_seed() if shuffle else 0
        source.origins = lambda: [arrays]
        return source
    loading = loading or Loading()
    stream = adapters.stream_of(x, bool(shuffle), loading, argument)
    for name, value in {"y": y, "sample_weight": sample_weight}.items():
        if value is not None:
            raise ValueError(
                f"{name} cannot be passed when {argument} is a {type(x).__name__} of batches. "
                "Have each batch be (x, y) or (x, y, sample_weight)."
            )
    seed = seeds.draw_seed() if shuffle else 0
    is_unbatched = stream.is_table
    if batch_size and not is_unbatched and not stream.plan.batched:
        stream, is_unbatched = _look_at_first(stream, x, shapes, argument)
    plan, promised = stream.plan, None
    if is_unbatched:
        plan = adapters.in_batches(stream, batch_size or DEFAULT_BATCH_SIZE, bool(shuffle))
    elif batch_size and size_argument:
        promised = size_argument, batch_size
    if plan.cut_from and plan.size and (not promised or plan.cut_from[1] == batch_size):
        source = CutSource(plan, argument)
    else:
        source = StreamSource(plan, argument, shapes, promised)
        source.can_restart = not isinstance(x, Iterator) or hasattr(x, "on_epoch_end")
        if stream.reads_ahead if loading.workers is None else loading.workers:
            source.read_ahead = int(loading.max_queue_size or _MAX_BATCHES_AHEAD)
    has_own_order = isinstance(x, Dataset) and not (is_unbatched and shuffle)
    source.seed = next(x._seeds) if has_own_order else seed
    source.length = None if stream.plan.size == math.inf else stream.plan.size
    source.origins = functools.partial(_origins, x)
    if isinstance(x, Dataset):
        source.orders = x._lineage.orders
        source.selection = x._lineage.selection
    return source


def _origins(x: object) -> Iterable[object]:
    if isinstance(x, Dataset):
        return x._lineage.origins
    if isinstance(x, list):
        batches = (as_batch(item, "x") for item in x)
        return (batch for batch in batches if not is_sample(batch, ()))
    return tf_pipelines.origins(x)


def _look_at_first(stream: Stream, x: Any, shapes: Shapes, argument: str) -> tuple[Stream, bool]:
    """Finds out whether a stream gives samples. What it takes from an iterator it puts back."""
    plan = stream.plan
    with contextlib.closing(plan.run(0, 0)) as items:
        first = [as_batch(item, argument) for item in itertools.islice(items, 1)]
    if isinstance(x, Iterator):
        rest = itertools.chain(first, plan.run(0, 0))
        stream = stream._replace(plan=streamed(lambda _: rest))
    is_presumed = plan.batched is False and not shapes
    return stream, any(is_presumed or is_sample(item, shapes) for item in first)


def _in_memory_batch(x: Any, y: Any, sample_weight: Any, argument: str) -> Any:
    parts = {argument: x, "y": y, "sample_weight": sample_weight}
    arrays = {name: as_arrays(part, name) for name, part in parts.items() if part is not None}
    rows = {name: count_rows(part, name) for name, part in arrays.items()}
    if len(set(rows.values())) > 1:
        counts = ", ".join(f"{name} has {count}" for name, count in rows.items())
        raise ValueError(
            f"The arrays differ in their number of rows: {counts}. Give each of them the same "
            "length, with one row for each sample."
        )
    return pack_x_y_sample_weight(*(arrays.get(name) for name in parts))


def split_off_validation(
    x: Any, y: Any, sample_weight: Any, fraction: float
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """`(x, y, sample_weight)` for training and for validation, which takes the last rows."""
    errors.in_range("validation_split", fraction, 0, 1)
    if not is_in_memory(x, y):
        raise ValueError(
            f"validation_split={fraction} needs arrays, but x is a {type(x).__name__}. "
            "Pass validation_data."
        )
    rows = count_rows(_in_memory_batch(x, y, sample_weight, "x"))
    cut = math.floor(rows * (1.0 - fraction))
    if cut in (0, rows):
        raise ValueError(
            f"validation_split={fraction} of {rows} rows leaves none for "
            f"{'validation' if cut else 'training'}. Change it, or pass more rows."
        )
    parts = tuple(as_arrays(part, "x") for part in (x, y, sample_weight))
    return jax.tree.map(lambda a: a[:cut], parts), jax.tree.map(lambda a: a[cut:], parts)


def classes_only_in(validation_labels: Any, training_labels: Any) -> list[int]:
    """The classes that validation has and training lacks, for integer or one-hot labels."""

    def classes(labels: Any) -> np.ndarray:
        labels = np.asarray(labels)
        is_one_hot = labels.ndim > 1 and labels.shape[-1] > 1 and np.all(labels.sum(-1) == 1)
        return np.unique(labels.argmax(-1) if is_one_hot else labels)

    if training_labels.dtype.kind in "OSUT":
        return []
    held_out, seen = classes(validation_labels), classes(training_labels)
    are_whole = all(np.array_equal(x, np.round(np.nan_to_num(x * 1.0))) for x in (held_out, seen))
    return [int(label) for label in np.setdiff1d(held_out, seen) if are_whole and label >= 0]
