"""The kinds of feature that a `FeatureSpace` offers, and which one suits a frame's column."""

from __future__ import annotations

import builtins
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from kerax import layers
from kerax.layers.preprocessing import tables
from kerax.layers.preprocessing.features import Cross, Feature, survives_normalizing
from kerax.support import names
from kerax.support.types import DType

if TYPE_CHECKING:
    from pandas import DataFrame, Series

# A one-hot row for each id or name in a large table would not fit in memory.
_MAX_INFERRED_TOKENS = 1000
_LIKE_A_NUMBER = re.compile(r"[\s$€£¥(+−-]*[\d.,]*\d([\d.,'’\s]|[eE][+-]?\d)*[\s$€£¥%)-]*")  # noqa: RUF001
_LIKE_A_DATE = r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d.*)?\s*"


class FeatureKinds:
    """Each method describes one feature. Its `name` names the preprocessing layer."""

    _KINDS = (
        *("float", "float_normalized", "float_rescaled", "float_discretized", "text"),
        *("integer_categorical", "string_categorical", "integer_hashed", "string_hashed"),
    )

    @classmethod
    def cross(
        cls, feature_names: Sequence[str], crossing_dim: int, output_mode: str = "one_hot"
    ) -> Cross:
        """`feature_names` hashed into `crossing_dim` bins. `output_mode` may be "int"."""
        return Cross(feature_names, crossing_dim, output_mode)

    @classmethod
    def feature(cls, dtype: DType, preprocessor: layers.Layer, output_mode: str) -> Feature:
        """A column of `dtype` for any `preprocessor`.

        `output_mode` is "one_hot" or "int" for a layer that gives ids, and else "float".
        """
        return Feature(dtype, preprocessor, output_mode)

    @classmethod
    def float(cls, name: str | None = None) -> Feature:
        """Numbers as they are, through a layer with this `name`."""
        layer = layers.Identity(dtype="float32", name=_named(name, "float"))
        return Feature("float32", layer, "float")

    @classmethod
    def float_rescaled(
        cls, scale: builtins.float = 1.0, offset: builtins.float = 0.0, name: str | None = None
    ) -> Feature:
        """Numbers times `scale`, plus `offset`."""
        layer = layers.Rescaling(scale, offset, name=_named(name, "float_rescaled"))
        return Feature("float32", layer, "float")

    @classmethod
    def float_normalized(cls, name: str | None = None) -> Feature:
        """Numbers with mean 0 and variance 1, through a layer with this `name`."""
        layer = layers.Normalization(name=_named(name, "float_normalized"))
        return Feature("float32", layer, "float")

    @classmethod
    def float_discretized(
        cls,
        num_bins: int | None = None,
        bin_boundaries: Sequence[builtins.float] | None = None,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """Numbers in `num_bins` equally full bins, or in those between `bin_boundaries`."""
        if bin_boundaries is not None and num_bins == len(bin_boundaries) + 1:
            num_bins = None
        name = _named(name, "float_discretized")
        return Feature(
            "float32", layers.Discretization(bin_boundaries, num_bins, name=name), output_mode
        )

    @classmethod
    def integer_categorical(
        cls,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """Integers as up to `max_tokens` ids, `num_oov_indices` of them for unseen ones."""
        name = _named(name, "integer_categorical")
        layer = layers.IntegerLookup(max_tokens, num_oov_indices, name=name)
        return Feature("int32", layer, output_mode)

    @classmethod
    def string_categorical(
        cls,
        max_tokens: int | None = None,
        num_oov_indices: int = 1,
        output_mode: str = "one_hot",
        name: str | None = None,
    ) -> Feature:
        """Strings as up to `max_tokens` ids, `num_oov_indices` of them for unseen ones."""
        name = _named(name, "string_categorical")
        layer = layers.StringLookup(max_tokens, num_oov_indices, name=name)
        return Feature("string", layer, output_mode)

    @classmethod
    def integer_hashed(
        cls, num_bins: int, output_mode: str = "one_hot", name: str | None = None
    ) -> Feature:
        """Integers hashed into `num_bins` bins."""
        layer = layers.Hashing(num_bins, name=_named(name, "integer_hashed"))
        return Feature("int32", layer, output_mode)

    @classmethod
    def string_hashed(
        cls, num_bins: int, output_mode: str = "one_hot", name: str | None = None
    ) -> Feature:
        """Strings hashed into `num_bins` bins."""
        layer = layers.Hashing(num_bins, name=_named(name, "string_hashed"))
        return Feature("string", layer, output_mode)

    @classmethod
    def text(
        cls, max_tokens: int | None = _MAX_INFERRED_TOKENS, name: str | None = None
    ) -> Feature:
        """Free text as a 0 or 1 for each word, in at most `max_tokens` columns."""
        name = _named(name, "text")
        layer = layers.TextVectorization(max_tokens, output_mode="multi_hot", name=name)
        return Feature("string", layer, "float")


def _named(name: str | None, kind: str) -> str:
    return f"{name or names.unique_name(kind)}_preprocessor"


def inferred_features(
    frame: DataFrame, given: Mapping[str, Feature | str]
) -> dict[str, Feature | str]:
    if not tables.is_frame(frame):
        raise TypeError(
            f"frame must be a pandas DataFrame, got a {type(frame).__name__}. Convert it, or name "
            "the features to FeatureSpace."
        )
    chosen = {str(name): feature for name, feature in given.items()}
    columns = tables.columns_of(frame, dict.fromkeys([*chosen, *map(str, frame)]))
    if not (filled := {k: x for k, x in columns.items() if k in chosen or x.notna().any()}):
        raise ValueError(f"frame has no values, and the shape {frame.shape}. Pass training rows.")
    return {name: chosen.get(name) or _inferred(name, x) for name, x in filled.items()}


def _inferred(name: str, column: Series) -> Feature:
    values = column.dropna().astype(object)
    types, is_category = set(map(type, values)), column.dtype.name == "category"

    def are(kind: type | tuple[type, ...]) -> bool:
        return all(issubclass(each, kind) for each in types)

    if are((bool, np.bool_)) or (is_category and are(numbers.Integral)):
        return FeatureKinds.integer_categorical(_MAX_INFERRED_TOKENS, name=name)
    if not is_category:
        if are(numbers.Number):
            return _standardized(name, tables.values_of(name, column, "float64"))
        if not are((str, bytes, numbers.Number)):
            raise ValueError(
                f"Column {name!r} holds values such as {values.iloc[0]!r:.60}, which are neither "
                "numbers nor text. Drop it, or derive columns from it, as column.dt.month does."
            )
        _refuse_dates(name, texts := values.astype(str))
        _refuse_misread_numbers(name, texts)
        words = texts.str.split().str.len().mean()
        if words >= 4 or (words >= 2 and texts.nunique() > len(texts) / 2):
            return FeatureKinds.text(name=name)
    return FeatureKinds.string_categorical(_MAX_INFERRED_TOKENS, name=name)


def _standardized(name: str, numbers: np.ndarray) -> Feature:
    if survives_normalizing(np.nanmin(numbers), np.nanmax(numbers)):
        return FeatureKinds.float_normalized(name)
    mean, scale = float(np.nanmean(numbers)), 1 / float(np.nanstd(numbers))
    layer = layers.Rescaling(scale, -mean * scale, dtype="float64", name=_named(name, "float"))
    return Feature("float64", layer, "float")


def _refuse_dates(name: str, texts: Series) -> None:
    """As categories or words, the dates of later rows would all be unseen."""
    if len(dates := texts[texts.str.fullmatch(_LIKE_A_DATE)]) > 0.8 * len(texts):
        raise ValueError(
            f"Column {name!r} holds dates such as {dates.iloc[0]!r:.60}. Drop it, derive columns "
            f"from it, as pd.to_datetime(column).dt.month does, or pass "
            f"features={{{name!r}: 'string_categorical'}}."
        )


def _refuse_misread_numbers(name: str, texts: Series) -> None:
    """One "?" makes pandas read a column of measurements as text. Codes of digits alone pass."""
    is_like = np.array([bool(_LIKE_A_NUMBER.fullmatch(text)) for text in texts])
    # A mark for gaps may be common, but it is one value among many.
    share = max(is_like.mean(), texts[is_like].nunique() / texts.nunique())
    if share > 0.8 and not texts.str.isdigit().all():
        odd = texts[~texts.str.isdigit()] if is_like.all() else texts[~is_like]
        raise ValueError(
            f"Column {name!r} looks like numbers, but holds the text {odd.iloc[0]!r:.60} at index "
            f"{odd.index[0]}. Convert it, as na_values, decimal and thousands do in read_csv, or "
            f"pass features={{{name!r}: 'string_categorical'}}."
        )
