"""Texts as the inputs of BERT."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Self

import numpy as np

from kerax.applications import hub
from kerax.layers.preprocessing import vocabulary_file
from kerax.support import errors
from kerax.support.types import Config

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


class BertTokenizer:
    """Splits texts into BERT's word pieces. Get one with `from_pretrained`.

    `tokenizer` is a `tokenizers.Tokenizer`.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._compiled = tokenizer.compile()

    @classmethod
    def from_pretrained(cls, name_or_folder: hub.Source) -> Self:
        """Loads tokenizer.json, or else vocab.txt, from `name_or_folder` on the Hub or on disk."""
        tokenizers = errors.import_extra("tokenizers", "bert")
        sizes, config = {}, {}
        with contextlib.suppress(FileNotFoundError):
            sizes = hub.read_json(name_or_folder, "config.json")
        with contextlib.suppress(FileNotFoundError):
            path = hub.fetch(name_or_folder, "tokenizer.json")
            return cls(tokenizers.Tokenizer.from_file(path))
        pieces = _read_pieces(hub.fetch(name_or_folder, "vocab.txt"), sizes.get("vocab_size"))
        with contextlib.suppress(FileNotFoundError):
            config = hub.read_json(name_or_folder, "tokenizer_config.json")
        return cls(_from_vocabulary(tokenizers, pieces, config))

    def __call__(
        self,
        texts: Iterable[str],
        pairs: Iterable[str] | None = None,
        max_length: int = 128,
    ) -> dict[str, np.ndarray]:
        """`input_ids`, `attention_mask` and `token_type_ids`, cut or padded to `max_length`.

        `pairs` has a second text for each of `texts`. The longer of the two is cut first.
        """
        tokenizers = errors.import_extra("tokenizers", "bert")
        rows: list[str] | list[tuple[str, str]]
        rows = firsts = _strings("texts", texts)
        if pairs is not None:
            seconds = _strings("pairs", pairs)
            if len(seconds) != len(rows):
                raise ValueError(
                    f"pairs must have a text for each of the {len(rows)} texts, got {len(seconds)}."
                )
            rows = list(zip(firsts, seconds, strict=True))
        max_length = errors.whole_number("max_length", max_length, 3 if pairs is None else 5)
        pad_id = self._compiled.token_to_id("[PAD]") or 0
        encodings = self._compiled.encode_batch(
            rows,
            padding=tokenizers.Padding(pad_id=pad_id, length=max_length),
            truncation=tokenizers.Truncation(max_length),
        )
        fields = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        return {
            name: np.array([getattr(x, field) for x in encodings], "int32").reshape(-1, max_length)
            for name, field in fields.items()
        }


def _strings(argument: str, texts: Iterable[object]) -> list[str]:
    is_column = isinstance(texts, Iterable) and not isinstance(texts, str | bytes | Mapping)
    if len(shape := getattr(texts, "shape", ())) > 1:
        raise TypeError(f"{argument} must be one column of strings, got shape {shape}.")
    rows = []
    for index, given in enumerate(texts if is_column else [texts]):
        row = given.decode() if isinstance(given, bytes) else given
        if not isinstance(row, str):
            raise TypeError(
                f"{argument} must hold strings, but row {index} is {row!r}. Drop or fill that row."
            )
        rows.append(row)
    return rows


def _read_pieces(path: Path, vocab_size: int | None) -> list[str]:
    """A piece's id is its place in the file, so a stray line would shift all those after it."""
    pieces = list(map(vocabulary_file.trimmed, vocabulary_file.read_lines(path)))
    while pieces and not pieces[-1]:
        pieces.pop()
    if "" in pieces and len(pieces) != vocab_size:
        fault = "is blank, and would shift the ids after it. Delete it."
        raise vocabulary_file.refusal(path, pieces.index("") + 1, "", fault)
    if vocab_size and len(pieces) > vocab_size:
        raise ValueError(
            f"{path} has {len(pieces)} lines, and config.json has vocab_size={vocab_size}. Pass "
            "the two as they were saved together."
        )
    return pieces


def _from_vocabulary(tokenizers: ModuleType, pieces: list[str], config: Config) -> Tokenizer:
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    if missing := [token for token in _SPECIAL[:4] if token not in vocabulary]:
        raise ValueError(
            f"vocab.txt, of {len(pieces)} lines, lacks the tokens {missing}. Pass the folder of a "
            "BERT model."
        )
    is_cased = any(piece.isalpha() and piece.isascii() and not piece.islower() for piece in pieces)
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordPiece(vocabulary, max_input_chars_per_word=100)
    )
    tokenizer.add_special_tokens([token for token in _SPECIAL if token in vocabulary])
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        strip_accents=config.get("strip_accents"),
        lowercase=config.get("do_lower_case", not is_cased),
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    start, end = {"ids": [vocabulary["[CLS]"]]}, {"ids": [vocabulary["[SEP]"]]}
    single = [start, {"seq": "A"}, end]
    pair = [*single, {"seq": "B", "type_id": 1}, {**end, "type_id": 1}]
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(single, pair)
    return tokenizer
