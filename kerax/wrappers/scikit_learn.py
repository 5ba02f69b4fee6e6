"""Keras 2's estimators, whose arguments all come as keywords."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from kerax.callbacks import History
from kerax.models import Model
from kerax.models.estimating import output_facts
from kerax.support import errors
from kerax.support.types import Config, TensorLike
from kerax.wrappers.classifier import probabilities, threshold


class _ByKeywords(BaseEstimator):
    def __init__(self, build_fn: Callable[..., Model] | None = None, **sk_params: object) -> None:
        self.build_fn, self.sk_params = build_fn, {}  # type: ignore[var-annotated]
        self.set_params(**sk_params)

    @property
    def _builder(self) -> Callable[..., Model]:
        builder: object = self if self.build_fn is None else self.build_fn
        if not callable(builder) or isinstance(builder, Model):
            raise TypeError(
                f"build_fn must be a function that returns a compiled model, got {self.build_fn!r}."
            )
        return builder

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model")

    def get_params(self, deep: bool = True) -> Config:
        """`build_fn` and the keywords, whatever `deep` is."""
        return {**self.sk_params, "build_fn": self.build_fn}

    def set_params(self, **params: Any) -> Self:
        """Sets `params`, each an argument of `build_fn` or of the model's `fit` or `predict`."""
        self.build_fn = params.pop("build_fn", self.build_fn)
        known = {k for f in (self._builder, Model.fit, Model.predict) for k in _arguments_of(f)}
        for name in params:
            errors.one_of("parameter", name, known)
        self.sk_params = {**self.sk_params, **params}
        return self

    def _for(self, function: Callable[..., object], given: Config) -> Config:
        return {k: x for k, x in self.sk_params.items() if k in _arguments_of(function)} | given

    def fit(self, x: TensorLike, y: TensorLike, **kwargs: object) -> History:
        """Builds `model` and trains it on `x` and `y`. `kwargs` go to its `fit`."""
        self.model = self._builder(**self._for(self._builder, {}))
        return self.model.fit(x, self._targets(y), **self._for(Model.fit, kwargs))

    def _targets(self, y: TensorLike) -> TensorLike:
        return y

    def _outputs(self, x: TensorLike, given: Config) -> np.ndarray:
        return self.model.predict(x, **{"verbose": 0, **self._for(Model.predict, given)})


def _arguments_of(function: Callable[..., object]) -> set[str]:
    return {*inspect.signature(function).parameters} - {"self", "x", "y"}


class KerasRegressor(RegressorMixin, _ByKeywords):
    """A regressor from `build_fn`. Each of `sk_params` goes to it, or to `fit` and `predict`."""

    def predict(self, x: TensorLike, **kwargs: object) -> np.ndarray:
        """The predictions for `x`, without a last axis of size one. `kwargs` go to `predict`."""
        outputs = self._outputs(x, kwargs)
        return outputs[..., 0] if outputs.shape[1:] and outputs.shape[-1] == 1 else outputs

    def score(self, x: TensorLike, y: TensorLike, **kwargs: object) -> float:
        """Minus the loss on `x` and `y`. `kwargs` go to `evaluate`."""
        options = {"verbose": 0, **self._for(Model.evaluate, kwargs), "return_dict": True}
        return -self.model.evaluate(x, y, **options)["loss"]


class KerasClassifier(ClassifierMixin, _ByKeywords):
    """A classifier from `build_fn` and `sk_params`, for labels of any type or one-hot rows."""

    def _targets(self, y: TensorLike) -> np.ndarray:
        labels = np.asarray(y)
        is_encoded = labels.ndim == 2 and labels.shape[1] > 1
        self.classes_ = np.arange(labels.shape[1]) if is_encoded else np.unique(labels)
        self.n_classes_ = len(self.classes_)
        if is_encoded:
            return labels
        ids, (facts,) = np.searchsorted(self.classes_, labels.ravel()), output_facts(self.model, 1)
        needs_one_hot = facts.get("classes_compete") and not facts.get("checks_labels")
        return np.eye(self.n_classes_)[ids] if needs_one_hot else ids

    def predict_proba(self, x: TensorLike, **kwargs: object) -> np.ndarray:
        """For each row of `x`, the probability of each of `classes_`. `kwargs` go to `predict`."""
        return probabilities(self._outputs(x, kwargs), output_facts(self.model, 1)[0])

    def predict(self, x: TensorLike, **kwargs: object) -> np.ndarray:
        """The labels for `x`. `kwargs` go to `predict`."""
        scores, (facts,) = self._outputs(x, kwargs), output_facts(self.model, 1)
        picks = scores.argmax(1) if scores.shape[1] > 1 else scores[:, 0] > threshold(facts)
        return self.classes_[picks.astype(int)]

    def score(self, x: TensorLike, y: TensorLike, sample_weight: TensorLike | None = None) -> float:
        """The accuracy on `x` and `y`, with each row's `sample_weight`."""
        labels = np.asarray(y)
        is_encoded = labels.ndim == 2 and labels.shape[1] > 1
        return super().score(x, labels.argmax(1) if is_encoded else labels, sample_weight)
