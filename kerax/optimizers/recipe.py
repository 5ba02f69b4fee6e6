"""What an optimizer's transformation is made from: its settings, its rate and its rule."""

import re
from collections.abc import Callable
from typing import Protocol

import jax

from kerax.core import tensors
from kerax.core.scope import commit, nested_scope
from kerax.core.variable import Variable
from kerax.optimizers import rates, rules
from kerax.optimizers.layout import Arrays, Variables, state_variable
from kerax.optimizers.multipliers import Key, Places
from kerax.support import dtypes, tracking
from kerax.support.types import Tensor


class Owner(Protocol):
    """An `Optimizer`, as its record sees it."""

    name: str
    built: bool
    weight_decay: float | None
    decay: float
    clipnorm: float | None
    clipvalue: float | None
    global_clipnorm: float | None
    use_ema: bool
    ema_momentum: float
    ema_overwrite_frequency: int | None
    loss_scale_factor: float | None
    gradient_accumulation_steps: int | None

    @property
    def _kerax(self) -> tracking.Record: ...
    def build(self, variables: Variables) -> None: ...
    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None: ...


class Recipe(tracking.Record):
    def __init__(self, optimizer: Owner) -> None:
        super().__init__(optimizer._kerax.args, optimizer._kerax.kwargs)
        self.optimizer = optimizer
        self.count = state_variable(0, f"{optimizer.name}/iteration", "int32")
        self.rate = state_variable(0.0, f"{optimizer.name}/learning_rate", dtypes.wide_floatx())
        self.schedule: rates.Schedule | None = None
        # The state that is not a rule's slot, each with its initializer.
        self.extras: dict[Variable, Callable[..., Tensor]] = {}
        self.undecayed_variables: set[Variable] = set()
        self.undecayed_names: list[str] = []
        self.weights: list[Variable] = []
        self.multipliers: dict[Key, float] = {}
        self.places: Places = {}
        self.paths: dict[Variable, list[str]] = {}

    def used_in_steps(self) -> tuple[object, ...]:
        return self.optimizer, self.schedule

    def slot_groups(self) -> rules.SlotGroups:
        groups: rules.SlotGroups = [{"average": None}] if self.optimizer.use_ema else []
        if self.optimizer.gradient_accumulation_steps:
            groups.append({"gradient_accumulator": 0.0})
        return groups + rules.slots(self.optimizer)

    def paths_of(self, weight: Variable) -> list[str]:
        """Its `path` and the one that Keras would give it, as they were when first asked for."""
        others = [x.by_name for x in self.places.get(weight, ()) if not x.by_position]
        return self.paths.setdefault(weight, [weight.path, *others])

    def decays(self, weight: Variable) -> bool:
        is_named = any(re.search(pattern, weight.name) for pattern in self.undecayed_names)
        return not is_named and weight not in self.undecayed_variables

    def required(self, variables: Variables | None) -> Variables:
        if variables is None:
            raise ValueError(
                f"The optimizer '{self.optimizer.name}' has to know its variables for this. Call "
                "optimizer.build(variables) first."
            )
        return variables

    def updates(self, step: rules.Step) -> Arrays:
        """What a built-in rule adds to the params, or a subclass's `update_step` would."""
        if (updates := rules.updates(self.optimizer, step)) is not None:
            return updates
        weights, structure = tensors.flatten(self.required(step.variables))
        params = jax.tree.leaves(step.params)
        values = dict(zip([*weights, *self.extras], params + step.extras, strict=True))
        values |= {self.count: step.count, self.rate: step.rate}
        with nested_scope(values) as scope:
            for gradient, weight in zip(jax.tree.leaves(step.grads), weights, strict=True):
                self.optimizer.update_step(gradient, weight, step.rate)
        commit({v: value for v, value in scope.writes.items() if v not in values})
        step.extras = [scope.values[v] for v in self.extras]
        return structure.unflatten(scope.values[w] - values[w] for w in weights)
