"""The part of `Optimizer` that ties a transformation to variables and applies gradients."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from flax.training.train_state import TrainState

from kerax.core import tensors
from kerax.core.function import function
from kerax.core.scope import run_stateless
from kerax.core.variable import Variable, outside_scopes
from kerax.optimizers.custom import CustomUpdates
from kerax.optimizers.layout import Layout, assign_all, in_given_order
from kerax.support import tracking
from kerax.support.types import Tensor


class Stateful(CustomUpdates):
    """Subclasses supply `_new_layout`, `variables`, `iterations` and `_loss_scale`."""

    # Whether the user's gradients carry the loss scale, or None until their code has shown it.
    _gets_scaled: bool | None = None

    def _start_unbuilt(self) -> None:
        self.built = False
        self._tree: Any = None
        self._requested: Hashable = None
        self._weights, self._owners, self._extras = [], {}, {}
        self._layouts: dict[Hashable, Layout] = {}
        self._compiled_update: Callable[..., None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_layouts": {}, "_compiled_update": None, "_requested": None}

    @property
    def variables(self) -> list[Variable]:
        raise NotImplementedError

    @property
    def iterations(self) -> Variable:
        raise NotImplementedError

    def _new_layout(self, tree: Any) -> Layout:
        raise NotImplementedError

    def _loss_scale(self) -> Tensor | None:
        raise NotImplementedError

    def _build(self, variables: Any) -> None:
        tree = _checked_tree(variables)
        if (key := _key_of(tree)) != self._requested:
            self._track(tensors.tree_map(lambda v: v, tree), in_given_order(tree))
            self._requested = key

    def _track(self, tree: Any, weights: list[Variable]) -> None:
        self._run_custom_build(weights)
        self._layout_for(tree)
        self._tree, self._weights, self.built = tree, weights, True

    def _adopt(self, variables: Any) -> None:
        """Builds on first use, and afterwards makes room for variables that are new."""
        if not self.built:
            return self.build(variables)
        known = set(self._weights)
        if new := [v for v in in_given_order(_checked_tree(variables)) if v not in known]:
            weights = self._weights + new
            if isinstance(self._tree, Mapping):
                named = {f"{v.path}_{i}": v for i, v in enumerate(new, len(known))}
                return self._track({**self._tree, **named}, weights)
            self._track(list(weights), weights)

    def _layout_for(self, tree: Any) -> Layout:
        if (key := _key_of(tree)) not in self._layouts:
            with outside_scopes():
                self._layouts[key] = self._new_layout(tensors.tree_map(lambda v: v, tree))
        return self._layouts[key]

    def _settings_changed(self) -> None:
        for layout in self._layouts.values():
            layout.outdated.trainable = True
        self._layouts = {}

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Tensor, Variable]]) -> Variable:
        """Takes one step from `(gradient, variable)` pairs, and returns `iterations`."""
        pairs = list(grads_and_vars)
        self.apply([grad for grad, _ in pairs], [variable for _, variable in pairs])
        return self.iterations

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        """Takes one step. A weight whose gradient is None or absent keeps its value and slots."""
        variables = trainable_variables
        if variables is None:
            self._required(self._tree)
            variables = self._weights if isinstance(grads, list | tuple) else self._tree
        weights, grads = _paired(grads, variables)
        self._adopt(variables)
        if self._compiled_update is None:
            self._compiled_update = function(self._update)
        self._compiled_update(grads, weights, self._are_scaled(weights))

    def _are_scaled(self, weights: list[Variable]) -> bool:
        return True

    def _update(self, grads: list[Tensor], weights: list[Variable], is_scaled: bool) -> None:
        scale = self._loss_scale() if is_scaled else None
        by_weight = dict[Variable, Tensor]()
        for grad, weight in zip(grads, weights, strict=True):
            grad = grad.astype(weight.dtype)
            grad = grad if scale is None else (grad / scale).astype(weight.dtype)
            by_weight[weight] = by_weight[weight] + grad if weight in by_weight else grad
        self._layout_for(self._tree).update(by_weight, scale)

    def stateless_apply(
        self, optimizer_variables: Sequence[Tensor], grads: Any, trainable_variables: Any
    ) -> tuple[list[Tensor], list[Tensor]]:
        """`apply` as a pure function: returns new values for the weights and for `variables`."""
        self._required(self._tree)
        old = [*trainable_variables, *optimizer_variables]
        _, new = run_stateless(lambda: self.apply(list(grads)), self._weights + self.variables, old)
        return new[: len(self._weights)], new[len(self._weights) :]

    def scale_loss(self, loss: Tensor) -> Tensor:
        """The loss to differentiate. `apply` takes the scale off the gradients again."""
        scale, self._gets_scaled = self._loss_scale(), True
        return loss if scale is None else tensors.widened(loss) * scale

    @contextlib.contextmanager
    def _scaling_set_aside(self) -> Iterator[None]:
        """Keeps the built-in step from saying anything about the user's own."""
        before = self._gets_scaled
        try:
            yield
        finally:
            self._gets_scaled = before

    def slots_of(self, variable: Variable) -> list[Variable]:
        """The state that belongs to one weight, in Keras's order."""
        return [slot for slot in self.variables if self._owners.get(slot) is variable]

    def get_weights(self) -> list[Any]:
        """NumPy copies of `variables`."""
        return [variable.numpy() for variable in self.variables]

    def set_weights(self, weights: Sequence[Tensor]) -> None:
        """Assigns `variables`, all of them or none."""
        self._required(self._tree)
        variables = self.variables
        if len(weights) != len(variables):
            raise ValueError(
                f"weights has {len(weights)} arrays, and the optimizer '{self.name}' has "
                f"{len(variables)} variables. Pass one array for each of optimizer.variables."
            )
        assign_all(list(zip(variables, weights, strict=True)), "weights")

    def train_state(self, apply_fn: Callable[..., Any] | None, params: Any) -> TrainState:
        """The values of `params`, a pytree of variables, and of their state, as a `TrainState`."""
        self._adopt(params)
        return self._layout_for(_checked_tree(params)).train_state(apply_fn)

    def load_train_state(self, state: TrainState, params: Any) -> None:
        """Assigns `params`, the step and the optimizer's state, or nothing if any does not fit."""
        self._adopt(params)
        self._layout_for(_checked_tree(params)).load(state)


def _key_of(tree: Any) -> Hashable:
    leaves, structure = tensors.flatten(tree)
    return structure, tuple(leaves)


def _require_variables(leaves: list[Any]) -> None:
    for leaf in leaves:
        if not isinstance(leaf, Variable):
            raise TypeError(
                f"variables must hold Variable objects, got a {type(leaf).__name__}. Pass "
                "model.trainable_weights, or use optimizer.tx for plain arrays."
            )


def _checked_tree(variables: Any) -> Any:
    # TrainState looks into its gradients with `in`, so the root has to be a container.
    tree = variables if isinstance(variables, Mapping | list | tuple) else [variables]
    leaves = tensors.leaves(tree)
    _require_variables(leaves)
    return tree if len(set(leaves)) == len(leaves) else tracking.unique(in_given_order(tree))


def _paired(grads: Any, variables: Any) -> tuple[list[Variable], list[Tensor]]:
    """The weights that have a gradient, and those gradients."""
    if isinstance(variables, list | tuple):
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
