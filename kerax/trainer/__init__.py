"""Training counted in steps."""

from kerax.trainer.trainer import Checkpoint, Trainer

__all__ = ["Checkpoint", "Trainer"]
