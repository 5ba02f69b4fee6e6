"""`Optimizer`: the settings that all optimizers share, and all that can be asked of one."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self, TypedDict

import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState

from kerax.configs import registry
from kerax.configs.serialization import Configurable
from kerax.core import tensors
from kerax.core.readings import Reading
from kerax.core.scope import current_scope, run_stateless
from kerax.core.tape import GradientTape
from kerax.core.variable import Variable
from kerax.keras2.old_arguments import old_names
from kerax.optimizers import chain, custom, multipliers, rules, schedules
from kerax.optimizers.averages import Average
from kerax.optimizers.custom import Start
from kerax.optimizers.layout import Variables, assign_all
from kerax.optimizers.multipliers import Multipliers
from kerax.optimizers.rates import LearningRate
from kerax.optimizers.record import Gradients, OptimizerRecord, checked_tree, new_record
from kerax.support import dtypes, errors, names
from kerax.support.types import Config, DType, Tensor, TensorLike

_KERAS_2_EXECUTION_KEYS = ("jit_compile", "is_legacy_optimizer")


class OptionsButDecay(TypedDict, total=False):
    clipnorm: float | None
    clipvalue: float | None
    global_clipnorm: float | None
    use_ema: bool
    ema_momentum: float
    ema_overwrite_frequency: int | None
    loss_scale_factor: float | None
    gradient_accumulation_steps: int | None
    name: str | None
    decay: float
    learning_rate_multipliers: Multipliers | None


class Options(OptionsButDecay, total=False):
    weight_decay: float | None


class Optimizer(Configurable):
    """A recipe for an Optax transformation, `tx`, whose state is kept in variables.

    To write one, pass an Optax transformation to `compile`, or override `build` and `update_step`.
    A subclass may use any name that begins with an underscore, except `_kerax`.

    Args:
        learning_rate: A number, a `Variable`, a schedule or a function of the step.
        weight_decay: Each update also shrinks the weights by this share, times the rate.
        clipnorm: The largest norm of each weight's gradient.
        clipvalue: The largest size of each element of a gradient.
        global_clipnorm: The largest norm of all gradients together.
        use_ema: Whether to keep moving averages of the weights, on which `fit` ends. One starts
            again where `set_weights`, `load_weights` or `merge_lora` changes its weight, or
            `assign` does between two fits.
        ema_momentum: The share of an average that each update keeps.
        ema_overwrite_frequency: The averages replace the weights after every so many updates.
        loss_scale_factor: What `scale_loss` multiplies by, and `apply` divides by.
        gradient_accumulation_steps: Updates once in so many steps, with their mean gradient.
        name: By default the class's, numbered.
        decay: Keras 2's: divides the rate by `1 + decay * iterations`.
        learning_rate_multipliers: A factor of the rate for some weights, as in `{backbone: 0.1}`. A
            key is a layer, a weight, or a regular expression for whole names on the way to them,
            such as "block_[0-3]" or "head/bias". Where keys overlap, the last counts.

    >>> class SignDescent(kerax.Optimizer):
    ...     def update_step(self, gradient, variable, learning_rate):
    ...         variable.assign_sub(learning_rate * kerax.ops.sign(gradient))
    >>> weight = kerax.Variable([1.0, 1.0])
    >>> SignDescent(0.5).apply([np.array([3.0, -2.0])], [weight])
    >>> weight.numpy().tolist()
    [0.5, 1.5]
    """

    _kerax: OptimizerRecord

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
        learning_rate_multipliers: Multipliers | None = None,
    ) -> None:
        self.built = False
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
        self._kerax = record = new_record(self)
        record.multipliers = multipliers.checked(learning_rate_multipliers)
        is_computed = isinstance(learning_rate, Reading)
        if isinstance(learning_rate, Variable) and not (is_computed or learning_rate.shape):
            record.rate = learning_rate
        elif not record.wraps:
            record.set_rate(learning_rate)

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if "update_step" in vars(cls) and rules.has_rule(cls):
            raise TypeError(
                f"{cls.__name__} overrides update_step, which the built-in optimizers do not call. "
                "Derive it from Optimizer, or override apply to change the gradients."
            )
        if "build" in vars(cls):
            cls.build = custom.given_a_list(vars(cls)["build"])  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: object) -> None:
        """Makes compiled steps follow a setting that is changed, such as `momentum`."""
        before, record = vars(self).get(name, value), vars(self).get("_kerax")
        is_setting = name[0] != "_" and name != "built" and isinstance(before, int | float | None)
        is_same = before is value or (isinstance(value, int | float) and value == before)
        is_change = is_setting and not is_same and not current_scope()
        if is_change and isinstance(record, OptimizerRecord):
            if record.wraps and name in inspect.signature(Optimizer.__init__).parameters:
                raise AttributeError(f"{name}={value!r} has to be set on {record.wraps}.")
            record.settings_changed()
        super().__setattr__(name, value)

    def __copy__(self) -> Self:
        """Shares the variables, and has settings of its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _kerax=copy.copy(self._kerax))
        twin._kerax.optimizer = twin
        return twin

    @property
    def learning_rate(self) -> Variable:
        """The rate's variable, or a schedule's current value. Setting a number compiles nothing."""
        return self._kerax.get_rate()

    @learning_rate.setter
    def learning_rate(self, value: LearningRate) -> None:
        self._kerax.set_rate(value)

    lr = learning_rate

    @property
    def learning_rate_multipliers(self) -> Multipliers | None:
        """The factors of the rate by layer, weight or pattern. To change any, assign a new dict."""
        return MappingProxyType(self._kerax.multipliers) if self._kerax.multipliers else None

    @learning_rate_multipliers.setter
    def learning_rate_multipliers(self, value: Multipliers | None) -> None:
        self._kerax.set_multipliers(value)

    @property
    def iterations(self) -> Variable:
        """How many times the weights have been updated."""
        count = self._kerax.count
        if steps := self.gradient_accumulation_steps:
            refusal = "With gradient accumulation, assign optimizer.variables[0] to count {} steps."
            return Reading(count.value // steps, count.name, refusal)
        return count

    @property
    def tx(self) -> optax.GradientTransformation:
        """The whole recipe, for a loop of one's own. It takes gradients of the unscaled loss."""
        own = self._kerax
        return own.layout_for(own.tree).tx if self.built else chain.transformation(own, None)

    @property
    def variables(self) -> list[Variable]:
        """The step count, the rate unless it is a schedule, and the slots, in Keras's order."""
        record = self._kerax
        for average in record.averages():
            average.catch_up()
        slots = [
            slot
            for group in record.slot_groups()
            for weight in record.weights
            for name, fill in group.items()
            if (slot := record.slot(name, fill, weight)) is not None
        ]
        return [record.count, *([] if record.schedule else [record.rate]), *slots, *record.extras]

    @old_names(var_list="variables")
    def build(self, variables: Variables) -> None:
        """Creates the state for a list or any pytree of `variables`, keeping the slots it has."""
        if self._kerax.in_custom_build:
            self.built = True
        else:
            self._kerax.build(variables)

    def apply_gradients(
        self, grads_and_vars: Iterable[tuple[TensorLike | None, Variable]]
    ) -> Variable:
        """Takes one step from `(gradient, variable)` pairs, and returns `iterations`."""
        pairs = list(grads_and_vars)
        self.apply([grad for grad, _ in pairs], [variable for _, variable in pairs])
        return self.iterations

    def apply(self, grads: Gradients, trainable_variables: Variables | None = None) -> None:
        """Takes one step. A weight whose gradient is None or absent keeps its value and slots."""
        self._kerax.apply(grads, trainable_variables)

    def minimize(
        self,
        loss: Tensor | Callable[[], Tensor],
        var_list: Variables | Callable[[], Variables],
        tape: GradientTape | None = None,
    ) -> None:
        """Keras 2's step down the gradient of `loss` by `var_list`, which may be functions.

        A loss that has been computed already needs the `tape` that recorded it.
        """
        if not callable(loss) and tape is None:
            raise ValueError(
                f"loss is a {type(loss).__name__}, and tape is None. Pass the GradientTape that "
                "recorded it, or a function that computes it."
            )
        tape = tape or GradientTape()
        if callable(loss):
            with tape:
                tape.watch([] if callable(var_list) else var_list)
                loss = loss()
        variables = tensors.leaves(var_list() if callable(var_list) else var_list)
        self.apply(tape.gradient(loss, variables, self.scale_loss(jnp.ones(()))), variables)

    def stateless_apply(
        self,
        optimizer_variables: Sequence[Tensor],
        grads: Iterable[Tensor | None],
        trainable_variables: Iterable[Tensor],
    ) -> tuple[list[Tensor], list[Tensor]]:
        """`apply` as a pure function: returns new values for the weights and for `variables`."""
        self._kerax.required(self._kerax.tree)
        weights, old = self._kerax.weights, [*trainable_variables, *optimizer_variables]
        _, new = run_stateless(lambda: self.apply(list(grads)), weights + self.variables, old)
        return new[: len(weights)], new[len(weights) :]

    def scale_loss(self, loss: Tensor) -> Tensor:
        """The loss to differentiate. `apply` takes the scale off the gradients again."""
        scale, self._kerax.gets_scaled = self._kerax.loss_scale(), True
        return loss if scale is None else tensors.widened(loss) * scale

    def exclude_from_weight_decay(
        self, var_list: Sequence[Variable] | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        """Exempts these variables, and those whose name one of the regular expressions finds."""
        self._kerax.undecayed_variables = set(var_list or ())
        patterns = [var_names] if isinstance(var_names, str) else var_names
        self._kerax.undecayed_names = list(patterns or ())
        self._kerax.settings_changed()

    def finalize_variable_values(self, var_list: Sequence[Variable]) -> None:
        """With `use_ema`, replaces the weights with their moving averages."""
        for weight in tensors.leaves(var_list) if self.use_ema else ():
            if isinstance(average := self._kerax.slots.get(("average", weight)), Average):
                average.take_place_of_weight(self.iterations > 0)

    def slots_of(self, variable: Variable) -> list[Variable]:
        """The state that belongs to one weight, in Keras's order."""
        return [slot for slot in self.variables if self._kerax.owners.get(slot) is variable]

    def get_weights(self) -> list[np.ndarray]:
        """NumPy copies of `variables`."""
        return [variable.numpy() for variable in self.variables]

    def set_weights(self, weights: Sequence[Tensor | np.ndarray]) -> None:
        """Assigns `variables`, all of them or none."""
        self._kerax.required(self._kerax.tree)
        variables = self.variables
        if len(weights) != len(variables):
            raise ValueError(
                f"weights has {len(weights)} arrays, and the optimizer '{self.name}' has "
                f"{len(variables)} variables. Pass one array for each of optimizer.variables."
            )
        assign_all(zip(variables, weights, strict=True), "weights")
        for average in variables:
            if isinstance(average, Average):
                average.note_given()

    def train_state(self, apply_fn: Callable[..., object] | None, params: Variables) -> TrainState:
        """The values of `params`, a pytree of variables, and of their state, as a `TrainState`."""
        self._kerax.adopt(params)
        return self._kerax.layout_for(checked_tree(params)).train_state(apply_fn)

    def load_train_state(self, state: TrainState, params: Variables) -> None:
        """Assigns `params`, the step and the optimizer's state, or nothing if any does not fit."""
        self._kerax.adopt(params)
        self._kerax.layout_for(checked_tree(params)).load(state)

    def get_config(self) -> Config:
        """The arguments that make a new optimizer like this one, with the rate as it is now."""
        schedule = self._kerax.schedule
        if str(getattr(schedule, "__module__", "")).startswith("optax"):
            raise TypeError(
                "learning_rate is an Optax schedule, which has no config. Use one from "
                "kerax.optimizers.schedules, or leave the optimizer out and compile again."
            )
        config = super().get_config()
        if "learning_rate" in config:
            config["learning_rate"] = schedules.serialize(schedule or self._kerax.rate)
        config.pop(multipliers.ARGUMENT, None)
        if given := self._kerax.multipliers:
            config[multipliers.ARGUMENT] = multipliers.as_config(given, self._kerax.places)
        return {key: value for key, value in config.items() if key != "decay" or value}

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: Mapping[str, object] | None = None
    ) -> Self:
        """A new optimizer from what `get_config` returned, here or in Keras."""
        with registry.custom_object_scope(custom_objects):
            return super().from_config(
                {key: x for key, x in config.items() if key not in _KERAS_2_EXECUTION_KEYS}
            )

    # What a subclass in Keras's style overrides and calls

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        """Override this in a direct subclass of `Optimizer` to assign one weight and its slots."""
        raise NotImplementedError(
            f"{type(self).__name__} has no update_step(gradient, variable, learning_rate). Write "
            "one in a subclass of Optimizer, or update weights through apply_gradients."
        )

    def _get_variable_index(self, variable: Variable) -> int:
        """Keras's name for a weight's place in the list that `build` was given."""
        return self._kerax.built_for[variable]

    def add_variable(
        self,
        shape: Sequence[int],
        initializer: Start = "zeros",
        dtype: DType | None = None,
        name: str | None = None,
    ) -> Variable:
        """Adds state that belongs to no one weight."""
        return custom.add_variable(self._kerax, shape, initializer, dtype, name or "variable")

    def add_variable_from_reference(
        self, reference_variable: Variable, name: str | None = None, initializer: Start = "zeros"
    ) -> Variable:
        """Adds a slot with the shape, dtype and placement of a weight."""
        return custom.add_slot(self._kerax, reference_variable, name or "slot", initializer)

    def add_optimizer_variables(
        self,
        trainable_variables: Sequence[Variable],
        name: str | Sequence[str],
        initializer: Start | list[Start] = "zeros",
    ) -> list[Variable] | tuple[list[Variable], ...]:
        """A list with one slot for each weight, or for a list of names one such list for each."""
        names = [name] if isinstance(name, str) else name
        starts = initializer if isinstance(initializer, list) else [initializer] * len(names)
        lists: list[list[Variable]] = [[] for _ in names]
        for weight in trainable_variables:
            for slots, each, start in zip(lists, names, starts, strict=True):
                slots.append(self.add_variable_from_reference(weight, each, start))
        return lists[0] if isinstance(name, str) else tuple(lists)

    def assign(self, variable: Variable, value: Tensor) -> None:
        """`variable.assign(value)`."""
        variable.assign(value)

    def assign_add(self, variable: Variable, value: Tensor) -> None:
        """`variable.assign_add(value)`."""
        variable.assign_add(value)

    def assign_sub(self, variable: Variable, value: Tensor) -> None:
        """`variable.assign_sub(value)`."""
        variable.assign_sub(value)


def checked_epsilon(epsilon: float | None) -> float:
    """Keras 2 scripts pass None for the default."""
    return dtypes.epsilon() if epsilon is None else errors.in_range("epsilon", epsilon, 0)
