"""The top-level names that hold state or choose devices."""

from kerax.support.devices import device
from kerax.tf._objects.module import Module
from kerax.tf._objects.variable import (
    UnconnectedGradients,
    Variable,
    VariableAggregation,
    VariableSynchronization,
)

__all__ = [
    "Module", "UnconnectedGradients", "Variable", "VariableAggregation", "VariableSynchronization",
    "device",
]  # fmt: skip
