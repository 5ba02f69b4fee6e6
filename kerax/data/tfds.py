"""TensorFlow Datasets, read without TensorFlow."""

from __future__ import annotations

import contextlib
import itertools
import struct
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from kerax.data import elements, plan, stages
from kerax.data.dataset import Dataset
from kerax.data.plan import Plan

# Decoding a record costs more than a small model's step, so a set of this size is decoded once.
_MAX_CACHED_BYTES = 2**29


def load(
    name: str,
    *,
    split: Any = None,
    data_dir: Any = None,
    batch_size: int | None = None,
    shuffle_files: bool = False,
    download: bool = True,
    as_supervised: bool = False,
    with_info: bool = False,
    builder_kwargs: dict[str, Any] | None = None,
    download_and_prepare_kwargs: dict[str, Any] | None = None,
    try_gcs: bool = False,
) -> Any:
    """A TFDS dataset as a `Dataset` for each of `split`, or a dict of them for all its splits.

    `shuffle_files` shuffles all the examples on each pass. `batch_size=-1` returns whole arrays.
    """
    import tensorflow_datasets as tfds

    builder = tfds.builder(name, data_dir=data_dir, try_gcs=try_gcs, **(builder_kwargs or {}))
    chosen = {key: value for key, value in (builder_kwargs or {}).items() if key == "file_format"}
    _prepare(builder, download, chosen | (download_and_prepare_kwargs or {}))
    keys = builder.info.supervised_keys if as_supervised else None
    if as_supervised and keys is None:
        raise ValueError(
            f"as_supervised=True needs supervised_keys, which {name!r} lacks. Leave it out, and "
            f"pick from {list(builder.info.features)} with map."
        )

    def dataset(one_split: Any) -> Any:
        rows = Dataset(examples(_records(builder, one_split), keys))
        rows = rows.shuffle(sys.maxsize) if shuffle_files else rows
        if batch_size == -1:
            return rows.padded_batch(len(rows)).get_single_element()
        return rows if batch_size is None else rows.padded_batch(batch_size)

    wanted = {each: each for each in builder.info.splits} if split is None else split
    datasets = jax.tree.map(dataset, wanted)
    return (datasets, builder.info) if with_info else datasets


def default_split(builder: Any, is_training: bool) -> Plan:
    _prepare(builder, True, {})
    splits = list(builder.info.splits)
    usual = ("train",) if is_training else ("validation", "test")
    chosen = [split for split in usual if split in splits]
    if not chosen:
        raise ValueError(
            f"{builder.name!r} has the splits {splits}, and no {' or '.join(usual)}. Choose one "
            "with kerax.data.load(name, split=..., as_supervised=True)."
        )
    return examples(_records(builder, chosen[0]), builder.info.supervised_keys)


def examples(source: Any, supervised_keys: Any) -> Plan:
    import grain

    def pick(record: Any) -> Any:
        if supervised_keys is None:
            return record
        return jax.tree.map(lambda key: record[key], tuple(supervised_keys))

    records = grain.MapDataset.source(source).map(pick)
    rows = plan.records(lambda index: records[int(index)], len(records))
    first = elements.leaves(elements.as_element(records[0])) if rows.size else []
    size = sum(max(np.asarray(value).nbytes, 128) for value in first) * rows.size
    return stages.cached(rows, 0) if size <= _MAX_CACHED_BYTES else rows


def _prepare(builder: Any, download: bool, options: dict[str, Any]) -> None:
    if builder.is_prepared():
        return
    if not download:
        raise ValueError(
            f"{builder.name!r} is not prepared in {builder.data_dir}, and download=False. Pass "
            "download=True, or the data_dir that holds it."
        )
    try:
        # TFDS writes its default format through TensorFlow.
        builder.download_and_prepare(**{"file_format": "array_record", **options})
    except Exception as error:
        if not any(_is_missing_tensorflow(cause) for cause in _causes(error)):
            raise
        raise ImportError(
            f"TFDS itself needs TensorFlow to prepare {builder.name!r}. Run `tfds build "
            f"{builder.name}` once where TensorFlow is installed, and pass that data_dir: kerax "
            "reads the prepared files without it."
        ) from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_missing_tensorflow(error: BaseException) -> bool:
    return isinstance(error, ImportError) and (error.name or "").split(".")[0] == "tensorflow"


def _records(builder: Any, split: Any) -> Any:
    if getattr(builder.info.file_format, "value", "tfrecord") == "tfrecord":
        return _TFRecords(builder.info.splits[split].file_instructions, builder.info.features)
    return builder.as_data_source(split)


class _TFRecords:
    """Random access to TFRecord files, which TFDS reads only through TensorFlow."""

    def __init__(self, instructions: Any, features: Any) -> None:
        self._features = features
        self._places: list[tuple[str, int, int]] = []
        for part in instructions:
            stop = part.examples_in_shard if part.take == -1 else part.skip + part.take
            places = list(itertools.islice(_places_in(part.filename), stop))
            if len(places) < stop:
                raise ValueError(
                    f"{part.filename} ends after {len(places)} of its {part.examples_in_shard} "
                    "records. Delete the dataset's folder and prepare it again."
                )
            self._places += places[part.skip :]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> Any:
        path, offset, length = self._places[index]
        with _opened(path) as file:
            file.seek(offset)
            return self._features.deserialize_example_np(file.read(length))


def _opened(path: str) -> contextlib.AbstractContextManager[Any]:
    from etils import epath

    return epath.Path(path).open("rb") if "://" in str(path) else open(path, "rb")


def _places_in(path: str) -> Iterator[tuple[str, int, int]]:
    # A record is an 8-byte length, a 4-byte checksum, the data and another checksum.
    with _opened(path) as file:
        end, offset = file.seek(0, 2), file.seek(0)
        while len(header := file.read(12)) == 12:
            (length,) = struct.unpack("<Q", header[:8])
            if offset + 16 + length > end:
                return
            yield path, offset + 12, length
            offset = file.seek(offset + 16 + length)
