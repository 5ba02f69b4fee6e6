"""CIFAR-100 (Krizhevsky): 50,000 and 10,000 photographs in 100 fine and 20 coarse classes."""

from kerax.datasets import _cifar
from kerax.datasets._splits import Splits
from kerax.support import errors

__all__ = ["load_data"]


def load_data(label_mode: str = "fine") -> Splits:
    """`(x_train, y_train), (x_test, y_test)`: uint8 images of 32x32x3 and a column of labels."""
    key = f"{errors.one_of('label_mode', label_mode, ('fine', 'coarse'))}_labels"
    return _cifar.load("cifar-100-python.tar.gz", "cifar-100-python", ["train"], "test", key)
