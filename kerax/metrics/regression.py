"""Regression metrics that are not losses: RMSE, R2, similarity and correlations."""

import jax.numpy as jnp

from kerax.losses import distances, pairing
from kerax.metrics.base import _Recorded, full_weights, weights_of
from kerax.metrics.means import _MeanOf
from kerax.metrics.records import Residuals, ratio
from kerax.support import errors
from kerax.support.dtypes import PolicyLike, epsilon
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import lifted


def _squared_errors(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    y_true, y_pred = pairing.elementwise(y_true, y_pred)
    return jnp.square(y_true - y_pred)


class RootMeanSquaredError(_MeanOf):
    """The square root of the mean of all squared errors."""

    fn = staticmethod(_squared_errors)

    def __init__(
        self, name: str | None = "root_mean_squared_error", dtype: PolicyLike = None
    ) -> None:
        super().__init__(name, dtype)

    def _figure(self, computed: Tensor) -> Tensor:
        return jnp.sqrt(computed)


class R2Score(_Recorded):
    """The share of the targets' variance that the model explains, adjusted for `num_regressors`."""

    _record_type = Residuals

    def __init__(
        self,
        class_aggregation: str | None = "uniform_average",
        num_regressors: int = 0,
        name: str | None = "r2_score",
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(name, dtype)
        choices = (None, "uniform_average", "variance_weighted_average")
        self.class_aggregation = errors.one_of("class_aggregation", class_aggregation, choices)
        self.num_regressors = errors.whole_number("num_regressors", num_regressors, 0)

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> None:
        weights = weights_of(sample_weight, y_pred)
        y_true, y_pred = pairing.as_float(y_true), pairing.as_float(y_pred)
        short, long = sorted((y_true.shape, y_pred.shape), key=len)
        columns = 1 if len(long) < 2 or long == (*short, 1) else long[-1]
        y_true, y_pred = jnp.broadcast_arrays(*pairing.elementwise(y_true, y_pred))
        arrays = (y_true, y_pred, full_weights(weights, y_pred.shape))
        self._merge(Residuals.from_model_output(*(x.reshape(-1, columns) for x in arrays)))

    def _figure(self, computed: Tensor) -> Tensor:
        rows, weight, _, spread, error = computed
        scores = jnp.where(spread == 0, (error == 0) & (weight != 0), 1 - ratio(error, spread))
        rows = rows.max()
        if self.num_regressors:
            freedom = rows - self.num_regressors - 1
            scores = jnp.where(freedom > 0, 1 - (1 - scores) * ratio(rows - 1, freedom), scores)
        if self.class_aggregation == "variance_weighted_average":
            return jnp.where(
                spread.any(), ratio((scores * spread).sum(), spread.sum()), scores.mean()
            )
        return scores.mean() if self.class_aggregation else scores


def _moments(
    y_true: TensorLike, y_pred: TensorLike, axis: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The covariance, both variances and the gap between the means."""
    y_true, y_pred = pairing.elementwise(y_true, y_pred)
    if y_pred.shape[axis] == 1:
        raise ValueError(
            f"A correlation runs along axis={axis} of each sample, but outputs of shape "
            f"{y_pred.shape} have one value there. For one output use R2Score."
        )
    true, pred = (y - y.mean(axis, keepdims=True) for y in (y_true, y_pred))
    return (true * pred).mean(axis), true.var(axis), pred.var(axis), (y_true - y_pred).mean(axis)


@lifted
def pearson_correlation(y_true: TensorLike, y_pred: TensorLike, axis: int = -1) -> Tensor:
    """Pearson's correlation between target and output along `axis`."""
    covariance, true_variance, pred_variance, _ = _moments(y_true, y_pred, axis)
    return covariance / (jnp.sqrt(true_variance) * jnp.sqrt(pred_variance))


@lifted
def concordance_correlation(y_true: TensorLike, y_pred: TensorLike, axis: int = -1) -> Tensor:
    """Lin's concordance along `axis`, which also penalises a shift or a change of scale."""
    covariance, true_variance, pred_variance, gap = _moments(y_true, y_pred, axis)
    return 2 * covariance / (true_variance + pred_variance + gap**2 + epsilon())


def _cosine_similarity(y_true: TensorLike, y_pred: TensorLike, axis: int = -1) -> Tensor:
    return -distances.cosine_similarity(y_true, y_pred, axis)


class _Agreement(_MeanOf):
    def __init__(self, name: str | None = None, dtype: PolicyLike = None, axis: int = -1) -> None:
        super().__init__(name or self.fn.__name__.lstrip("_"), dtype)
        self.axis = axis


class CosineSimilarity(_Agreement):
    """The mean cosine of the angle between target and output."""

    fn = staticmethod(_cosine_similarity)


class PearsonCorrelation(_Agreement):
    """The mean over samples of Pearson's correlation along `axis`."""

    fn = staticmethod(pearson_correlation)


class ConcordanceCorrelation(_Agreement):
    """The mean over samples of Lin's concordance along `axis`."""

    fn = staticmethod(concordance_correlation)
