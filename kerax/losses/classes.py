"""The built-in losses as classes, which hold a function's options and a reduction."""

from kerax.losses import crossentropy, distances, pairs
from kerax.losses.base import MEAN, Loss, LossFunction, options_of, paired
from kerax.losses.pairing import Arrays
from kerax.support import errors
from kerax.support.dtypes import PolicyLike
from kerax.support.types import Axes, Tensor, TensorLike


class _BuiltIn(Loss):
    """Calls `fn` with the attributes that are named like its options."""

    fn: LossFunction

    def __init__(
        self, reduction: str | None = MEAN, name: str | None = None, dtype: PolicyLike = None
    ) -> None:
        super().__init__(name or self.fn.__name__, reduction, dtype)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return self.fn(y_true, y_pred, **options_of(self.fn, self))

    def _values(self, y_true: Arrays, y_pred: Arrays, weights: Tensor | None) -> Tensor:
        if type(self).call is not _BuiltIn.call:
            return super()._values(y_true, y_pred, weights)
        return self.call(*paired(y_true, y_pred, weights))


class MeanSquaredError(_BuiltIn):
    """The mean of squared errors."""

    fn = staticmethod(distances.mean_squared_error)


class MeanAbsoluteError(_BuiltIn):
    """The mean of absolute errors."""

    fn = staticmethod(distances.mean_absolute_error)


class MeanAbsolutePercentageError(_BuiltIn):
    """The mean absolute error in percent of the target."""

    fn = staticmethod(distances.mean_absolute_percentage_error)


class MeanSquaredLogarithmicError(_BuiltIn):
    """The mean squared error between `log(1 + y)` of target and output."""

    fn = staticmethod(distances.mean_squared_logarithmic_error)


class LogCosh(_BuiltIn):
    """The mean logarithm of the error's hyperbolic cosine."""

    fn = staticmethod(distances.log_cosh)


class Hinge(_BuiltIn):
    """The margin loss for labels -1 (or 0) and 1."""

    fn = staticmethod(distances.hinge)


class SquaredHinge(_BuiltIn):
    """The squared margin loss for labels -1 (or 0) and 1."""

    fn = staticmethod(distances.squared_hinge)


class CategoricalHinge(_BuiltIn):
    """The margin loss for one-hot targets."""

    fn = staticmethod(distances.categorical_hinge)


class KLDivergence(_BuiltIn):
    """The Kullback-Leibler divergence of the output from the target."""

    fn = staticmethod(distances.kl_divergence)


class Poisson(_BuiltIn):
    """The Poisson loss for counts."""

    fn = staticmethod(distances.poisson)


class CTC(_BuiltIn):
    """Connectionist temporal classification on logits, with class 0 as the blank."""

    fn = staticmethod(crossentropy.ctc)


class Huber(_BuiltIn):
    """Quadratic for errors up to `delta`, and linear beyond."""

    fn = staticmethod(distances.huber)

    def __init__(
        self,
        delta: float = 1.0,
        reduction: str | None = MEAN,
        name: str | None = "huber_loss",
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.delta = errors.in_range("delta", delta, 0)


class CosineSimilarity(_BuiltIn):
    """Minus the cosine of the angle between target and output."""

    fn = staticmethod(distances.cosine_similarity)

    def __init__(
        self,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.axis = axis


class Dice(_BuiltIn):
    """One minus the Dice overlap along `axis`."""

    fn = staticmethod(distances.dice)

    def __init__(
        self,
        reduction: str | None = MEAN,
        name: str | None = None,
        axis: Axes | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.axis = axis


class Tversky(_BuiltIn):
    """`Dice` with false positives weighted by `alpha` and false negatives by `beta`."""

    fn = staticmethod(distances.tversky)

    def __init__(
        self,
        alpha: float = 0.5,
        beta: float = 0.5,
        reduction: str | None = MEAN,
        name: str | None = None,
        axis: Axes | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.alpha, self.beta, self.axis = alpha, beta, axis


class _DenseCrossentropy(_BuiltIn):
    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.from_logits, self.label_smoothing, self.axis = from_logits, label_smoothing, axis


class BinaryCrossentropy(_DenseCrossentropy):
    """The crossentropy of independent yes-or-no targets."""

    fn = staticmethod(crossentropy.binary_crossentropy)


class CategoricalCrossentropy(_DenseCrossentropy):
    """The crossentropy of one-hot or soft targets."""

    fn = staticmethod(crossentropy.categorical_crossentropy)


class SparseCategoricalCrossentropy(_BuiltIn):
    """The crossentropy of integer labels."""

    fn = staticmethod(crossentropy.sparse_categorical_crossentropy)

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: int | None = None,
        reduction: str | None = MEAN,
        axis: int = -1,
        label_smoothing: float = 0.0,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.from_logits, self.ignore_class, self.axis = from_logits, ignore_class, axis
        self.label_smoothing = label_smoothing


class BinaryFocalCrossentropy(_BuiltIn):
    """Binary crossentropy that dwells on the hard elements."""

    fn = staticmethod(crossentropy.binary_focal_crossentropy)

    def __init__(
        self,
        apply_class_balancing: bool = False,
        alpha: TensorLike = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.apply_class_balancing, self.alpha, self.gamma = apply_class_balancing, alpha, gamma
        self.from_logits, self.label_smoothing, self.axis = from_logits, label_smoothing, axis


class CategoricalFocalCrossentropy(_BuiltIn):
    """Categorical crossentropy that dwells on the hard samples."""

    fn = staticmethod(crossentropy.categorical_focal_crossentropy)

    def __init__(
        self,
        alpha: TensorLike = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.alpha, self.gamma, self.from_logits = alpha, gamma, from_logits
        self.label_smoothing, self.axis = label_smoothing, axis


class SparseCategoricalFocalCrossentropy(_BuiltIn):
    """Focal crossentropy of integer labels."""

    fn = staticmethod(crossentropy.sparse_categorical_focal_crossentropy)

    def __init__(
        self,
        alpha: TensorLike = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        reduction: str | None = MEAN,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.alpha, self.gamma, self.from_logits = alpha, gamma, from_logits
        self.ignore_class, self.axis = ignore_class, axis


class CategoricalGeneralizedCrossEntropy(_BuiltIn):
    """For noisy integer labels: crossentropy as `q` nears 0, absolute error as it nears 1."""

    fn = staticmethod(crossentropy.categorical_generalized_cross_entropy)

    def __init__(
        self,
        q: float = 0.5,
        reduction: str | None = MEAN,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.q = errors.in_range("q", q, 1e-7, 1)


class Circle(_BuiltIn):
    """Draws unit vectors with the same integer label together, and pushes others apart.

    `gamma`, `margin` and `remove_diagonal` are those of `circle`.
    """

    fn = staticmethod(pairs.circle)

    def __init__(
        self,
        gamma: float = 80.0,
        margin: float = 0.4,
        remove_diagonal: bool = True,
        reduction: str | None = MEAN,
        name: str | None = None,
        dtype: PolicyLike = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.gamma, self.margin, self.remove_diagonal = gamma, margin, remove_diagonal
