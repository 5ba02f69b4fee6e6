"""The short and the Keras 2 names that `compile` takes for metrics."""

from kerax import losses
from kerax.configs import registry
from kerax.metrics import accuracy, f_score, from_losses, regression

registry.add_built_ins(
    "metrics",
    {
        "accuracy": accuracy.Accuracy,
        "acc": accuracy.Accuracy,
        "f1": f_score.F1,
        "mse": from_losses.MeanSquaredError,
        "mae": from_losses.MeanAbsoluteError,
        "mape": from_losses.MeanAbsolutePercentageError,
        "msle": from_losses.MeanSquaredLogarithmicError,
        "bce": from_losses.BinaryCrossentropy,
        "cce": from_losses.CategoricalCrossentropy,
        "kld": from_losses.KLDivergence,
        "kullback_leibler_divergence": from_losses.KLDivergence,
        "logcosh": from_losses.LogCoshError,
        "rmse": regression.RootMeanSquaredError,
        "cosine": regression.CosineSimilarity,
        "cosine_proximity": regression.CosineSimilarity,
        "huber": losses.huber,
        "binary_focal_crossentropy": losses.binary_focal_crossentropy,
        "categorical_focal_crossentropy": losses.categorical_focal_crossentropy,
    },
)
