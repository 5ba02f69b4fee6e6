"""What a `FeatureSpace` is told of each column, and of each cross of columns."""

from collections.abc import Sequence

import numpy as np

from kerax.configs import registry
from kerax.configs.serialization import Configurable
from kerax.layers.basic import Identity
from kerax.layers.layer import Layer
from kerax.layers.merging import Concatenate
from kerax.layers.preprocessing.base import _Adaptable
from kerax.layers.preprocessing.encoding import CategoryEncoding
from kerax.layers.preprocessing.hashing import HashedCrossing, Hashing
from kerax.layers.preprocessing.lookup import IntegerLookup, StringLookup
from kerax.layers.preprocessing.numeric import Discretization, Normalization
from kerax.layers.record import traits_of
from kerax.support import dtypes, errors
from kerax.support.types import DType

_WITH_KNOWN_RANGE = (
    StringLookup | IntegerLookup | Hashing | HashedCrossing | Discretization | CategoryEncoding
)


class Feature(Configurable):
    """A column of `dtype`, its `preprocessor`, and `output_mode` "float", "int" or "one_hot"."""

    def __init__(self, dtype: DType, preprocessor: Layer, output_mode: str) -> None:
        if not isinstance(preprocessor, Layer):
            raise TypeError(
                f"preprocessor must be a layer, got {preprocessor!r}. Wrap a function in Lambda."
            )
        if output_mode == "one_hot" and not isinstance(preprocessor, _WITH_KNOWN_RANGE):
            raise ValueError(
                f"output_mode='one_hot' needs to know how many ids a {type(preprocessor).__name__} "
                "gives. Pass output_mode='int', or encode in the layer and pass 'float'."
            )
        self.dtype, self.preprocessor = dtypes.standardize_dtype(dtype), preprocessor
        self.output_mode = errors.one_of("output_mode", output_mode, ("float", "int", "one_hot"))

    @property
    def is_float(self) -> bool:
        return dtypes.is_float(self.dtype)

    @property
    def is_category(self) -> bool:
        """Whether the preprocessor reads the values on the host, where a gap is one more value."""
        reads_integers = not self.is_float and traits_of(self.preprocessor).reads_host_data
        return self.dtype == "string" or reads_integers

    @property
    def learns(self) -> bool:
        layer = self.preprocessor
        return layer._can_adapt if isinstance(layer, _Adaptable) else hasattr(layer, "adapt")

    @property
    def depth(self) -> int:
        """The width of the one-hot rows."""
        layer = self.preprocessor
        if isinstance(layer, StringLookup | IntegerLookup):
            return layer.vocabulary_size()
        if isinstance(layer, Discretization):
            return layer.num_bins or len(layer.bin_boundaries or ()) + 1
        return vars(layer)["num_tokens" if isinstance(layer, CategoryEncoding) else "num_bins"]


class Cross(Configurable):
    """The ids of the features in `feature_names`, hashed together into `crossing_dim` bins."""

    def __init__(
        self, feature_names: Sequence[str], crossing_dim: int, output_mode: str = "one_hot"
    ) -> None:
        if isinstance(feature_names, str) or len(feature_names) < 2:
            raise ValueError(f"A cross needs two or more feature names, got {feature_names!r}.")
        self.feature_names = tuple(map(str, feature_names))
        self.crossing_dim = errors.whole_number("crossing_dim", crossing_dim)
        self.output_mode = errors.one_of("output_mode", output_mode, ("int", "one_hot"))

    @property
    def name(self) -> str:
        return "_X_".join(self.feature_names)

    @property
    def depth(self) -> int:
        return self.crossing_dim


def survives_normalizing(low: float, high: float) -> bool:
    """Whether float32 tells numbers in this range apart, and `Normalization` can scale them."""
    span, size = high - low, max(abs(low), abs(high))
    is_constant = span <= 1e-12 * size
    return is_constant or (span > 1e-5 * size and 1e-6 < span < 1e19)


class Lesson:
    """What one feature gathers from the batches of `adapt`. Only `finish` changes its results."""

    def __init__(self, feature: Feature) -> None:
        self.count, self._total, self._feature = 0, 0.0, feature
        # For a layer that can only adapt to all of its data at once.
        self._kept: list[np.ndarray] = []
        self.normalizes = feature.learns and isinstance(feature.preprocessor, Normalization)
        self._low, self._high = np.inf, -np.inf
        self.forget()

    def forget(self) -> None:
        self._call("reset_state")

    def _call(self, method: str, *args: np.ndarray) -> bool:
        layer = self._feature.preprocessor
        is_offered = self._feature.learns and hasattr(layer, method)
        if is_offered:
            getattr(layer, method)(*args)
        return is_offered

    def add(self, rows: np.ndarray) -> None:
        if self._feature.is_float:
            rows = rows[~np.isnan(rows).any(tuple(range(1, rows.ndim)))]
            self._total += rows.sum(dtype="float64")
        self.count += rows.size
        if rows.size and self._feature.learns and not self._call("update_state", rows):
            self._kept.append(rows)

    def measure(self, exact: np.ndarray) -> None:
        """Notes the range of some values, before they are narrowed."""
        self._low = np.fmin.reduce(exact, None, initial=self._low)
        self._high = np.fmax.reduce(exact, None, initial=self._high)

    def require_scalable(self) -> None:
        is_narrow = self._feature.dtype == "float32" and self._low < self._high
        if is_narrow and not survives_normalizing(self._low, self._high):
            raise ValueError(
                f"values from {self._low} to {self._high} cannot be normalized in float32. Shift "
                "and scale them first, or let FeatureSpace.from_frame choose the feature."
            )

    @property
    def mean(self) -> float:
        return self._total / self.count if self._feature.is_float and self.count else np.nan

    def finish(self) -> None:
        if self._kept:
            self._call("adapt", np.concatenate(self._kept))
        else:
            self._call("finalize_state")
        layer = self._feature.preprocessor
        if self._feature.learns and isinstance(layer, Normalization):
            # Or any other value in a constant column would come out ten million times as large.
            variance = layer.adapt_variance.numpy()
            layer.adapt_variance.assign(np.where(variance == 0, 1, variance))


# Keras's graphs name these where a model was made from `get_encoded_features`.
registry.add_built_ins("layers", {"TFDConcat": Concatenate, "TFDIdentity": Identity})
