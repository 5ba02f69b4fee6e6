"""Keras 2's data preparation. New code does better with `kerax.utils` and preprocessing layers."""

from kerax.preprocessing import image, sequence, text
from kerax.utils.array_datasets import timeseries_dataset_from_array
from kerax.utils.directory_datasets import image_dataset_from_directory, text_dataset_from_directory

__all__ = [
    "image", "image_dataset_from_directory", "sequence", "text", "text_dataset_from_directory",
    "timeseries_dataset_from_array",
]  # fmt: skip
