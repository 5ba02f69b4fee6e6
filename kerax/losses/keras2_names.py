"""Keras 2's names for losses, and the short names that `compile` takes."""

from kerax.configs import registry
from kerax.losses import crossentropy, distances

mse = MSE = distances.mean_squared_error
mae = MAE = distances.mean_absolute_error
mape = MAPE = distances.mean_absolute_percentage_error
msle = MSLE = distances.mean_squared_logarithmic_error
kld = KLD = kullback_leibler_divergence = distances.kl_divergence
logcosh = distances.log_cosh


class Reduction:
    """Keras 2's constants for the `reduction` argument."""

    AUTO = "auto"
    NONE = "none"
    SUM = "sum"
    SUM_OVER_BATCH_SIZE = "sum_over_batch_size"


registry.add_built_ins(
    "losses",
    {
        "mse": mse,
        "mae": mae,
        "mape": mape,
        "msle": msle,
        "kld": kld,
        "kullback_leibler_divergence": kld,
        "logcosh": logcosh,
        "huber_loss": distances.huber,
        "cosine_proximity": distances.cosine_similarity,
        "bce": crossentropy.binary_crossentropy,
        "cce": crossentropy.categorical_crossentropy,
    },
)
