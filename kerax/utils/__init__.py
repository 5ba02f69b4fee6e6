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

__all__ = [
    "Progbar",
    "custom_object_scope",
    "get_custom_objects",
    "get_registered_name",
    "pack_x_y_sample_weight",
    "register_keras_serializable",
    "set_random_seed",
    "unpack_x_y_sample_weight",
]
