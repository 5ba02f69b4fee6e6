"""Blocks in which variables have other names, or other values."""

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Self

import jax

from kerax.core import tensors
from kerax.core.scope import Scope, current_scope
from kerax.core.variable import Variable, on_creation
from kerax.layers import calling
from kerax.support import errors
from kerax.support.context import setting
from kerax.support.types import Tensor, TensorLike

# The open name scopes, innermost first, each after the path of the layer that opened it.
_names: ContextVar[tuple[tuple[str, str], ...]] = ContextVar("name_scopes", default=())


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[None]:
    """A block that puts `name` in the paths of new variables, and on operations in a profile."""
    if not isinstance(name, str) or "/" in name:
        raise ValueError(f"name must be a string without '/', got {name!r}. Nest two scopes.")
    owner = f"{frame.path}/" if (frame := calling.frame.get()) else ""
    with setting(_names, ((owner, name), *_names.get())), jax.named_scope(name):
        yield


def _put_in_scopes(variable: Variable) -> None:
    for owner, name in _names.get():
        variable.path = f"{owner}{name}/{variable.path.removeprefix(owner)}"


on_creation.append(_put_in_scopes)


class StatelessScope:
    """A block in which variables read as other values, and assignments do not reach them.

    Args:
        state_mapping: `(variable, value)` pairs.
        collect_losses: Whether `losses` lists what layers give `add_loss` in the block.
        initialize_variables: Must be True, since a variable has its value from the start.

    >>> count = kerax.Variable(1.0)
    >>> with kerax.StatelessScope([(count, 5.0)]) as scope:
    ...     _ = count.assign_add(1)
    >>> float(scope.get_current_value(count)), float(count)
    (6.0, 1.0)
    """

    def __init__(
        self,
        state_mapping: Iterable[tuple[Variable, TensorLike]] | None = None,
        collect_losses: bool = False,
        initialize_variables: bool = True,
    ) -> None:
        errors.one_of("initialize_variables", initialize_variables, [True])
        self.collect_losses = collect_losses
        self._scope, self._exits = Scope({}, None), contextlib.ExitStack()
        for pair in state_mapping or ():
            self.add_update(pair)

    def __enter__(self) -> Self:
        self._scope = Scope(self._scope.values, current_scope())
        self._exits.enter_context(self._scope.entered())
        return self

    def __exit__(self, *failure: object) -> None:
        self._exits.close()

    def add_update(self, update: tuple[Variable, TensorLike]) -> None:
        """Gives a variable a value here. `update` is the pair of them."""
        variable, value = update
        if not isinstance(variable, Variable):
            raise ValueError(f"Each pair must start with a Variable, got {variable!r:.80}.")
        array = tensors.as_tensor(value, variable.dtype)
        if array.shape != variable.shape:
            raise ValueError(
                f"Variable '{variable.path}' has shape {variable.shape}, but its value has shape "
                f"{array.shape}. Pair the values with the variables in the same order."
            )
        self._scope.values[variable] = array

    def get_current_value(self, variable: Variable) -> Tensor | None:
        """What `variable` was given or assigned here, and otherwise None."""
        return self._scope.values.get(variable)

    @property
    def losses(self) -> list[Tensor]:
        """With `collect_losses`, what each layer gave `add_loss` in its last call here."""
        added = self._scope.added_losses.values() if self.collect_losses else ()
        return [loss for losses in added for loss in losses]
