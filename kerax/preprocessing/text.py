"""Keras 2's tools for turning texts into word ids."""

import collections
import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kerax.support import errors
from kerax.support.types import Config, TensorLike

__all__ = ["Tokenizer", "hashing_trick", "one_hot", "text_to_word_sequence", "tokenizer_from_json"]

Analyzer = Callable[[str], Iterable[str]]
Texts = Iterable[str | bytes | list[str]]

_PUNCTUATION = '!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~\t\n'
_SETTINGS = "num_words", "filters", "lower", "split", "char_level", "oov_token", "document_count"
_TABLES = "word_counts", "word_docs", "index_docs", "index_word", "word_index"


def text_to_word_sequence(
    input_text: str, filters: str = _PUNCTUATION, lower: bool = True, split: str = " "
) -> list[str]:
    """The words of a text, which is cut at `split` and at each character in `filters`."""
    text = input_text.lower() if lower else input_text
    pieces = text.translate(dict.fromkeys(map(ord, filters), split)).split(split)
    return list(filter(None, pieces))


def hashing_trick(
    text: str,
    n: int,
    hash_function: Callable[[str], int] | str | None = None,
    filters: str = _PUNCTUATION,
    lower: bool = True,
    split: str = " ",
    analyzer: Analyzer | None = None,
) -> list[int]:
    """Hashes each word to an id from 1 to `n - 1`.

    The default `hash_function` is "md5", which unlike Python's `hash` is the same in each process.
    """
    buckets = errors.whole_number("n", n, 2) - 1
    if not callable(hash_function):
        errors.one_of("hash_function", hash_function, (None, "md5"))
        hash_function = _md5
    words = analyzer(text) if analyzer else text_to_word_sequence(text, filters, lower, split)
    return [1 + hash_function(word) % buckets for word in words]


def _md5(word: str) -> int:
    return int.from_bytes(hashlib.md5(word.encode(), usedforsecurity=False).digest())


def one_hot(
    input_text: str,
    n: int,
    filters: str = _PUNCTUATION,
    lower: bool = True,
    split: str = " ",
    analyzer: Analyzer | None = None,
) -> list[int]:
    """`hashing_trick` with its default hash, so a saved model gets the same ids again."""
    return hashing_trick(input_text, n, None, filters, lower, split, analyzer)


class Tokenizer:
    """Numbers words by frequency, from 1. Only ids below `num_words` are given out.

    Other words become `oov_token`, or are dropped if there is none.
    """

    def __init__(
        self,
        num_words: int | None = None,
        filters: str = _PUNCTUATION,
        lower: bool = True,
        split: str = " ",
        char_level: bool = False,
        oov_token: str | None = None,
        analyzer: Analyzer | None = None,
        document_count: int = 0,
    ) -> None:
        self.num_words, self.filters, self.lower, self.split = num_words, filters, lower, split
        self.char_level, self.oov_token, self.analyzer = char_level, oov_token, analyzer
        self.document_count = document_count
        self.word_counts: dict[str, int] = collections.OrderedDict()
        self.word_docs: dict[str, int] = collections.defaultdict(int)
        self.index_docs: dict[int, int] = collections.defaultdict(int)
        self.word_index: dict[str, int] = {}
        self.index_word: dict[int, str] = {}

    def _words_of(self, texts: Texts) -> Iterator[list[str]]:
        for row, text in enumerate(texts):
            text = text.decode() if isinstance(text, bytes) else text
            if isinstance(text, list):
                yield [word.lower() for word in text] if self.lower else text
            elif not isinstance(text, str):
                raise TypeError(
                    f"texts holds {text!r} in row {row}, not a string or a list of words. Drop or "
                    "fill such rows first."
                )
            elif self.char_level:
                yield list(text.lower() if self.lower else text)
            elif self.analyzer:
                yield list(self.analyzer(text))
            else:
                yield text_to_word_sequence(text, self.filters, self.lower, self.split)

    def fit_on_texts(self, texts: Texts) -> None:
        """Adds the texts' words to the counts, and numbers all words afresh."""
        uses, documents, rows = collections.Counter[str](), collections.Counter[str](), 0
        for words in self._words_of(texts):
            uses.update(words)
            documents.update(set(words))
            rows += 1
        self.document_count += rows
        for word, count in uses.items():
            self.word_counts[word] = self.word_counts.get(word, 0) + count
            self.word_docs[word] += documents[word]
        ranked = sorted(self.word_counts, key=lambda word: -self.word_counts[word])
        reserved = [] if self.oov_token is None else [self.oov_token]
        self.word_index = {word: index for index, word in enumerate(reserved + ranked, 1)}
        self.index_word = {index: word for word, index in self.word_index.items()}
        self.index_docs.update({self.word_index[w]: count for w, count in self.word_docs.items()})

    def fit_on_sequences(self, sequences: Iterable[Iterable[int]]) -> None:
        """Counts the documents that each id occurs in, which the "tfidf" mode needs."""
        for sequence in sequences:
            self.document_count += 1
            for index in set(map(int, sequence)):
                self.index_docs[index] += 1

    def _within_vocabulary(self, ids: Iterable[int | None]) -> list[int]:
        end = self.num_words or math.inf
        unknown = None if self.oov_token is None else self.word_index.get(self.oov_token)
        replaced = (index if index is not None and index < end else unknown for index in ids)
        return [index for index in replaced if index is not None]

    def texts_to_sequences_generator(self, texts: Texts) -> Iterator[list[int]]:
        """Yields the ids of each text."""
        for words in self._words_of(texts):
            yield self._within_vocabulary(map(self.word_index.get, words))

    def texts_to_sequences(self, texts: Texts) -> list[list[int]]:
        """A list of ids for each text."""
        return list(self.texts_to_sequences_generator(texts))

    def sequences_to_texts_generator(self, sequences: Iterable[TensorLike]) -> Iterator[str]:
        """Yields the words of each list of ids, joined by spaces."""
        for sequence in sequences:
            ids = (i if i in self.index_word else None for i in np.asarray(sequence).tolist())
            yield " ".join(self.index_word[index] for index in self._within_vocabulary(ids))

    def sequences_to_texts(self, sequences: Iterable[TensorLike]) -> list[str]:
        """A text for each list of ids."""
        return list(self.sequences_to_texts_generator(sequences))

    def texts_to_matrix(self, texts: Texts, mode: str = "binary") -> np.ndarray:
        """A row for each text and a column for each id: "binary", "count", "freq" or "tfidf"."""
        return self.sequences_to_matrix(self.texts_to_sequences(texts), mode)

    def sequences_to_matrix(
        self, sequences: Sequence[TensorLike] | np.ndarray, mode: str = "binary"
    ) -> np.ndarray:
        """Like `texts_to_matrix`, for lists of ids."""
        errors.one_of("mode", mode, ("binary", "count", "freq", "tfidf"))
        if not (self.num_words or self.word_index) or (mode == "tfidf" and not self.document_count):
            raise ValueError(f"mode={mode!r} needs a vocabulary. Call fit_on_texts first.")
        matrix = np.zeros((len(sequences), self.num_words or len(self.word_index) + 1))
        for row, sequence in zip(matrix, sequences, strict=True):
            given = np.asarray(sequence, int)
            ids, counts = np.unique(given[given < len(row)], return_counts=True)
            if mode == "tfidf":
                documents = np.array([self.index_docs.get(index, 0) for index in ids])
                row[ids] = (1 + np.log(counts)) * np.log1p(self.document_count / (1 + documents))
            else:
                row[ids] = 1 if mode == "binary" else counts / (len(given) if mode == "freq" else 1)
        return matrix

    def get_config(self) -> Config:
        """The settings, and each table as a JSON string. An `analyzer` is not included."""
        tables = {name: json.dumps(getattr(self, name)) for name in _TABLES}
        return {name: getattr(self, name) for name in _SETTINGS} | tables

    def to_json(self, **kwargs: Any) -> str:
        """The JSON that `tokenizer_from_json` reads, in Keras too. `kwargs` go to `json.dumps`."""
        return json.dumps({"class_name": "Tokenizer", "config": self.get_config()}, **kwargs)


def tokenizer_from_json(json_string: str) -> Tokenizer:
    """The tokenizer that `Tokenizer.to_json` wrote, here or in Keras."""
    try:
        config = json.loads(json_string)["config"]
        tokenizer = Tokenizer(**{name: config[name] for name in _SETTINGS})
        for name in _TABLES:
            key = int if name.startswith("index") else str
            table = json.loads(config[name])
            getattr(tokenizer, name).update({key(k): value for k, value in table.items()})
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"json_string is not a tokenizer ({error!r}): {json_string!r:.60}. Pass the string "
            "that Tokenizer.to_json returned."
        ) from error
    return tokenizer
