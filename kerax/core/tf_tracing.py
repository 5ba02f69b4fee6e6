"""Whether TensorFlow is tracing the Python that runs now, as in a `tf.data` `map`."""

import contextlib
import sys

from kerax.core import tracing


class FrozenDraw(RuntimeError):
    """A random number was asked for that all of a pipeline's elements would share."""


def is_on() -> bool:
    tf = sys.modules.get("tensorflow")
    # Every operation asks, and a module's own `__getattr__` is slow to find that it has no name.
    if tf is None or "inside_function" not in vars(tf) or tf.executing_eagerly():
        return False
    return tf.inside_function() and not tracing.is_tracing()


def paused() -> contextlib.AbstractContextManager[object]:
    """For what is meant to happen once, such as making a weight."""
    return sys.modules["tensorflow"].init_scope() if is_on() else contextlib.nullcontext()


def refuse_to_draw() -> None:
    if is_on():
        raise FrozenDraw(
            "TensorFlow is tracing this function, so all its calls would share this random draw. "
            "Draw with a function of kerax.random or with a layer, or before the function."
        )
