"""What kerax keeps on an optimizer: the weights that it knows, their slots, and the step."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, MutableMapping
from typing import TypeAlias

from kerax.configs import registry
from kerax.core import tensors
from kerax.core.function import function
from kerax.core.readings import Reading
from kerax.core.scope import current_scope
from kerax.core.variable import Variable, outside_scopes
from kerax.optimizers import chain, multipliers, norms, rates, rules
from kerax.optimizers.averages import Average
from kerax.optimizers.layout import Layout, Variables, filled_like, in_given_order, state_variable
from kerax.optimizers.recipe import Owner, Recipe
from kerax.support import errors, tracking
from kerax.support.types import Nest, Tensor, TensorLike

Gradients: TypeAlias = Nest[TensorLike | None]


class OptimizerRecord(Recipe):
    # What holds the settings, for an optimizer that only wraps something else.
    wraps = ""
    skips_overflow = False
    _was_empty = False

    def __init__(self, optimizer: Owner) -> None:
        super().__init__(optimizer)
        self.tree: Variables | None = None
        self.slots: dict[tuple[Hashable, Variable | None], Variable] = {}
        # The weight that each slot belongs to.
        self.owners: MutableMapping[Variable, Variable] = {}
        # The weights that a subclass's `build` was given, and whether that is running.
        self.built_for: dict[Variable, int] = {}
        self.in_custom_build = False
        # Whether the user's gradients carry the loss scale, or None until their code has shown it.
        self.gets_scaled: bool | None = None
        self.layouts: dict[Hashable, Layout] = {}
        self._requested: Hashable = None
        self._compiled_update: Callable[..., None] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"layouts": {}, "_compiled_update": None, "_requested": None}

    def get_rate(self) -> Variable:
        if self.schedule is None:
            return self.rate
        rate = rates.rate_at(self.schedule, self.count.value)
        return Reading(rate, self.rate.name, rates.SCHEDULED)

    def set_rate(self, value: rates.LearningRate) -> None:
        if callable(value):
            self.schedule = rates.checked_schedule(value)
            self.settings_changed()
        else:
            self.get_rate().assign(rates.checked_number(value))

    def parts(self) -> list["OptimizerRecord"]:
        """This record, and those of the optimizers inside."""
        return [self]

    def averages(self) -> list[Average]:
        return [x for part in self.parts() for x in part.slots.values() if isinstance(x, Average)]

    def set_multipliers(self, given: multipliers.Multipliers | None) -> None:
        checked = multipliers.checked(given)
        if checked and self.wraps:
            raise AttributeError(f"{multipliers.ARGUMENT} has to be set on {self.wraps}.")
        self.multipliers = checked
        self.settings_changed()

    def settings_changed(self) -> None:
        for layout in self.layouts.values():
            layout.outdated.trainable = True
        self.layouts = {}

    def build(self, variables: Variables) -> None:
        tree = checked_tree(variables)
        if (key := _key_of(tree)) != self._requested:
            self.track(tensors.tree_map(lambda v: v, tree), in_given_order(tree))
            self._requested = key

    def track(self, tree: Variables, weights: list[Variable]) -> None:
        if registry.is_overridden(self.optimizer, "build"):
            self._run_custom_build(weights)
        self.layout_for(tree)
        self.tree, self.weights, self.optimizer.built = tree, weights, True

    def _run_custom_build(self, weights: list[Variable]) -> None:
        """Calls a subclass's `build`, once and with a plain list."""
        cls = type(self.optimizer)
        if self.optimizer.built:
            unknown = set(weights).difference(self.built_for)
            if unknown and self.extras and not rules.has_rule(cls):
                raise ValueError(
                    f"{cls.__name__} was built without the variable '{unknown.pop().path}'. "
                    "Call optimizer.build with all the variables first, or make a new optimizer."
                )
            return
        self.built_for, self.in_custom_build = {w: i for i, w in enumerate(weights)}, True
        try:
            with outside_scopes():
                self.optimizer.build(list(weights))
        finally:
            self.in_custom_build = False

    def adopt(self, variables: Variables) -> None:
        """Builds on first use, and afterwards makes room for variables that are new."""
        if not self.optimizer.built:
            return self.optimizer.build(variables)
        known = set(self.weights)
        if new := [v for v in in_given_order(checked_tree(variables)) if v not in known]:
            weights = self.weights + new
            if isinstance(self.tree, Mapping):
                named = {f"{v.path}_{i}": v for i, v in enumerate(new, len(known))}
                return self.track({**self.tree, **named}, weights)
            self.track(list(weights), weights)

    def slot(self, name: str, fill: float | None, weight: Variable) -> Variable | None:
        if not rules.has_slot(self.optimizer, name, weight):
            return None
        if (name, weight) not in self.slots:
            shape = rules.slot_shape(self.optimizer, name, weight.shape)
            path = f"{self.optimizer.name}/{weight.path}_{name}"
            if fill is None:
                slot: Variable = Average(weight, self.count, path)
            else:
                slot = state_variable(filled_like(weight, shape, fill), path)
            self.slots[name, weight], self.owners[slot] = slot, weight
        return self.slots[name, weight]

    def layout_for(self, tree: Variables | None) -> Layout:
        if (key := _key_of(tree)) not in self.layouts:
            with outside_scopes():
                self.layouts[key] = self.new_layout(tensors.tree_map(lambda v: v, tree))
        return self.layouts[key]

    def new_layout(self, tree: Variables) -> Layout:
        weights, structure = tensors.flatten(tree)
        slots = {
            name: structure.unflatten(self.slot(name, fill, weight) for weight in weights)
            for group in self.slot_groups()
            for name, fill in group.items()
        }
        rate = None if self.schedule else self.rate
        state = chain.OptimizerState._make((self.count, rate, slots, list(self.extras)))
        return Layout(chain.transformation(self, tree), tree, state, self.count, self.owners)

    def loss_scale(self) -> Tensor | float | None:
        return self.optimizer.loss_scale_factor or None

    def are_scaled(self, weights: list[Variable]) -> bool:
        return True

    def apply(self, grads: Gradients, variables: Variables | None) -> None:
        if variables is None:
            tree = self.required(self.tree)
            variables = self.weights if isinstance(grads, list | tuple) else tree
        if self._passes_over(variables):
            return
        weights, grads = _paired(grads, variables)
        self.adopt(variables)
        if self._compiled_update is None:
            self._compiled_update = function(self._update)
        self._compiled_update(grads, weights, self.are_scaled(weights))

    def _passes_over(self, variables: Variables) -> bool:
        """A first step may list a model's weights before its first call makes them."""
        was_empty, self._was_empty = self._was_empty, isinstance(variables, list) and not variables
        is_first_empty = self._was_empty and not was_empty and not current_scope()
        if is_first_empty:
            errors.warn(
                "The optimizer was given no variables, so this step changes nothing. List a "
                "model's weights after it has been called."
            )
        return is_first_empty

    def _update(self, grads: list[Tensor], weights: list[Variable], is_scaled: bool) -> None:
        scale = self.loss_scale() if is_scaled else None
        by_weight = dict[Variable, Tensor]()
        for grad, weight in zip(grads, weights, strict=True):
            grad = grad.astype(weight.dtype)
            grad = grad if scale is None else (grad / scale).astype(weight.dtype)
            by_weight[weight] = by_weight[weight] + grad if weight in by_weight else grad
        if listener := norms.listener.get():
            listener.note(by_weight.values(), self.skips_overflow)
        self.layout_for(self.stepped_tree()).update(by_weight, scale)

    def stepped_tree(self) -> Variables | None:
        """Not by name: JAX would sort 'dense_10' before 'dense_9', and the program would differ."""
        return self.weights


@functools.singledispatch
def new_record(optimizer: Owner) -> OptimizerRecord:
    return OptimizerRecord(optimizer)


def _key_of(tree: Variables | None) -> Hashable:
    leaves, structure = tensors.flatten(tree)
    return structure, tuple(leaves)


def _require_variables(leaves: list[object]) -> None:
    for leaf in leaves:
        if not isinstance(leaf, Variable):
            raise TypeError(
                f"variables must hold Variable objects, got a {type(leaf).__name__}. Pass "
                "model.trainable_weights, or use optimizer.tx for plain arrays."
            )


def checked_tree(variables: Variables) -> Variables:
    # TrainState looks into its gradients with `in`, so the root has to be a container.
    tree = variables if isinstance(variables, Mapping | list | tuple) else [variables]
    leaves = tensors.leaves(tree)
    _require_variables(leaves)
    return tree if len(set(leaves)) == len(leaves) else tracking.unique(in_given_order(tree))


def _paired(grads: Gradients, variables: Variables) -> tuple[list[Variable], list[Tensor]]:
    """The weights that have a gradient, and those gradients."""
    if isinstance(variables, list | tuple) and isinstance(grads, Iterable):
        grads, variables = list(grads), list(variables)
    weights, structure = tensors.flatten(variables)
    _require_variables(weights)
    try:
        flat = structure.flatten_up_to(grads)
    except ValueError:
        raise ValueError(
            f"grads must have one entry for each of the {len(weights)} variables, arranged as "
            f"they are, got {tensors.describe(grads)}."
        ) from None
    pairs = [(w, tensors.as_tensor(g)) for w, g in zip(weights, flat, strict=True) if g is not None]
    if not pairs:
        raise ValueError(
            f"grads holds no gradient for any of the {len(weights)} variables. Pass trainable "
            "weights that the loss depends on."
        )
    for weight, grad in pairs:
        if grad.shape != weight.shape:
            raise ValueError(
                f"The gradient for '{weight.path}' has shape {grad.shape}, and the variable has "
                f"{weight.shape}. Pass gradients and variables in the same order."
            )
    return [weight for weight, _ in pairs], [grad for _, grad in pairs]
