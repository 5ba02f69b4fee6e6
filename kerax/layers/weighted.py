"""What a layer holds: its name, dtype, weights, sublayers, losses and metrics."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import MutableMapping, Sequence
from typing import Any, NoReturn

import jax.numpy as jnp
import numpy as np

from kerax import constraints, initializers, metrics, regularizers
from kerax.configs import registry
from kerax.configs.arguments import config_rules
from kerax.configs.serialization import Configurable
from kerax.core import tags
from kerax.core.scope import current_scope
from kerax.core.seeds import SeedGenerator
from kerax.core.variable import Variable
from kerax.support import dtypes, errors, names, tracking
from kerax.support.interrupts import uninterrupted
from kerax.support.types import Tensor

_eager_losses: MutableMapping[Any, list[Tensor]] = weakref.WeakKeyDictionary()


def added_losses() -> MutableMapping[Any, list[Tensor]]:
    """What each layer gave `add_loss` in its last call. A trace keeps its own."""
    scope = current_scope()
    return scope.added_losses if scope else _eager_losses


@dataclasses.dataclass
class LostLoss:
    """Stands, in a loaded layer, for a function that `add_loss` was given before saving."""

    layer_name: str

    def __call__(self) -> NoReturn:
        raise ValueError(
            f"'{self.layer_name}' was saved with a function given to add_loss, which a file cannot "
            "hold. Give it to that layer's add_loss again, or `lambda: 0.0` to go on without it."
        )


@config_rules(dtype=lambda layer: layer.dtype_policy.name)
class _Weighted(Configurable):
    """The state of a `Layer`. Attributes are searched on demand, so nothing is registered."""

    _arrivals: tracking.Arrivals | None = None

    def __init__(self, *, trainable: bool, dtype: Any, name: str | None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string, got {name!r}.")
        self.name = name or names.unique_name(names.snake_case(type(self).__name__))
        self.path, self._made_at = self.name, next(tracking.clock)
        self.dtype_policy = dtype
        self._trainable = trainable
        self._added_weights: list[Variable] = []
        self._loss_functions: list[Any] = []
        self._added_metrics: dict[str, Any] = {}
        self._arrivals = None if registry.is_built_in(type(self)) else tracking.Arrivals()

    def __setattr__(self, name: str, value: object) -> None:
        may_hold_parts = isinstance(value, _Weighted | Variable | list | dict | tuple)
        if not (may_hold_parts and self._arrivals):
            return super().__setattr__(name, value)
        # What was appended to a list before now has arrived before this value.
        _note_arrivals(self)
        if isinstance(value, list | dict) and not value and _is_free(type(self), name):
            setattr(type(self), name, tracking.Container(name, _note_until_built))
        super().__setattr__(name, value)
        self._arrivals.latest_assignment = next(tracking.clock)
        _note_arrivals(self)

    @property
    def dtype_policy(self) -> dtypes.DTypePolicy:
        """The dtypes to compute in and to store weights in. It can be set by a policy's name."""
        return self._dtype_policy

    @dtype_policy.setter
    def dtype_policy(self, policy: dtypes.DTypePolicy | str | None) -> None:
        self._dtype_policy = dtypes.as_policy(policy)

    @property
    def dtype(self) -> str:
        """The dtype of the weights."""
        return self.dtype_policy.variable_dtype

    @property
    def variable_dtype(self) -> str:
        """The dtype of the weights."""
        return self.dtype_policy.variable_dtype

    @property
    def compute_dtype(self) -> str:
        """The dtype that float inputs are cast to."""
        return self.dtype_policy.compute_dtype

    def _sublayers(self) -> list[Any]:
        return _parts(self, _Weighted)

    def _all_layers(self) -> list[Any]:
        """This layer and all below it, depth first, each once."""
        found: dict[_Weighted, None] = {}
        pending = [self]
        while pending:
            layer = pending.pop()
            if layer not in found:
                found[layer] = None
                pending += reversed(layer._sublayers())
        return list(found)

    def _own_weights(self) -> list[Variable]:
        return sorted(_parts(self, Variable), key=lambda v: not v.is_parameter)

    def _own_random_state(self) -> list[Variable]:
        return [generator.state for generator in tracking.held_by(self, SeedGenerator)]

    def add_weight(
        self,
        *args: Any,
        shape: Any = None,
        initializer: Any = None,
        dtype: Any = None,
        trainable: bool = True,
        autocast: bool = True,
        regularizer: Any = None,
        constraint: Any = None,
        name: str | None = None,
    ) -> Variable:
        """Creates a weight. Positional arguments are `shape, initializer, dtype`.

        A name may come first, as in Keras 2.
        """
        if args and isinstance(args[0], str):
            name, args = args[0], args[1:]
        shape, initializer, dtype = (*args, *(shape, initializer, dtype)[len(args) :])
        dtype = dtypes.standardize_dtype(dtype or self.variable_dtype)
        if initializer is None:
            initializer = "glorot_uniform" if dtypes.is_float(dtype) else "zeros"
        shape = () if shape is None else (shape,) if isinstance(shape, int) else tuple(shape)
        start = initializers.get(initializer)
        weight = Variable(start, shape, dtype, trainable, autocast, name, owner=self.path)
        weight.trainable = trainable and self._trainable
        weight.regularizer = regularizers.get(regularizer)
        weight.constraint = constraints.get(constraint)
        self._added_weights.append(weight)
        return weight

    add_variable = add_weight

    def _describe_weight(
        self, name: str, initializer: Any, regularizer: Any = None, constraint: Any = None
    ) -> None:
        """Keeps the constructor's `<name>_initializer`, `_regularizer` and `_constraint`."""
        setattr(self, f"{name}_initializer", initializers.get(initializer))
        setattr(self, f"{name}_regularizer", regularizers.get(regularizer))
        setattr(self, f"{name}_constraint", constraints.get(constraint))

    def _add_described_weight(self, described: str, shape: Any, **overrides: Any) -> Variable:
        kinds = "initializer", "regularizer", "constraint"
        options = {kind: getattr(self, f"{described}_{kind}") for kind in kinds}
        return self.add_weight(shape=shape, **{"name": described, **options, **overrides})

    @property
    def trainable(self) -> bool:
        """Whether training changes this layer. Setting it reaches all sublayers."""
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for layer in self._all_layers():
            layer._set_own_trainable(bool(value))

    def _set_own_trainable(self, value: bool) -> None:
        self._trainable = value
        for weight in self._own_weights():
            weight.trainable = weight.is_parameter and value

    @property
    def weights(self) -> list[Variable]:
        """This layer's weights and then its sublayers', in Keras's order."""
        return tracking.unique(w for layer in self._all_layers() for w in layer._own_weights())

    @property
    def trainable_weights(self) -> list[Variable]:
        """The weights that the optimizer updates."""
        return [weight for weight in self.weights if weight.trainable and self._trainable]

    @property
    def non_trainable_weights(self) -> list[Variable]:
        """Statistics and frozen weights."""
        return [weight for weight in self.weights if not (weight.trainable and self._trainable)]

    @property
    def variables(self) -> list[Variable]:
        """The weights, followed by the state of random generators."""
        random_state = [v for layer in self._all_layers() for v in layer._own_random_state()]
        return tracking.unique(self.weights + random_state)

    @property
    def trainable_variables(self) -> list[Variable]:
        """The same as `trainable_weights`."""
        return self.trainable_weights

    @property
    def non_trainable_variables(self) -> list[Variable]:
        """The variables that the optimizer leaves alone."""
        return [v for v in self.variables if not (v.trainable and self._trainable)]

    def get_weights(self) -> list[np.ndarray]:
        """NumPy copies of the weights."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Replaces all weights, or none of them if any does not fit."""
        own = self.weights
        if len(weights) != len(own):
            raise ValueError(
                f"'{self.name}' has {len(own)} weights, but set_weights got {len(weights)}. Pass a "
                "list like the one from get_weights(), after the layer has been built."
            )
        values = [
            np.asarray(value, weight.dtype) for weight, value in zip(own, weights, strict=True)
        ]
        for weight, value in zip(own, values, strict=True):
            if value.shape != weight.shape:
                raise ValueError(
                    f"Weight '{weight.path}' has shape {weight.shape}, but set_weights got one of "
                    f"shape {value.shape} for it. Pass the arrays in the order of get_weights()."
                )
        with uninterrupted():
            for weight, value in zip(own, values, strict=True):
                weight.assign(value)

    def add_loss(self, loss: Any) -> None:
        """Adds a value, in `call`, or a function without arguments, to the training loss."""
        if callable(loss):
            lost = [each for each in self._loss_functions if isinstance(each, LostLoss)]
            if lost:
                self._loss_functions.remove(lost[0])
            self._loss_functions.append(loss)
        else:
            added_losses().setdefault(self, []).extend(loss if isinstance(loss, list) else [loss])

    @property
    def losses(self) -> list[Tensor]:
        """What `add_loss` was given in the last call, and the penalties of regularizers."""
        added, layers = added_losses(), self._all_layers()
        values = [value for layer in layers for value in added.get(layer, ())]
        values += [function() for layer in layers for function in layer._loss_functions]
        values += [w.regularizer(w.value) for w in self.trainable_weights if w.regularizer]
        return [jnp.asarray(value, dtypes.wide_floatx()) for value in values]

    def add_metric(self, value: Tensor, name: str | None = None, aggregation: Any = None) -> None:
        """Logs the running mean of a value under `name`. Call it in `call`."""
        errors.one_of("aggregation", aggregation, (None, "mean"))
        if name is None:
            if tags.get_tag(value, "is_tracked"):
                return
            raise ValueError("add_metric needs a name to log the value under. Pass name=.")
        if name not in self._added_metrics:
            self._added_metrics[name] = metrics.Mean(name=name)
        self._added_metrics[name].update_state(value)

    @property
    def metrics(self) -> list[Any]:
        """The metrics that this layer and its sublayers hold."""
        held = (tracking.held_by(layer, metrics.Metric) for layer in self._all_layers())
        return tracking.unique(metric for each in held for metric in each)


def _is_free(cls: type, name: str) -> bool:
    return not name.startswith("_") and not any(name in vars(base) for base in cls.__mro__)


def _note_arrivals(layer: _Weighted) -> None:
    if layer._arrivals:
        layer._arrivals.note(layer, _Weighted)
        layer._arrivals.note(layer, Variable)


def _note_until_built(layer: _Weighted) -> None:
    if not getattr(layer, "built", False):
        _note_arrivals(layer)


def _parts(layer: _Weighted, kind: type[tracking.M]) -> list[tracking.M]:
    if layer._arrivals and tracking.order.get() is tracking.Order.KERAS_3:
        return layer._arrivals.note(layer, kind)
    return tracking.held_by(layer, kind)
