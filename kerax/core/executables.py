"""Compiled programs, shared by all models of one structure."""

import collections
import hashlib
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from kerax.core import leftovers

# A program takes megabytes, and in a sweep over widths most are never asked for again.
_MAX_ASKED_ONCE, _MAX_ASKED_AGAIN, _MAX_REMEMBERED = 8, 32, 1024
# An executable holds its constants, and these would outlive their model.
_MAX_KEPT_BYTES = 2**23
_asked_once: dict[Hashable, jax.stages.Compiled] = {}
_asked_again: dict[Hashable, jax.stages.Compiled] = {}
_seen = collections.deque[bytes](maxlen=_MAX_REMEMBERED)
_lock = threading.Lock()


class Executable:
    """Calls a jitted function, but compiles no program that has been compiled lately."""

    def __init__(self, jitted: Callable[..., Any], arguments: tuple[object, ...]) -> None:
        self._jitted, self._settings = jitted, _settings()
        self._compiled: Callable[..., Any] = _compiled(jitted, arguments)
        leftovers.note(sum(getattr(x, "nbytes", 0) for x in jax.tree.leaves(arguments)))

    def __call__(self, *arguments: object) -> Any:
        if self._compiled is not self._jitted and self._settings == _settings():
            try:
                return self._compiled(*arguments)
            except (TypeError, ValueError):
                # It refuses arrays that have moved to other devices, where `jit` compiles again.
                if any(x.is_deleted() for x in jax.tree.leaves(arguments) if hasattr(x, "devices")):
                    raise
                self._compiled = self._jitted
        return self._jitted(*arguments)


def _settings() -> Hashable:
    settings = jax.default_matmul_precision, jax.enable_x64, jax.default_device, jax.debug_nans
    return *[setting.value for setting in settings], jax.config.jax_disable_jit


def _digest(lowered: Any) -> bytes | None:
    """None for a program that is not to be shared."""
    # The text shows neither which arguments JAX has dropped as unused, nor the larger constants.
    try:
        used, constants = (
            lowered._lowering.compile_args["kept_var_idx"],
            lowered._lowering.const_args,
        )
    except (AttributeError, KeyError):
        return None
    text = f"{sorted(used)} {lowered.as_text()}"
    if len(text) + sum(x.size * x.dtype.itemsize for x in constants) > _MAX_KEPT_BYTES:
        return None
    try:
        parts = [text.encode(), *(np.asarray(x).tobytes() for x in constants)]
    except (TypeError, RuntimeError):  # A random key, or an array on other machines.
        return None
    return hashlib.sha256(b"".join(parts)).digest()


def _compiled(jitted: Any, arguments: tuple[object, ...]) -> jax.stages.Compiled:
    lowered = jitted.lower(*arguments)
    if (digest := _digest(lowered)) is None:
        return lowered.compile()
    places = [(jax.typeof(x), getattr(x, "sharding", None)) for x in jax.tree.leaves(arguments)]
    key = digest, lowered.in_tree, lowered.out_tree, tuple(places), _settings()
    with _lock:
        compiled = _asked_again.get(key) or _asked_once.pop(key, None)
    compiled = compiled or lowered.compile()
    with _lock:
        kept, most = _asked_again, _MAX_ASKED_AGAIN
        if digest not in _seen:
            kept, most = _asked_once, _MAX_ASKED_ONCE
            _seen.append(digest)
        kept.pop(key, None)
        kept[key] = compiled
        if len(kept) > most:
            del kept[next(iter(kept))]
    return compiled
