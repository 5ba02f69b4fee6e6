"""The pickled batches that both CIFAR datasets come in."""

from pathlib import Path

import numpy as np

from kerax.datasets import _files
from kerax.datasets._splits import Pair, Splits
from kerax.utils.downloads import cache_folder


def load(archive: str, folder: str, train: list[str], test: str, label_key: str) -> Splits:
    def read(root: Path) -> Splits:
        return _read(root / folder, train, label_key), _read(root / folder, [test], label_key)

    # Keras 2 unpacked straight into the cache.
    if all((cache_folder() / folder / name).is_file() for name in (*train, test)):
        return read(cache_folder())
    return _files.load(archive, f"{folder}-target", read, extract=True)


def _read(folder: Path, names: list[str], label_key: str) -> Pair:
    batches = []
    for name in names:
        with (folder / name).open("rb") as stream:
            batches.append(_files.ArrayUnpickler(stream, encoding="bytes").load())
    planes = np.concatenate([batch[b"data"] for batch in batches]).reshape(-1, 3, 32, 32)
    labels = np.concatenate([batch[label_key.encode()] for batch in batches])
    return np.ascontiguousarray(planes.transpose(0, 2, 3, 1)), labels[:, None]
