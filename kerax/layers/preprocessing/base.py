"""What preprocessing layers share: where they compute, and how they learn from data."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import host, tensors, tracing
from kerax.core.variable import Variable
from kerax.layers import invocation, tf_data
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.layers.preprocessing import columns
from kerax.layers.preprocessing.columns import Array, Column
from kerax.layers.record import Traits
from kerax.support import dtypes
from kerax.support.types import HasArray, Nest, Shape, TensorLike
from kerax.symbolic import shapes, tf_graph


@Traits(converts_inputs=False)
class _Preprocessing(Layer):
    """Computes in NumPy on host data, since a pipeline's many shapes would each compile in JAX."""

    output_mode: str | None = None

    def __init__(self, **kwargs: Unpack[LayerOptions]) -> None:
        # Keras 2's configs give the dtype of the inputs here.
        if dtypes.as_policy(kwargs.get("dtype")).name == "string":
            del kwargs["dtype"]
        super().__init__(**kwargs)

    def __call__(self, inputs: Any, *args: object, **kwargs: object) -> Any:  # type: ignore[override]
        if hasattr(inputs, "row_splits"):
            if self.output_mode != "int" or hasattr(self, "split"):
                raise TypeError(f"'{self.name}' takes no ragged tensor. Pad it with to_tensor().")
            return inputs.with_flat_values(self(inputs.flat_values))
        if tf_graph.tensors_in(inputs):
            return tf_data.call(self, (inputs, *args), kwargs)
        return super().__call__(inputs, *args, **kwargs)

    def _columns_of(self, inputs: object) -> object:
        return columns.as_column(inputs)

    @property
    def output_dtype(self) -> str:
        """The dtype of the outputs."""
        return "int64" if self.output_mode == "int" else self.variable_dtype

    def compute_output_spec(
        self, inputs: Nest[shapes.Placeholder], *args: object, **kwargs: object
    ) -> shapes.Placeholder:
        """The shape and dtype of the outputs."""
        shape = self.compute_output_shape(shapes.shapes_of(inputs))
        mask = getattr(inputs, "mask", None) if self.supports_masking else None
        return shapes.Placeholder(shape, self.output_dtype, mask)


class _Adaptable(_Preprocessing):
    @property
    def _can_adapt(self) -> bool:
        """False for a layer that was given what it would learn."""
        raise NotImplementedError

    def adapt(
        self, data: object, steps: int | None = None, *, batch_size: int | None = None
    ) -> None:
        """Learns from an array, or from the first `steps` items of a dataset or other iterable."""
        self.reset_state()
        try:
            update = self._update_from_array if columns.is_one_column(data) else self.update_state
            sizes = 0
            for batch in columns.batches_of(data, batch_size, steps):
                update(batch)
                sizes += batch.size
            if not sizes:
                raise ValueError(f"data is empty, so '{self.name}' has nothing to adapt to.")
            self.finalize_state()
        finally:
            self.reset_state()

    def _update_from_array(self, rows: np.ndarray) -> None:
        self.update_state(rows)

    def reset_state(self) -> None:
        """Forgets what `update_state` has gathered."""
        raise NotImplementedError

    def update_state(self, data: object) -> None:
        """Gathers the statistics of one batch."""
        raise NotImplementedError

    def finalize_state(self) -> None:
        """Puts what `update_state` has gathered to use."""
        raise NotImplementedError


def on_host(
    function: Callable[[np.ndarray], HasArray], column: Column, shape: Shape, dtype: str = "int32"
) -> Array:
    """`function(column)`, computed in NumPy even during a trace. It has this shape and dtype."""
    column = host.origin_of(column)
    if isinstance(column, host.HostColumn):
        return column.apply(function, shape, dtype)
    if not tracing.is_traced(column):
        return np.asarray(function(np.asarray(column)))

    def call_back(values: Array) -> np.ndarray:
        result = np.asarray(function(np.asarray(values)))
        if is_wide(result):
            raise ValueError(
                f"{result.max()} does not fit a compiled step. Call the layer outside."
            )
        return result.astype(dtype)

    # A length varies only for text, which is traced as numbers only to build a model for a shape.
    result = jax.ShapeDtypeStruct([8 if size is None else size for size in shape], dtype)
    return jax.pure_callback(
        call_back, result, jax.lax.stop_gradient(column), vmap_method="sequential"
    )


def is_wide(array: np.ndarray) -> bool:
    """Whether an array holds integers that JAX cannot."""
    return array.dtype.kind in "iu" and not dtypes.fits(array, dtypes.storage_dtype(array.dtype))


def numpy_for(*arrays: object) -> ModuleType:
    """NumPy for host arrays, and otherwise `jax.numpy`."""
    return np if all(isinstance(x, np.ndarray | np.generic) for x in arrays) else jnp


def floats_of(inputs: TensorLike, dtype: str) -> Array:
    if isinstance(inputs, np.ndarray):
        return columns.require_numbers(inputs, finite=False).astype(dtypes.storage_dtype(dtype))
    return tensors.as_tensor(inputs, dtype)


class Table:
    """Numbers that are no weights, but that a compiled step must see change."""

    def __init__(self, values: TensorLike, dtype: str | None = None) -> None:
        self._dtype, dtype = dtype, dtype or dtypes.floatx()
        self.variable = Variable(np.asarray(values, "float64"), None, dtype, False, False)
        self.array = self.variable.numpy()

    def replaced_by(self, values: TensorLike) -> "Table":
        # A step is traced again once the `trainable` flag of one of its variables has changed.
        self.variable.trainable = not self.variable.trainable
        return Table(values, self._dtype)

    def beside(self, array: Array) -> Array:
        return self.array if numpy_for(array) is np else self.variable.value


class HostResults:
    """`kerax.tf` has `shown` give a tensor's methods to the results that JAX cannot hold."""

    shown: Callable[[np.ndarray], object] = np.asarray


@invocation.call_on_arrays.register(_Preprocessing)
def _call_on_columns(
    layer: _Preprocessing, inputs: object, /, *args: object, **kwargs: object
) -> object:
    outputs = invocation.run_call(layer, layer._columns_of(inputs), *args, **kwargs)
    if isinstance(outputs, jax.Array):
        return outputs
    if host.is_text(outputs) or is_wide(outputs):
        return HostResults.shown(outputs)
    return jax.device_put(outputs)
