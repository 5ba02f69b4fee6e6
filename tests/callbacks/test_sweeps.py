"""What one model after another leaves in memory."""

import gc
import importlib
import sys
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kerax.core import executables, leftovers
from tests.callbacks.runs import X, fit, linear_model


def test_programs_that_nobody_asks_for_again_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(executables, "_asked_once", {})
    monkeypatch.setattr(executables, "_MAX_ASKED_ONCE", 2)

    def compiled(width):
        return executables.Executable(jax.jit(lambda x: x + 0.123), (np.ones(width),))._compiled

    wanted_twice = compiled(1)
    assert compiled(1) is wanted_twice
    others = [weakref.ref(compiled(width)) for width in (2, 3, 4)]
    assert [each() is None for each in others] == [True, False, False]
    assert compiled(1) is wanted_twice


@pytest.mark.slow
def test_a_new_model_frees_the_last_and_jaxs_traces_but_not_the_users(monkeypatch):
    monkeypatch.setattr(leftovers, "_BYTES_WORTH_COLLECTING", 1)
    monkeypatch.setattr(leftovers, "_MAX_LIBRARY_TRACES", 0)
    calls = []
    users = jax.jit(jax.vmap(lambda x: calls.append(x) or x))
    users.trace(X)
    traces = [
        weakref.ref(jax.jit(lambda x, f=f: f(x)).trace(X).jaxpr.eqns[0].params[name])
        for f, name in ((jnp.cumsum, "jaxpr"), (jax.jit(jax.nn.relu), "jaxpr"))
    ]
    fit(model := linear_model())
    gc.collect(1)  # From here on, only a full collection finds it.
    earlier, model = weakref.ref(model), linear_model()
    fit(model)
    users.trace(X)
    assert (earlier(), [each() for each in traces], len(calls)) == (None, [None, None], 1)


def test_a_jax_without_the_private_modules_still_imports_and_collects(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax._src.interpreters", None)
    importlib.reload(leftovers)
    leftovers.note(1)
    leftovers.free()
    assert leftovers._tally.bytes == 0
