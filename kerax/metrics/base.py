"""`Metric`, the stateful shell that Keras code expects, and the shell for our own records."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np

from kerax import initializers
from kerax.configs import serialization
from kerax.core import tags
from kerax.core.scope import run_stateless
from kerax.core.tensors import as_tensor
from kerax.core.variable import Variable
from kerax.losses import pairing
from kerax.metrics.records import Sums
from kerax.support import dtypes, names, tracking
from kerax.support.dtypes import PolicyLike
from kerax.support.types import DType, Nest, Tensor, TensorLike


class Metric(serialization.Configurable):
    """The base of metrics. A subclass adds weights and defines `update_state` and `result`."""

    def __init__(self, dtype: PolicyLike = None, name: str | None = None) -> None:
        self.name = name or names.unique_name(names.snake_case(type(self).__name__))
        self.dtype = dtypes.floatx() if dtype is None else dtypes.as_policy(dtype).variable_dtype
        self._variables: list[Variable] = []

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if "reset_states" in vars(cls) and "reset_state" not in vars(cls):
            cls.reset_state = cls.reset_states  # type: ignore[method-assign]

    def add_weight(
        self,
        shape: Sequence[int] | str = (),
        initializer: initializers.InitializerLike = None,
        dtype: DType | None = None,
        name: str | None = None,
    ) -> Variable:
        """A new variable of this metric, by default a scalar zero."""
        if isinstance(shape, str):  # Keras 2 took the name first.
            name, shape = shape, ()
        return self.add_variable(shape, initializer, dtype, name=name)

    def add_variable(
        self,
        shape: Sequence[int],
        initializer: initializers.InitializerLike,
        dtype: DType | None = None,
        aggregation: str = "sum",
        name: str | None = None,
    ) -> Variable:
        """Like `add_weight`. Steps see the whole batch on any devices, so updates always add up."""
        if aggregation != "sum":
            raise ValueError(
                f"aggregation={aggregation!r} has no meaning here: a metric's variable is updated "
                "once for the whole batch, on any number of devices. Leave it out."
            )
        if not hasattr(self, "_variables"):
            raise RuntimeError(
                f"{type(self).__name__}.__init__ must first call super().__init__()."
            )
        start = initializers.get(initializer or "zeros")
        variable = Variable(start, shape, dtype or self.dtype, False, autocast=False, name=name)
        variable.path = f"{self.name}/{variable.name}"
        self._variables.append(variable)
        return variable

    @property
    def variables(self) -> list[Variable]:
        """The variables of this metric and of the metrics that it holds."""
        nested = [v for metric in tracking.held_by(self, Metric) for v in metric.variables]
        return tracking.unique(tracking.held_by(self, Variable) + nested)

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Takes in one batch."""
        raise NotImplementedError(f"{type(self).__name__} must define update_state.")

    def result(self) -> Nest[Tensor]:
        """The figure for everything since the last reset."""
        raise NotImplementedError(f"{type(self).__name__} must define result.")

    def reset_state(self) -> None:
        """Forgets everything, by setting the variables to zero."""
        for variable in tracking.held_by(self, Variable):
            variable.assign(np.zeros(variable.shape, variable.dtype))
        for metric in tracking.held_by(self, Metric):
            metric.reset_state()

    def reset_states(self) -> None:
        """Keras 2's name for `reset_state`."""
        is_overridden = type(self).reset_state is type(self).reset_states
        Metric.reset_state(self) if is_overridden else self.reset_state()

    def stateless_update_state(
        self, metric_variables: Sequence[TensorLike], *args: object, **kwargs: object
    ) -> list[Tensor]:
        """`update_state` as a pure function, from values of `variables` to new ones."""
        update = functools.partial(self.update_state, *args, **kwargs)
        return run_stateless(update, self.variables, metric_variables)[1]

    def stateless_result(self, metric_variables: Sequence[TensorLike]) -> Nest[Tensor]:
        """`result` for these values of `variables`."""
        return run_stateless(self.result, self.variables, metric_variables)[0]

    def stateless_reset_state(self) -> list[Tensor]:
        """The values of `variables` after a reset, which does not take place."""
        return run_stateless(self.reset_state, self.variables, self.variables)[1]

    def __call__(self, *args: object, **kwargs: object) -> Nest[Tensor]:
        self.update_state(*args, **kwargs)
        result = self.result()
        return tags.tag(result, is_tracked=True) if isinstance(result, jnp.ndarray) else result

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"


class _Recorded(Metric):
    """Keeps one record in one variable, which takes its shape from the first batch if need be."""

    _record_type: ClassVar[type[Sums]] = Sums

    def __init__(
        self, name: str | None, dtype: PolicyLike, shape: tuple[int, ...] | None = None
    ) -> None:
        super().__init__(dtype, name)
        self._sums: Variable | None = None
        if shape is not None:
            self._variable((2, *shape))

    def _variable(self, shape: tuple[int, ...]) -> Variable:
        if self._sums is None:
            zeros = np.zeros(shape, pairing.wide_float(self.dtype))
            self._sums = Variable(zeros, trainable=False, autocast=False, name=f"{self.name}_sums")
        if self._sums.shape != shape:
            raise ValueError(
                f"The metric '{self.name}' keeps sums of shape {self._sums.shape[1:]}, but this "
                f"output needs {shape[1:]}. Use a new metric for each number of units."
            )
        return self._sums

    def _merge(self, batch: Sums) -> None:
        variable = self._variable(batch.pair.shape)
        variable.assign(type(batch)(variable.value).merge(batch).pair)

    @property
    def _record(self) -> Sums:
        return (
            self._record_type.empty() if self._sums is None else self._record_type(self._sums.value)
        )

    def _figure(self, computed: Tensor) -> Tensor:
        return computed

    def result(self) -> Tensor:
        figure = 0.0 if self._sums is None else self._figure(self._record.compute())
        return as_tensor(figure, self.dtype)


def weights_of(sample_weight: TensorLike | None, *masked: object) -> Tensor | None:
    """The weights times the masks of `masked`. A mask that is applied twice does no harm."""
    weights = None if sample_weight is None else pairing.as_float(sample_weight)
    for mask in (tags.get_tag(array, "mask") for array in masked):
        if mask is not None and weights is None:
            weights = pairing.as_float(mask != 0)
        elif mask is not None and weights is not None:
            shape = max(weights.shape, mask.shape, key=lambda shape: (len(shape), shape))
            weights = jnp.where(pairing.spread(mask, shape), pairing.spread(weights, shape), 0)
    return weights


def full_weights(weights: Tensor | None, shape: tuple[int, ...]) -> Tensor:
    return (
        jnp.ones(shape, pairing.wide_float()) if weights is None else pairing.spread(weights, shape)
    )
