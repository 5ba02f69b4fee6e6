"""Running owed steps from within code of the user's, as if from the loop."""

import contextlib
from collections.abc import Iterator

import jax

from kerax.core.variable import autocast_dtype, outside_scopes
from kerax.layers import calling
from kerax.support.context import setting


class Settings:
    """JAX's settings as the loop has them."""

    def __init__(self) -> None:
        self._x64, self._precision = jax.enable_x64.value, jax.default_matmul_precision.value

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """Steps out of any trace, layer or setting that a hook or a generator has entered."""
        with (
            outside_scopes(),
            setting(calling.frame, None),
            setting(autocast_dtype, None),
            jax.disable_jit(False),
            jax.transfer_guard("allow"),
            jax.enable_x64(self._x64),
            jax.default_matmul_precision(self._precision),
        ):
            yield
