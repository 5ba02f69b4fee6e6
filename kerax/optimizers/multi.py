"""Several optimizers as one, each for some of the weights."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import optax

from kerax.configs import registry, serialization
from kerax.core import tensors
from kerax.core.readings import Reading
from kerax.core.variable import Variable, outside_scopes
from kerax.optimizers import rates
from kerax.optimizers.base import Optimizer
from kerax.optimizers.layout import Arrays, Layout, Variables, taken_by
from kerax.optimizers.lookup import OptimizerLike, get
from kerax.optimizers.loss_scale import LossScaleOptimizer
from kerax.optimizers.multipliers import checked_pattern
from kerax.optimizers.record import OptimizerRecord, new_record
from kerax.support import dtypes, errors, tracking
from kerax.support.types import Config, Tensor

# Stands for a rate of 0, as at the start of a warm-up, which would lose the rates' proportions.
_NEARLY_ZERO = 2.0**-80


class OptimizerMap(serialization.Configurable, MutableMapping[str, Optimizer]):
    """Gives each weight an optimizer by its `path`, for `MultiOptimizer`.

    A key of `optimizer_map` is a path, or a regular expression for all of one, such as
    ".*encoder/.*". A weight that no key matches gets `default_optimizer`.
    """

    def __init__(
        self,
        default_optimizer: OptimizerLike,
        optimizer_map: Mapping[str, OptimizerLike] | None = None,
    ) -> None:
        if not isinstance(optimizer_map, Mapping | None):
            raise TypeError(
                f"optimizer_map is {optimizer_map!r}. Pass a dict from patterns to optimizers."
            )
        self.default_optimizer = _checked("default_optimizer", default_optimizer)
        self.optimizer_map: dict[str, Optimizer] = {}
        for key, optimizer in (optimizer_map or {}).items():
            self[key] = optimizer

    def __getitem__(self, path: str) -> Optimizer:
        if len(keys := _keys_for(self, path)) > 1:
            raise ValueError(
                f"The keys {keys} of optimizer_map all match '{path}'. Narrow them, or add that "
                "very path as a key."
            )
        return self.optimizer_map[keys[0]] if keys else self.default_optimizer

    def __setitem__(self, key: str, optimizer: OptimizerLike) -> None:
        if not isinstance(key, str) or key in self:
            raise ValueError(
                f"A key of optimizer_map must be a string that it does not have yet, got {key!r}."
            )
        checked_pattern("optimizer_map", key)
        self.optimizer_map[key] = _checked(f"optimizer_map[{key!r}]", optimizer)

    def __delitem__(self, key: str) -> None:
        del self.optimizer_map[key]

    def __contains__(self, key: object) -> bool:
        return key in self.optimizer_map

    def __iter__(self) -> Iterator[str]:
        return iter(self.optimizer_map)

    def __len__(self) -> int:
        return len(self.optimizer_map)

    def __call__(self, variable: Variable) -> Optimizer:
        return self[variable.path]

    def get_config(self) -> Config:
        """The optimizers' configs. One that serves several keys stays one."""
        uses = collections.Counter([self.default_optimizer, *self.values()])

        def entry(optimizer: Optimizer) -> Config:
            shared = {"shared_object_id": id(optimizer)} if uses[optimizer] > 1 else {}
            return serialization.serialize(optimizer) | shared

        entries = {key: entry(optimizer) for key, optimizer in self.items()}
        return {"default_optimizer": entry(self.default_optimizer), "optimizer_map": entries}

    @classmethod
    def from_config(
        cls, config: Mapping[str, object], custom_objects: Mapping[str, object] | None = None
    ) -> Self:
        """A new map from the `config` of `get_config`, whose own parts are in `custom_objects`."""
        with registry.custom_object_scope(custom_objects):
            return super().from_config(config)


def _keys_for(by_path: OptimizerMap, path: str) -> list[str]:
    return [path] if path in by_path else [key for key in by_path if re.fullmatch(key, path)]


class MultiOptimizer(Optimizer):
    """Steps each weight with the optimizer that `optimizer_map` gives it.

    That is an `OptimizerMap`, or a function of the weight. `optimizers` lists them all.
    `learning_rate` is the largest of their rates, and setting it scales all in proportion.
    `loss_scale_factor` takes the place of theirs, and `name` is as for any optimizer.

    >>> by_path = kerax.optimizers.OptimizerMap(kerax.optimizers.SGD(0.5))
    >>> by_path[".*bias"] = kerax.optimizers.Adam(0.25)
    >>> optimizer = kerax.optimizers.MultiOptimizer(by_path)
    >>> optimizer.learning_rate = 1.0
    >>> [float(each.learning_rate) for each in optimizer.optimizers]
    [0.5, 1.0]
    """

    _kerax: _MultiRecord

    def __init__(
        self,
        optimizer_map: Callable[[Variable], OptimizerLike],
        loss_scale_factor: float | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(optimizer_map):
            raise TypeError(
                "optimizer_map must be an OptimizerMap or a function from a weight to its "
                f"optimizer, got {optimizer_map!r}. For a dict, pass OptimizerMap(default, dict)."
            )
        super().__init__(0.0, loss_scale_factor=loss_scale_factor, name=name)
        self.optimizer_map = optimizer_map
        self.optimizers: list[Optimizer] = []
        self._kerax.gather()

    @property
    def variables(self) -> list[Variable]:
        # Keras's files begin with a step count, and a rate that is unused.
        own = [self._kerax.count, self._kerax.rate]
        return own + [variable for each in self.optimizers for variable in each.variables]

    @property
    def tx(self) -> optax.GradientTransformation:
        def built() -> optax.GradientTransformation:
            return self._kerax.layout_for(self._kerax.required(self._kerax.tree)).tx

        return (
            built()
            if self.built
            else optax.GradientTransformation(
                lambda params: built().init(params),
                lambda updates, state, params=None: built().update(updates, state, params),
            )
        )

    def exclude_from_weight_decay(
        self, var_list: Sequence[Variable] | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        for optimizer in self.optimizers:
            optimizer.exclude_from_weight_decay(var_list, var_names)
        super().exclude_from_weight_decay(var_list, var_names)

    def finalize_variable_values(self, var_list: Sequence[Variable]) -> None:
        for optimizer in self.optimizers:
            optimizer.finalize_variable_values(var_list)


def _checked(argument: str, given: OptimizerLike) -> Optimizer:
    optimizer = get(given)
    if optimizer is None or isinstance(optimizer, LossScaleOptimizer | MultiOptimizer):
        raise ValueError(
            f"{argument} must be an optimizer that wraps no other, got {given!r}. For loss "
            "scaling, wrap the MultiOptimizer."
        )
    if any(registry.is_overridden(optimizer, name) for name in ("apply", "apply_gradients")):
        raise ValueError(
            f"{argument} is a {type(optimizer).__name__}, whose own apply a MultiOptimizer would "
            "not call. Override apply in a subclass of MultiOptimizer."
        )
    return optimizer


class MultiState(NamedTuple):
    """The number of steps, and the state of each optimizer for the list of its params."""

    count: Tensor  # type: ignore[assignment]
    inner_states: list[optax.OptState]


class _LargestRate(Reading):
    def __init__(self, value: Tensor, record: _MultiRecord) -> None:
        super().__init__(value, record.rate.name, "")
        self.record = record

    def assign(self, value: rates.LearningRate) -> None:  # type: ignore[override]
        self.record.set_rate(value)
        self._held = self.record.get_rate().value


class _MultiRecord(OptimizerRecord):
    wraps = "each of its optimizers"
    optimizer: MultiOptimizer

    def __init__(self, optimizer: MultiOptimizer) -> None:
        super().__init__(optimizer)
        self.chosen: dict[Variable, Optimizer] = {}
        self.owners: collections.ChainMap[Variable, Variable] = collections.ChainMap()

    def parts(self) -> list[OptimizerRecord]:
        return [self, *(each._kerax for each in self.optimizer.optimizers)]

    def gather(self) -> None:
        """Lists the optimizers in Keras's order."""
        given, found = self.optimizer.optimizer_map, self.optimizer.optimizers
        listed = (
            [*given.values(), given.default_optimizer] if isinstance(given, OptimizerMap) else []
        )
        before, found[:] = set(found), tracking.unique([*listed, *self.chosen.values()])
        for new in set(found) - before:
            if self.undecayed_variables or self.undecayed_names:
                new.exclude_from_weight_decay(list(self.undecayed_variables), self.undecayed_names)
            new._kerax.places |= self.places
            new._kerax.paths |= self.paths
        self.owners.maps = [each._kerax.owners for each in found] or [{}]
        vars(self.optimizer)["use_ema"] = any(each.use_ema for each in found)

    def _groups(self, weights: Sequence[Variable]) -> dict[Optimizer, list[int]]:
        groups: dict[Optimizer, list[int]] = {}
        for index, weight in enumerate(weights):
            groups.setdefault(self.chosen[weight], []).append(index)
        return groups

    def _choice_for(self, weight: Variable) -> Optimizer:
        given, paths = self.optimizer.optimizer_map, self.paths_of(weight)
        if type(given) is OptimizerMap:
            return given[next((path for path in paths if _keys_for(given, path)), paths[0])]
        # Loading may have renamed its layer, and a function goes by the saved name.
        present, weight.path = weight.path, paths[0]
        try:
            return _checked(f"The optimizer for '{present}'", given(weight))
        finally:
            weight.path = present

    def track(self, tree: Variables, weights: list[Variable]) -> None:
        given = self.optimizer.optimizer_map
        with outside_scopes():
            for weight in (each for each in weights if each not in self.chosen):
                self.chosen[weight] = self._choice_for(weight)
        self.gather()
        for key in given if isinstance(given, OptimizerMap) and not self.optimizer.built else ():
            known = (part for part in [*weights, *self.places] if isinstance(part, Variable))
            paths = [path for weight in known for path in self.paths_of(weight)]
            if not any(key == path or re.fullmatch(key, path) for path in paths):
                errors.warn(
                    f"The key {key!r} of optimizer_map matches no weight. It has to match all of "
                    f"a path, such as one of {paths[:3]}."
                )
        for optimizer, indices in self._groups(weights).items():
            optimizer._kerax.adopt([weights[index] for index in indices])
        super().track(tree, weights)

    def layout_for(self, tree: Variables | None) -> Layout:
        weights, structure = tensors.flatten(tree)
        groups = self._groups(weights)
        parts = [each._kerax.layout_for([weights[i] for i in at]) for each, at in groups.items()]
        if (key := (structure, *weights, *parts)) not in self.layouts:
            tx = _partitioned(parts, list(groups.values()))
            state = MultiState._make((self.count, [part.state for part in parts]))
            with outside_scopes():
                self.layouts[key] = Layout(
                    tx, structure.unflatten(weights), state, self.count, self.owners, parts=parts
                )
        return self.layouts[key]

    def loss_scale(self) -> Tensor | float | None:
        inner = (each.loss_scale_factor or 0 for each in self.optimizer.optimizers)
        return self.optimizer.loss_scale_factor or max(inner, default=0) or None

    def _rates(self) -> list[Variable]:
        if not self.optimizer.built:
            self.gather()
        if not self.optimizer.optimizers:
            raise AttributeError(
                "This MultiOptimizer has a learning_rate only once its function has chosen the "
                "optimizers. Call optimizer.build(model.trainable_weights) first."
            )
        return [each.learning_rate for each in self.optimizer.optimizers]

    def get_rate(self) -> Variable:
        return _LargestRate(jnp.max(jnp.array([rate.value for rate in self._rates()])), self)

    def set_rate(self, value: rates.LearningRate) -> None:
        if callable(value):
            raise TypeError(
                f"learning_rate={value!r} is a schedule. Give one to each of the optimizers."
            )
        own, largest = self._rates(), self.get_rate().value
        if any(isinstance(rate, Reading) for rate in own):
            raise TypeError(rates.SCHEDULED.format(value))
        wanted = jnp.asarray(rates.checked_number(value), dtypes.wide_floatx())
        shares = [jnp.where(largest > 0, rate.value / largest, 1) for rate in own]
        for rate, share in zip(own, shares, strict=True):
            rate.assign(share * jnp.maximum(wanted, _NEARLY_ZERO))


new_record.register(MultiOptimizer, _MultiRecord)


def _partitioned(parts: list[Layout], groups: list[list[int]]) -> optax.GradientTransformation:
    """Unlike `optax.partition`, it keeps each state as that optimizer has it on its own."""

    def split(tree: Arrays | None) -> list[list[Tensor]]:
        leaves = jax.tree.leaves(tree)
        return [[leaves[index] for index in group] for group in groups]

    def init(params: Arrays) -> MultiState:
        states = [part.tx.init(own) for part, own in zip(parts, split(params), strict=True)]
        return MultiState(jnp.zeros((), "int32"), states)

    def update(
        grads: Arrays, state: MultiState, params: Arrays | None = None, value: Tensor | None = None
    ) -> tuple[Arrays, MultiState]:
        if params is None:
            raise ValueError("params is None. Call tx.update(grads, opt_state, params).")
        updates, states = dict[int, Tensor](), []
        for part, group, *own in zip(
            parts, groups, split(grads), state.inner_states, split(params), strict=True
        ):
            extras = {"grad": own[0]} | ({} if value is None else {"value": value})
            moves, after = part.tx.update(*own, **taken_by(part.tx, extras))
            updates.update(zip(group, jax.tree.leaves(moves), strict=True))
            states.append(after)
        joined = jax.tree.unflatten(jax.tree.structure(params), map(updates.get, sorted(updates)))
        return joined, MultiState(state.count + 1, states)

    return optax.GradientTransformation(init, update)
