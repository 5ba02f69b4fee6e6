"""Layers that prepare and augment images."""

from kerax.layers.images.bending import RandomElasticTransform, RandomPerspective
from kerax.layers.images.color import (
    RandomBrightness,
    RandomColorDegeneration,
    RandomContrast,
    RandomGrayscale,
    RandomHue,
    RandomInvert,
    RandomPosterization,
    RandomSaturation,
    Solarization,
)
from kerax.layers.images.counting import MaxNumBoundingBoxes
from kerax.layers.images.detail import RandomErasing, RandomGaussianBlur, RandomSharpness
from kerax.layers.images.geometry import (
    RandomFlip,
    RandomHeight,
    RandomRotation,
    RandomShear,
    RandomTranslation,
    RandomWidth,
    RandomZoom,
)
from kerax.layers.images.mixing import CutMix, MixUp, Mosaic
from kerax.layers.images.policies import AugMix, RandAugment, RandomColorJitter
from kerax.layers.images.sizing import CenterCrop, RandomCrop, Rescaling, Resizing
from kerax.layers.images.tones import (
    AutoContrast,
    ContrastLimitedAdaptiveHistogramEqualization,
    Equalization,
)

__all__ = [
    "AugMix",
    "AutoContrast",
    "CenterCrop",
    "ContrastLimitedAdaptiveHistogramEqualization",
    "CutMix",
    "Equalization",
    "MaxNumBoundingBoxes",
    "MixUp",
    "Mosaic",
    "RandAugment",
    "RandomBrightness",
    "RandomColorDegeneration",
    "RandomColorJitter",
    "RandomContrast",
    "RandomCrop",
    "RandomElasticTransform",
    "RandomErasing",
    "RandomFlip",
    "RandomGaussianBlur",
    "RandomGrayscale",
    "RandomHeight",
    "RandomHue",
    "RandomInvert",
    "RandomPerspective",
    "RandomPosterization",
    "RandomRotation",
    "RandomSaturation",
    "RandomSharpness",
    "RandomShear",
    "RandomTranslation",
    "RandomWidth",
    "RandomZoom",
    "Rescaling",
    "Resizing",
    "Solarization",
]
