"""Keras 2's methods of a model, and the arguments that its `fit` had for loading in parallel."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

from kerax.data.py_dataset import PyDataset

F = TypeVar("F", bound=Callable[..., Any])

_LOADING = ("workers", "use_multiprocessing", "max_queue_size")


def takes_workers(method: F) -> F:
    """Lends `workers`, `use_multiprocessing` and `max_queue_size` to each `PyDataset` given."""

    @functools.wraps(method)
    def with_workers(*args: Any, **kwargs: Any) -> Any:
        given = {name: kwargs.pop(name) for name in _LOADING if name in kwargs}
        checked = PyDataset(**given)
        with contextlib.ExitStack() as restore:
            for data in (*args, *kwargs.values()):
                for name in given if isinstance(data, PyDataset) else ():
                    restore.callback(setattr, data, name, getattr(data, name))
                    setattr(data, name, getattr(checked, name))
            return method(*args, **kwargs)

    return with_workers  # type: ignore[return-value]


class Keras2Methods:
    fit: Callable[..., Any]
    evaluate: Callable[..., Any]
    predict: Callable[..., Any]

    def fit_generator(
        self, generator: Any, steps_per_epoch: int | None = None, epochs: int = 1, **options: Any
    ) -> Any:
        """The same as `fit`."""
        return self.fit(generator, steps_per_epoch=steps_per_epoch, epochs=epochs, **options)

    def evaluate_generator(self, generator: Any, steps: int | None = None, **options: Any) -> Any:
        """The same as `evaluate`, and silent by default."""
        return self.evaluate(generator, steps=steps, **{"verbose": 0, **options})

    def predict_generator(self, generator: Any, steps: int | None = None, **options: Any) -> Any:
        """The same as `predict`, and silent by default."""
        return self.predict(generator, steps=steps, **{"verbose": 0, **options})

    def predict_proba(self, x: Any, batch_size: int | None = None, verbose: int = 0) -> Any:
        """The same as `predict`, and silent by default."""
        return self.predict(x, batch_size, verbose)

    def predict_classes(self, x: Any, batch_size: int | None = None, verbose: int = 0) -> Any:
        """The likeliest class of each sample or, with one output unit, whether it is above 0.5."""
        scores = self.predict(x, batch_size, verbose)
        if not hasattr(scores, "shape"):
            raise ValueError("predict_classes needs a model with one output. Use predict.")
        return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")
