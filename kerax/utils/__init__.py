"""Conveniences, under their Keras names."""

from kerax.backend import clear_session, is_keras_tensor, standardize_dtype
from kerax.callbacks.progbar import Progbar
from kerax.config import (
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from kerax.configs.registry import (
    custom_object_scope,
    get_custom_objects,
    get_registered_name,
    register_keras_serializable,
)
from kerax.core.seeds import set_random_seed
from kerax.data.batches import pack_x_y_sample_weight, unpack_x_y_sample_weight
from kerax.data.py_dataset import PyDataset
from kerax.saving import deserialize_keras_object, get_registered_object, serialize_keras_object
from kerax.symbolic import get_source_inputs
from kerax.utils import bounding_boxes
from kerax.utils.array_datasets import split_dataset, timeseries_dataset_from_array
from kerax.utils.arrays import normalize, pad_sequences, to_categorical
from kerax.utils.directory_datasets import (
    audio_dataset_from_directory,
    image_dataset_from_directory,
    text_dataset_from_directory,
)
from kerax.utils.downloads import get_file
from kerax.utils.feature_space import FeatureSpace
from kerax.utils.images import array_to_img, img_to_array, load_img, save_img
from kerax.utils.plotting import model_to_dot, plot_model
from kerax.utils.settings import Config

CustomObjectScope = custom_object_scope
Sequence = PyDataset

__all__ = [
    "Config",
    "CustomObjectScope",
    "FeatureSpace",
    "Progbar",
    "PyDataset",
    "Sequence",
    "array_to_img",
    "audio_dataset_from_directory",
    "bounding_boxes",
    "clear_session",
    "custom_object_scope",
    "deserialize_keras_object",
    "disable_interactive_logging",
    "enable_interactive_logging",
    "get_custom_objects",
    "get_file",
    "get_registered_name",
    "get_registered_object",
    "get_source_inputs",
    "image_dataset_from_directory",
    "img_to_array",
    "is_interactive_logging_enabled",
    "is_keras_tensor",
    "load_img",
    "model_to_dot",
    "normalize",
    "pack_x_y_sample_weight",
    "pad_sequences",
    "plot_model",
    "register_keras_serializable",
    "save_img",
    "serialize_keras_object",
    "set_random_seed",
    "split_dataset",
    "standardize_dtype",
    "text_dataset_from_directory",
    "timeseries_dataset_from_array",
    "to_categorical",
    "unpack_x_y_sample_weight",
]
