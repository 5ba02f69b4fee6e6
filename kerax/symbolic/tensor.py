"""Symbolic tensors, and the record of calls that a functional model is made from."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from kerax.configs import registry
from kerax.core import tags, tensors, tf_tracing
from kerax.core.operators import Operators
from kerax.support import dtypes, names
from kerax.support.types import DType, Nest
from kerax.symbolic import shapes, tf_graph

F = TypeVar("F", bound=Callable[..., object])


class _PointsToOps(type):
    def __repr__(cls) -> str:
        # JAX refuses a symbolic tensor in an error of its own, which quotes the type.
        return "<class 'KerasTensor', which is symbolic: use kerax.ops, or a Lambda layer>"


class KerasTensor(Operators, shapes.Placeholder, metaclass=_PointsToOps):
    """A shape and a dtype that stand for data while a functional model is put together."""

    def __init__(
        self, shape: Sequence[int | None], dtype: DType | None = "float32", name: str | None = None
    ) -> None:
        super().__init__(tuple(shape), dtypes.standardize_dtype(dtype))
        self.name = name or names.unique_name("keras_tensor")
        self.node: Node | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def _keras_mask(self) -> KerasTensor | None:
        return None if self.mask is None else mask_of(self)

    def _operate(self, function: Callable[..., object], *operands: object) -> KerasTensor:
        return record(Operation(function), operands, {})

    def __eq__(self, other: object) -> KerasTensor | bool:  # type: ignore[override]
        return (
            self is other if isinstance(other, KerasTensor) else self._compare(operator.eq, other)
        )

    def __ne__(self, other: object) -> KerasTensor | bool:  # type: ignore[override]
        same_kind = isinstance(other, KerasTensor)
        return self is not other if same_kind else self._compare(operator.ne, other)

    def _compare(self, function: Callable[..., object], other: object) -> KerasTensor:
        is_number = isinstance(other, int | float)
        return self._operate(function, self, other) if is_number else NotImplemented

    __hash__ = object.__hash__

    def __iter__(self) -> Iterator[KerasTensor]:
        if not self.shape or self.shape[0] is None:
            self._refuse()
        return (self[index] for index in range(self.shape[0]))

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"{self} is symbolic: it has no values for NumPy, jax.numpy, TensorFlow or a Python "
            "condition to use. Call the function of the same name in kerax.ops, or put the code "
            "in a Lambda layer."
        )

    __array__ = __bool__ = __float__ = __int__ = __tf_tensor__ = _refuse

    def __repr__(self) -> str:
        return f"<KerasTensor '{self.name}' shape={self.shape}, dtype={self.dtype}>"


class Operation:
    """A function without weights, as a step of a functional model."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.name = names.unique_name(function.__name__.strip("_"))

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.function(*args, **kwargs)


class Node:
    """One call of a layer or an operation on symbolic tensors."""

    def __init__(
        self,
        operation: Any,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        outputs: Nest[KerasTensor],
    ) -> None:
        self.operation, self.outputs = operation, outputs
        # Rebuilding the containers keeps the record safe from a script that appends to its list.
        self.args, self.kwargs = tensors.tree_map(lambda leaf: leaf, (tuple(args), kwargs))
        self.inputs = symbolic_leaves((args, kwargs))
        for output in symbolic_leaves(outputs):
            output.node = self


def symbolic_leaves(tree: object) -> list[KerasTensor]:
    return [leaf for leaf in tensors.leaves(tree) if isinstance(leaf, KerasTensor)]


def get_source_inputs(tensor: KerasTensor) -> list[KerasTensor]:
    """The Inputs that the symbolic `tensor` is computed from, leftmost first."""
    seen: dict[KerasTensor, None] = {}
    pending = symbolic_leaves(tensor)
    if not pending:
        raise ValueError(f"tensor must be symbolic, as from Input, got a {type(tensor).__name__}.")
    while pending:
        if (each := pending.pop()) not in seen:
            seen[each] = None
            pending += reversed(each.node.inputs) if each.node else ()
    return [each for each in seen if not (each.node and each.node.inputs)]


def as_symbolic(placeholders: Nest[shapes.Placeholder]) -> Nest[KerasTensor]:
    def convert(placeholder: shapes.Placeholder) -> KerasTensor:
        tensor = KerasTensor(placeholder.shape, placeholder.dtype)
        tensor.mask = placeholder.mask
        return tensor

    return tensors.tree_map(convert, placeholders)


def record(operation: Operation, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    outputs = as_symbolic(shapes.infer(operation, args, kwargs))
    node = Node(operation, args, kwargs, outputs)
    if hasattr(operation.function, "reads_only_shapes") or all(x.source for x in node.inputs):
        for position, output in enumerate(symbolic_leaves(outputs)):
            if "int" in output.dtype and output.ndim < 2:
                output.source = shapes.SizeSource(operation, (node.args, node.kwargs), position)
    return outputs


def lifted(function: F) -> F:
    """Lets a function of arrays also take symbolic tensors, ours or those of a `tf.data` `map`."""

    @functools.wraps(function)
    def call_or_record(*args: object, **kwargs: object) -> object:
        if symbolic_leaves((args, kwargs)):
            return record(Operation(call_or_record), args, kwargs)
        if tf_tracing.is_on():
            return tf_graph.call(function, (args, kwargs))
        return function(*args, **kwargs)

    # Tells TensorFlow not to rewrite this code, and JAX's below it.
    vars(call_or_record)["autograph_info__"] = None
    if registry.is_built_in(function):
        registry.add_built_ins(registry.family_of(function), {function.__name__: call_or_record})
    return call_or_record  # type: ignore[return-value]


@lifted
def mask_of(x: object) -> Any:
    """The mask that travels with `x`, as a step of a functional model."""
    return tags.get_tag(x, "mask")
