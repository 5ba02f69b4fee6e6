"""`Optimizer`: the settings that all optimizers share, and the variables of their state."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import optax

from kerax.configs import registry
from kerax.configs.serialization import Configurable
from kerax.core import tensors
from kerax.core.scope import current_scope
from kerax.core.variable import Variable
from kerax.optimizers import chain, rates, schedules
from kerax.optimizers.layout import Layout, filled_like, state_variable
from kerax.optimizers.stateful import Stateful
from kerax.support import dtypes, errors, names
from kerax.support.types import Tensor

LearningRate = float | Variable | Callable[..., Any]
# Slot names with their starting values (None: the weight's). Keras lists one group after another,
# and within a group weight by weight.
SlotGroups = list[dict[str, Any]]

_KERAS_2_EXECUTION_KEYS = ("jit_compile", "is_legacy_optimizer")


class Optimizer(Stateful, Configurable):
    """A recipe for an Optax transformation, `tx`, whose state is kept in variables.

    To write one, pass an Optax transformation to `compile`, or override `build` and `update_step`.
    """

    # What holds the settings, for an optimizer that only wraps something else.
    _wraps = ""

    def __init__(
        self,
        learning_rate: LearningRate,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        *,
        decay: float = 0.0,
    ) -> None:
        self._start_unbuilt()
        self.name = name or names.unique_name(names.snake_case(type(self).__name__))
        clips = {"clipnorm": clipnorm, "clipvalue": clipvalue, "global_clipnorm": global_clipnorm}
        if len(given := {key: x for key, x in clips.items() if x is not None}) > 1:
            raise ValueError(f"Gradients are clipped in one way only, got {given}. Keep one.")
        given |= {"weight_decay": weight_decay or 0, "loss_scale_factor": loss_scale_factor or 0}
        for argument, value in given.items():
            errors.in_range(argument, value, 0)
        if ema_overwrite_frequency is not None:
            errors.whole_number("ema_overwrite_frequency", ema_overwrite_frequency)
            if not use_ema:
                raise ValueError(
                    f"ema_overwrite_frequency={ema_overwrite_frequency} needs use_ema=True."
                )
        if (steps := gradient_accumulation_steps) is not None:
            steps = errors.whole_number("gradient_accumulation_steps", steps)
        self.weight_decay, self.decay = weight_decay, errors.in_range("decay", decay, 0)
        self.clipnorm, self.clipvalue, self.global_clipnorm = clipnorm, clipvalue, global_clipnorm
        self.use_ema, self.ema_overwrite_frequency = use_ema, ema_overwrite_frequency
        self.ema_momentum = errors.in_range("ema_momentum", ema_momentum, 0, 1)
        self.loss_scale_factor, self.gradient_accumulation_steps = loss_scale_factor, steps
        self._undecayed_variables: set[Variable] = set()
        self._undecayed_names: list[str] = []
        self._slots: dict[tuple[Any, Variable | None], Variable] = {}
        self._count = state_variable(0, f"{self.name}/iteration", "int32")
        self._rate = state_variable(0.0, f"{self.name}/learning_rate", dtypes.wide_floatx())
        self._schedule: Callable[..., Any] | None = None
        if type(learning_rate) is Variable and not learning_rate.shape:
            self._rate = learning_rate
        else:
            Optimizer._set_rate(self, learning_rate)

    def __setattr__(self, name: str, value: Any) -> None:
        """Makes compiled steps follow a setting that is changed, such as `momentum`."""
        before = vars(self).get(name, value)
        is_setting = name[0] != "_" and name != "built" and isinstance(before, int | float | None)
        is_same = before is value or (isinstance(value, int | float) and value == before)
        if is_setting and not is_same and not current_scope():
            if self._wraps and name in inspect.signature(Optimizer.__init__).parameters:
                raise AttributeError(f"{name}={value!r} has to be set on {self._wraps}.")
            self._settings_changed()
        super().__setattr__(name, value)

    @property
    def learning_rate(self) -> Any:
        """The rate's variable, or a schedule's current value. Setting a number compiles nothing."""
        return self._get_rate()

    @learning_rate.setter
    def learning_rate(self, value: LearningRate) -> None:
        self._set_rate(value)

    lr = learning_rate

    def _get_rate(self) -> Variable:
        if self._schedule is None:
            return self._rate
        rate = rates.rate_at(self._schedule, self._count.value)
        return rates.Reading(rate, self._rate.name, rates.SCHEDULED)

    def _rate_if_set(self) -> float | None:
        """The rate, unless a schedule or an Optax transformation decides it."""
        recipe: Optimizer = getattr(self, "inner_optimizer", self)
        return None if recipe._schedule or recipe._wraps else float(recipe._rate)

    def _set_rate(self, value: LearningRate) -> None:
        if callable(value):
            self._schedule = rates.checked_schedule(value)
            self._settings_changed()
        else:
            Optimizer._get_rate(self).assign(rates.checked_number(value))

    @property
    def iterations(self) -> Variable:
        """How many times the weights have been updated."""
        if steps := self.gradient_accumulation_steps:
            refusal = "With gradient accumulation, assign optimizer.variables[0] to count {} steps."
            return rates.Reading(self._count.value // steps, self._count.name, refusal)
        return self._count

    @property
    def tx(self) -> optax.GradientTransformation:
        """The whole recipe, for a loop of one's own. It takes gradients of the unscaled loss."""
        return self._layout_for(self._tree).tx if self.built else chain.transformation(self, None)

    @property
    def variables(self) -> list[Variable]:
        """The step count, the rate unless it is a schedule, and the slots, in Keras's order."""
        slots = [
            self._slot(name, fill, weight)
            for group in self._all_slots()
            for weight in self._weights
            for name, fill in group.items()
        ]
        rate = [] if self._schedule else [self._rate]
        return [self._count, *rate, *slots, *self._extras]

    def _rule_slots(self) -> SlotGroups:
        return []

    def _slot_shape(self, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape

    def _all_slots(self) -> SlotGroups:
        average: SlotGroups = [{"average": None}] if self.use_ema else []
        sums = [{"gradient_accumulator": 0.0}] if self.gradient_accumulation_steps else []
        return average + sums + self._rule_slots()

    def _slot(self, name: str, fill: float | None, weight: Variable) -> Variable:
        if (name, weight) not in self._slots:
            shape = self._slot_shape(name, weight.shape)
            value = weight._stored_value() if fill is None else filled_like(weight, shape, fill)
            slot = state_variable(value, f"{self.name}/{weight.path}_{name}")
            self._slots[name, weight], self._owners[slot] = slot, weight
        return self._slots[name, weight]

    def _new_layout(self, tree: Any) -> Layout:
        weights, structure = tensors.flatten(tree)
        slots = {
            name: structure.unflatten(self._slot(name, fill, weight) for weight in weights)
            for group in self._all_slots()
            for name, fill in group.items()
        }
        rate = None if self._schedule else self._rate
        state = chain.OptimizerState(self._count, rate, slots, list(self._extras))
        return Layout(chain.transformation(self, tree), tree, state, self._count, self._owners)

    def _loss_scale(self) -> Tensor | None:
        return self.loss_scale_factor or None

    def exclude_from_weight_decay(
        self, var_list: Sequence[Variable] | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        """Exempts these variables, and those whose name one of the regular expressions finds."""
        self._undecayed_variables = set(var_list or ())
        self._undecayed_names = [var_names] if isinstance(var_names, str) else [*(var_names or ())]
        self._settings_changed()

    def _decays(self, weight: Variable) -> bool:
        is_named = any(re.search(pattern, weight.name) for pattern in self._undecayed_names)
        return not is_named and weight not in self._undecayed_variables

    def finalize_variable_values(self, var_list: Sequence[Variable]) -> None:
        """With `use_ema`, replaces the weights with their moving averages."""
        for weight in tensors.leaves(var_list) if self.use_ema else ():
            if (average := self._slots.get(("average", weight))) is not None:
                weight.assign(jnp.where(self.iterations > 0, average.value, weight.value))

    def get_config(self) -> dict[str, Any]:
        """The arguments that make a new optimizer like this one, with the rate as it is now."""
        if str(getattr(self._schedule, "__module__", "")).startswith("optax"):
            raise TypeError(
                "learning_rate is an Optax schedule, which has no config. Use one from "
                "kerax.optimizers.schedules, or leave the optimizer out and compile again."
            )
        config = super().get_config()
        if "learning_rate" in config:
            config["learning_rate"] = schedules.serialize(self._schedule or self._rate)
        return {key: value for key, value in config.items() if key != "decay" or value}

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None
    ) -> Self:
        """A new optimizer from what `get_config` returned, here or in Keras."""
        with registry.custom_object_scope(custom_objects):
            return super().from_config(
                {key: x for key, x in config.items() if key not in _KERAS_2_EXECUTION_KEYS}
            )


def checked_epsilon(epsilon: float | None) -> float:
    """Keras 2 scripts pass None for the default."""
    return dtypes.epsilon() if epsilon is None else errors.in_range("epsilon", epsilon, 0)
