"""Where a functional model starts."""

from collections.abc import Sequence

from kerax import symbolic
from kerax.keras2.old_arguments import old_names
from kerax.layers.layer import Layer
from kerax.support import dtypes, errors
from kerax.support.types import Config, DType


class InputLayer(Layer):
    """The layer behind an `Input`."""

    def __init__(
        self,
        shape: Sequence[int | None] | int | None = None,
        batch_size: int | None = None,
        dtype: DType | None = None,
        sparse: bool | None = None,
        ragged: bool | None = None,
        batch_shape: Sequence[int | None] | None = None,
        optional: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtypes.standardize_dtype(dtype))
        for argument, value in {"sparse": sparse, "ragged": ragged, "optional": optional}.items():
            if value:
                raise ValueError(f"{argument}=True is not supported. Pass a dense, padded array.")
        if (shape is None) == (batch_shape is None):
            raise ValueError(
                f"An Input needs either shape or batch_shape, got shape={shape} and "
                f"batch_shape={batch_shape}. For rows of 4 numbers write Input(shape=(4,))."
            )
        if batch_shape and batch_size not in (None, batch_shape[0]):
            raise ValueError(
                f"batch_size={batch_size} is not that of {batch_shape=}. Leave it out."
            )
        if shape is not None:
            batch_shape = (batch_size, *(shape if hasattr(shape, "__iter__") else [shape]))
        self.batch_shape = tuple(
            None if size is None else errors.whole_number("Each size in shape", size, 0)
            for size in batch_shape or ()
        )
        self.built = True
        tensor = symbolic.KerasTensor(self.batch_shape, self.dtype, self.name)
        self._kerax.nodes.append(symbolic.Node(self, (), {}, tensor))

    @property
    def input(self) -> symbolic.KerasTensor:
        """The symbolic tensor that this layer stands for."""
        return self.output

    def get_config(self) -> Config:
        """The shape, dtype and name."""
        return {"batch_shape": self.batch_shape, "dtype": self.dtype, "name": self.name}


@old_names(batch_input_shape="batch_shape")
def Input(
    shape: Sequence[int | None] | int | None = None,
    batch_size: int | None = None,
    dtype: DType | None = None,
    sparse: bool | None = None,
    ragged: bool | None = None,
    batch_shape: Sequence[int | None] | None = None,
    name: str | None = None,
    optional: bool = False,
) -> symbolic.KerasTensor:
    """A symbolic tensor that stands for a model's input. `shape` leaves out the batch axis."""
    return InputLayer(shape, batch_size, dtype, sparse, ragged, batch_shape, optional, name).output
