"""Fashion-MNIST (Zalando): 60,000 and 10,000 pictures of clothes in 10 classes."""

import gzip
from pathlib import Path

import numpy as np

from kerax.datasets import _files
from kerax.datasets._splits import Splits

__all__ = ["load_data"]


def load_data() -> Splits:
    """`(x_train, y_train), (x_test, y_test)`: uint8 images of 28x28 and their classes."""
    kinds = "images-idx3", "labels-idx1"
    names = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in kinds]
    x_train, y_train, x_test, y_test = (
        _files.load(name, name, _read_idx, "datasets/fashion-mnist") for name in names
    )
    return (x_train, y_train), (x_test, y_test)


def _read_idx(file: Path) -> np.ndarray:
    content = bytearray(gzip.decompress(file.read_bytes()))
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, "uint8", offset=4 + shape.nbytes).reshape(shape.tolist())
