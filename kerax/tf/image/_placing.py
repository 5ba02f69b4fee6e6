"""Where a picture is worked on: JAX would compile once for each size, so mostly with NumPy."""

import functools
import inspect
from collections.abc import Callable

import jax
import numpy as np

from kerax.core import reads, tensors, tracing
from kerax.support.types import Tensor
from kerax.symbolic import KerasTensor
from kerax.tf._callers import is_in_pipeline
from kerax.tf._define import Operand, Own, Size, Sizes, convert, op
from kerax.tf._shapes import HostTensor, known_sizes


def check_rank(image: Tensor) -> None:
    if image.ndim not in (3, 4):
        raise ValueError(
            f"image has shape {image.shape}. Pass one image with 3 axes or a batch with 4; a "
            "grayscale image needs a channel axis too."
        )


class _Picture(HostTensor):
    """`picture / 255` and `picture - [0.5, 0.4, 0.4]` stay in 32 bits, as they do in TensorFlow."""

    def __array_wrap__(  # type: ignore[override]
        self, array: np.ndarray, context: object = None, return_scalar: bool = False
    ) -> "_Picture":
        is_widened = array.dtype == "float64" and self.dtype != "float64"
        return np.asarray(array, "float32" if is_widened else None).view(_Picture)

    def __getitem__(self, index: object) -> HostTensor:  # type: ignore[override]
        part = super().__getitem__(index)
        return part.view(_Picture) if isinstance(part, HostTensor) else part


def handed_out(array: np.ndarray) -> Tensor:
    """A result of the host's as a tensor. In a Dataset it stays there for the steps that follow."""
    is_kept = is_in_pipeline() and not reads.tapes.get()
    return np.array(array, order="C").view(_Picture) if is_kept else convert(array)  # type: ignore[return-value]


def _needs_jax(leaf: object) -> bool:
    if isinstance(leaf, jax.Array) and not tracing.is_traced(leaf):
        return leaf.ndim > 3 and any(device.platform != "cpu" for device in leaf.devices())
    return isinstance(leaf, KerasTensor | jax.Array)


def _on_host(value: object) -> np.ndarray:
    return np.asarray(value if hasattr(value, "dtype") else convert(value))


def image_op(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """An `op` whose body gets NumPy arrays, unless it is differentiated, compiled or on a GPU."""
    with_jax, signature = op(function), inspect.signature(function)
    converters = {Own: _on_host, Operand: _on_host, Size: known_sizes, Sizes: known_sizes}

    @functools.wraps(function)
    def placed(*args: object, name: object = None, **kwargs: object) -> Tensor:
        if len(args) > len(signature.parameters):
            *args, name = args  # type: ignore[assignment]
        is_followed = reads.tapes.get() or tracing.is_tracing()
        if is_followed or any(map(_needs_jax, tensors.leaves((args, kwargs)))):
            return with_jax(*args, name=name, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        for key, value in given.items():
            if converter := converters.get(signature.parameters[key].annotation):
                given[key] = converter(value)  # type: ignore[operator]
        return handed_out(function(**given))  # type: ignore[arg-type]

    return placed
