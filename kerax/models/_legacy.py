"""Keras 2's methods of a model."""

from collections.abc import Callable
from typing import Any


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
