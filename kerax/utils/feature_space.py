"""`FeatureSpace`: from a table's raw columns to what a network takes."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from kerax import layers
from kerax.callbacks.progbar import Progbar
from kerax.configs.arguments import config_rules
from kerax.core import host, tracing
from kerax.layers import Layer, invocation
from kerax.layers.preprocessing import tables
from kerax.layers.preprocessing.base import Table, numpy_for
from kerax.layers.preprocessing.columns import Array, Column
from kerax.layers.preprocessing.encoding import encode
from kerax.layers.preprocessing.features import Cross, Feature, Lesson
from kerax.layers.preprocessing.tables import NamedColumns
from kerax.layers.record import Traits
from kerax.layers.storage import ArraysIn, ArraysOut
from kerax.layers.tree import all_layers
from kerax.models import cloning
from kerax.saving import api
from kerax.support import dtypes, errors, names
from kerax.support.files import PathLike
from kerax.support.types import Config, Nest, Shape
from kerax.symbolic import KerasTensor
from kerax.utils.feature_kinds import FeatureKinds, inferred_features

if TYPE_CHECKING:
    from pandas import DataFrame

_SAMPLES_PER_BATCH = 32


@Traits(converts_inputs=False, reads_host_data=True)
@config_rules(beside=("built",))
class FeatureSpace(FeatureKinds, tables.TableReader, Layer):
    """Encodes the columns of a data frame or a dict, alone, in a dataset's `map` or in a model.

    A missing number is read as the mean that `adapt` saw, and a missing category is a category.

    Args:
        features: By column, what a class method such as `float_normalized` returns, or its name.
        output_mode: "concat" for one array, in the order of the sorted names, or "dict".
        crosses: Tuples of feature names, or what `cross` returns.
        crossing_dim: The bins of a cross that is given as a tuple.
        hashing_dim: The bins of a hashed feature that is given by name.
        num_discretization_bins: The same for "float_discretized".
        name: The layer's name.

    >>> space = kerax.utils.FeatureSpace({"age": "float_normalized", "pet": "string_categorical"})
    >>> space.adapt({"age": [20, 40, None], "pet": ["cat", "cat", "dog"]}, verbose=0)
    >>> space({"age": [40, None], "pet": ["dog", "eel"]}).tolist()
    [[1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 0.0, 0.0]]
    """

    def __init__(
        self,
        features: Mapping[str, Feature | str],
        output_mode: str = "concat",
        crosses: Iterable[Cross | Sequence[str]] | None = None,
        crossing_dim: int = 32,
        hashing_dim: int = 32,
        num_discretization_bins: int = 32,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        if not isinstance(features, Mapping) or not features:
            raise ValueError(
                f"features must be a dict such as {{'age': 'float_normalized'}}, got "
                f"{features!r:.80}. To infer them, call FeatureSpace.from_frame(frame)."
            )
        if "" in features:
            raise ValueError("A column has the empty name ''. Rename it, or leave it out.")
        self.output_mode = errors.one_of("output_mode", output_mode, ("concat", "dict"))
        self.crossing_dim, self.hashing_dim = crossing_dim, hashing_dim
        self.num_discretization_bins = num_discretization_bins
        self.features = {str(key): self._feature(str(key), x) for key, x in features.items()}
        self.crosses = [
            x if isinstance(x, Cross) else Cross(x, crossing_dim) for x in crosses or ()
        ]
        self.crosses_by_name = {cross.name: cross for cross in self.crosses}
        for key in (key for cross in self.crosses for key in cross.feature_names):
            errors.one_of("feature in crosses", key, self.features)
            if self.features[key].output_mode == "float":
                raise ValueError(f"crosses needs ids, but {key!r} gives floats. Discretize it.")
        self.preprocessors = {key: x.preprocessor for key, x in self.features.items()}
        self.crossers = {
            x.name: layers.HashedCrossing(x.crossing_dim, name=x.name) for x in self.crosses
        }
        self.inputs = {
            k: layers.Input((1,), dtype=x.dtype, name=k) for k, x in self.features.items()
        }
        for key in self.inputs:
            # A graph's layers need distinct names, and a column may be called "dropout".
            names.reserve(key)
        self.encoded_features: Nest[KerasTensor] | None = None
        has_doubles = any(feature.dtype == "float64" for feature in self.features.values())
        self._fills = Table([np.nan] * len(self.features), "float64" if has_doubles else None)
        self._positions = {key: position for position, key in enumerate(self.features)}

    def _feature(self, name: str, given: Feature | str) -> Feature:
        if isinstance(given, Feature):
            return given
        bins = dict.fromkeys(["integer_hashed", "string_hashed"], self.hashing_dim)
        bins["float_discretized"] = self.num_discretization_bins
        kind = errors.one_of(f"kind of the feature {name!r}:", given, self._KINDS)
        return getattr(self, kind)(*[bins[kind]] if kind in bins else [], name=name)

    @classmethod
    def from_frame(
        cls, frame: DataFrame, features: Mapping[str, Feature | str] | None = None, **options: Any
    ) -> Self:
        """A feature space that is adapted to `frame`, with a feature for each column with values.

        Each kind is inferred unless `features` gives it. `options` go to the constructor.
        """
        space = cls(inferred_features(frame, features or {}), **options)
        space.adapt(frame, verbose=0)
        return space

    def adapt(self, dataset: NamedColumns | Iterable[object], verbose: int = 1) -> None:
        """Learns from a frame, a dict of columns, or a `dataset` of those or of `(x, y)` pairs.

        With `verbose`, it shows its progress through a dataset.
        """
        lessons = {name: Lesson(feature) for name, feature in self.features.items()}
        progress = Progbar(None, verbose=0 if tables.is_table(dataset) else verbose)
        step = 0
        for step, batch in enumerate(_batches_of(dataset), 1):
            columns = tables.columns_of(batch, self.features)
            values = {k: tables.values_of(k, x, self.features[k].dtype) for k, x in columns.items()}
            for name in (name for name, lesson in lessons.items() if lesson.normalizes):
                lessons[name].measure(tables.values_of(name, columns[name], "float64"))
            for name, shape in _shapes_as_rows(values).items():
                with tables.naming(name):
                    lessons[name].add(values[name].reshape(shape))
            progress.update(step)
        progress.update(step, finalize=True)
        if empty := [k for k, x in lessons.items() if not x.count and self.features[k].learns]:
            raise ValueError(
                f"The columns {empty} have no values to adapt to. Pass rows that have some, or "
                "leave those features out."
            )
        for name, lesson in lessons.items():
            with tables.naming(name):
                lesson.require_scalable()
        # A layer that is in use may refuse a new width, so copies go first.
        for lesson in [*(copy.deepcopy(lessons) if self.built else {}).values(), *lessons.values()]:
            lesson.finish()
        for lesson in lessons.values():
            lesson.forget()
        self._fills = self._fills.replaced_by([lesson.mean for lesson in lessons.values()])
        self.built, self.encoded_features = True, None

    def build(self, input_shape: Nest[Shape] | None = None) -> None:
        if not self.built and any(feature.learns for feature in self.features.values()):
            raise ValueError(f"'{self.name}' is not adapted yet. Call adapt on the training data.")

    def get_inputs(self) -> dict[str, KerasTensor]:
        """An Input for each column, by name."""
        self.build(None)
        return self.inputs

    def get_encoded_features(self) -> Nest[KerasTensor]:
        """The symbolic outputs for `get_inputs`, to build a functional model on."""
        if self.encoded_features is None:
            self.encoded_features = self(self.get_inputs())
        return self.encoded_features

    def read(self, name: str, column: object) -> np.ndarray:
        """The values of `column` in the type of the feature `name`, checked but not encoded."""
        feature = self.features[name]
        values = tables.values_of(name, column, feature.dtype)
        if feature.is_float and np.isnan(self._fills.array[self._positions[name]]):
            remedy = "Fill it in, or call adapt, which learns what to fill gaps with."
            tables.require(name, values, ~np.isnan(values), "numbers", remedy)
        elif not (feature.is_float or feature.is_category):
            is_there = values != tables.MISSING_INTEGER
            tables.require(name, np.asarray(column), is_there, "integers", "Fill it in.")
        elif isinstance(lookup := feature.preprocessor, layers.StringLookup) and self.built:
            is_text = any(isinstance(x, str | bytes) for x in np.asarray(column, object).flat)
            return values if is_text else tables.respelled(values, lookup.get_vocabulary())
        return values

    def call(self, data: Mapping[str, Column]) -> Array | dict[str, Array]:
        """Encodes `data`, which is a batch or one sample."""
        columns = {name: self._column(name, data[name]) for name in sorted(self.features)}
        outputs = {}
        for name, shape in _shapes_as_rows(columns).items():
            rows = columns[name]
            if isinstance(rows, host.HostColumn):
                rows = tables.read_later(self, name, rows, shape)
            elif rows.shape != shape:
                rows = rows.reshape(shape)
            with tables.naming(name):
                outputs[name] = self.preprocessors[name](rows)
        for name, cross in sorted(self.crosses_by_name.items()):
            outputs[name] = self.crossers[name]([outputs[key] for key in cross.feature_names])
        outputs = {name: self._encoded(name, x) for name, x in outputs.items()}
        if not all(column.ndim for column in columns.values()):
            outputs = {name: x[0] for name, x in outputs.items()}
        if self.output_mode == "concat":
            return jnp.concatenate(list(outputs.values()), -1)
        return {name: jnp.asarray(x) for name, x in outputs.items()}

    def _column(self, name: str, given: Column) -> Column:
        feature = self.features[name]
        column = host.origin_of(given) if feature.is_category else given
        if isinstance(column, host.HostColumn):
            return column
        if not tracing.is_traced(column):
            values = self.read(name, column)
            # A tape must find the array that it watches.
            column = column if feature.is_float and isinstance(column, jax.Array) else values
        if not feature.is_float:
            return column
        xp, fill = numpy_for(column), self._fills.beside(column)[self._positions[name]]
        return xp.where(xp.isnan(column), fill, column)

    def _encoded(self, name: str, values: Array) -> Array:
        spec = self.crosses_by_name.get(name) or self.features[name]
        are_floats = dtypes.is_float(values.dtype)
        if spec.output_mode == "one_hot" and not are_floats:
            ids = values if tracing.is_traced(values) else np.asarray(values)
            mode = "one_hot" if ids.shape[-1] == 1 else "multi_hot"
            return encode(ids, mode, spec.depth, self.variable_dtype)
        if spec.output_mode == "one_hot":
            raise ValueError(f"The preprocessor of {name!r} gives floats. Use output_mode='float'.")
        if self.output_mode == "concat" and not are_floats:
            raise ValueError(
                f"The feature {name!r} gives ids, which output_mode='concat' cannot join to "
                "numbers. Encode it as 'one_hot', or pass output_mode='dict' and embed it."
            )
        return values.astype(self.variable_dtype) if values.dtype == "float64" else values

    def save(self, filepath: PathLike) -> None:
        """Writes the feature space alone to `filepath`, for `models.load_model` to read."""
        api.save_model(self, filepath)  # type: ignore[arg-type]

    def get_compile_config(self) -> Config:
        """Nothing. A model file needs this of what it holds."""
        return {}

    def get_build_config(self) -> Config:
        """Each preprocessor's, by feature."""
        return {name: layer.get_build_config() for name, layer in self.preprocessors.items()}

    def build_from_config(self, config: Config) -> None:
        """Makes room for what `adapt` learned, from the `config` of `get_build_config`."""
        for name, layer in self.preprocessors.items():
            if config.get(name) and not layer.built:
                layer.build_from_config(config[name])
        self.built = True

    def save_own_variables(self, store: ArraysOut) -> None:
        """Puts in `store` what each feature's gaps are filled with."""
        store["fills"] = self._fills.array

    def load_own_variables(self, store: ArraysIn) -> None:
        """Reads what `save_own_variables` put in `store`. Keras stores nothing."""
        if list(store.keys()):
            self._fills = self._fills.replaced_by(store["fills"].reshape(len(self.features)))


def _batches_of(data: Any) -> Iterator[object]:
    def inputs_of(item: object) -> object:
        return item[0] if isinstance(item, tuple | list) else item

    is_stream = isinstance(data, Iterable) and not hasattr(data, "__array__")
    if not is_stream or tables.is_table(data):
        return iter([data])
    if hasattr(data, "cardinality"):
        if int(data.cardinality()) == -1:
            raise ValueError("dataset repeats for ever. Adapt to dataset.take(n).")
        firsts = filter(tables.is_table, map(inputs_of, itertools.islice(data, 1)))
        if any(not np.asarray(value).ndim for first in firsts for value in dict(first).values()):
            data = data.batch(_SAMPLES_PER_BATCH)
    return map(inputs_of, data)


def _shapes_as_rows(columns: Mapping[str, Column]) -> dict[str, tuple[int, ...]]:
    """For a batch or one sample, shapes with an axis of rows and at least one more."""
    if not all(x.ndim for x in columns.values()):
        return {name: (1, *(x.shape or (1,))) for name, x in columns.items()}
    lengths = {name: x.shape[0] for name, x in columns.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The columns differ in length: {lengths}. Give each a value in each row.")
    return {name: (x.shape[0], *(x.shape[1:] or (1,))) for name, x in columns.items()}


@invocation.call_on_arrays.register(FeatureSpace)
def _call_on_table(space: FeatureSpace, data: object, **kwargs: object) -> object:
    return invocation.run_call(space, tables.columns_of(data, space.features), **kwargs)


def _keep_adapted(layer: Layer, twin: Layer) -> None:
    """A clone has new weights, but no config holds what it needs to read the table."""
    spaces = ([x for x in all_layers(top) if isinstance(x, FeatureSpace)] for top in (layer, twin))
    for old, new in zip(*spaces, strict=False):
        learned = {k: x for k, x in old.features.items() if x.learns}
        new.features |= copy.deepcopy(learned)
        new.preprocessors = {name: x.preprocessor for name, x in new.features.items()}
        new._fills, new.built = new._fills.replaced_by(old._fills.array), old.built


cloning.after_copying.append(_keep_adapted)
