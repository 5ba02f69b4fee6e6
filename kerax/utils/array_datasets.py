"""Datasets cut from data in memory: windows of a series, and the two parts of a split."""

import numbers
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from kerax.data import elements, plan
from kerax.data.batches import as_array, count_rows
from kerax.data.dataset import Dataset
from kerax.data.workers import AUTOTUNE
from kerax.support import errors


def dataset_of(
    load: Callable[[int], Any],
    count: int,
    batch_size: int | None,
    seed: int | None,
    format: str,
    pad: bool = False,
) -> Any:
    """Batches of `load(0)`, `load(1)` and so on. With a seed, each pass has an order of its own."""
    size = None if batch_size is None else errors.whole_number("batch_size", batch_size)
    if errors.one_of("format", format, ("tf", "grain")) == "grain":
        import grain

        indices = grain.MapDataset.range(count)
        records = (indices if seed is None else indices.shuffle(seed)).map(load).to_iter_dataset()
        join: Any = (elements.pad_and_stack, None, None) if pad else (elements.stack,)
        if size is None:
            return records
        return records.batch(size, batch_fn=lambda rows: elements.columns(rows, *join))
    dataset = Dataset.range(count)
    if seed is not None:
        # Scripts split these datasets with take and skip, which a wider shuffle would mix up.
        dataset = dataset.shuffle(8 * size if size else 1024, seed)
    dataset = dataset.map(load, AUTOTUNE)
    return dataset if size is None else dataset.padded_batch(size) if pad else dataset.batch(size)


def seed_or_draw(seed: int | None) -> int:
    return np.random.randint(10**6) if seed is None else errors.whole_number("seed", seed, 0)


def timeseries_dataset_from_array(
    data: Any,
    targets: Any,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int | None = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
    format: str = "tf",
) -> Any:
    """Sliding windows over the rows of `data`. The window that starts at row `i` has `targets[i]`.

    A window takes every `sampling_rate`-th row, and windows start `sequence_stride` rows apart.
    """
    step = errors.whole_number("sampling_rate", sampling_rate)
    stride = errors.whole_number("sequence_stride", sequence_stride)
    span = (errors.whole_number("sequence_length", sequence_length) - 1) * step + 1
    series = elements.as_value(list(data) if isinstance(data, tuple | range) else data, "data")
    first = errors.whole_number("start_index", start_index or 0, 0)
    end = len(series) if end_index is None else errors.whole_number("end_index", end_index)
    errors.in_range("end_index", end, 1, len(series))
    stop = end - span + 1
    if targets is not None:
        targets = elements.as_value(targets, "targets")
        stop = min(stop, len(targets))
    starts = np.arange(first, stop, stride)
    if not len(starts):
        raise ValueError(
            f"No window of {span} rows with a target fits in rows {first} to {end} of data. Lower "
            f"sequence_length={sequence_length} or sampling_rate={step}, or pass more rows."
        )
    seed = seed_or_draw(seed) if shuffle else None
    if shuffle:
        np.random.RandomState(seed).shuffle(starts)

    def window(index: int) -> Any:
        rows = series[starts[index] : starts[index] + span : step]
        return rows if targets is None else (rows, targets[starts[index]])

    return dataset_of(window, len(starts), batch_size, seed, format)


def split_dataset(
    dataset: Any,
    left_size: float | None = None,
    right_size: float | None = None,
    shuffle: bool = False,
    seed: int | None = None,
) -> tuple[Dataset, Dataset]:
    """Two datasets from one, or from arrays. Sizes are fractions or numbers of samples.

    A dataset is read into memory. If it is batched, the parts are batched alike.
    """
    if isinstance(dataset, list | tuple | dict) or hasattr(dataset, "__array__"):
        structure = tuple(dataset) if isinstance(dataset, list) else dataset
        arrays = elements.map_leaves(lambda x: np.asarray(as_array(x, "dataset")), structure)
        count = count_rows(elements.leaves(arrays), "dataset")

        def part(rows: list[int]) -> Dataset:
            return Dataset.from_tensor_slices(elements.map_leaves(lambda x: x[rows], arrays))

    else:
        samples, batch_size = _samples_of(dataset)
        count = len(samples)

        def part(rows: list[int]) -> Dataset:
            chosen = Dataset(plan.listed([samples[row] for row in rows]))
            return chosen.batch(batch_size) if batch_size else chosen

    left, right = _split_sizes(left_size, right_size, count)
    order = list(range(count))
    if shuffle:
        random.Random(seed_or_draw(seed)).shuffle(order)
    return part(order[:left]), part(order[-right:])


def _samples_of(dataset: Any) -> tuple[list[Any], int | None]:
    if isinstance(dataset, str) or not (
        hasattr(dataset, "__iter__") or hasattr(dataset, "__len__")
    ):
        raise TypeError(f"dataset must be a dataset, an array or a tuple of them, got {dataset!r}.")
    if hasattr(dataset, "cardinality") and dataset.cardinality() == -1:
        raise ValueError("dataset is endless. Split it before calling repeat.")
    items = list(map(elements.as_element, dataset))
    is_ours = isinstance(dataset, Dataset)
    if not items or not (dataset._plan.batched if is_ours else hasattr(dataset, "_batch_size")):
        return items, None
    return list(Dataset(plan.listed(items)).unbatch()), len(elements.leaves(items[0])[0])


def _split_sizes(left_size: Any, right_size: Any, count: int) -> tuple[int, int]:
    def samples(argument: str, size: Any) -> Any:
        if size is None or isinstance(size, numbers.Integral):
            return size
        return round(errors.in_range(argument, size, 0, 1) * count)

    left, right = samples("left_size", left_size), samples("right_size", right_size)
    if (left, right) != (None, None):
        left, right = (
            (count - right if left is None else left),
            (count - left if right is None else right),
        )
        if min(left, right) > 0 and left + right <= count:
            return left, right
    raise ValueError(
        f"left_size={left_size} and right_size={right_size} do not cut {count} samples in two. "
        "Pass one or both, as fractions or counts that leave a sample on each side."
    )
