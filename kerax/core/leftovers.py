"""Freeing what earlier models have left behind, so that a sweep does not grow."""

import contextlib
import dataclasses
import gc
import inspect
import time

_BYTES_WORTH_COLLECTING = 2**24
# For small models, looking for what they have left takes at most this share of the time.
_SHARE_OF_TIME = 0.01
_MAX_LIBRARY_TRACES = 512


@dataclasses.dataclass
class _Tally:
    bytes: int = 0
    due_at: float = 0.0


_tally = _Tally()


def note(byte_count: int) -> None:
    """Counts the arrays of a program, which will one day be garbage."""
    _tally.bytes += byte_count


def free() -> None:
    """A model is full of cycles, and Python's collector cannot see how large its arrays are."""
    began = time.monotonic()
    is_due = _tally.bytes >= _BYTES_WORTH_COLLECTING or (_tally.bytes and began >= _tally.due_at)
    if is_due and gc.isenabled():
        # JAX does not promise to keep its private modules, nor what is in them.
        with contextlib.suppress(ImportError, AttributeError, TypeError):
            _forget_library_traces()
        gc.collect()
        _tally.bytes, _tally.due_at = 0, began + (time.monotonic() - began) / _SHARE_OF_TIME


def _forget_library_traces() -> None:
    """JAX keeps for ever a trace of each of a library's functions for each shape that it has met.

    The traces of other functions stay, since running their Python again might have effects.
    """
    from jax._src import pjit
    from jax._src.interpreters import partial_eval

    traces = partial_eval.trace_to_jaxpr
    functions = [function for key in traces.cache_keys() if _is_of_a_library(function := key[0]())]
    if len(functions) > _MAX_LIBRARY_TRACES:
        for function in set(functions):
            traces.evict_weakref(function)
        pjit._infer_params_cached.cache_clear()


def _is_of_a_library(function: object) -> bool:
    # Such as `relu`, a `custom_jvp` of a `jit`.
    function = inspect.unwrap(function, stop=inspect.isfunction)  # type: ignore[arg-type]
    package = getattr(function, "__globals__", {}).get("__name__", "").partition(".")[0]
    return package in ("jax", "optax", "kerax") and not getattr(function, "__closure__", None)
