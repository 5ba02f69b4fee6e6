"""California house prices (Pace and Barry): 20,640 districts with 8 features."""

import numpy as np

from kerax.datasets import _files, _splits
from kerax.support import errors
from kerax.support.files import PathLike

__all__ = ["load_data"]


def load_data(
    version: str = "large",
    path: PathLike = "california_housing.npz",
    test_split: float = 0.2,
    seed: int = 113,
) -> _splits.Splits:
    """`(x_train, y_train), (x_test, y_test)`: features and median prices. "small" has 600 rows."""
    rows = 600 if errors.one_of("version", version, ("small", "large")) == "small" else None
    x, y = (a[:rows] for a in _files.load_arrays("california_housing.npz", path, ("x", "y")))
    return _splits.split(*_splits.shuffled(x, y, np.random.RandomState(seed)), test_split)
