"""From the data arguments of `fit`, `evaluate` and `predict` to a `Source`."""

import math
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from kerax.core import errors, seeds
from kerax.data.array_source import ArraySource
from kerax.data.batches import as_arrays, count_rows, is_array_like, pack_x_y_sample_weight
from kerax.data.iterable_source import IterableSource
from kerax.data.source import Source

_DEFAULT_BATCH_SIZE = 32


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
) -> Source:
    """`argument` is what error messages call the data."""
    errors.one_of("shuffle", shuffle, (True, False, "batch"))
    if batch_size is not None:
        batch_size = errors.whole_number("batch_size", batch_size)
    source: Source
    if is_in_memory(x, y):
        arrays = _in_memory_batch(x, y, sample_weight, argument)
        source = ArraySource(arrays, batch_size or _DEFAULT_BATCH_SIZE, shuffle, argument)
    elif isinstance(x, Iterable) and not isinstance(x, str | bytes):
        for name, value in {"y": y, "sample_weight": sample_weight}.items():
            if value is not None:
                raise ValueError(
                    f"{name} cannot be passed when {argument} is a {type(x).__name__} of batches. "
                    "Have each batch be (x, y) or (x, y, sample_weight)."
                )
        source = IterableSource(x, argument)
    else:
        raise TypeError(f"{argument} must be arrays or an iterable of batches, got {x!r}.")
    if shuffle:
        source.seed = seeds.draw_seed()
    return source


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

    unseen = np.setdiff1d(classes(validation_labels), classes(training_labels))
    return [int(label) for label in unseen if label == int(label)]
