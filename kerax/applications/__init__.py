"""Pretrained models: Keras's image classifiers, and those of the Hugging Face Hub."""

import importlib
from typing import Any

from kerax.configs import registry
from kerax.keras2 import old_paths

# Keras's modules, with the models that each holds. All are imported on first use.
_FAMILIES = {
    "convnext": [f"ConvNeXt{size}" for size in ("Tiny", "Small", "Base", "Large", "XLarge")],
    "densenet": ["DenseNet121", "DenseNet169", "DenseNet201"],
    "efficientnet": [f"EfficientNetB{size}" for size in range(8)],
    "efficientnet_v2": [f"EfficientNetV2{size}" for size in ("B0", "B1", "B2", "B3", *"SML")],
    "imagenet_utils": [],
    "inception_resnet_v2": ["InceptionResNetV2"],
    "inception_v3": ["InceptionV3"],
    "mobilenet": ["MobileNet"],
    "mobilenet_v2": ["MobileNetV2"],
    "mobilenet_v3": ["MobileNetV3Small", "MobileNetV3Large"],
    "nasnet": ["NASNetMobile", "NASNetLarge"],
    "resnet": ["ResNet50", "ResNet101", "ResNet152"],
    "resnet50": [],
    "resnet_v2": ["ResNet50V2", "ResNet101V2", "ResNet152V2"],
    "vgg16": ["VGG16"],
    "vgg19": ["VGG19"],
    "xception": ["Xception"],
}
_HOMES = {
    **{name: family for family, names in _FAMILIES.items() for name in names},
    "BertClassifier": "bert",
    "BertTokenizer": "bert_tokenizer",
    "HubImageModel": "hub.image_model",
    "HubTextModel": "hub.text_model",
    "from_hub": "hub.loading",
}
# The classes that a saved model may name.
_SAVED = {
    "BertClassifier": "bert",
    "CustomScaleLayer": "inception_resnet_v2",
    "HubImageModel": "hub.image_model",
    "HubResNetEncoder": "hub.resnet",
    "HubTextEncoder": "hub.text_encoder",
    "HubTextModel": "hub.text_model",
    "HubViTEncoder": "hub.vit",
    "LayerScale": "_layer_scale",
}

__all__ = [*_HOMES, *_FAMILIES]

registry.add_unimported({name: f"{__name__}.{home}" for name, home in _SAVED.items()})


def __getattr__(name: str) -> Any:
    if name in _FAMILIES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return old_paths.missing_attribute(__name__, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
