"""Keras's way of working, on the JAX stack."""

import typing as _typing

from kerax import (
    activations,
    applications,
    backend,
    callbacks,
    config,
    constraints,
    data,
    datasets,
    distribution,
    dtype_policies,
    initializers,
    layers,
    losses,
    metrics,
    mixed_precision,
    models,
    ops,
    optimizers,
    preprocessing,
    random,
    regularizers,
    saving,
    utils,
)
from kerax._version import __version__
from kerax.configs import registry as _registry
from kerax.core.control_flow import remat
from kerax.core.function import function
from kerax.core.gradients import value_and_grad
from kerax.core.tape import GradientTape
from kerax.core.variable import Variable
from kerax.dtype_policies import DTypePolicy, FloatDTypePolicy
from kerax.initializers import Initializer
from kerax.keras2 import old_paths as _legacy_paths
from kerax.layers import Input, InputSpec, Layer
from kerax.layers.module import to_nnx
from kerax.layers.operation import Operation
from kerax.layers.scopes import StatelessScope, name_scope
from kerax.losses import Loss
from kerax.metrics import Metric
from kerax.models import Model, Sequential
from kerax.models.function import Function
from kerax.optimizers import Optimizer
from kerax.regularizers import Regularizer
from kerax.support import other_libraries as _other_libraries
from kerax.support.devices import device
from kerax.symbolic import KerasTensor
from kerax.trainer import Trainer

if _typing.TYPE_CHECKING:
    from kerax import distillation, tree, visualization
    from kerax import wrappers as wrappers


def version() -> str:
    """The version of kerax."""
    return __version__


__all__ = [
    "DTypePolicy",
    "FloatDTypePolicy",
    "Function",
    "GradientTape",
    "Initializer",
    "Input",
    "InputSpec",
    "KerasTensor",
    "Layer",
    "Loss",
    "Metric",
    "Model",
    "Operation",
    "Optimizer",
    "Regularizer",
    "Sequential",
    "StatelessScope",
    "Trainer",
    "Variable",
    "__version__",
    "activations",
    "applications",
    "backend",
    "callbacks",
    "config",
    "constraints",
    "data",
    "datasets",
    "device",
    "distillation",
    "distribution",
    "dtype_policies",
    "function",
    "initializers",
    "layers",
    "losses",
    "metrics",
    "mixed_precision",
    "models",
    "name_scope",
    "ops",
    "optimizers",
    "preprocessing",
    "random",
    "regularizers",
    "remat",
    "saving",
    "to_nnx",
    "tree",
    "utils",
    "value_and_grad",
    "version",
    "visualization",
]

_registry.add_unimported({"Distiller": "kerax.distillation"})
_legacy_paths.install()
_other_libraries.keep_tensorflow_off_gpus()
