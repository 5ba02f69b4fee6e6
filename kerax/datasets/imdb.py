"""IMDb (Maas et al.): 25,000 and 25,000 film reviews as word ids, negative (0) or positive (1)."""

import numpy as np

from kerax.datasets import _files, _splits
from kerax.support.files import PathLike

__all__ = ["get_word_index", "load_data"]


def load_data(
    path: PathLike = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> _splits.Splits:
    """`(x_train, y_train), (x_test, y_test)`: arrays of lists of ids, and labels.

    An id is the word's frequency rank plus `index_from`. Ids outside `[skip_top, num_words)` become
    `oov_char`, and texts of `maxlen` or more are left out.
    """
    arrays = _files.load_arrays("imdb.npz", path, ("x_train", "y_train", "x_test", "y_test"))
    rng = np.random.RandomState(seed)
    parts = [_splits.shuffled(x, y, rng) for x, y in (arrays[:2], arrays[2:])]
    train, test = _splits.number_words(
        parts, num_words, skip_top, maxlen, start_char, oov_char, index_from
    )
    return train, test


def get_word_index(path: PathLike = "imdb_word_index.json") -> dict[str, int]:
    """Each word's frequency rank, from 1."""
    return _files.load_json("imdb_word_index.json", path)
