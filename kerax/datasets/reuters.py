"""Reuters: 11,228 newswires as word ids, on 46 topics."""

import numpy as np

from kerax.datasets import _files, _splits
from kerax.support.files import PathLike

__all__ = ["get_label_names", "get_word_index", "load_data"]

_TOPICS = """cocoa grain veg-oil earn acq wheat copper housing money-supply coffee sugar trade
reserves ship cotton carcass crude nat-gas cpi money-fx interest gnp meal-feed alum oilseed gold tin
strategic-metal livestock retail ipi iron-steel rubber heat jobs lei bop zinc orange pet-chem dlr
gas silver wpi hog lead"""


def load_data(
    path: PathLike = "reuters.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    test_split: float = 0.2,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> _splits.Splits:
    """`(x_train, y_train), (x_test, y_test)`, with words numbered as in `imdb.load_data`."""
    x, y = _files.load_arrays("reuters.npz", path, ("x", "y"))
    whole = _splits.shuffled(x, y, np.random.RandomState(seed))
    (whole,) = _splits.number_words(
        [whole], num_words, skip_top, maxlen, start_char, oov_char, index_from
    )
    return _splits.split(*whole, test_split)


def get_word_index(path: PathLike = "reuters_word_index.json") -> dict[str, int]:
    """Each word's frequency rank, from 1."""
    return _files.load_json("reuters_word_index.json", path)


def get_label_names() -> tuple[str, ...]:
    """The topics, in the order of their labels."""
    return tuple(_TOPICS.split())
