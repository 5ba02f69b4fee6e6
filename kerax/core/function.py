"""`kerax.function`: `jax.jit` for code that assigns variables."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from kerax.core import dtypes, errors, tensors, tracing
from kerax.core.program import Programs
from kerax.core.scope import current_scope
from kerax.core.tape import is_replayable, run_replayable
from kerax.core.variable import Variable

MANY_SIGNATURES = 12


def function(step: Callable[..., Any] | None = None) -> Any:
    """Compiles a function that may assign variables, apply an optimizer or use a `GradientTape`.

    Arrays and floats are traced. Any other argument is a constant, and a new value of it compiles
    the function again.
    """
    return function if step is None else _Function(step)


def for_threads(step: Callable[..., Any]) -> Callable[..., Any]:
    """The same without donating the old values, which another thread may be reading."""
    return _Function(step, donated=())


class _Function:
    def __init__(self, step: Callable[..., Any], donated: tuple[int, ...] = (0,)) -> None:
        functools.update_wrapper(self, step, updated=())
        self._step, self._donated = step, donated
        self._programs = Programs()
        self._warned = False

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = tensors.flatten((args, kwargs))
        if current_scope() or any(map(tracing.is_traced, leaves)):
            inline = functools.partial(self._step, *args, **kwargs)
            return inline() if is_replayable() else run_replayable(inline)
        arrays = {i: _as_argument(x) for i, x in enumerate(leaves) if _is_array(x)}
        constants = tuple(None if i in arrays else leaf for i, leaf in enumerate(leaves))

        def call(arrays: dict[int, Any]) -> Any:
            args, kwargs = structure.unflatten(arrays.get(i, x) for i, x in enumerate(constants))
            return self._step(*args, **kwargs)

        signature = structure, constants, tuple((x.shape, x.dtype) for x in arrays.values())
        program = self._programs.get(signature, call, lambda: arrays)
        if not program.compiled:
            program.compiled[None] = jax.jit(program.pure, donate_argnums=self._donated)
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
        return np.array(dtypes.narrow(value))
    return tensors.as_tensor(value)
