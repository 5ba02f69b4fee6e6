"""MNIST (LeCun and Cortes): 60,000 and 10,000 handwritten digits."""

from kerax.datasets import _files
from kerax.datasets._splits import Splits
from kerax.support.files import PathLike

__all__ = ["load_data"]


def load_data(path: PathLike = "mnist.npz") -> Splits:
    """`(x_train, y_train), (x_test, y_test)`: uint8 images of 28x28 and their digits."""
    keys = "x_train", "y_train", "x_test", "y_test"
    x_train, y_train, x_test, y_test = _files.load_arrays("mnist.npz", path, keys)
    return (x_train, y_train), (x_test, y_test)
