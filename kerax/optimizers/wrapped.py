"""A ready-made Optax transformation as an `Optimizer`."""

from collections.abc import Hashable
from typing import Any, NoReturn

import jax
from jax.tree_util import DictKey, GetAttrKey, keystr

from kerax.core import tensors
from kerax.core.variable import Variable, outside_scopes
from kerax.optimizers import rates
from kerax.optimizers.base import LearningRate, Optimizer
from kerax.optimizers.layout import Layout, state_variable
from kerax.support import tracking

_Path = tuple[Hashable, ...]
_RATE = (GetAttrKey("hyperparams"), DictKey("learning_rate"))
_RATE_SCHEDULE = (GetAttrKey("hyperparams_states"), DictKey("learning_rate"))


class _OptaxOptimizer(Optimizer):
    """`tx` is the transformation itself, so the state is what a hand-written loop would have."""

    _wraps = "the Optax transformation, when it is made"

    def __init__(self, tx: Any) -> None:
        super().__init__(0.0, name="optax")
        self._tx = tx

    @property
    def tx(self) -> Any:
        return self._tx

    @property
    def variables(self) -> list[Variable]:
        state = tensors.leaves(self._layout_for(self._tree).state) if self.built else []
        rate = [slot for slot in self._injected_rates().values() if slot in state][:1]
        position = {weight: index for index, weight in enumerate(self._weights)}
        slots = [slot for slot in state if slot in self._owners]
        slots.sort(key=lambda slot: position[self._owners[slot]])
        return tracking.unique([self._count, *rate, *slots, *state])

    def _new_layout(self, tree: Any) -> Layout:
        weights = dict(jax.tree.leaves_with_path(tree, lambda node: isinstance(node, Variable)))
        params = tensors.tree_map(Variable._stored_value, tree)
        structure: Any
        shapes, structure = jax.tree.flatten_with_path(jax.eval_shape(self._tx.init, params))
        keys = _slot_keys(shapes, weights)
        missing = [index for index, key in enumerate(keys) if key not in self._slots]

        def placement(index: int) -> Any:
            owner = keys[index][1]
            is_alike = owner is not None and owner.shape == shapes[index][1].shape
            return owner.layout if owner is not None and is_alike else None

        def init(params: Any) -> list[Any]:
            leaves = jax.tree.leaves(self._tx.init(params))
            return [leaves[index] for index in missing]

        placed = jax.jit(init, out_shardings=[placement(index) for index in missing])
        for index, value in zip(missing, placed(params) if missing else (), strict=True):
            self._keep(keys[index], shapes[index][0], value)
        state = structure.unflatten(self._slots[key] for key in keys)
        return Layout(self._tx, tree, state, self._count, self._owners)

    def _keep(self, key: tuple[Any, Variable | None], path: _Path, value: Any) -> None:
        name = keystr(path, simple=True, separator="/")
        self._slots[key] = state_variable(value, f"{self.name}/{name}")
        if key[1] is not None:
            self._owners[self._slots[key]] = key[1]

    def _injected_rates(self) -> dict[_Path, Variable]:
        return {path: v for ((path, _), _), v in self._slots.items() if path[-2:] == _RATE}

    def _find_rate_before_build(self) -> None:
        try:
            with outside_scopes():
                state = self._tx.init({})
        except (ValueError, TypeError, KeyError) as error:
            raise AttributeError(
                "This Optax transformation shows its learning_rate only once it knows the "
                "weights. Build or train the model first."
            ) from error
        for path, value in jax.tree.leaves_with_path(state):
            if _RATE[1] in path:
                self._keep(((path, value.shape), None), path, value)

    def _get_rate(self) -> Variable:
        if not self.built and not self._slots:
            self._find_rate_before_build()
        found = self._injected_rates()
        if len(found) != 1:
            raise AttributeError(
                f"This Optax transformation exposes {len(found)} learning rates, so learning_rate "
                "cannot be read or set. Expose exactly one, as in "
                "optax.inject_hyperparams(optax.adam)(learning_rate=1e-3)."
            )
        [(path, rate)] = found.items()
        schedule = path[:-2] + _RATE_SCHEDULE
        if any(other[: len(schedule)] == schedule for (other, _), _ in self._slots):
            return rates.Reading(rate.value, rate.name, rates.SCHEDULED)
        return rate

    def _set_rate(self, value: LearningRate) -> None:
        self._get_rate().assign(rates.checked_number(value))

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> NoReturn:
        raise TypeError(
            "An Optax transformation applies its own weight decay. Give it a mask, as in "
            "optax.adamw(1e-3, mask=...)."
        )

    def get_config(self) -> NoReturn:
        raise TypeError(
            "This optimizer is an Optax transformation, which is made of functions and has no "
            "config. Use one from kerax.optimizers, or leave the optimizer out and compile again."
        )


def _slot_keys(
    shapes: list[tuple[_Path, Any]], weights: dict[_Path, Variable]
) -> list[tuple[Any, Variable | None]]:
    """For each leaf of a state, `((prefix, shape), weight)` if its path ends in a weight's."""

    def split(path: _Path) -> tuple[_Path, Variable | None]:
        cut = next((i for i in range(len(path)) if path[i:] in weights), None)
        # A hyperparameter such as b1 may share its name with a weight.
        if cut is None or path[cut - 1 : cut] == _RATE[:1]:
            return path, None
        return path[:cut], weights[path[cut:]]

    splits = [split(path) for path, _ in shapes]
    return [((at, leaf.shape), w) for (at, w), (_, leaf) in zip(splits, shapes, strict=True)]
