"""The estimators whose targets are numbers."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_consistent_length

from kerax.models.estimating import output_widths
from kerax.support.types import TensorLike
from kerax.wrappers.base import Estimator, Targets


class _OfNumbers(Estimator):
    def _targets(self, X: TensorLike, y: TensorLike, is_new: bool) -> Targets:
        numbers = check_array(y, ensure_2d=False, dtype="float64", input_name="y", estimator=self)
        check_consistent_length(X, numbers)
        if is_new:
            self._target_shape = numbers.shape[1:]
        return numbers.reshape(len(numbers), -1)

    def _for_model(self, first: object, targets: Any) -> Targets:
        widths = output_widths(self.model_, first)
        self._n_features_out = sum(widths)
        is_shared_out = len(widths) > 1 and sum(widths) == targets.shape[1]
        return np.split(targets, np.cumsum(widths[:-1]), 1) if is_shared_out else targets


class SKLearnRegressor(RegressorMixin, _OfNumbers):
    """A model as a regressor of one target or several.

    Args:
        model: A compiled model, of which a copy trains from new weights, or a function that is
            called as `model(X=X, y=y, **model_kwargs)` and returns one. `y` has two axes.
        warm_start: Whether `fit` goes on from the weights that there are.
        model_kwargs: More arguments for that function.
        fit_kwargs: Arguments for the model's `fit`, such as `epochs`.
        random_state: Seeds the weights, dropout and shuffling.
    """

    def _for_model(self, first: object, targets: Any) -> Targets:
        given = super()._for_model(first, targets)
        if self._n_features_out != targets.shape[1]:
            raise ValueError(
                f"y has {targets.shape[1]} target(s), but the model predicts "
                f"{self._n_features_out}. End it with Dense(y.shape[1])."
            )
        return given

    def predict(self, X: TensorLike) -> np.ndarray:
        """The predictions for `X`, with as many axes as the targets had."""
        return np.hstack(self._outputs(X)).reshape(-1, *self._target_shape)


class SKLearnTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _OfNumbers):
    """A model whose outputs are the next step's features.

    `model`, `warm_start`, `model_kwargs`, `fit_kwargs` and `random_state` are `SKLearnRegressor`'s.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def fit(
        self,
        X: TensorLike,
        y: TensorLike | None = None,
        sample_weight: TensorLike | None = None,
        **kwargs: Any,
    ) -> Self:
        """As the regressor's, with `sample_weight` and `kwargs`. Without `y`, `X` is the target."""
        return super().fit(X, y, sample_weight, **kwargs)  # type: ignore[arg-type]

    def _targets(self, X: TensorLike, y: TensorLike | None, is_new: bool) -> Targets:
        return super()._targets(X, X if y is None else y, is_new)

    def transform(self, X: TensorLike) -> np.ndarray:
        """The model's outputs for `X`, side by side."""
        return np.hstack(self._outputs(X))
