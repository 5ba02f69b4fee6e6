"""The losses as metrics."""

from kerax.losses import crossentropy, distances
from kerax.metrics.means import _MeanOf
from kerax.support.dtypes import PolicyLike


class _MeanLoss(_MeanOf):
    def __init__(self, name: str | None = None, dtype: PolicyLike = None) -> None:
        super().__init__(name or self.fn.__name__, dtype)


class MeanSquaredError(_MeanLoss):
    """The mean of squared errors."""

    fn = staticmethod(distances.mean_squared_error)


class MeanAbsoluteError(_MeanLoss):
    """The mean of absolute errors."""

    fn = staticmethod(distances.mean_absolute_error)


class MeanAbsolutePercentageError(_MeanLoss):
    """The mean absolute error in percent of the target."""

    fn = staticmethod(distances.mean_absolute_percentage_error)


class MeanSquaredLogarithmicError(_MeanLoss):
    """The mean squared error between `log(1 + y)` of target and output."""

    fn = staticmethod(distances.mean_squared_logarithmic_error)


class Hinge(_MeanLoss):
    """The mean margin loss for labels -1 (or 0) and 1."""

    fn = staticmethod(distances.hinge)


class SquaredHinge(_MeanLoss):
    """The mean squared margin loss for labels -1 (or 0) and 1."""

    fn = staticmethod(distances.squared_hinge)


class CategoricalHinge(_MeanLoss):
    """The mean margin loss for one-hot targets."""

    fn = staticmethod(distances.categorical_hinge)


class KLDivergence(_MeanLoss):
    """The mean Kullback-Leibler divergence of the output from the target."""

    fn = staticmethod(distances.kl_divergence)


class Poisson(_MeanLoss):
    """The mean Poisson loss for counts."""

    fn = staticmethod(distances.poisson)


class LogCoshError(_MeanLoss):
    """The mean logarithm of the error's hyperbolic cosine."""

    fn = staticmethod(distances.log_cosh)

    def __init__(self, name: str | None = "logcosh", dtype: PolicyLike = None) -> None:
        super().__init__(name, dtype)


class BinaryCrossentropy(_MeanLoss):
    """The mean crossentropy of independent yes-or-no targets."""

    fn = staticmethod(crossentropy.binary_crossentropy)

    def __init__(
        self,
        name: str | None = None,
        dtype: PolicyLike = None,
        from_logits: bool = False,
        label_smoothing: float = 0,
    ) -> None:
        super().__init__(name, dtype)
        self.from_logits, self.label_smoothing = from_logits, label_smoothing


class CategoricalCrossentropy(_MeanLoss):
    """The mean crossentropy of one-hot or soft targets."""

    fn = staticmethod(crossentropy.categorical_crossentropy)

    def __init__(
        self,
        name: str | None = None,
        dtype: PolicyLike = None,
        from_logits: bool = False,
        label_smoothing: float = 0,
        axis: int = -1,
    ) -> None:
        super().__init__(name, dtype)
        self.from_logits, self.label_smoothing, self.axis = from_logits, label_smoothing, axis


class SparseCategoricalCrossentropy(_MeanLoss):
    """The mean crossentropy of integer labels."""

    fn = staticmethod(crossentropy.sparse_categorical_crossentropy)

    def __init__(
        self,
        name: str | None = None,
        dtype: PolicyLike = None,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
    ) -> None:
        super().__init__(name, dtype)
        self.from_logits, self.ignore_class, self.axis = from_logits, ignore_class, axis
