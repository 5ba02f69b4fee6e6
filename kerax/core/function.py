"""`kerax.function`: `jax.jit` for code that assigns variables."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from kerax.core import tensors, tracing
from kerax.core.program import MANY_SIGNATURES, Programs
from kerax.core.scope import current_scope
from kerax.core.tape import is_replayable, run_replayable
from kerax.core.variable import Variable
from kerax.support import dtypes, errors


def function(step: Callable[..., Any] | None = None) -> Any:
    """Compiles a function that may assign variables, apply an optimizer or use a `GradientTape`.

    Arrays and floats are traced. Any other argument is a constant, and a new value of it compiles
    the function again.
    """
    return function if step is None else _Function(step)


class _Function:
    def __init__(self, step: Callable[..., Any]) -> None:
        functools.update_wrapper(self, step, updated=())
        self._step = step
        self._programs = Programs()
        self._warned = self._has_doubles = False

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = tensors.flatten((args, kwargs))
        if current_scope() or any(map(tracing.is_traced, leaves)):
            inline = functools.partial(self._step, *args, **kwargs)
            return inline() if is_replayable() else run_replayable(inline)
        with dtypes.exact_for(self._has_doubles and "float64"):
            return self._run(leaves, structure)

    def _run(self, leaves: list[Any], structure: Any) -> Any:
        arrays = {i: _as_argument(x) for i, x in enumerate(leaves) if _is_array(x)}
        constants = tuple(None if i in arrays else leaf for i, leaf in enumerate(leaves))

        def call(arrays: dict[int, Any]) -> Any:
            args, kwargs = structure.unflatten(arrays.get(i, x) for i, x in enumerate(constants))
            return self._step(*args, **kwargs)

        signature = structure, constants, tuple((x.shape, x.dtype) for x in arrays.values())
        program = self._programs.get(signature, call, lambda: arrays)
        if not program.compiled:
            if not jax.enable_x64.value and any(v.dtype == "float64" for v in program.variables):
                # Such weights need their inputs unrounded.
                self._has_doubles, self._programs = True, Programs()
                with dtypes.exact_for("float64"):
                    return self._run(leaves, structure)
            program.compiled[None] = program.jit(program.pure)
            self._warn_if_compiled_often()
        outputs = program.dispatch(program.compiled[None], arrays)
        program.checks.report()
        return outputs

    def _warn_if_compiled_often(self) -> None:
        if len(self._programs) >= MANY_SIGNATURES and not self._warned:
            self._warned = True
            errors.warn(
                f"{getattr(self._step, '__name__', 'A kerax.function')} has been compiled "
                f"{MANY_SIGNATURES} times, once for each new shape or Python value among its "
                "arguments. Pad arrays to a few shapes, and pass counters as arrays."
            )


def _is_array(leaf: Any) -> bool:
    if isinstance(leaf, Variable):
        return False
    return isinstance(leaf, float | np.generic) or hasattr(leaf, "__array__")


def _as_argument(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        # A compiled call takes a host array faster than jnp.asarray does, but may read it later.
        held = dtypes.narrow(value)
        return np.array(value) if held is value else held
    return tensors.as_tensor(value)
