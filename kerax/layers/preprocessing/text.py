"""`TextVectorization`: from sentences to token ids or bags of words."""

import string
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np

from kerax.configs import registry
from kerax.core import host
from kerax.layers.preprocessing import columns
from kerax.layers.preprocessing.base import on_host
from kerax.layers.preprocessing.columns import Array, Column
from kerax.layers.preprocessing.encoding import encoded_shape
from kerax.layers.preprocessing.vocabulary import (
    IGNORED,
    Vocabulary,
    VocabularyOptions,
    _VocabularyLayer,
)
from kerax.support import dtypes, errors
from kerax.support.files import PathLike
from kerax.support.types import Shape, TensorLike

_STANDARDIZATIONS = (None, "lower", "strip_punctuation", "lower_and_strip_punctuation")
_PUNCTUATION = string.punctuation.encode()
# A user's function gets fixed-width strings, each of which takes the room of the longest.
_TEXTS_PER_CALL = 256
_Step: TypeAlias = str | Callable[..., object] | None


class TextVectorization(_VocabularyLayer):
    """Cleans texts, splits them into tokens or `ngrams`, and looks those up in a vocabulary.

    `output_mode` is "int", "one_hot", "multi_hot", "count" or "tf_idf". `standardize` and `split`
    may be functions, of a NumPy array of strings or of one string.
    """

    num_oov_indices, mask_token, oov_token = 1, "", "[UNK]"
    encoding: str

    def __init__(
        self,
        max_tokens: int | None = None,
        standardize: _Step = "lower_and_strip_punctuation",
        split: _Step = "whitespace",
        ngrams: int | Sequence[int] | None = None,
        output_mode: str = "int",
        output_sequence_length: int | None = None,
        pad_to_max_tokens: bool = False,
        vocabulary: Vocabulary | None = None,
        idf_weights: TensorLike | None = None,
        sparse: bool = False,
        ragged: bool = False,
        encoding: str = "utf-8",
        name: str | None = None,
        **kwargs: Unpack[VocabularyOptions],
    ) -> None:
        self.encoding, self.ragged = encoding or "utf-8", ragged
        self._splits_at_whitespace = split == "whitespace"
        shared = max_tokens, vocabulary, idf_weights, output_mode, pad_to_max_tokens, sparse
        super().__init__(*shared, name=name, **kwargs)
        if ragged:
            raise ValueError("ragged=True is not supported. Use mask_zero=True on padded ids.")
        self.standardize = _name_or_function("standardize", standardize, _STANDARDIZATIONS)
        self.split = _name_or_function("split", split, (None, "whitespace", "character"))
        self.ngrams = tuple(ngrams) if isinstance(ngrams, list) else ngrams
        self._widths: Sequence[int] = (
            [errors.whole_number("Each of ngrams", width) for width in ngrams]
            if isinstance(ngrams, Sequence)
            else range(1, errors.whole_number("ngrams", 1 if ngrams is None else ngrams) + 1)
        )
        length = output_sequence_length
        if length is not None and self.output_mode != "int":
            raise ValueError(
                f"output_sequence_length={length} needs output_mode='int', got {output_mode!r}."
            )
        self.output_sequence_length = (
            None if length is None else errors.whole_number("output_sequence_length", length)
        )

    @property
    def dtype(self) -> str:
        """The dtype of the inputs."""
        return "string"

    def adapt(self, data: object, batch_size: int | None = None, steps: int | None = None) -> None:  # type: ignore[override]
        """Learns the vocabulary from texts, or from the first `steps` items of a dataset."""
        super().adapt(data, steps, batch_size=batch_size)

    def update_state(self, data: object) -> None:
        """Counts the tokens of one batch."""
        self._count(self._documents(np.asarray(columns.as_column(data))))

    def _update_from_array(self, rows: np.ndarray) -> None:
        self.update_state(rows[:, None] if rows.ndim == 1 else rows)

    def save_assets(self, dir_path: PathLike) -> None:
        """Writes the vocabulary, also where Keras looks for that of its layer's inner lookup."""
        inner = Path(dir_path, "_lookup_layer")
        inner.mkdir(exist_ok=True)
        for folder in (dir_path, inner):
            super().save_assets(folder)

    def _token_shape(self, shape: Shape) -> Shape:
        shape, length = tuple(shape), self.output_sequence_length
        if self.split is None:
            is_unchanged = length is None and self.ngrams is None
            return shape if is_unchanged else (*shape[:-1], length)
        if len(shape) > 1 and shape[-1] != 1:
            raise ValueError(
                f"'{self.name}' splits one text for each row, so it needs the shape (batch,) or "
                f"(batch, 1), got {shape}. For text that is already in tokens, pass split=None."
            )
        return (*(shape[:-1] if len(shape) > 1 else shape), length)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return encoded_shape(self._token_shape(input_shape), self.output_mode, self._depth)

    def call(self, inputs: Column) -> Array:
        dtype = dtypes.storage_dtype(self.output_dtype)
        return on_host(self._vectorize, inputs, self.compute_output_shape(inputs.shape), dtype)

    def _vectorize(self, texts: np.ndarray) -> Array | host.Rows:
        shape, documents = self._token_shape(texts.shape), self._documents(texts)
        ids = [self._ids_of(keys[: self.output_sequence_length]) for keys in documents]
        lengths = np.array([len(row) for row in ids], int)

        def padded(rows: np.ndarray | range, length: int) -> np.ndarray:
            batch = np.full(
                (len(rows), length), 0 if self.output_mode == "int" else IGNORED, "int32"
            )
            for target, row in zip(batch, rows, strict=True):
                target[: lengths[row]] = ids[row]
            return batch

        def take(rows: np.ndarray, length: int) -> np.ndarray:
            batch = padded(rows, max(length, lengths[rows].max(initial=0)))
            # Without a last axis of its own, one-hot encoding would drop a length of one.
            return np.asarray(
                self._encode(batch[..., None] if self.output_mode == "one_hot" else batch)
            )

        if len(shape) == 2 and shape[1] is None:
            is_sequence = self.output_mode in ("int", "one_hot")
            return host.Rows(take, len(ids), lengths if is_sequence else None)
        length = (shape[-1] if shape else 1) or lengths.max(initial=0)
        batch = padded(range(len(ids)), length)
        return self._encode(
            batch.reshape([*texts.shape[: len(shape) - 1], length] if shape else [])
        )

    def _documents(self, texts: np.ndarray) -> Iterator[list[bytes]]:
        """The tokens of each text or, if `split` is None, of each row."""
        self._token_shape(texts.shape)
        cleaned = self._standardized(columns.as_bytes(texts, self.encoding))
        documents: Iterator[list[bytes]]
        if self.split is None:
            width = texts.shape[-1] if texts.ndim else 1
            documents = (cleaned[start : start + width] for start in range(0, len(cleaned), width))
        elif self.split == "whitespace":
            documents = map(bytes.split, cleaned)
        else:
            split = self._call_user(self.split, cleaned) if callable(self.split) else None
            pieces = split or map(list, self._tokens_of(cleaned))
            documents = (self._bytes_of(each) for each in pieces)
        return documents if self.ngrams is None else map(self._ngrams_of, documents)

    def _standardized(self, texts: list[bytes]) -> list[bytes]:
        if callable(self.standardize):
            return self._bytes_of(list(self._call_user(self.standardize, texts)))
        if "lower" in str(self.standardize):
            texts = list(map(bytes.lower, texts))
        if "punctuation" in str(self.standardize):
            texts = [text.translate(None, _PUNCTUATION) for text in texts]
        return texts

    def _bytes_of(self, texts: object) -> list[bytes]:
        return columns.as_bytes(np.array(texts, object), self.encoding)

    def _ngrams_of(self, words: list[bytes]) -> list[bytes]:
        runs = (zip(*(words[i:] for i in range(width)), strict=False) for width in self._widths)
        return [b" ".join(ngram) for run in runs for ngram in run]

    def _call_user(self, function: Callable[..., Any], texts: list[bytes]) -> Iterator[Any]:
        for start in range(0, len(texts), _TEXTS_PER_CALL):
            some = self._tokens_of(texts[start : start + _TEXTS_PER_CALL])
            try:
                results = function(np.array(some))
            except (AttributeError, TypeError):
                results = None
            if hasattr(results, "row_splits"):
                results = results.to_list()
            elif hasattr(results, "__array__"):
                results = np.asarray(results).tolist()
            is_for_arrays = isinstance(results, list) and len(results) == len(some)
            yield from results if is_for_arrays else map(function, some)


def _name_or_function(argument: str, value: _Step, names: tuple[str | None, ...]) -> _Step:
    if isinstance(value, str) and value not in names:
        # Keras 2's configs hold a function's name.
        value = registry.find_custom(value) or value
    return value if callable(value) else errors.one_of(argument, value, names)
