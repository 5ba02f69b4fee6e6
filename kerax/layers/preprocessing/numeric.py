"""Layers that learn how to scale or bin raw numbers."""

import math
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Self, Unpack

import jax.numpy as jnp
import numpy as np

from kerax.configs.arguments import config_rules
from kerax.core.scope import current_scope
from kerax.layers import calling
from kerax.layers.options import LayerOptions
from kerax.layers.preprocessing import columns
from kerax.layers.preprocessing.base import Table, _Adaptable, floats_of, numpy_for
from kerax.layers.preprocessing.columns import Array
from kerax.layers.preprocessing.encoding import MODES, checked_mode, encode, encoded_shape
from kerax.layers.storage import ArraysIn
from kerax.support import dtypes, errors
from kerax.support.types import Config, Shape, TensorLike

_VALUES_PER_CHUNK = 2**22


@config_rules(
    mean=lambda layer: layer._given["mean"].tolist() if layer._given else None,
    variance=lambda layer: layer._given["variance"].tolist() if layer._given else None,
)
class Normalization(_Adaptable):
    """Gives each feature along `axis` mean 0 and variance 1, or with `invert` undoes that.

    The statistics come from `adapt`, or are given. `axis=None` treats all values as one feature.
    """

    supports_masking = True

    def __init__(
        self,
        axis: int | Sequence[int] | None = -1,
        mean: TensorLike | None = None,
        variance: TensorLike | None = None,
        invert: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.axis = () if axis is None else tuple(np.ravel(axis).astype(int).tolist())
        if (mean is None) != (variance is None):
            raise ValueError(f"Pass both mean and variance or neither, got {mean} and {variance}.")
        self.invert = invert
        self._given = (
            {} if mean is None else {"mean": np.array(mean), "variance": np.array(variance)}
        )
        self.reset_state()

    @property
    def output_dtype(self) -> str:
        """The dtype of the outputs."""
        return self.compute_dtype

    @property
    def _can_adapt(self) -> bool:
        return not self._given

    def _kept_axes(self, shape: Shape) -> list[int]:
        if any(not -len(shape) <= a < len(shape) or shape[a] is None for a in self.axis):
            raise ValueError(
                f"axis={self.axis} must name axes of known size in the input's shape {shape}. "
                "For a single feature, pass axis=None."
            )
        return sorted(axis % len(shape) for axis in self.axis)

    def build(self, input_shape: Shape) -> None:
        self._shape = tuple(input_shape)
        self._features = tuple(input_shape[axis] for axis in self._kept_axes(input_shape))
        if not self._given and not self._kerax.added_weights:
            options: Config = {"shape": self._features, "trainable": False, "autocast": False}
            self.adapt_mean = self.add_weight(name="mean", initializer="zeros", **options)
            self.adapt_variance = self.add_weight(name="variance", initializer="ones", **options)
            # Keras never changes this weight, but its files and lists of weights have it.
            self.count = self.add_weight(name="count", dtype="int32", trainable=False)

    def _statistic(self, name: str, shape: Shape, xp: ModuleType) -> Array:
        """The mean or variance, in the shape that broadcasts against inputs of `shape`."""
        kept = self._kept_axes(shape)
        values = self._given[name] if self._given else getattr(self, f"adapt_{name}").value
        features = tuple(shape[axis] for axis in kept)
        if any(n not in (1, m) for n, m in zip(values.shape[::-1], features[::-1], strict=False)):
            raise ValueError(
                f"'{self.name}' has a {name} of shape {values.shape} for axis={self.axis}, but got "
                f"data of shape {shape}. If it has a single feature, pass axis=None."
            )
        sizes = dict(zip(kept[::-1], values.shape[::-1], strict=False))
        values = xp.asarray(values, dtypes.storage_dtype(self.variable_dtype))
        return values.reshape([sizes.get(axis, 1) for axis in range(len(shape))])

    @property
    def mean(self) -> Array | None:
        """The mean of each feature, in a shape that broadcasts against the inputs."""
        return self._statistic("mean", self._shape, np) if self.built else None

    @property
    def variance(self) -> Array | None:
        """The variance of each feature, in a shape that broadcasts against the inputs."""
        return self._statistic("variance", self._shape, np) if self.built else None

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(input_shape)

    def call(self, inputs: Array) -> Array:
        weights = [] if self._given else [self.adapt_mean, self.adapt_variance]
        if weights and calling.is_training() and not any(w._was_assigned for w in weights):
            errors.warn(
                f"Normalization '{self.name}' was never adapted, so it leaves its inputs as they "
                "are. Call its adapt on the training data first, or give it a mean and a variance."
            )
        x = floats_of(inputs, self.variable_dtype)
        xp = jnp if current_scope() else numpy_for(x)
        mean, variance = (self._statistic(name, x.shape, xp) for name in ("mean", "variance"))
        deviation = xp.maximum(xp.sqrt(variance), dtypes.epsilon())
        outputs = mean + x * deviation if self.invert else (x - mean) / deviation
        return outputs.astype(dtypes.storage_dtype(self.compute_dtype))

    def reset_state(self) -> None:
        """Forgets what `update_state` has gathered, but not the statistics in use."""
        self._seen = 0
        self._moments: np.ndarray = np.zeros(2)
        self._seen_shape: Shape = ()

    def update_state(self, data: object) -> None:
        """Adds a batch, or one sample's features, to the running mean and variance."""
        batch = np.asarray(columns.as_column(data))
        self._update_from_array(batch[None] if batch.ndim == 1 and self.axis == (-1,) else batch)

    def _update_from_array(self, rows: np.ndarray) -> None:
        if self._given:
            raise ValueError(f"'{self.name}' was given its mean. To adapt it, leave that out.")
        kept = self._kept_axes(rows.shape)
        features = tuple(rows.shape[axis] for axis in kept)
        known = (
            self._features if self.built else self._moments.shape[1:] if self._seen else features
        )
        if features != known:
            raise ValueError(
                f"'{self.name}' has features of shape {known} along axis={self.axis}, but data has "
                f"the shape {rows.shape}. If it has a single feature, pass axis=None."
            )
        columns.require_numbers(rows)
        others = tuple(axis for axis in range(rows.ndim) if axis not in kept)
        # In chunks, since a float64 copy of a set of images may not fit in memory.
        chunks = min(len(rows), rows.size // _VALUES_PER_CHUNK) if 0 in others else 0
        for chunk in np.array_split(rows, chunks) if chunks else [rows] * bool(rows.size):
            values, count = chunk.astype("float64"), chunk.size // math.prod(features)
            self._seen += count
            (mean, variance), share = self._moments, count / self._seen
            gap = values.mean(others) - mean
            variance = (1 - share) * (variance + share * gap**2) + share * values.var(others)
            self._moments = np.stack([mean + share * gap, variance])
        self._seen_shape = tuple(n if axis in kept else None for axis, n in enumerate(rows.shape))

    def finalize_state(self) -> None:
        """Stores the mean and variance in the weights."""
        if self._seen:
            if not self.built:
                self.build(self._seen_shape)
            self.adapt_mean.assign(self._moments[0])
            self.adapt_variance.assign(self._moments[1])


@config_rules(omit=("trainable",))
class Discretization(_Adaptable):
    """Puts numbers in bins: between `bin_boundaries`, or `num_bins` equally full ones by `adapt`.

    A bin includes its lower boundary. `epsilon` is the tolerance of the adapted quantiles.
    """

    def __init__(
        self,
        bin_boundaries: Sequence[float] | Array | None = None,
        num_bins: int | None = None,
        epsilon: float = 0.01,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        if (bin_boundaries is None) == (num_bins is None):
            raise ValueError(
                f"Pass either bin_boundaries or num_bins, got {bin_boundaries} and {num_bins}."
            )
        self.num_bins = None if num_bins is None else errors.whole_number("num_bins", num_bins)
        self.epsilon = errors.in_range("epsilon", epsilon, 1e-9, 1)
        self.output_mode, self.sparse = checked_mode(output_mode, MODES, sparse), sparse
        self._table = Table([])
        self.bin_boundaries = bin_boundaries
        self.reset_state()

    @property
    def _can_adapt(self) -> bool:
        return self.num_bins is not None

    @property
    def bin_boundaries(self) -> list[float] | None:
        """The boundaries in ascending order, or None before `adapt`."""
        return self._boundaries

    @bin_boundaries.setter
    def bin_boundaries(self, values: Sequence[float] | Array | None) -> None:
        if values is not None:
            if np.ndim(values) != 1 or not np.all(np.diff(values) >= 0):
                raise ValueError(
                    f"bin_boundaries must be numbers in ascending order, got {values}."
                )
            self._table = self._table.replaced_by(values)
        self._boundaries = None if values is None else np.asarray(values).tolist()

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """A new layer. The config of an adapted one has both `num_bins` and the boundaries."""
        if config.get("num_bins") is None:
            return super().from_config(config)
        layer = super().from_config({**config, "bin_boundaries": None})
        layer.bin_boundaries = config.get("bin_boundaries")
        return layer

    def load_own_variables(self, store: ArraysIn) -> None:
        """Reads the sketch that Keras 2 stored in place of adapted boundaries."""
        if self.bin_boundaries is None and list(store.keys()):
            self._sketch = np.asarray(store["0"])
            self.finalize_state()

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        depth = (self.num_bins or 0) if self._boundaries is None else len(self._boundaries) + 1
        return encoded_shape(input_shape, self.output_mode, depth)

    def call(self, inputs: Array) -> Array:
        if self._boundaries is None:
            raise RuntimeError(f"'{self.name}' has no bin boundaries yet. Call adapt(data) first.")
        x = floats_of(inputs, dtypes.floatx())
        bins = numpy_for(x).searchsorted(self._table.beside(x), x, side="right")
        return encode(bins, self.output_mode, len(self._boundaries) + 1, self.output_dtype)

    def reset_state(self) -> None:
        """Forgets what `update_state` has gathered, but not the boundaries in use."""
        # Sample values in ascending order, above how many values each stands for.
        self._sketch = np.zeros((2, 0), "float32")
        self._pending: list[np.ndarray] = []
        self._pending_count = 0

    def update_state(self, data: object) -> None:
        """Adds a batch to the sketch of the distribution."""
        if self.num_bins is None:
            raise ValueError(f"'{self.name}' was given bin_boundaries. To adapt it, pass num_bins.")
        column = columns.require_numbers(np.asarray(columns.as_column(data)))
        # Each merge shifts the quantiles a little, and always upwards, so there are few of them.
        if self._pending_count >= _VALUES_PER_CHUNK:
            self._merge(self.epsilon / 100)
        self._pending.append(column.astype("float32").ravel())
        self._pending_count += column.size

    def _merge(self, spacing: float) -> None:
        values = np.sort(np.concatenate(self._pending))
        self._pending, self._pending_count = [], 0
        stride = max(values.size / (1 / self.epsilon), 1)
        samples = values[int(stride - 1) :: int(stride)]
        sketch = np.hstack([[samples, np.full_like(samples, stride)], self._sketch])
        self._sketch = _thinned(sketch[:, np.argsort(sketch[0])], spacing)

    def finalize_state(self) -> None:
        """Sets the boundaries to the quantiles of the sketch."""
        if self._pending:
            self._merge(self.epsilon)
        if self.num_bins:
            self.bin_boundaries = _thinned(self._sketch, 1 / self.num_bins)[0, :-1]


def _thinned(sketch: np.ndarray, spacing: float) -> np.ndarray:
    """The sketch read off at quantiles `spacing` apart, unless it is coarser than that already."""
    if sketch.shape[1] * spacing < 1:
        return sketch
    ranks, quantiles = sketch[1].cumsum(), np.arange(0, 1, spacing) + spacing
    values, kept_ranks = (np.interp(quantiles, ranks / ranks[-1], y) for y in (sketch[0], ranks))
    return np.array([values, np.diff(kept_ranks, prepend=0)], "float32")
