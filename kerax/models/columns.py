"""Matching a data frame's columns to those that the model was trained on, by name."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import jax

from kerax.data.batches import is_array_like
from kerax.layers.preprocessing.tables import is_frame

if TYPE_CHECKING:
    from pandas import DataFrame

# The columns of each frame that `fit` was given, by its place, such as "x" or "x['table']".
Columns = dict[str, list[Hashable]]


def in_known_order(known: Columns, data: object, argument: str, learns: bool = False) -> object:
    """`data` with each frame's columns in the known order. If it `learns`, it notes new ones."""

    def ordered(place: str, frame: DataFrame) -> DataFrame:
        given, wanted = frame.columns.tolist(), known.get(place, [])
        if given != wanted and {*given} == {*wanted} and len(given) == len({*given}) == len(wanted):
            return frame[wanted]
        shared = [name for name in given if isinstance(name, str) and name in wanted]
        if given != wanted and shared and len(given) == len(wanted):
            raise ValueError(
                f"{place} has the columns {[n for n in given if n not in wanted][:10]} where the "
                f"model was trained on {[n for n in wanted if n not in given][:10]}. Rename them, "
                "or pass frame.to_numpy() to take the columns by position."
            )
        if learns and all(isinstance(name, str | int) for name in given):
            known[place] = given
        return frame

    if is_frame(data):
        return ordered(argument, data)
    parts = (
        data.values() if isinstance(data, dict) else data if isinstance(data, list | tuple) else ()
    )
    if is_array_like(data) or not any(map(is_frame, parts)):
        return data
    return jax.tree.map_with_path(
        lambda path, x: ordered(argument + jax.tree_util.keystr(path), x) if is_frame(x) else x,
        data,
        is_leaf=is_array_like,
    )


def batch_in_known_order(known: Columns, learns: bool, batch: object) -> object:
    if type(batch) is not tuple:
        return in_known_order(known, batch, "x", learns)
    named = zip(batch, "xy", strict=False)
    return (*(in_known_order(known, *each, learns) for each in named), *batch[2:])
