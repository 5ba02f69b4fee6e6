"""Reading on other threads and processes, which end when the generator that owns them does."""

from __future__ import annotations

import collections
import concurrent.futures
import itertools
import multiprocessing
import os
import random
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np

from kerax.core import seeds

AUTOTUNE = -1

_TRIAL_CALLS = 8
# Below this, handing a call to a thread costs more than it gains.
_SECONDS_WORTH_A_THREAD = 3e-4
_END = object()
_THREAD_NAME = "kerax-data"

# The model whose evaluation is waiting for the data.
evaluated: ContextVar[object] = ContextVar("evaluated", default=None)

_forked_function: Callable[[Any], Any]


def thread_pool(count: int, draws_aside: bool) -> concurrent.futures.ThreadPoolExecutor:
    model = evaluated.get()

    def start() -> None:
        evaluated.set(model)
        if draws_aside:
            seeds.draw_aside()

    return concurrent.futures.ThreadPoolExecutor(count, _THREAD_NAME, start)


def is_reading_thread() -> bool:
    return threading.current_thread().name.startswith(_THREAD_NAME)


def _in_order(
    pool: concurrent.futures.Executor,
    function: Callable[[Any], Any],
    items: Iterable[Any],
    depth: int,
) -> Generator[Any]:
    pending: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads(
    function: Callable[[Any], Any], items: Iterable[Any], count: int, depth: int = 0
) -> Generator[Any]:
    """`map` on `count` threads, with up to `depth` results waiting."""
    items = iter(items)
    if count == AUTOTUNE:
        count = yield from _try_out(function, items)
    if count <= 1:
        # Not `map`, which would take a StopIteration from the function for the end.
        for item in items:
            yield function(item)
    else:
        pool = thread_pool(count, draws_aside=True)
        yield from _in_order(pool, function, items, max(depth or 2 * count, count))


def _try_out(function: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Any, None, int]:
    """Maps the first items, and returns how many threads suit the rest.

    Threads would draw random numbers in no fixed order, and JAX has threads of its own.
    """

    def random_state() -> object:
        numpy_state: Any = np.random.get_state(legacy=False)
        return random.getstate(), str(numpy_state["state"].get("pos"))

    for item in itertools.islice(items, _TRIAL_CALLS):
        state, began = random_state(), time.perf_counter()
        result = function(item)
        is_quick = time.perf_counter() - began < _SECONDS_WORTH_A_THREAD
        is_random = state != random_state()
        yield result
        if is_quick or is_random or any(isinstance(x, jax.Array) for x in jax.tree.leaves(result)):
            return 1
    return min(os.cpu_count() or 1, 16)


def prefetched(read: Callable[[], Iterable[Any]], depth: int) -> Generator[Any]:
    """The items of `read()`, made on another thread up to `depth` ahead."""

    def produce() -> Generator[Any]:
        yield from read()

    items = produce()
    pool = thread_pool(1, draws_aside=True)
    results = _in_order(pool, lambda _: next(items, _END), itertools.count(), depth)
    try:
        yield from itertools.takewhile(lambda item: item is not _END, results)
    finally:
        results.close()
        items.close()


def in_processes(
    function: Callable[[Any], Any], items: Iterable[Any], count: int, depth: int
) -> Generator[Any]:
    """`map` in forked processes. Forking needs no pickling and no `__main__` guard."""
    if "fork" not in multiprocessing.get_all_start_methods():
        raise ValueError(
            "use_multiprocessing=True needs a system that can fork. Pass False to use threads."
        )
    context = multiprocessing.get_context("fork")
    with concurrent.futures.ProcessPoolExecutor(count, context, _adopt, (function,)) as pool:
        with warnings.catch_warnings():
            # JAX warns of every fork, though only a child that uses JAX is at risk.
            warnings.filterwarnings("ignore", ".*fork")
            pool.submit(int).result()
        yield from _in_order(pool, _run_adopted, items, max(depth, count))


def seed_globals(*entropy: int) -> None:
    seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)


def _adopt(function: Callable[[Any], Any]) -> None:
    global _forked_function
    _forked_function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run_adopted(item: object) -> object:
    return _forked_function(item)
