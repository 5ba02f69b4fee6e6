"""What a `tf.data.Dataset` was made from. TensorFlow shows it only through private attributes."""

from collections.abc import Iterator

import numpy as np

_CUTS = ("TakeDataset", "SkipDataset", "ShardDataset")


def _kind(stage: object) -> str:
    return type(stage).__name__.lstrip("_")


def _inputs(stage: object) -> list[object]:
    is_tensorflows = type(stage).__module__.startswith("tensorflow")
    return getattr(stage, "_inputs", list)() if is_tensorflows else []


def origins(dataset: object) -> Iterator[list[np.ndarray]]:
    if _kind(dataset) == "TensorSliceDataset":
        tensors = getattr(dataset, "_tensors", [])
        if tensors and all(tensor.dtype.name not in ("variant", "resource") for tensor in tensors):
            yield [np.asarray(tensor) for tensor in tensors]
    for stage in _inputs(dataset):
        yield from origins(stage)


def _is_redrawn(stage: object) -> bool:
    return _kind(stage) == "ShuffleDataset" and getattr(stage, "_reshuffle_each_iteration", False)


def reshuffles(dataset: object) -> bool:
    is_cached = _kind(dataset) == "CacheDataset"
    return not is_cached and (_is_redrawn(dataset) or any(map(reshuffles, _inputs(dataset))))


def require_disjoint(training: object, validation: object) -> None:
    ours, theirs = _cut_shuffles(training), _cut_shuffles(validation)
    kinds = {kind for key in ours.keys() & theirs.keys() for kind in ours[key] | theirs[key]}
    if kinds - {"TakeDataset"}:
        raise ValueError(
            "x and validation_data are cut from one tf.data shuffle, which draws anew for each, "
            "so validation rows would be trained on. Give that shuffle "
            "reshuffle_each_iteration=False, or use kerax.data.Dataset, which keeps them apart."
        )


def _cut_shuffles(dataset: object, cuts: frozenset[str] = frozenset()) -> dict[int, frozenset[str]]:
    """Each shuffle that is drawn anew for a cut, with the kinds of those cuts."""
    kind, found = _kind(dataset), dict[int, frozenset[str]]()
    if cuts and _is_redrawn(dataset):
        found[id(dataset)] = cuts
    # `enumerate` is a zip with a range.
    is_cut = kind in _CUTS or (
        kind == "FilterDataset" and _kind(_inputs(dataset)[0]) == "ZipDataset"
    )
    if not (cuts and kind in ("CacheDataset", "RepeatDataset")):
        for stage in _inputs(dataset):
            found |= _cut_shuffles(stage, cuts | {kind} if is_cut else cuts)
    return found
