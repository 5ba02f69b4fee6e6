"""From names, configs and Optax transformations to optimizers, and back to configs."""

from collections.abc import Mapping
from typing import Any, TypeAlias, overload

import optax

from kerax.configs import registry, serialization
from kerax.optimizers.base import Optimizer
from kerax.optimizers.wrapped import _OptaxOptimizer

# An optimizer, its class, its name, its config, or an Optax transformation.
OptimizerLike: TypeAlias = (
    Optimizer | type[Optimizer] | str | Mapping[str, object] | optax.GradientTransformation
)


@overload
def get(identifier: None) -> None: ...
@overload
def get(identifier: OptimizerLike) -> Optimizer: ...
def get(identifier: OptimizerLike | None) -> Optimizer | None:
    """The optimizer for a name in any case, a config, an optimizer or an Optax transformation."""
    found: Any = identifier
    if isinstance(identifier, str):
        found = registry.find("optimizers", identifier, "optimizer")
    elif isinstance(identifier, Mapping):
        found = deserialize(identifier)
    if isinstance(found, type) and issubclass(found, Optimizer):
        found = found()  # type: ignore[call-arg]
    if found is None or isinstance(found, Optimizer):
        return found
    if not isinstance(found, type) and hasattr(found, "init") and hasattr(found, "update"):
        return _OptaxOptimizer(found)
    library = str(getattr(found, "__module__", "")).split(".")[0]
    remedy = "Pass a name, a config, a kerax optimizer or an Optax transformation."
    if library == "optax" and callable(found):
        remedy = "It has to be called first, as in optax.adam(1e-3)."
    elif library in ("keras", "tf_keras", "tensorflow"):
        remedy = "It belongs to Keras itself: use the class of that name in kerax.optimizers."
    raise TypeError(f"optimizer={identifier!r} is not an optimizer that kerax can run. {remedy}")


def serialize(optimizer: Optimizer) -> dict[str, Any]:
    """An optimizer's class and settings as plain data."""
    return serialization.serialize(optimizer)


def deserialize(
    config: Mapping[str, Any], custom_objects: Mapping[str, object] | None = None
) -> Optimizer:
    """The optimizer that `serialize` described, here or in Keras."""
    # Keras 2 registers its own optimizers as "Custom>Adam", and configs by hand say "adam".
    name = str(config.get("class_name")).removeprefix("Custom>")
    with registry.custom_object_scope(custom_objects):
        if "module" not in config and not registry.find_custom(str(config.get("class_name"))):
            found = registry.find("optimizers", name, "class_name")
            return found.from_config(config.get("config", {}))
        return serialization.deserialize(config, family="optimizers")
