"""The endless stream of batches that `ImageDataGenerator` makes."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from kerax.data.py_dataset import PyDataset
from kerax.preprocessing._augmentation import _Augmenter, random_state
from kerax.support import errors
from kerax.support.files import PathLike
from kerax.support.types import Nest
from kerax.utils.images import save_img

Batch = Nest[np.ndarray]
# The number of images, batch_size, shuffle and seed.
Order = tuple[int, int, bool, int | None]
# save_to_dir, save_prefix and save_format.
Saving = tuple[PathLike | None, str, str]

# One for each process, since a forked worker would inherit a lock that is held.
_lending: dict[int, contextlib.AbstractContextManager[bool]] = {}


class ImageIterator(PyDataset):
    """Batches by index, as `fit` takes them, or without end through `next`.

    It augments `image_at(row)` for each row, and `complete(images, rows)` adds the targets.
    """

    def __init__(
        self,
        generator: _Augmenter,
        image_at: Callable[[int], np.ndarray],
        complete: Callable[[np.ndarray, np.ndarray], Batch],
        order: Order,
        saving: Saving,
        **attributes: object,
    ) -> None:
        super().__init__()
        vars(self).update(attributes)
        self.image_data_generator, self._image_at, self._complete = generator, image_at, complete
        self.n, batch_size, self.shuffle, self.seed = order
        self.batch_size = errors.whole_number("batch_size", batch_size)
        self.save_to_dir, self.save_prefix, self.save_format = saving
        self._counting = threading.Lock()
        self.batch_index = self.total_batches_seen = 0
        self.index_array: np.ndarray | None = None
        self._own_rng: np.random.RandomState | None = None

    def __len__(self) -> int:
        return -(-self.n // self.batch_size)

    def __getitem__(self, index: int) -> Batch:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no batch {index}: the iterator has {len(self)}.")
        with self._counting:
            rows, rng = self._begin_batch(index % len(self), reorder=self.index_array is None)
        return self._batch(rows, rng)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        with self._counting:
            rows, rng = self._begin_batch(self.batch_index, reorder=self.batch_index == 0)
            self.batch_index = (self.batch_index + 1) % len(self)
        return self._batch(rows, rng)

    next = __next__

    def reset(self) -> None:
        """Makes `next` start at the first batch again."""
        self.batch_index = 0

    def on_epoch_end(self) -> None:
        rng = random_state(self._own_rng)
        self.index_array = rng.permutation(self.n) if self.shuffle else np.arange(self.n)

    def _begin_batch(
        self, index: int, reorder: bool
    ) -> tuple[np.ndarray, np.random.RandomState | None]:
        if self.seed is not None:
            self._own_rng = np.random.RandomState(self.seed + self.total_batches_seen)
        self.total_batches_seen += 1
        if reorder:
            self.on_epoch_end()
        assert self.index_array is not None
        first = index * self.batch_size
        return self.index_array[first : first + self.batch_size], self._own_rng

    def _batch(self, rows: np.ndarray, rng: np.random.RandomState | None) -> Batch:
        generator = self.image_data_generator
        changed = [generator.random_transform(self._image_at(row), rng) for row in rows]
        lent = None if generator.preprocessing_function is None else rng
        with _as_global_generator(lent) if lent else contextlib.nullcontext():
            images = np.array(list(map(generator.standardize, changed)), generator.dtype)
        if self.save_to_dir:
            for row, image in zip(rows, images, strict=True):
                name = f"{self.save_prefix}_{row}_{random_state(rng).randint(10**7)}"
                path = os.path.join(self.save_to_dir, f"{name}.{self.save_format}")
                save_img(path, image, generator.data_format)
        return self._complete(images, rows)


@contextlib.contextmanager
def _as_global_generator(rng: np.random.RandomState) -> Iterator[None]:
    """Lets a user's function draw from a copy of `rng`, so that paired flows stay in step."""
    with _lending.setdefault(os.getpid(), threading.RLock()):
        state = np.random.get_state()
        np.random.set_state(rng.get_state())
        try:
            yield
        finally:
            np.random.set_state(state)
