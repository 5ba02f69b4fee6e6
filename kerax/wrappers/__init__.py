"""Models as scikit-learn estimators, for its pipelines, searches and scorers."""

from kerax.support import errors as _errors

_errors.import_extra("sklearn", "sklearn")

from kerax.wrappers import scikit_learn  # noqa: E402
from kerax.wrappers.classifier import SKLearnClassifier  # noqa: E402
from kerax.wrappers.numeric import SKLearnRegressor, SKLearnTransformer  # noqa: E402

__all__ = ["SKLearnClassifier", "SKLearnRegressor", "SKLearnTransformer", "scikit_learn"]
