"""What the estimators share: their parameters, the model that they train, and their inputs."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from kerax.core import host, seeds, tensors
from kerax.data.inputs import split_off_validation
from kerax.layers.preprocessing.columns import as_column
from kerax.layers.preprocessing.tables import is_frame
from kerax.layers.record import traits_of
from kerax.layers.tree import all_layers
from kerax.models import Model
from kerax.models.estimating import untrained_copy
from kerax.support.types import Config, HasArray, TensorLike

Targets: TypeAlias = np.ndarray | list[np.ndarray]

_FIT_OPTIONS = [*inspect.signature(Model.fit).parameters][3:]


class Estimator(BaseEstimator):
    # So that `set_fit_request` knows them, for metadata routing.
    __metadata_request__fit = dict.fromkeys(_FIT_OPTIONS)

    def __init__(
        self,
        model: Model | Callable[..., Model],
        warm_start: bool = False,
        model_kwargs: Mapping[str, object] | None = None,
        fit_kwargs: Mapping[str, object] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.model, self.warm_start, self.random_state = model, warm_start, random_state
        self.model_kwargs, self.fit_kwargs = model_kwargs, fit_kwargs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def set_params(self, **params: Any) -> Self:
        """Sets `params`, of which `model_kwargs__units` or `fit_kwargs__epochs` sets one entry."""
        entries = [k for k in params if k.startswith(("model_kwargs__", "fit_kwargs__"))]
        super().set_params(**{k: x for k, x in params.items() if k not in entries})
        for key in entries:
            group, _, name = key.partition("__")
            setattr(self, group, {**(getattr(self, group) or {}), name: params[key]})
        return self

    @property
    def epoch_(self) -> int:
        """How many epochs the latest `fit` ran."""
        return len(self.history_.epoch) if hasattr(self, "history_") else 0

    def fit(
        self, X: TensorLike, y: TensorLike, sample_weight: TensorLike | None = None, **kwargs: Any
    ) -> Self:
        """Trains `model_` on `X` and `y`, with each row's `sample_weight`, and keeps `history_`.

        `kwargs` go to the model's `fit`, where they override `fit_kwargs` for this call.
        """
        before = dict(vars(self))
        try:
            with _seeded(self.random_state):
                self._fit(X, y, sample_weight, {**(self.fit_kwargs or {}), **kwargs})
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(self, X: Any, y: Any, weights: object, options: Config) -> None:
        is_new = not (self.warm_start and hasattr(self, "model_"))
        if is_new:
            # Frames and text stay as they are, until the model proves to take only numbers.
            if not is_frame(X):
                X = (
                    as_column(X)
                    if _is_text(X)
                    else check_array(X, allow_nd=True, input_name="X", estimator=self)
                )
            validate_data(self, X, y, skip_check_array=True)
        targets = self._targets(X, y, is_new)
        if is_new:
            self.model_ = self._new_model(*_trained_on(X, targets, options))
        X, given = self._inputs(X), options.pop("sample_weight", None)
        if (weights := given if weights is None else weights) is not None:
            weights = _check_sample_weight(weights, np.empty((len(X), 0)), ensure_non_negative=True)
        if isinstance(held_out := options.get("validation_data"), tuple | list):
            x, y, *rest = (*held_out, None)[: max(2, len(held_out))]
            x, y = self._inputs(x), self._targets(x, y, False)
            options["validation_data"] = x, self._for_model(x[:1], y), *rest
        targets, options = self._for_model(X[:1], targets), self._options(options)
        self.history_ = self.model_.fit(X, targets, sample_weight=weights, **options)  # type: ignore[arg-type]

    def _new_model(self, X: HasArray, y: Targets) -> Model:
        model = self.model
        if isinstance(model, Model):
            if self.model_kwargs:
                raise ValueError(
                    f"model_kwargs={self.model_kwargs} is for a function that builds the model, "
                    "but model is one already. Pass the function, or leave model_kwargs out."
                )
            model = copy.deepcopy(model) if self.warm_start else untrained_copy(model)
        elif callable(model):
            model = model(X=X, y=y, **(self.model_kwargs or {}))
        if not isinstance(model, Model) or not model.compiled or model.optimizer is None:
            raise ValueError(
                f"model must be a compiled Model, or a function of X and y that returns one, but "
                f"gives {model!r}. Call its compile with an optimizer and a loss."
            )
        return model

    def _inputs(self, X: Any) -> Any:
        takes_raw = any(traits_of(layer).reads_host_data for layer in all_layers(self.model_))
        if takes_raw and (is_frame(X) or _is_text(X)):
            return X if is_frame(X) else as_column(X)
        return validate_data(self, X, reset=False, allow_nd=True)

    def _outputs(self, X: TensorLike) -> list[np.ndarray]:
        check_is_fitted(self)
        outputs = self.model_.predict(self._inputs(X), verbose=0)
        return [x.reshape(len(x), -1).astype("float64") for x in tensors.leaves(outputs)]

    def _targets(self, X: TensorLike, y: TensorLike, is_new: bool) -> Targets:
        """`y` as the function that builds the model gets it."""
        raise NotImplementedError

    def _for_model(self, first: object, targets: Targets) -> Targets:
        """The targets as the model's outputs and losses need them. `first` is one input row."""
        raise NotImplementedError

    def _options(self, options: Config) -> Config:
        return options


def _trained_on(X: np.ndarray, y: Targets, options: Config) -> tuple[HasArray, Targets]:
    """The function may adapt layers to its rows, so it gets none that validation holds out."""
    if not (fraction := options.get("validation_split")):
        return X, y
    (rows, y, _), _ = split_off_validation(np.arange(len(X)), y, None, fraction)
    return X.take(rows, axis=0), y


def _is_text(X: object) -> bool:
    return host.is_text(np.array(X, object) if isinstance(X, list) else np.asarray(X))


@contextlib.contextmanager
def _seeded(random_state: int | np.random.RandomState | None) -> Iterator[None]:
    if random_state is None:
        yield
        return
    before = seeds.global_state()
    seeds.seed_own_draws(int(check_random_state(random_state).randint(2**31 - 1)))
    try:
        yield
    finally:
        seeds.set_global_state(before)
