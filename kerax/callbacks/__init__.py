"""Callbacks, under their Keras names."""

from kerax.callbacks.averages import SwapEMAWeights
from kerax.callbacks.backup import BackupAndRestore
from kerax.callbacks.callback import Callback
from kerax.callbacks.callback_list import CallbackList
from kerax.callbacks.csv_logger import CSVLogger
from kerax.callbacks.early_stopping import EarlyStopping, TerminateOnNaN
from kerax.callbacks.history import History
from kerax.callbacks.lambda_callback import LambdaCallback
from kerax.callbacks.learning_rate import LearningRateScheduler, ReduceLROnPlateau
from kerax.callbacks.model_checkpoint import ModelCheckpoint
from kerax.callbacks.progress import ProgbarLogger
from kerax.callbacks.tensorboard import TensorBoard

__all__ = [
    "BackupAndRestore",
    "CSVLogger",
    "Callback",
    "CallbackList",
    "EarlyStopping",
    "History",
    "LambdaCallback",
    "LearningRateScheduler",
    "ModelCheckpoint",
    "ProgbarLogger",
    "ReduceLROnPlateau",
    "SwapEMAWeights",
    "TensorBoard",
    "TerminateOnNaN",
]
