"""Where randomness comes from: one host generator, and seed variables for compiled code."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np

from kerax.configs.serialization import Configurable
from kerax.core import tf_tracing
from kerax.core.scope import current_scope
from kerax.core.variable import Variable, announce_use
from kerax.support import errors, names
from kerax.support.locks import Lock


class SeedGenerator(Configurable):
    """A source of random keys that gives a new one on each use, in compiled steps too."""

    def __init__(self, seed: int | None = None, name: str | None = None) -> None:
        self.seed = None if seed is None else errors.whole_number("seed", seed, 0)
        self.name = name or names.unique_name("seed_generator")
        self._lock = Lock()
        if seed is None and current_scope():
            # As in `Dropout(0.5)(x)` inside `call`: state made anew by each step would not advance.
            self.state: Variable = global_seed_generator().state
            return
        start = _first_state(draw_seed() if self.seed is None else self.seed)
        self.state = Variable(start, trainable=False, name="seed_generator_state")

    def next(self) -> Any:
        """Returns the state, two uint32 numbers, and moves on to the next."""
        tf_tracing.refuse_to_draw()
        # Threads that share it must not draw the same numbers. One may wait for a step here.
        if not current_scope():
            announce_use([self.state], assigns=True)
        with self._lock:
            state = self.state.value
            self.state.assign(state + np.array([0, 1], "uint32"))
        return state


def _first_state(seed: int) -> np.ndarray:
    return np.array([seed % 2**32, 0], "uint32")


class _Globals:
    # Not Python's or NumPy's global generator: what a script draws there must not move our seeds.
    host = random.Random()
    seed = host.getrandbits(31)
    generator: SeedGenerator | None = None
    aside: SeedGenerator | None = None
    # Threads that each made a generator would all draw its first numbers.
    lock = Lock()


_draws_aside: ContextVar[bool] = ContextVar("draws_aside", default=False)


def draw_aside() -> None:
    """Gives this thread's unseeded draws a stream of their own, which no step races it for."""
    _draws_aside.set(True)


def draw_seed() -> int:
    """A new seed, which `set_random_seed` makes repeatable."""
    return _Globals.host.getrandbits(31)


def global_seed_generator() -> SeedGenerator:
    # Made on first use, because the first array fixes JAX's devices.
    with _Globals.lock:
        if _draws_aside.get():
            if _Globals.aside is None:
                _Globals.aside = SeedGenerator(_Globals.seed + 1, "data_seed_generator")
            return _Globals.aside
        if _Globals.generator is None:
            _Globals.generator = SeedGenerator(_Globals.seed, "global_seed_generator")
        return _Globals.generator


def key_from(seed: Any) -> Any:
    """A JAX key from an integer, a `SeedGenerator`, a key, or None for the global generator."""
    if seed is None:
        seed = global_seed_generator()
    if isinstance(seed, SeedGenerator):
        seed = seed.next()
    elif isinstance(seed, int | np.integer):
        seed = _first_state(int(seed))
    elif not hasattr(seed, "dtype"):
        raise TypeError(f"seed must be an integer, a SeedGenerator, a key or None, got {seed!r}.")
    if jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        return seed
    return jax.random.wrap_key_data(jax.numpy.asarray(seed, "uint32"), impl="threefry2x32")


def random_mask(seed: Any, share: Any, shape: Sequence[int]) -> Any:
    """True at about `share` of the places. A hash is random enough here, and far cheaper."""
    return mask_at(key_from(seed), share, jax.lax.iota("uint32", math.prod(shape)).reshape(shape))


def mask_at(key: jax.Array, share: float | jax.Array, places: jax.Array) -> jax.Array:
    """Some `places` of a `random_mask`, counted through all its axes."""

    def mixed(bits: Any) -> Any:  # The last step of the public-domain MurmurHash3.
        bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
        bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
        return bits ^ (bits >> 16)

    words = jax.random.key_data(key)
    first = mixed(words[0] + mixed(words[-1] + np.uint32(0x9E3779B9)))
    bits = mixed(mixed(places + first) ^ mixed(first + words[0]))
    return (bits >> 8).astype("int32").astype("float32") < share * 2**24


def set_random_seed(seed: int) -> None:
    """Seeds kerax, NumPy and Python's `random`, which makes a script repeatable."""
    seed = errors.whole_number("seed", seed, 0)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    seed_own_draws(seed)


def seed_own_draws(seed: int) -> None:
    _Globals.host.seed(seed)
    _Globals.seed, _Globals.aside = draw_seed(), None
    if _Globals.generator is not None:
        _Globals.generator.state.assign(_first_state(_Globals.seed))


def global_state() -> list[Any]:
    """Where the generators that belong to no layer stand, for a checkpoint."""
    return [np.array(_Globals.host.getstate()[1], "uint32"), global_seed_generator().state.numpy()]


def set_global_state(state: list[Any]) -> None:
    _Globals.host.setstate((_Globals.host.VERSION, tuple(state[0].tolist()), None))
    global_seed_generator().state.assign(state[1])
