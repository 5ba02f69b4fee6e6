"""Symbolic tensors, from which a functional model is made, and the shapes of outputs."""

from kerax.symbolic.tensor import (
    KerasTensor,
    Node,
    Operation,
    as_symbolic,
    get_source_inputs,
    lifted,
    record,
    symbolic_leaves,
)

__all__ = [
    "KerasTensor",
    "Node",
    "Operation",
    "as_symbolic",
    "get_source_inputs",
    "lifted",
    "record",
    "symbolic_leaves",
]
