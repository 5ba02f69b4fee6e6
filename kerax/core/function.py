"""`kerax.function`: `jax.jit` for code that assigns variables."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import numpy as np

from kerax.core import reads, tensors, tf_tracing, tracing
from kerax.core.program import MANY_SIGNATURES, Program, Programs
from kerax.core.scope import CannotCompile, current_scope
from kerax.core.variable import Variable
from kerax.support import dtypes, errors
from kerax.support.types import Tensor

# Set while a layer is called or built. Its mode, masks and precision reach the code inside it
# unseen by any signature, so a function there is not compiled by itself.
enclosing_layer: ContextVar[object] = ContextVar("enclosing_layer", default=None)


def function(step: Callable[..., Any] | None = None) -> Any:
    """Compiles `step`, which may assign variables, apply an optimizer or use a `GradientTape`.

    Arrays and floats are traced. Any other argument is a constant, and a new value of it compiles
    the function again.
    """
    return function if step is None else Compiled(step)


@dataclasses.dataclass(frozen=True, eq=False)
class _Unhashable:
    value: object

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Unhashable) and other.value is self.value


class Signature(NamedTuple):
    structure: jax.tree_util.PyTreeDef
    constants: tuple[Hashable, ...]
    shapes: tuple[Hashable, ...]


class Call:
    """The arguments of one call, split into those that are traced and those that are not."""

    def __init__(
        self,
        arguments: object,
        is_traced: Callable[[int, object], bool],
        as_array: Callable[[object], Tensor],
    ) -> None:
        leaves, self._structure = tensors.flatten(arguments, _is_whole)
        self.given = leaves
        self.arrays = {i: as_array(x) for i, x in enumerate(leaves) if is_traced(i, x)}
        self.constants = [None if i in self.arrays else x for i, x in enumerate(leaves)]
        shapes = tuple((i, x.shape, x.dtype) for i, x in self.arrays.items())
        self.signature = Signature(self._structure, tuple(map(_key_of, self.constants)), shapes)

    def with_arrays(self, arrays: Mapping[int, object]) -> Any:
        return self._structure.unflatten(arrays.get(i, x) for i, x in enumerate(self.constants))

    def applied(self, step: Callable[..., object]) -> Callable[[dict[int, Tensor]], object]:
        """`step` as a function of the arrays. It does not keep this call's own."""
        structure, constants = self._structure, self.constants

        def of_arrays(arrays: dict[int, Tensor]) -> object:
            args, kwargs = structure.unflatten(arrays.get(i, x) for i, x in enumerate(constants))
            return step(*args, **kwargs)

        return of_arrays


class Compiled:
    """A function with its compiled programs. A call that cannot be compiled runs as Python."""

    def __init__(self, step: Callable[..., Any]) -> None:
        functools.update_wrapper(self, step, updated=())
        self._step = step
        self._programs = Programs()
        self._uncompilable: set[Hashable] = set()
        self._warned: set[str] = set()
        self._has_doubles = False

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._step,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_inlined() or tf_tracing.is_on():
            return self._step(*args, **kwargs)
        return self.run_compiled(*args, **kwargs)

    def run_compiled(self, /, *args: object, **kwargs: object) -> Any:
        with dtypes.exact_for(self._has_doubles and "float64"):
            call = self.call_of((args, kwargs))
            program = self._program_for(call)
            if program and not program.compiled and self._needs_doubles(program):
                self._has_doubles, self._programs = True, Programs()
                return self.run_compiled(*args, **kwargs)
            if program is None or (program.hides_from_tapes and reads.tapes.get()):
                arrays = {i: tensors.as_tensor(x) for i, x in call.arrays.items()}
                return self.run_plainly(call, arrays)
            outputs = _run(program, call.arrays)
        program.checks.report()
        return outputs

    def call_of(self, arguments: object) -> Call:
        return Call(
            arguments, lambda _, leaf: isinstance(leaf, float) or is_array(leaf), as_argument
        )

    def run_plainly(self, call: Call, arrays: dict[int, Tensor]) -> object:
        return call.applied(self._step)(arrays)

    def _needs_doubles(self, program: Program) -> bool:
        """Weights in float64 need their inputs unrounded."""
        return not jax.enable_x64.value and any(v.dtype == "float64" for v in program.variables)

    def _program_for(self, call: Call) -> Program | None:
        if call.signature in self._uncompilable:
            return None
        if program := self._programs.find(call.signature):
            return program
        # A trace may run the Python twice, and an iterator such as a `zip` lasts for one run.
        return None if any(isinstance(x, Iterator) for x in call.constants) else self.trace(call)

    def trace(self, call: Call) -> Program | None:
        """The program for a call that has none, or None if this one is to run as Python."""
        try:
            program = self._programs.get(
                call.signature, call.applied(self._step), lambda: call.arrays
            )
        except CannotCompile as error:
            if not error.this_call_only:
                self.give_up_on(call, error.reason)
            return None
        if len(self._programs) >= MANY_SIGNATURES:
            self.warn_once(
                f"has been compiled {MANY_SIGNATURES} times, once for each new shape or Python "
                "value among its arguments. Pad arrays to a few shapes, and make counters arrays."
            )
        return program

    def give_up_on(self, call: Call, reason: str) -> None:
        is_first = not self._uncompilable
        self._uncompilable.add(call.signature)
        if is_first:
            self.warn_once(
                f"{reason}, so it runs uncompiled. The results are the same. For speed, move the "
                "heavy part into a compiled function of its own."
            )

    def warn_once(self, predicate: str) -> None:
        if predicate not in self._warned:
            self._warned.add(predicate)
            errors.warn(f"{getattr(self._step, '__name__', 'A compiled function')} {predicate}")


class Unwarned(Compiled):
    """For a function of kerax's own, about which a user could do nothing."""

    def warn_once(self, predicate: str) -> None:
        pass


def is_inlined() -> bool:
    """Whether a compiled function that is called now becomes a part of its caller."""
    return bool(current_scope() or tracing.is_tracing() or enclosing_layer.get())


def _run(program: Program, arrays: dict[int, Tensor]) -> object:
    if reads.tapes.get():
        return program.run_under_tapes(arrays)
    if None not in program.compiled:
        program.compiled[None] = program.jit(program.pure)
    return program.dispatch(program.compiled[None], arrays)


def _is_whole(node: object) -> bool:
    return isinstance(node, Variable) or hasattr(type(node), "__next__")


def is_array(leaf: object) -> bool:
    return not isinstance(leaf, Variable | type) and hasattr(leaf, "__array__")


def _key_of(constant: object) -> Hashable:
    # 1, 1.0 and True are equal, and compute differently.
    is_hashable = type(constant).__hash__ is not None
    return (type(constant), constant) if is_hashable else _Unhashable(constant)


def as_argument(value: object) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        # A compiled call takes a host array faster than jnp.asarray does, but may read it later.
        held = dtypes.narrow(value)
        return np.array(value) if held is value else held
    return tensors.as_tensor(value)
