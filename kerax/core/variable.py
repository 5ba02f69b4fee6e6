"""`Variable`, which holds all mutable state: weights, statistics, seeds, slots and metrics."""

from __future__ import annotations

import contextlib
import operator
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import reads, tf_tracing, tracing
from kerax.core.operators import Operators
from kerax.keras2 import old_arguments
from kerax.support import dtypes, names, processes, tracking
from kerax.support.context import setting
from kerax.support.interrupts import uninterrupted

# The dtype that a mixed-precision layer reads its float variables in.
autocast_dtype: ContextVar[str | None] = ContextVar("autocast_dtype", default=None)
# Set while a model is made from a file. It is shown each shape before memory is spent on it.
size_check: ContextVar[Callable[[Any], None] | None] = ContextVar("size_check", default=None)
# Held from the donation of variables' arrays until they have new ones, and to read one.
array_lock = threading.RLock()
# Called before a variable is used, with whether that use assigns it.
Watcher = Callable[[bool], None]
# Called with each new variable, for which a checkpoint may hold a value.
on_creation: list[Callable[[Variable], None]] = []
# Called with a variable and the copy that its `numpy` returns, for EfficientNet.
on_copy: list[Callable[[Variable, np.ndarray], None]] = []
# Called with weights that are about to be replaced. What it returns is called once they are.
on_replacement: list[Callable[[Collection[Variable]], Callable[[], None]]] = []
_is_replacing: ContextVar[bool] = ContextVar("is_replacing", default=False)


class StandIns(Protocol):
    """What gives variables their values during a trace."""

    def read(self, variable: Variable) -> jax.Array | None: ...

    def write(self, variable: Variable, value: jax.Array) -> None: ...

    def note_dependence(self) -> None: ...

    def is_exposed(self) -> bool: ...

    def home_of(self, variable: Variable) -> reads.Home | None: ...


class Placer(Protocol):
    """What lays a new variable out on the devices."""

    # What `kerax.distribution` has set.
    chosen: ClassVar[Placer | None] = None

    def place_new(self, variable: Variable, value: np.ndarray | jax.Array) -> jax.Array | None: ...


active_scope: ContextVar[StandIns | None] = ContextVar("scope", default=None)


def scope_in_use() -> StandIns | None:
    if scope := active_scope.get():
        scope.note_dependence()
    return scope


@contextlib.contextmanager
def outside_scopes() -> Iterator[None]:
    """Steps out of every scope and trace, so that variables can be created and filled."""
    with setting(active_scope, None), setting(reads.tapes, ()), tracing.untraced():
        yield


def foreign_write_error(variable: Variable) -> RuntimeError:
    return RuntimeError(
        f"Variable '{variable.path}' was assigned inside a JAX transformation that cannot carry "
        "the new value out (dropout and batch normalization assign while training). Use "
        "kerax.function, kerax.value_and_grad, kerax.remat, ops.scan or ops.cond in place of "
        "jax.jit, jax.grad, jax.checkpoint, lax.scan or lax.cond."
    )


class Variable(Operators):
    """A mutable array, usable wherever JAX takes an array and assignable in compiled steps.

    `initializer` is the starting value, or a function of `(shape, dtype)` that returns it.
    `owner` is the path of the layer that it belongs to, with which its own `path` begins.
    """

    _placed_by: int | None
    # Set while steps may be owed to this variable. See `engine/lookahead.py` and `feedback.py`.
    _watchers: tuple[Watcher, ...] = ()
    # Whether `value_and_grad` or a tape has given a gradient for it.
    _was_differentiated = False

    def __init__(
        self,
        initializer: Any,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        trainable: bool = True,
        autocast: bool = True,
        name: str | None = None,
        *,
        owner: str | None = None,
    ) -> None:
        self.name = name or names.unique_name("variable")
        self.path = f"{owner}/{self.name}" if owner else self.name
        self.trainable = self._is_parameter = trainable
        self.autocast, self._made_at = autocast, next(tracking.clock)
        self.regularizer: Callable[[Any], Any] | None = None
        self.constraint: Callable[[Any], Any] | None = None
        with outside_scopes():
            value = self._initial_value(initializer, shape, dtype)
            self.shape: tuple[int, ...] = tuple(np.shape(value) if shape is None else shape)
            self.dtype: str = dtypes.asked_dtype(dtype or _natural_dtype(value))
            self._array = None
            self._shared, self._placed_by = True, None
            if trainable and Placer.chosen and np.shape(value) == self.shape:
                self._array = Placer.chosen.place_new(self, value)
            if self._array is None:
                self.assign(value)
            self._was_assigned = False
        for announce in on_creation:
            announce(self)

    def __init_subclass__(cls) -> None:
        _register_as_pytree(cls)

    def _initial_value(self, initializer: Any, shape: Sequence[int] | None, dtype: Any) -> Any:
        if check := size_check.get():
            check(np.shape(initializer) if shape is None else shape)
        if callable(initializer):
            if shape is None or any(size is None for size in shape):
                raise ValueError(
                    f"Variable '{self.name}' needs a fully known shape, got shape={shape}. "
                    "Give the model an Input whose feature axes have fixed sizes."
                )
            with dtypes.exact_for(dtype := dtypes.asked_dtype(dtype)), tf_tracing.paused():
                return initializer(tuple(shape), dtype=dtype)
        if tracing.is_traced(initializer):
            raise ValueError(
                f"Variable '{self.name}' cannot start from a value computed inside a compiled "
                "step. Create it in __init__ or build."
            )
        return initializer

    def _notify(self, assigns: bool) -> None:
        for watcher in self._watchers:
            watcher(assigns)

    @property
    def _array(self) -> Any:
        self._notify(assigns=False)
        with array_lock:
            return self._held

    @_array.setter
    def _array(self, array: Any) -> None:
        self._notify(assigns=True)
        self._held = array

    def __getstate__(self) -> dict[str, Any]:
        held = self._lasting_array()
        # JAX narrows a wide array as it unpickles it.
        exact = np.asarray(held) if held.dtype.name in dtypes.WIDE else None
        return {**vars(self), "_held": held, "_watchers": (), "_shared": True, "_exact": exact}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        exact = vars(self).pop("_exact", None)
        if exact is not None and exact.dtype != self._held.dtype:
            with jax.enable_x64(True):
                self._held = jax.device_put(exact)

    @property
    def value(self) -> jax.Array:
        """The current value as a JAX array, which later training leaves intact."""
        value, wanted = self._stored_value(), autocast_dtype.get()
        if wanted and self.autocast and dtypes.is_float(self.dtype):
            return value.astype(wanted)
        return value

    def _stored_value(self) -> jax.Array:
        scope = scope_in_use()
        value = self._value_in(scope)
        is_followed = reads.tapes.get() or (scope.is_exposed() if scope else tracing.is_tracing())
        if is_followed and dtypes.is_inexact(self.dtype):
            return reads.followed(self, value, scope.home_of(self) if scope else None)
        return value

    def _value_in(self, scope: StandIns | None) -> jax.Array:
        value = scope.read(self) if scope else None
        return self._lasting_array() if value is None else value

    def _lasting_array(self) -> jax.Array:
        self._notify(assigns=False)
        with array_lock:
            self._shared = True
            return self._held

    @property
    def is_parameter(self) -> bool:
        """Whether it was made to be trained, though it may be frozen. A statistic was not."""
        return self._is_parameter

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numpy(self) -> np.ndarray:
        """A NumPy copy of the current value."""
        if scope_in_use():
            return processes.to_host(self.value)
        self._notify(assigns=False)
        with array_lock:
            copy = processes.to_host(self._held)
        for announce in on_copy:
            announce(self, copy)
        return copy

    def assign(self, value: Any) -> Any:
        """Replaces the value with one of the same shape, and returns it."""
        value = value.value if isinstance(value, Variable) else value
        on_device = isinstance(value, jax.Array)
        if not on_device:
            value = self._on_host(value)
        elif value.dtype != self.dtype or getattr(value, "weak_type", False):
            value = jax.lax.convert_element_type(value, self.dtype)
        if value.shape != self.shape:
            raise ValueError(
                f"Variable '{self.path}' has shape {self.shape}, so it cannot take a value of "
                f"shape {value.shape}. Pass a value of the variable's shape."
            )
        if on_device and any(tape.follows(value) for tape in reads.tapes.get()):
            value = jax.lax.stop_gradient(value)
        if scope := scope_in_use():
            scope.write(self, jnp.asarray(value, self.dtype))
        elif tracing.is_traced(value):
            raise foreign_write_error(self)
        else:
            self._notify(assigns=True)
            array, layout = value, self.layout
            if layout or not on_device:
                with tracing.untraced():
                    array = processes.put(value, layout)
            with array_lock:
                self._held, self._shared, self._was_assigned = array, on_device, True
            if on_device and isinstance(array.sharding, jax.sharding.NamedSharding):
                self._placed_by = None
        return value

    def _on_host(self, value: object) -> np.ndarray:
        if not dtypes.fits(given := np.asarray(value), self.dtype):
            raise ValueError(
                f"Variable '{self.path}' is {self.dtype}, which cannot hold values from "
                f"{given.min()} to {given.max()}. Create it with dtype='int64'."
            )
        return np.array(given, self.dtype)

    def _as_operand(self, value: Any) -> jax.Array:
        if isinstance(value, jax.Array) and self.dtype not in dtypes.WIDE:
            return value
        return jnp.asarray(value, self.dtype if self.dtype in dtypes.WIDE else None)

    def assign_add(self, value: Any) -> Any:
        """Adds to the value."""
        return self.assign(self._stored_value() + self._as_operand(value))

    def assign_sub(self, value: Any) -> Any:
        """Subtracts from the value."""
        return self.assign(self._stored_value() - self._as_operand(value))

    @property
    def layout(self) -> jax.sharding.NamedSharding | None:
        """How it is laid out on a mesh of devices, or None if it is on one device."""
        sharding = getattr(self._held, "sharding", None)
        return sharding if isinstance(sharding, jax.sharding.NamedSharding) else None

    def _donatable(self) -> Any:
        """The array, first copied if anyone else may hold it, since donation deletes it."""
        if self._shared:
            copy = jax.device_put(self._held, self.layout, may_alias=False)
            self._held, self._shared = copy, False
        return self._held

    def _operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        with dtypes.exact_for(self.dtype):
            return function(*(x.value if isinstance(x, Variable) else x for x in operands))

    def __eq__(self, other: object) -> Any:
        """Compares elements, except with another variable, so that `w in weights` works."""
        return self._operate(operator.eq, self, other) if _is_comparable(other) else self is other

    def __ne__(self, other: object) -> Any:
        is_same = self == other
        return not is_same if isinstance(is_same, bool) else ~is_same

    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "size", "astype", "reshape", "sum", "mean", "min", "max", "item"):
            return getattr(self.value, name)
        raise AttributeError(f"A Variable has no attribute '{name}'. Its array is `.value`.")

    def __jax_array__(self) -> jax.Array:
        return self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.shape or self.value)

    def __float__(self) -> float:
        return float(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.numpy().item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self.numpy().item(), spec) if spec else repr(self)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __repr__(self) -> str:
        return f"<Variable '{self.path}' {self.dtype}{list(self.shape)}: {self._array}>"


def _is_comparable(other: object) -> bool:
    return isinstance(other, int | float | np.generic | np.ndarray | jax.Array)


def _natural_dtype(value: object) -> str:
    """JAX's dtype for a value, unless it has 64 bits on a device or needs them to fit."""
    name = dtypes.dtype_of(value)
    stored = dtypes.storage_dtype(name)
    is_wide = isinstance(value, jax.Array | Variable) or not dtypes.fits(np.asarray(value), stored)
    return name if is_wide else stored


def watch(variables: Iterable[Variable], watcher: Watcher) -> None:
    with array_lock:
        for variable in variables:
            variable._watchers += (watcher,)


def unwatch(variables: Iterable[Variable], watcher: Watcher) -> None:
    with array_lock:
        for variable in variables:
            variable._watchers = tuple(each for each in variable._watchers if each != watcher)


def announce_use(variables: Iterable[Variable], assigns: bool = False) -> None:
    """Lets the watchers act now, for a caller about to take a lock that they may need."""
    for variable in variables:
        variable._notify(assigns)


def copies_of(variables: Sequence[Variable]) -> dict[Variable, jax.Array]:
    """Copied in one dispatch, and without making the next step copy them again."""
    return dict(zip(variables, _copies([each._array for each in variables]), strict=True))


@jax.jit
def _copies(arrays: list[jax.Array]) -> list[jax.Array]:
    return [jnp.copy(array) for array in arrays]


@contextlib.contextmanager
def values_kept(variables: Iterable[Variable]) -> Iterator[None]:
    saved = {variable: variable.value for variable in variables}
    try:
        yield
    finally:
        put_back(saved)


def put_back(saved: Mapping[Variable, jax.Array]) -> None:
    with uninterrupted():
        for variable, value in saved.items():
            if variable.value is not value:
                variable.assign(value)


@contextlib.contextmanager
def replacing(variables: Collection[Variable]) -> Iterator[None]:
    """For a block that gives the variables values which do not follow from their training."""
    is_inner = _is_replacing.get() or active_scope.get()
    endings = [] if is_inner else [begin(variables) for begin in on_replacement]
    with setting(_is_replacing, True):
        yield
    for end in endings:
        end()


@contextlib.contextmanager
def restored_on_error(variables: Iterable[Variable]) -> Iterator[None]:
    """`replacing`, for a block that may fail half way and runs no step."""
    arrays = {variable: variable._array for variable in variables}
    try:
        with replacing(arrays):
            yield
    except BaseException:
        for variable, array in arrays.items():
            variable._array, variable._shared = array, True
        raise


def _register_as_pytree(cls: type[Variable]) -> None:
    # Unflattening to a bare array lets jitted functions such as jnp.dot take a Variable.
    jax.tree_util.register_pytree_node(
        cls, lambda variable: ((variable.value,), None), lambda _, leaves: leaves[0]
    )


_register_as_pytree(Variable)
old_arguments.accept_old_arguments(Variable)
