"""Layers that give each string or integer its id in a vocabulary."""

from typing import Any, Unpack

import numpy as np

from kerax.core import tracing
from kerax.layers.preprocessing import columns, hashes
from kerax.layers.preprocessing.base import on_host
from kerax.layers.preprocessing.columns import Array, Column
from kerax.layers.preprocessing.encoding import encoded_shape
from kerax.layers.preprocessing.vocabulary import (
    Key,
    Token,
    Vocabulary,
    VocabularyOptions,
    _VocabularyLayer,
)
from kerax.support import errors
from kerax.support.types import Shape, TensorLike

_OOV_METHODS = ("floormod", "farmhash")


class _Lookup(_VocabularyLayer):
    oov_method = "farmhash"

    def __init__(
        self,
        num_oov_indices: int,
        mask_token: Token | None,
        oov_token: Token | None,
        invert: bool,
        salt: hashes.SaltLike,
        *args: Any,
        name: str | None,
        **kwargs: Unpack[VocabularyOptions],
    ) -> None:
        self.num_oov_indices = errors.whole_number("num_oov_indices", num_oov_indices, 0)
        self.mask_token, self.oov_token = mask_token, oov_token
        self.invert, self.salt = invert, hashes.checked_salt(salt)
        super().__init__(*args, name=name, **kwargs)
        if invert and self.output_mode != "int":
            raise ValueError(f"invert=True needs output_mode='int', got {self.output_mode!r}.")

    @property
    def dtype(self) -> str:
        """The dtype of the inputs."""
        return "string" if self.encoding and not self.invert else "int64"

    @property
    def output_dtype(self) -> str:
        """The dtype of the outputs."""
        return "string" if self.encoding and self.invert else super().output_dtype

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return encoded_shape(input_shape, self.output_mode, self._depth)

    def update_state(self, data: object) -> None:
        """Counts the tokens of one batch, in which each row is a document."""
        rows = np.atleast_2d(np.asarray(columns.as_column(data)))
        if rows.size and isinstance(rows.flat[0], list):
            return self._count(map(self._keys_of, rows.flat))
        keys = self._keys_of(data)
        width = max(rows[:1].size if self.output_mode == "tf_idf" else len(keys), 1)
        self._count(keys[start : start + width] for start in range(0, len(keys), width))

    def _update_from_array(self, rows: np.ndarray) -> None:
        self.update_state(rows.reshape(len(rows), -1))

    def call(self, inputs: Column) -> Array:
        if not self.invert:
            return self._encode(on_host(self._look_up, inputs, inputs.shape))
        if self.encoding and tracing.is_traced(inputs):
            raise TypeError(
                f"'{self.name}' has invert=True, but a compiled step cannot return text. Call "
                "the model as model(x), or apply this layer to what predict returns."
            )
        return on_host(self._look_back, inputs, inputs.shape)

    def _look_up(self, column: np.ndarray) -> np.ndarray:
        return self._ids_of(self._keys_of(column)).reshape(column.shape)

    def _look_back(self, column: np.ndarray) -> np.ndarray:
        self._require_vocabulary(self._keys is not None)
        ids, known, first = columns.as_integers(column), self._keys or [], self._first_known
        tokens = [
            self._tokens_of([known[i - first]])[0]
            if 0 <= i - first < len(known)
            else (self.mask_token if i == 0 and self._first_unknown else self.oov_token)
            for i in ids
        ]
        return np.array(tokens, str if self.encoding else "int64").reshape(column.shape)

    def _id_of_unknown(self, key: Key) -> int:
        if not self.num_oov_indices:
            raise ValueError(
                f"{self._tokens_of([key])[0]!r} is not in the vocabulary of '{self.name}', which "
                "has num_oov_indices=0. Add it, or set num_oov_indices=1."
            )
        number = (
            key
            if isinstance(key, int) and self.oov_method == "floormod"
            else hashes.hash_of(key, self.salt)
        )
        return self._first_unknown + number % self.num_oov_indices


class _StringOptions(VocabularyOptions, total=False):
    oov_method: str


class StringLookup(_Lookup):
    """Gives strings their ids in a vocabulary, or with `invert` gives ids their strings.

    `output_mode` is "int", "one_hot", "multi_hot", "count" or "tf_idf".
    """

    def __init__(
        self,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        mask_token: str | None = None,
        oov_token: str | None = "[UNK]",
        vocabulary: Vocabulary | None = None,
        idf_weights: TensorLike | None = None,
        invert: bool = False,
        output_mode: str = "int",
        pad_to_max_tokens: bool = False,
        sparse: bool = False,
        encoding: str | None = "utf-8",
        name: str | None = None,
        salt: hashes.SaltLike = None,
        **kwargs: Unpack[_StringOptions],
    ) -> None:
        self.encoding = encoding or "utf-8"
        # Keras's configs have this argument, though unknown strings can only be hashed.
        errors.one_of("oov_method", kwargs.pop("oov_method", "farmhash"), _OOV_METHODS)
        own = num_oov_indices, mask_token, oov_token, invert, salt
        shared = max_tokens, vocabulary, idf_weights, output_mode, pad_to_max_tokens, sparse
        super().__init__(*own, *shared, name=name, **kwargs)  # type: ignore[misc]


class IntegerLookup(_Lookup):
    """Gives integers of up to 64 bits their ids in a vocabulary, or with `invert` the reverse.

    `output_mode` is "int", "one_hot", "multi_hot", "count" or "tf_idf".
    """

    def __init__(
        self,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        mask_token: int | None = None,
        oov_token: int | None = -1,
        vocabulary: Vocabulary | None = None,
        vocabulary_dtype: str = "int64",
        idf_weights: TensorLike | None = None,
        invert: bool = False,
        output_mode: str = "int",
        sparse: bool = False,
        pad_to_max_tokens: bool = False,
        oov_method: str = "floormod",
        salt: hashes.SaltLike = None,
        name: str | None = None,
        **kwargs: Unpack[VocabularyOptions],
    ) -> None:
        self.vocabulary_dtype = errors.one_of("vocabulary_dtype", vocabulary_dtype, ["int64"])
        self.oov_method = errors.one_of("oov_method", oov_method, _OOV_METHODS)
        if salt is not None and oov_method != "farmhash":
            raise ValueError(f"salt={salt!r} needs oov_method='farmhash', got {oov_method!r}.")
        own = num_oov_indices, mask_token, oov_token, invert, salt
        shared = max_tokens, vocabulary, idf_weights, output_mode, pad_to_max_tokens, sparse
        super().__init__(*own, *shared, name=name, **kwargs)
