"""Ids as one-hot rows, multi-hot rows and counts."""

import math
from typing import Unpack

import numpy as np

from kerax.layers.options import LayerOptions
from kerax.layers.preprocessing import columns
from kerax.layers.preprocessing.base import _Preprocessing, floats_of, numpy_for
from kerax.layers.preprocessing.columns import Array
from kerax.support import dtypes, errors
from kerax.support.types import Shape, TensorLike

MODES = ("int", "one_hot", "multi_hot", "count")
_OLD_MODES = {"binary": "multi_hot", "tf-idf": "tf_idf"}


def checked_mode(output_mode: str, modes: tuple[str, ...], sparse: bool) -> str:
    if sparse:
        raise ValueError("sparse=True is not supported. Leave it out to get dense outputs.")
    return errors.one_of("output_mode", _OLD_MODES.get(output_mode, output_mode), modes)


def encoded_shape(shape: Shape, mode: str | None, depth: int) -> Shape:
    shape = tuple(shape)
    if mode == "int":
        return shape
    keeps_last = mode == "one_hot" and (len(shape) <= 1 or shape[-1] != 1)
    return (*(shape or (1,) if keeps_last else shape[:-1]), depth)


def encode(ids: Array, mode: str | None, depth: int, dtype: str, weights: Array | int = 1) -> Array:
    """Ids outside `range(depth)` count for nothing. All modes but one-hot sum the last axis."""
    if mode == "int":
        return ids
    xp, dtype = numpy_for(ids), dtypes.storage_dtype(dtype)
    shape = encoded_shape(ids.shape, mode, depth)
    if mode == "one_hot":
        return (xp.reshape(ids, (*shape[:-1], 1)) == xp.arange(depth)).astype(dtype)
    rows, is_known = math.prod(ids.shape[:-1]), (ids >= 0) & (ids < depth)
    flat = rows, ids.shape[-1] if ids.ndim else 1
    places = xp.arange(rows)[:, None], xp.where(is_known, ids, 0).reshape(flat)
    amounts = xp.where(is_known, weights, 0).astype(dtype).reshape(flat)
    totals = xp.zeros((rows, depth), dtype)
    if xp is np:
        (np.maximum if mode == "multi_hot" else np.add).at(totals, places, amounts)
        return totals.reshape(shape)
    update = totals.at[places].max if mode == "multi_hot" else totals.at[places].add
    return update(amounts).reshape(shape)


class CategoryEncoding(_Preprocessing):
    """Encodes ids below `num_tokens` as "one_hot", "multi_hot" or "count" rows."""

    def __init__(
        self,
        num_tokens: int | None = None,
        output_mode: str = "multi_hot",
        sparse: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.num_tokens = errors.whole_number("num_tokens", num_tokens)
        self.output_mode, self.sparse = checked_mode(output_mode, MODES[1:], sparse), sparse

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return encoded_shape(input_shape, self.output_mode, self.num_tokens)

    def call(self, inputs: Array, count_weights: TensorLike | None = None) -> Array:
        if count_weights is not None and self.output_mode != "count":
            raise ValueError(f"count_weights needs output_mode='count', not {self.output_mode!r}.")
        weights = columns.as_column(1 if count_weights is None else count_weights)
        if isinstance(inputs, np.ndarray):
            columns.require_numbers(inputs)
        ids = numpy_for(inputs, weights).asarray(inputs).astype(int)
        weights = floats_of(weights, self.output_dtype)
        return encode(ids, self.output_mode, self.num_tokens, self.output_dtype, weights)
