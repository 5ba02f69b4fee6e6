"""Callbacks, under their Keras names."""

from kerax.callbacks.averages import SwapEMAWeights
from kerax.callbacks.backup import BackupAndRestore
from kerax.callbacks.callback import Callback
from kerax.callbacks.callback_list import CallbackList
from kerax.callbacks.csv_logger import CSVLogger
from kerax.callbacks.early_stopping import EarlyStopping, RestoreBestWeights, TerminateOnNaN
from kerax.callbacks.history import History
from kerax.callbacks.lambda_callback import LambdaCallback
from kerax.callbacks.learning_rate import LearningRateScheduler, ReduceLROnPlateau
from kerax.callbacks.mlflow_logger import MLflowLogger
from kerax.callbacks.model_checkpoint import ModelCheckpoint
from kerax.callbacks.orbax_checkpoint import OrbaxCheckpoint
from kerax.callbacks.progress import ProgbarLogger
from kerax.callbacks.pruning import OptunaPruning
from kerax.callbacks.remote_monitor import RemoteMonitor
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
    "MLflowLogger",
    "ModelCheckpoint",
    "OptunaPruning",
    "OrbaxCheckpoint",
    "ProgbarLogger",
    "ReduceLROnPlateau",
    "RemoteMonitor",
    "RestoreBestWeights",
    "SwapEMAWeights",
    "TensorBoard",
    "TerminateOnNaN",
]
