"""Boston house prices (Harrison and Rubinfeld): 506 districts with 13 features.

One feature is built on the districts' racial make-up. Prefer `california_housing` for new work.
"""

import numpy as np

from kerax.datasets import _files, _splits
from kerax.support.files import PathLike

__all__ = ["load_data"]


def load_data(
    path: PathLike = "boston_housing.npz", test_split: float = 0.2, seed: int = 113
) -> _splits.Splits:
    """`(x_train, y_train), (x_test, y_test)`: features and median prices."""
    x, y = _files.load_arrays("boston_housing.npz", path, ("x", "y"))
    return _splits.split(*_splits.shuffled(x, y, np.random.RandomState(seed)), test_split)
