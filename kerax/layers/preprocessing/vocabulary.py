"""A layer's vocabulary: given or counted, looked up, and kept in model files."""

import collections
import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, Self, TypeAlias, Unpack

import numpy as np

from kerax.configs.arguments import config_rules
from kerax.layers.options import LayerOptions, LayerSettings
from kerax.layers.preprocessing import columns, encoding, vocabulary_file
from kerax.layers.preprocessing.base import Table, _Adaptable
from kerax.layers.preprocessing.columns import Array
from kerax.layers.record import Traits
from kerax.layers.storage import ArraysIn, ArraysOut
from kerax.support import errors
from kerax.support.files import PathLike
from kerax.support.types import Config, HasArray, TensorLike

# The id of what the encodings leave out: padding and the mask token.
IGNORED = -1
_UNKNOWN = -2

Key: TypeAlias = bytes | int
Token: TypeAlias = str | int
Vocabulary: TypeAlias = PathLike | Iterable[Token | bytes] | HasArray


class VocabularyOptions(LayerSettings, total=False):
    """What a config says of a vocabulary that it does not hold."""

    vocabulary_size: int | None
    has_input_vocabulary: bool


@config_rules(
    omit=("has_input_vocabulary",),
    vocabulary=lambda layer: layer._in_config.get("vocabulary"),
    idf_weights=lambda layer: layer._in_config.get("idf_weights"),
    vocabulary_size=lambda layer: layer._size,
)
@Traits(reads_host_data=True)
class _VocabularyLayer(_Adaptable):
    """Ids go to the mask token (in "int" mode), then unknown tokens, then the known ones.

    Tokens are held as keys, which are bytes for text, so that they sort and split as in Keras.
    """

    num_oov_indices: int
    mask_token: Token | None
    oov_token: Token | None
    # None for a vocabulary of integers.
    encoding: str | None = None
    _splits_at_whitespace = False

    def __init__(
        self,
        max_tokens: int | None,
        vocabulary: Vocabulary | None,
        idf_weights: TensorLike | None,
        output_mode: str,
        pad_to_max_tokens: bool,
        sparse: bool,
        *,
        vocabulary_size: int | None = None,
        has_input_vocabulary: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.output_mode = encoding.checked_mode(output_mode, (*encoding.MODES, "tf_idf"), sparse)
        self._first_unknown = int(self.mask_token is not None and self.output_mode == "int")
        self._first_known = self._first_unknown + self.num_oov_indices
        if max_tokens is not None or pad_to_max_tokens:
            max_tokens = errors.whole_number("max_tokens", max_tokens, max(2, self._first_known))
        self.max_tokens, self.pad_to_max_tokens, self.sparse = max_tokens, pad_to_max_tokens, sparse
        self._size, self._is_given = vocabulary_size, has_input_vocabulary or vocabulary is not None
        self._keys: Sequence[Key] | None = None
        self._idf = Table([])
        self._in_config: Config = {}
        self.reset_state()
        if vocabulary is not None or idf_weights is not None:
            self.set_vocabulary(vocabulary, idf_weights)
        if isinstance(vocabulary, Sized) and not isinstance(vocabulary, str):
            self._keep_in_config(len(vocabulary))

    @property
    def _can_adapt(self) -> bool:
        return not self._is_given

    def _keys_of(self, values: object) -> Sequence[Key]:
        column = np.asarray(columns.as_column(values))
        if self.encoding:
            return columns.as_bytes(column, self.encoding)
        return columns.as_integers(column)

    def _tokens_of(self, keys: Iterable[Any]) -> list[Any]:
        return [k.decode(self.encoding, "surrogateescape") if self.encoding else k for k in keys]

    def _special_tokens(self) -> list[Any]:
        return [self.mask_token] * self._first_unknown + [self.oov_token] * self.num_oov_indices

    def get_vocabulary(self, include_special_tokens: bool = True) -> list[Any]:
        """The tokens in the order of their ids."""
        special = self._special_tokens() if include_special_tokens else []
        return special + self._tokens_of(self._keys or ())

    def vocabulary_size(self) -> int:
        """The number of ids, with those for masked and unknown tokens."""
        return self._size or self._first_known

    def set_vocabulary(
        self, vocabulary: Vocabulary | None, idf_weights: TensorLike | None = None
    ) -> None:
        """Takes `vocabulary` from a list or array, or from a UTF-8 file with a token on each line.

        `idf_weights` has a weight for each token, in "tf_idf" mode only.
        """
        if isinstance(vocabulary, str | os.PathLike):
            vocabulary = self._read_users_file(Path(vocabulary))
        if isinstance(vocabulary, Iterable) and not hasattr(vocabulary, "__array__"):
            vocabulary = list(vocabulary)
        tokens = np.asarray(vocabulary, object)
        if tokens.ndim != 1 or not len(tokens):
            raise ValueError(f"vocabulary must be a list of tokens or a path, got {vocabulary!r}.")
        keys = self._known_keys(tokens)
        shape = np.asarray(idf_weights).shape
        if shape != ((len(tokens),) if self.output_mode == "tf_idf" else ()):
            raise ValueError(
                "idf_weights must have one weight for each token if output_mode is 'tf_idf', and "
                f"else be None. Got the shape {shape} for {len(tokens)} tokens "
                f"and output_mode={self.output_mode!r}."
            )
        self._use(keys, idf_weights)

    def _read_users_file(self, path: Path) -> list[str] | list[int]:
        read = vocabulary_file.words if self._splits_at_whitespace else vocabulary_file.strings
        tokens = (
            read(path, self.encoding, self._special_tokens())
            if self.encoding
            else vocabulary_file.integers(path)
        )
        if not tokens:
            raise ValueError(f"The vocabulary file {path} is empty. Write a token on each line.")
        return tokens

    def _known_keys(self, vocabulary: np.ndarray | Sequence[Token]) -> Sequence[Key]:
        tokens, special = np.asarray(vocabulary, object).tolist(), self._special_tokens()
        pairs = itertools.zip_longest(tokens[: len(special)], special)
        has_special = all(a == b or (isinstance(b, str) and a == b.encode()) for a, b in pairs)
        keys = self._keys_of(np.array(tokens[len(special) * has_special :], object))
        masks = [] if self.mask_token is None else self._keys_of([self.mask_token])
        repeated = [key for key, count in collections.Counter([*keys, *masks]).items() if count > 1]
        if repeated:
            raise ValueError(
                f"vocabulary repeats {self._tokens_of(repeated[:10])} or has the mask token among "
                f"its tokens. List each once, with or without {special} at the start."
            )
        return keys

    def _use(self, keys: Sequence[Key], idf_weights: TensorLike | None = None) -> None:
        size = self._first_known + len(keys)
        if self.max_tokens and size > self.max_tokens:
            raise ValueError(
                f"vocabulary needs {size} ids with the special ones, but max_tokens is "
                f"{self.max_tokens}. Shorten it, or raise max_tokens."
            )
        has_fixed_width = self.built and self.output_mode != "int" and not self.pad_to_max_tokens
        if has_fixed_width and self._size not in (None, size):
            raise ValueError(
                f"'{self.name}' is in use with outputs of width {self._size}, so it cannot take a "
                f"vocabulary of size {size}. Create a new layer, or use pad_to_max_tokens=True."
            )
        self._keys, self._size = keys, size
        self._ids = {key: index for index, key in enumerate(keys, self._first_known)}
        if self.mask_token is not None:
            self._ids[self._keys_of([self.mask_token])[0]] = 0 if self._first_unknown else IGNORED
        if idf_weights is not None:
            weights = np.asarray(idf_weights, "float64")
            weights = np.pad(weights, (size - len(weights), 0), constant_values=weights.mean())
            self._idf = self._idf.replaced_by(np.pad(weights, (0, self._depth - size)))
        if self._in_config:
            self._keep_in_config(size)

    def reset_state(self) -> None:
        """Forgets the tokens counted so far, but not the vocabulary."""
        self._counts: collections.Counter[Key] = collections.Counter()
        self._document_counts: collections.Counter[Key] = collections.Counter()
        self._document_total = 0

    def _count(self, documents: Iterable[Sequence[Key]]) -> None:
        if self._is_given:
            raise ValueError(f"'{self.name}' was given a vocabulary. To adapt it, leave that out.")
        for keys in documents:
            self._counts.update(keys)
            self._document_counts.update(set(keys) if self.output_mode == "tf_idf" else ())
            self._document_total += 1

    def finalize_state(self) -> None:
        """Makes the vocabulary: the most frequent tokens first, and ties in descending order."""
        special = self._keys_of([x for x in (self.mask_token, self.oov_token) if x is not None])
        ranked = sorted(((n, k) for k, n in self._counts.items() if k not in special), reverse=True)
        keys = [k for _, k in ranked[: self.max_tokens and self.max_tokens - self._first_known]]
        documents = np.array([self._document_counts[key] for key in keys])
        idf_weights = np.log1p(self._document_total / (1 + documents))
        self._use(keys, idf_weights if self.output_mode == "tf_idf" else None)

    def _require_vocabulary(self, is_there: bool) -> None:
        if not is_there:
            raise RuntimeError(
                f"'{self.name}' has no vocabulary yet. Call adapt(data) or set_vocabulary first."
            )

    def _ids_of(self, keys: Sequence[Key]) -> np.ndarray:
        self._require_vocabulary(self._keys is not None)
        default = self._first_unknown if self.num_oov_indices == 1 else _UNKNOWN
        ids = np.fromiter(map(self._ids.get, keys, itertools.repeat(default)), "int32", len(keys))
        for position in np.flatnonzero(ids == _UNKNOWN).tolist():
            ids[position] = self._id_of_unknown(keys[position])
        return ids

    def _id_of_unknown(self, key: Key) -> int:
        raise NotImplementedError

    @property
    def _depth(self) -> int:
        self._require_vocabulary(
            self.output_mode == "int" or self.pad_to_max_tokens or bool(self._size)
        )
        return (self.max_tokens if self.pad_to_max_tokens else self._size) or 0

    def _encode(self, ids: Array) -> Array:
        outputs = encoding.encode(ids, self.output_mode, self._depth, self.output_dtype)
        # A model that is being loaded is built before its weights are read.
        if self.output_mode == "tf_idf" and self._idf.array.size:
            outputs *= self._idf.beside(outputs).astype(outputs.dtype)
        return outputs

    def _keep_in_config(self, count: int) -> None:
        weights = self._idf.array[: self._size][-count:].tolist() or None
        self._in_config = {"vocabulary": self.get_vocabulary()[-count:], "idf_weights": weights}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """A new layer. An adapted vocabulary is not in the config, but in the model's file."""
        if isinstance(config.get("vocabulary"), str):
            raise ValueError(
                f"The config names the file {config['vocabulary']!r} as its vocabulary, and a "
                "config may not read files. Pass the path to the layer's constructor."
            )
        return super().from_config(config)

    def get_build_config(self) -> None:
        """Nothing, since the layer does not depend on its input's shape."""

    def save_own_variables(self, store: ArraysOut) -> None:
        """Stores the weights of "tf_idf" mode."""
        if self.output_mode == "tf_idf":
            store["idf_weights"] = self._idf.array

    def load_own_variables(self, store: ArraysIn) -> None:
        """Reads what `save_own_variables` stored."""
        if self.output_mode == "tf_idf":
            self._idf = self._idf.replaced_by(store["idf_weights"])

    def save_assets(self, dir_path: PathLike) -> None:
        """Writes vocabulary.txt, and vocabulary.json too if lines cannot hold the tokens."""
        if not self._in_config and self._keys is not None:
            tokens, path = self.get_vocabulary(), Path(dir_path, "vocabulary.txt")
            path.write_bytes("\n".join(map(str, tokens)).encode("utf-8", "surrogateescape"))
            if None in tokens or self._read_asset(path) != tokens:
                path.with_suffix(".json").write_text(json.dumps(tokens))

    def load_assets(self, dir_path: PathLike | None) -> None:
        """Reads what `save_assets` wrote."""
        path = Path(dir_path or "", "vocabulary.txt")
        exact = path.with_suffix(".json")
        if dir_path and path.exists():
            tokens = json.loads(exact.read_text()) if exact.exists() else self._read_asset(path)
            self._use(self._known_keys(tokens))
        elif self._size and self._keys is None:
            raise ValueError(f"The file lacks the vocabulary of '{self.name}'. Save it again.")

    def _read_asset(self, path: Path) -> Sequence[Token]:
        text = path.read_text("utf-8-sig", "surrogateescape").rstrip("\n")
        lines = text.split("\n") if text else []
        return lines if self.encoding else list(map(int, lines))
