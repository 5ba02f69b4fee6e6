"""Shuffling, splitting and numbering words, as several datasets do."""

import numpy as np

from kerax.support import errors

Pair = tuple[np.ndarray, np.ndarray]
Splits = tuple[Pair, Pair]


def shuffled(x: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> Pair:
    order = rng.permutation(len(x))
    return x[order], y[order]


def split(x: np.ndarray, y: np.ndarray, test_split: float) -> Splits:
    cut = int(len(x) * (1 - errors.in_range("test_split", test_split, 0, 1)))
    return (x[:cut], y[:cut]), (x[cut:], y[cut:])


def number_words(
    parts: list[Pair],
    num_words: int | None,
    skip_top: int,
    maxlen: int | None,
    start_char: int | None,
    oov_char: int | None,
    index_from: int,
) -> list[Pair]:
    """Turns the frequency ranks in the files into the lists of ids that the arguments ask for."""
    start = [] if start_char is None else [start_char]
    kept = []
    for texts, labels in parts:
        fits = np.array([not maxlen or len(start) + len(text) < maxlen for text in texts])
        if not fits.any():
            raise ValueError(f"No text is shorter than maxlen={maxlen}. Raise it, or pass None.")
        kept.append(([start + [w + index_from for w in x] for x in texts[fits]], labels[fits]))
    end = num_words or max(max(text, default=0) for texts, _ in kept for text in texts)

    def known(text: list[int]) -> list[int]:
        if oov_char is None:
            return [word for word in text if skip_top <= word < end]
        return [word if skip_top <= word < end else oov_char for word in text]

    return [(np.fromiter(map(known, texts), object), labels) for texts, labels in kept]
