"""`InputSpec`: what a layer requires of its input."""

import dataclasses
from collections.abc import Sequence

from kerax.core import tensors
from kerax.support import dtypes
from kerax.support.types import DType, Tensor


@dataclasses.dataclass
class InputSpec:
    """Requirements on an input. Assign one, or a list of them, to a layer's `input_spec`."""

    dtype: DType | None = None
    shape: Sequence[int | None] | None = None
    ndim: int | None = None
    max_ndim: int | None = None
    min_ndim: int | None = None
    axes: dict[int, int | None] | None = None

    def _unmet_by(self, tensor: Tensor) -> str | None:
        shape = tensors.shape_of(tensor)
        ndim = self.ndim if self.shape is None else len(self.shape)
        if ndim is not None and len(shape) != ndim:
            return f"{ndim} axes, counting the batch axis"
        if self.min_ndim is not None and len(shape) < self.min_ndim:
            return f"at least {self.min_ndim} axes, counting the batch axis"
        if self.max_ndim is not None and len(shape) > self.max_ndim:
            return f"at most {self.max_ndim} axes, counting the batch axis"
        for axis, size in {**dict(enumerate(self.shape or ())), **(self.axes or {})}.items():
            if size is not None and shape[axis] not in (size, None):
                return f"size {size} on axis {axis}"
        if self.dtype and dtypes.dtype_of(tensor) != dtypes.standardize_dtype(self.dtype):
            return f"dtype {self.dtype}"
        return None


def check_inputs(layer_name: str, specs: InputSpec | Sequence[InputSpec], inputs: object) -> None:
    specs = [specs] if isinstance(specs, InputSpec) else specs
    given = tensors.leaves(inputs)
    if len(given) != len(specs) or not all(hasattr(tensor, "shape") for tensor in given):
        raise ValueError(
            f"Layer '{layer_name}' takes {len(specs)} input tensor(s), got "
            f"{tensors.describe(inputs)}. To join several, use Concatenate or Add first."
        )
    for spec, tensor in zip(specs, given, strict=True):
        if requirement := spec and spec._unmet_by(tensor):
            raise ValueError(
                f"Layer '{layer_name}' needs an input with {requirement}, got one of shape "
                f"{tensors.shape_of(tensor)}. Reshape the data, or change the layers before it."
            )
