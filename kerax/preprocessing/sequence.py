"""Keras 2's tools for sequences."""

from typing import TypedDict, Unpack

import numpy as np

from kerax.data.py_dataset import PyDataset
from kerax.support import errors
from kerax.support.types import TensorLike
from kerax.utils.arrays import pad_sequences

__all__ = ["TimeseriesGenerator", "pad_sequences"]


class _Workers(TypedDict, total=False):
    workers: int
    use_multiprocessing: bool
    max_queue_size: int


class TimeseriesGenerator(PyDataset):
    """Batches of the `length` rows of `data` before row `i`, with `targets[i]`.

    `end_index` is the last such `i`. With `shuffle`, rows are drawn with replacement.
    """

    def __init__(
        self,
        data: TensorLike,
        targets: TensorLike,
        length: int,
        sampling_rate: int = 1,
        stride: int = 1,
        start_index: int = 0,
        end_index: int | None = None,
        shuffle: bool = False,
        reverse: bool = False,
        batch_size: int = 128,
        **kwargs: Unpack[_Workers],
    ) -> None:
        super().__init__(**kwargs)
        self.data, self.targets = np.asarray(data), np.asarray(targets)
        self.length = errors.whole_number("length", length)
        self.sampling_rate = errors.whole_number("sampling_rate", sampling_rate)
        self.stride = errors.whole_number("stride", stride)
        self.batch_size = errors.whole_number("batch_size", batch_size)
        self.shuffle, self.reverse = shuffle, reverse
        self.start_index = errors.whole_number("start_index", start_index, 0) + self.length
        self.end_index = len(self.data) - 1 if end_index is None else end_index
        if len(self.data) != len(self.targets):
            raise ValueError(
                f"data has {len(self.data)} rows and targets has {len(self.targets)}. Give each "
                "row a target."
            )
        if not self.start_index <= self.end_index < len(self.data):
            raise ValueError(
                f"No window of length={length} with a target fits between start_index="
                f"{start_index} and end_index={self.end_index} of {len(self.data)} rows. "
                "Change them."
            )
        self._ends = range(self.start_index, self.end_index + 1, self.stride)

    def __len__(self) -> int:
        return -(-len(self._ends) // self.batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        first = range(0, len(self._ends), self.batch_size)[index]
        ends = np.array(self._ends[first : first + self.batch_size])
        if self.shuffle:
            ends = np.random.randint(self.start_index, self.end_index + 1, self.batch_size)
        offsets = np.arange(-self.length, 0, self.sampling_rate)[:: -1 if self.reverse else 1]
        return self.data[ends[:, None] + offsets], self.targets[ends]
