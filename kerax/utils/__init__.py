"""Conveniences, under their Keras names."""

from kerax.callbacks.progbar import Progbar
from kerax.core.registry import (
    custom_object_scope,
    get_custom_objects,
    get_registered_name,
    register_keras_serializable,
)
from kerax.core.seeds import set_random_seed
from kerax.data.batches import pack_x_y_sample_weight, unpack_x_y_sample_weight
from kerax.utils.arrays import normalize, pad_sequences, to_categorical

__all__ = [
    "Progbar",
    "custom_object_scope",
    "get_custom_objects",
    "get_registered_name",
    "normalize",
    "pack_x_y_sample_weight",
    "pad_sequences",
    "register_keras_serializable",
    "set_random_seed",
    "to_categorical",
    "unpack_x_y_sample_weight",
]
