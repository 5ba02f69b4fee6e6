"""From whatever `compile(metrics=...)` lists to a `Metric`."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

import clu.metrics
import jax.numpy as jnp

from kerax.configs import registry, serialization
from kerax.losses import base as losses
from kerax.metrics import accuracy, from_losses, reading
from kerax.metrics.base import Metric, _Recorded
from kerax.metrics.clu_adapter import _FromCLU, is_clu_class
from kerax.metrics.f_score import F1
from kerax.metrics.means import MeanMetricWrapper, Sum
from kerax.support.types import Config, Tensor

# A name, a config, a `Metric`, its class, a CLU class or a function of (y_true, y_pred).
MetricLike: TypeAlias = (
    str | Config | Metric | type[Metric] | type[clu.metrics.Metric] | losses.LossFunction
)

# For yes-or-no units, for integer labels and for one-hot targets.
_ACCURACIES = (
    accuracy.BinaryAccuracy,
    accuracy.SparseCategoricalAccuracy,
    accuracy.CategoricalAccuracy,
)
_CROSSENTROPIES = (
    from_losses.BinaryCrossentropy,
    from_losses.SparseCategoricalCrossentropy,
    from_losses.CategoricalCrossentropy,
)
_BY_SHAPE: dict[str, tuple[Callable[..., _Recorded], ...]] = {
    "accuracy": _ACCURACIES,
    "acc": _ACCURACIES,
    "crossentropy": _CROSSENTROPIES,
    "ce": _CROSSENTROPIES,
}


class _ByTargets(Metric):
    """For sigmoids whose loss does not say: multi-label once a row has no label or several."""

    def __init__(self, name: str, single: _Recorded, multi: _Recorded) -> None:
        super().__init__(name=name)
        self._single, self._multi, self._odd_rows = single, multi, Sum()

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        odd_rows, single, multi = reading.both_readings(y_true, y_pred, sample_weight)
        self._odd_rows.update_state(odd_rows)
        self._single.update_state(*single)
        self._multi.update_state(*multi)

    def result(self) -> Tensor:
        return jnp.where(self._odd_rows.result() > 0, self._multi.result(), self._single.result())


def _named(name: str) -> MetricLike:
    found = registry.find("metrics", name, "metric")
    if registry.is_built_in(found) and not isinstance(found, type):
        twin = registry.find_built_in(found.__name__.title().replace("_", ""), "metrics")
        return twin if isinstance(twin, type) and issubclass(twin, Metric) else found
    return found


def get(identifier: MetricLike | None) -> Metric | losses.LossFunction | None:
    """The metric object or function that a name, config, class or callable stands for."""
    return None if identifier is None else _resolved(identifier)


def _resolved(identifier: MetricLike) -> Metric | losses.LossFunction:
    if is_clu_class(identifier):
        return _FromCLU(identifier)
    found = _named(identifier) if isinstance(identifier, str) else identifier
    return serialization.resolve("metrics", found, "metric")


def serialize(metric: Metric | losses.LossFunction) -> Config:
    """A metric as plain data."""
    return serialization.serialize(metric)


def deserialize(
    config: str | Config, custom_objects: Mapping[str, object] | None = None
) -> Metric | losses.LossFunction | None:
    """The metric that `serialize` described, or that has this name."""
    with registry.custom_object_scope(custom_objects):
        return get(config)


def _shape_choices(name: str) -> tuple[Callable[..., _Recorded], ...] | None:
    return _BY_SHAPE.get(name.lower()) if registry.find_custom(name) is None else None


def validate(identifier: object) -> None:
    """Raises now for what `for_output` would refuse once there is data."""
    if isinstance(identifier, str):
        if not _shape_choices(identifier):
            _named(identifier)
    elif is_clu_class(identifier):
        _FromCLU(identifier)
    elif not (callable(identifier) or isinstance(identifier, Mapping)):
        raise TypeError(
            "A metric must be a name, a Metric, a function or a clu.metrics class, "
            f"got {identifier!r}."
        )
    losses.refuse_optax(identifier, "The metric")


def for_output(identifier: MetricLike, y_true: Tensor, y_pred: Tensor) -> Metric:
    """The metric for targets and outputs of these shapes. A name stays as the user spelt it."""
    validate(identifier)
    if isinstance(identifier, str) and (choices := _shape_choices(identifier)):
        is_multi_label = reading.is_multi_label(y_true, y_pred)
        binary, sparse, one_hot = (functools.partial(kind, name=identifier) for kind in choices)
        if is_multi_label is None and choices is _ACCURACIES:
            return _ByTargets(identifier, one_hot(), binary())
        if is_multi_label or reading.has_one_unit(y_pred):
            return binary()
        has_ids = len(y_true.shape) < len(y_pred.shape) or y_true.shape[-1] == 1
        return sparse() if has_ids else one_hot()
    found = _resolved(identifier)
    if isinstance(found, F1) and reading.is_multi_label(y_true, y_pred) is None:
        found = _ByTargets(found.name, found, F1())
    metric = (
        found
        if isinstance(found, Metric)
        else MeanMetricWrapper(found, losses.function_name(found))
    )
    if isinstance(identifier, str):
        metric.name = identifier
    return metric
