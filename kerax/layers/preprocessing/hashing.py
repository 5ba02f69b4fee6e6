"""Layers that put categories in bins by their hash, and so need no vocabulary."""

import functools
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from kerax.core import host
from kerax.layers.options import LayerOptions
from kerax.layers.preprocessing import columns, hashes
from kerax.layers.preprocessing.base import _Preprocessing, numpy_for, on_host
from kerax.layers.preprocessing.columns import Array, Column
from kerax.layers.preprocessing.encoding import MODES, checked_mode, encode, encoded_shape
from kerax.layers.record import Traits
from kerax.support import errors
from kerax.support.types import Shape

_CROSSING_SEED = 0xDECAFCAFFE


@Traits(reads_host_data=True)
class Hashing(_Preprocessing):
    """Hashes strings or integers into `num_bins` bins, with SipHash if there is a `salt`.

    `mask_value` gets bin 0 to itself.
    """

    def __init__(
        self,
        num_bins: int,
        mask_value: str | int | None = None,
        salt: hashes.SaltLike = None,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**_with_dtype_for(output_mode, kwargs))
        self.num_bins = errors.whole_number("num_bins", num_bins)
        self.mask_value, self.salt = mask_value, hashes.checked_salt(salt)
        self.output_mode, self.sparse = checked_mode(output_mode, MODES, sparse), sparse

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return encoded_shape(input_shape, self.output_mode, self.num_bins)

    def call(self, inputs: Column) -> Array:
        bins = on_host(self._bins_of, inputs, inputs.shape)
        return encode(bins, self.output_mode, self.num_bins, self.output_dtype)

    def _bins_of(self, column: np.ndarray) -> np.ndarray:
        mask = self.mask_value.encode() if isinstance(self.mask_value, str) else self.mask_value
        reserved = int(mask is not None and self.num_bins > 1)
        bins = [
            0
            if key == mask
            else reserved + hashes.hash_of(key, self.salt) % (self.num_bins - reserved)
            for key in _keys_of(column)
        ]
        return np.array(bins, "int64").reshape(column.shape)


@Traits(reads_host_data=True)
class HashedCrossing(_Preprocessing):
    """Hashes each row of several string or integer columns into one of `num_bins` bins."""

    def __init__(
        self,
        num_bins: int,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**_with_dtype_for(output_mode, kwargs))
        self.num_bins = errors.whole_number("num_bins", num_bins)
        self.output_mode, self.sparse = checked_mode(output_mode, MODES[:2], sparse), sparse

    def _columns_of(self, inputs: object) -> list[object]:
        return (
            list(map(columns.as_column, inputs)) if isinstance(inputs, list | tuple) else [inputs]
        )

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        given = [tuple(shape) for shape in input_shape if isinstance(shape, list | tuple)]
        if len(given) < 2 or len(set(given)) > 1 or given[0][1:] not in ((), (1,)):
            raise ValueError(
                "inputs must be a list of two or more columns that all have the shape (batch,) or "
                f"(batch, 1), got the shapes {input_shape}."
            )
        return encoded_shape(given[0], self.output_mode, self.num_bins)

    def call(self, inputs: list[Column]) -> Array:
        self.compute_output_shape([column.shape for column in inputs])
        halves = [on_host(_fingerprint_halves, x, (*x.shape, 2), "uint32") for x in inputs]
        bins = on_host(self._bins_of, numpy_for(*halves).concatenate(halves, -1), inputs[0].shape)
        return encode(bins, self.output_mode, self.num_bins, self.output_dtype)

    def _bins_of(self, halves: np.ndarray) -> np.ndarray:
        rows = halves.reshape(-1, halves.shape[-1]).copy().view("uint64").tolist()
        bins = [
            functools.reduce(hashes.combined, row, _CROSSING_SEED) % self.num_bins for row in rows
        ]
        return np.array(bins, "int64").reshape(halves.shape[:-1])


def _with_dtype_for(output_mode: str, kwargs: LayerOptions) -> LayerOptions:
    return {**kwargs, "dtype": kwargs.get("dtype") or ("int64" if output_mode == "int" else None)}


def _keys_of(column: np.ndarray) -> Sequence[bytes | int]:
    return columns.as_bytes(column) if host.is_text(column) else columns.as_integers(column)


def _fingerprint_halves(column: np.ndarray) -> np.ndarray:
    """64 bits for each value, in two halves so that they can pass through a compiled step."""
    words = [hashes.hash_of(k) if isinstance(k, bytes) else k % 2**64 for k in _keys_of(column)]
    return np.array(words, "uint64").view("uint32").reshape(*column.shape, 2)
