"""What a subclass written in Keras's style calls and overrides: `build` and `update_step`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from kerax.configs import registry, serialization
from kerax.core import tensors
from kerax.core.scope import commit, nested_scope
from kerax.core.variable import Variable, outside_scopes
from kerax.optimizers.chain import Step
from kerax.optimizers.layout import filled_like, state_variable
from kerax.support import dtypes
from kerax.support.types import Tensor

_CONSTANTS = {"zeros": 0.0, "ones": 1.0}


class CustomUpdates:
    """The part of `Optimizer` that turns a stateful `update_step` into an update rule."""

    name: str
    built: bool
    _count: Variable
    _rate: Variable
    _weights: list[Variable]
    _owners: dict[Variable, Variable]
    _extras: dict[Variable, Callable[..., Tensor]]
    _in_custom_build = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if registry.is_built_in(cls):
            return
        if "update_step" in vars(cls) and cls._rule is not CustomUpdates._rule:
            raise TypeError(
                f"{cls.__name__} overrides update_step, which the built-in optimizers do not call. "
                "Derive it from Optimizer, or override apply to change the gradients."
            )
        if "build" in vars(cls):
            cls.build = _given_a_list(vars(cls)["build"])  # type: ignore[method-assign]

    def build(self, variables: Any) -> None:
        """Creates the state for a list or any pytree of variables, keeping the slots it has."""
        if self._in_custom_build:
            self.built = True
        else:
            self._build(variables)

    def _build(self, variables: Any) -> None:
        raise NotImplementedError

    def _run_custom_build(self, weights: list[Variable]) -> None:
        """Calls a subclass's `build`, once and with a plain list."""
        if type(self).build is CustomUpdates.build:
            return
        if self.built:
            unknown = set(weights).difference(self._built_for)
            if unknown and self._extras and type(self)._rule is CustomUpdates._rule:
                raise ValueError(
                    f"{type(self).__name__} was built without the variable '{unknown.pop().path}'. "
                    "Call optimizer.build with all the variables first, or make a new optimizer."
                )
            return
        self._built_for: dict[Variable, int] = {w: i for i, w in enumerate(weights)}
        self._in_custom_build = True
        try:
            with outside_scopes():
                self.build(list(weights))
        finally:
            self._in_custom_build = False

    def _get_variable_index(self, variable: Variable) -> int:
        return self._built_for[variable]

    def add_variable(
        self,
        shape: Sequence[int],
        initializer: Any = "zeros",
        dtype: Any = None,
        name: str | None = None,
    ) -> Variable:
        """Adds state that belongs to no one weight."""
        with outside_scopes():
            start, dtype = _initializer(initializer), dtypes.asked_dtype(dtype)
            return self._add(start(tuple(shape), dtype), start, dtype, name or "variable")

    def add_variable_from_reference(
        self, reference_variable: Variable, name: str | None = None, initializer: Any = "zeros"
    ) -> Variable:
        """Adds a slot with the shape, dtype and placement of a weight."""
        weight, start = reference_variable, _initializer(initializer)
        with outside_scopes():
            if isinstance(initializer, str) and initializer in _CONSTANTS:
                value = filled_like(weight, weight.shape, _CONSTANTS[initializer])
            else:
                value = jax.device_put(start(weight.shape, weight.dtype), weight.layout)
        slot = self._add(value, start, weight.dtype, f"{weight.path}_{name or 'slot'}")
        self._owners[slot] = weight
        return slot

    def add_optimizer_variables(
        self, trainable_variables: Sequence[Variable], name: Any, initializer: Any = "zeros"
    ) -> Any:
        """A list with one slot for each weight, or for a list of names one such list for each."""
        names = [name] if isinstance(name, str) else name
        starts = initializer if isinstance(initializer, list) else [initializer] * len(names)
        lists: list[list[Variable]] = [[] for _ in names]
        for weight in trainable_variables:
            for slots, each, start in zip(lists, names, starts, strict=True):
                slots.append(self.add_variable_from_reference(weight, each, start))
        return lists[0] if isinstance(name, str) else tuple(lists)

    def _add(self, value: Tensor, start: Callable[..., Tensor], dtype: str, name: str) -> Variable:
        variable = state_variable(value, f"{self.name}/{name}", dtype)
        self._extras[variable] = start
        return variable

    def assign(self, variable: Variable, value: Tensor) -> None:
        """`variable.assign(value)`."""
        variable.assign(value)

    def assign_add(self, variable: Variable, value: Tensor) -> None:
        """`variable.assign_add(value)`."""
        variable.assign_add(value)

    def assign_sub(self, variable: Variable, value: Tensor) -> None:
        """`variable.assign_sub(value)`."""
        variable.assign_sub(value)

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: Tensor) -> None:
        """Override this in a direct subclass of `Optimizer` to assign one weight and its slots."""
        raise NotImplementedError(
            f"{type(self).__name__} has no update_step(gradient, variable, learning_rate). Write "
            "one in a subclass of Optimizer, or update weights through apply_gradients."
        )

    def _required(self, variables: Any) -> Any:
        if variables is None:
            raise ValueError(
                f"The optimizer '{self.name}' has to know its variables for this. Call "
                "optimizer.build(variables) first."
            )
        return variables

    def _rule(self, step: Step) -> Any:
        """The updates to add to the params."""
        weights, structure = tensors.flatten(self._required(step.variables))
        params = jax.tree.leaves(step.params)
        values = dict(zip([*weights, *self._extras], params + step.extras, strict=True))
        values |= {self._count: step.count, self._rate: step.rate}
        with nested_scope(values) as scope:
            for gradient, weight in zip(jax.tree.leaves(step.grads), weights, strict=True):
                self.update_step(gradient, weight, step.rate)
        commit({v: value for v, value in scope.writes.items() if v not in values})
        step.extras = [scope.values[v] for v in self._extras]
        return structure.unflatten(scope.values[w] - values[w] for w in weights)


def _given_a_list(build: Callable[[Any, Any], None]) -> Any:
    """Sends outside calls to our `build`, which comes back to the subclass's with a plain list."""

    @functools.wraps(build)
    def routed(self: CustomUpdates, variables: Any) -> None:
        (build if self._in_custom_build else CustomUpdates.build)(self, variables)

    return routed


def _initializer(identifier: Any) -> Callable[..., Tensor]:
    if isinstance(identifier, str) and identifier in _CONSTANTS:
        return functools.partial(_constant, _CONSTANTS[identifier])
    return serialization.resolve("initializers", identifier, "initializer")


def _constant(fill: float, shape: tuple[int, ...], dtype: str) -> Tensor:
    return jax.device_put(np.full(shape, fill, dtype))
