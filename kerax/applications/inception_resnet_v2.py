"""InceptionResNetV2, which takes what its `preprocess_input` returns."""

from collections.abc import Sequence
from typing import Unpack

from kerax import layers
from kerax.applications._assembly import Design, application, plain_top
from kerax.applications._blocks import channels_of, relu
from kerax.applications._inception import (
    COLUMN,
    ROW,
    STEM,
    Step,
    conv,
    fine,
    halving,
    maximum,
    mixed,
    through,
)
from kerax.applications._official import classic
from kerax.applications._pixels import preprocessor
from kerax.applications._request import Request
from kerax.applications.imagenet_utils import decode_predictions
from kerax.configs import serialization
from kerax.layers import storage
from kerax.layers.options import LayerOptions
from kerax.support.types import Config, Tensor
from kerax.symbolic import KerasTensor

__all__ = ["InceptionResNetV2", "decode_predictions", "preprocess_input"]


class CustomScaleLayer(layers.Layer):
    """Adds its second input, times `scale`, to its first."""

    def __init__(self, scale: float, **kwargs: Unpack[LayerOptions]) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        shortcut, residual = inputs
        return shortcut + self.scale * residual


@serialization.extras_of.register
def _filed_as_in_keras(layer: CustomScaleLayer) -> Config:
    module, name = "keras.src.applications.inception_resnet_v2", "CustomScaleLayer"
    home = {"module": module, "registered_name": name} if type(layer) is CustomScaleLayer else {}
    return storage.entry_extras(layer) | home


def _residual(name: str, scale: float, branches: list[list[Step]], is_last: bool = False) -> Step:
    def step(x: KerasTensor) -> KerasTensor:
        joined = mixed(f"{name}_mixed", *branches)(x)
        change = layers.Conv2D(channels_of(x), 1, padding="same", name=f"{name}_conv")(joined)
        x = CustomScaleLayer(scale)([x, change])
        return x if is_last else relu(x, f"{name}_ac")

    return step


# The branches of the blocks, which are named after the side of their images.
_AT_35 = [[conv(32)], [conv(32), conv(32, 3)], [conv(32), conv(48, 3), conv(64, 3)]]
_AT_17 = [[conv(192)], [conv(128), conv(160, ROW), conv(192, COLUMN)]]
_AT_8 = [[conv(192)], [conv(192), conv(224, (1, 3)), conv(256, (3, 1))]]
_STEPS = [
    *STEM,
    fine("mixed_5b", 96, 64),
    *(_residual(f"block35_{index}", 0.17, _AT_35) for index in range(1, 11)),
    mixed("mixed_6a", [halving(384)], [conv(256), conv(256, 3), halving(384)], [maximum]),
    *(_residual(f"block17_{index}", 0.1, _AT_17) for index in range(1, 21)),
    mixed(
        "mixed_7a",
        [conv(256), halving(384)],
        [conv(256), halving(288)],
        [conv(256), conv(288, 3), halving(320)],
        [maximum],
    ),
    *(_residual(f"block8_{index}", 0.2, _AT_8) for index in range(1, 10)),
    _residual("block8_10", 1.0, _AT_8, is_last=True),
    conv(1536, name="conv_7b"),
]


def _network(x: KerasTensor, request: Request) -> KerasTensor:
    return plain_top(through(x, _STEPS), request, names_pool=False)


_NAME = "inception_resnet_v2"
_DIGESTS = "e693bd0210a403b3192acc6073ad2e96", "d19885ff4a710c122648d3b5c3b684e4"
_DESIGN = Design(_network, classic(_NAME, _NAME, *_DIGESTS), 299, smallest=75)
InceptionResNetV2 = application(
    __name__, "InceptionResNetV2", _NAME, "Inception's blocks, each with a shortcut.", _DESIGN
)
preprocess_input = preprocessor(__name__, "tf")
