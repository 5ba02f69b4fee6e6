"""Training counted in steps."""

from kerax.trainer.checkpoint import Checkpoint
from kerax.trainer.trainer import Trainer

__all__ = ["Checkpoint", "Trainer"]
