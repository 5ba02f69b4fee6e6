"""Models, under their Keras names."""

from kerax.configs import registry
from kerax.layers import Input
from kerax.models.cloning import clone_model
from kerax.models.model import Model
from kerax.models.sequential import Sequential
from kerax.saving.api import load_model, model_from_json, save_model

registry.add_built_ins("models", {"Functional": Model})

__all__ = [
    "Input",
    "Model",
    "Sequential",
    "clone_model",
    "load_model",
    "model_from_json",
    "save_model",
]
