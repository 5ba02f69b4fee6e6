"""CIFAR-10 (Krizhevsky): 50,000 and 10,000 colour photographs in 10 classes."""

from kerax.datasets import _cifar
from kerax.datasets._splits import Splits

__all__ = ["load_data"]


def load_data() -> Splits:
    """`(x_train, y_train), (x_test, y_test)`: uint8 images of 32x32x3 and a column of labels."""
    batches = [f"data_batch_{number}" for number in range(1, 6)]
    (x_train, y_train), (x_test, y_test) = _cifar.load(
        "cifar-10-python.tar.gz", "cifar-10-batches-py", batches, "test_batch", "labels"
    )
    return (x_train, y_train.astype("uint8")), (x_test, y_test.astype("uint8"))
