"""Training a student model to follow a teacher."""

from kerax.distillation.distiller import Distiller
from kerax.distillation.losses import DistillationLoss, FeatureDistillation, LogitsDistillation

__all__ = ["DistillationLoss", "Distiller", "FeatureDistillation", "LogitsDistillation"]
