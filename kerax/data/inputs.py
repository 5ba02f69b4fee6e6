"""From the data arguments of `fit`, `evaluate` and `predict` to a `Source`."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

import jax
import numpy as np

from kerax.core import seeds
from kerax.data import adapters, dataset, grain_pipelines, hugging_face, tf_pipelines, tfds
from kerax.data.array_source import ArraySource
from kerax.data.batches import (
    DEFAULT_BATCH_SIZE,
    Array,
    Batch,
    as_arrays,
    count_rows,
    is_array_like,
    pack_x_y_sample_weight,
)
from kerax.data.request import Loading, Request
from kerax.data.source import Source
from kerax.data.stream_source import Shapes
from kerax.support import errors
from kerax.support.types import Nest, TensorLike


class Indexed(Protocol):
    """A table of samples, or a `PyDataset` of batches."""

    def __getitem__(self, index: int, /) -> object: ...


class Builder(Protocol):
    """A TFDS builder."""

    def is_prepared(self) -> bool: ...


# What `fit` takes as `x`.
Data: TypeAlias = Nest[TensorLike] | Iterable[object] | Indexed | Builder
Adapter: TypeAlias = Callable[[Any, Request], Source]

# By package and class name, so that none of these libraries is imported. The first match counts.
_ADAPTERS: dict[tuple[str, str], Adapter] = {
    ("kerax", "Dataset"): dataset.of_dataset,
    ("tensorflow_datasets", "DatasetBuilder"): tfds.of_builder,
    ("tensorflow_datasets", "BaseDataSource"): tfds.of_data_source,
    ("grain", "MapDataset"): grain_pipelines.by_index,
    ("grain", "IterDataset"): grain_pipelines.in_sequence,
    ("grain", "DataLoader"): grain_pipelines.in_sequence,
    ("datasets", "Dataset"): hugging_face.of_table,
    ("datasets", "IterableDataset"): hugging_face.of_iterable,
    ("tensorflow", "DatasetV2"): tf_pipelines.of_pipeline,
    ("torch", "IterableDataset"): adapters.of_iterable,
    ("torch", "Dataset"): adapters.of_table,
}


def is_in_memory(x: object, y: object = None) -> bool:
    """Whether `x` is arrays with a row a sample, and not an iterable of batches."""
    if is_array_like(x):
        return True
    is_list_of_batches = isinstance(x, list) and all(isinstance(b, tuple | dict) for b in x)
    if not isinstance(x, list | tuple | dict) or (is_list_of_batches and y is None):
        return False
    return all(map(is_array_like, jax.tree.leaves(x, is_leaf=is_array_like)))


def make_source(
    x: Data,
    y: object = None,
    sample_weight: object = None,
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
    if is_in_memory(x, y):
        arrays = _in_memory_batch(x, y, sample_weight, argument)
        source = ArraySource(arrays, batch_size or DEFAULT_BATCH_SIZE, shuffle, argument)
        source.seed = seeds.draw_seed() if shuffle else 0
        source.origins = lambda: [arrays]
        return source
    adapter = _adapter_for(x, argument)
    for name, value in {"y": y, "sample_weight": sample_weight}.items():
        if value is not None:
            raise ValueError(
                f"{name} cannot be passed when {argument} is a {type(x).__name__} of batches. "
                "Have each batch be (x, y) or (x, y, sample_weight)."
            )
    loading = loading or Loading()
    request = Request(argument, bool(shuffle), loading, batch_size, size_argument, tuple(shapes))
    return adapter(x, request)


def _adapter_for(x: object, argument: str) -> Adapter:
    """Decides what kind of stream `x` is. Its adapter makes the source, which answers for it."""
    if isinstance(x, Mapping):
        raise TypeError(
            f"{argument} is a {type(x).__name__} of {list(x)} whose values are not all "
            f"arrays. If these are splits, pass one of them, as in {argument}['train']."
        )
    kinds = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(x).__mro__}
    for kind, adapter in _ADAPTERS.items():
        if kind in kinds:
            return adapter
    if hasattr(x, "on_epoch_end") and hasattr(x, "__getitem__"):
        return adapters.of_batches
    if not isinstance(x, Iterable) or isinstance(x, str | bytes):
        raise TypeError(f"{argument} must be arrays, a dataset or a generator, got {x!r:.200}.")
    return adapters.of_iterable


def _in_memory_batch(x: object, y: object, sample_weight: object, argument: str) -> Batch:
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
    x: object, y: object, sample_weight: object, fraction: float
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


def classes_only_in(validation_labels: Array, training_labels: Array) -> list[int]:
    """The classes that validation has and training lacks, for integer or one-hot labels."""

    def classes(labels: Array) -> np.ndarray:
        labels = np.asarray(labels)
        is_one_hot = labels.ndim > 1 and labels.shape[-1] > 1 and np.all(labels.sum(-1) == 1)
        return np.unique(labels.argmax(-1) if is_one_hot else labels)

    if training_labels.dtype.kind in "OSUT":
        return []
    held_out, seen = classes(validation_labels), classes(training_labels)
    are_whole = all(np.array_equal(x, np.round(np.nan_to_num(x * 1.0))) for x in (held_out, seen))
    return [int(label) for label in np.setdiff1d(held_out, seen) if are_whole and label >= 0]
