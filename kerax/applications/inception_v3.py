"""InceptionV3, which takes what its `preprocess_input` returns."""

from kerax.applications._assembly import Design, application, plain_top
from kerax.applications._inception import (
    COLUMN,
    ROW,
    STEM,
    Step,
    average,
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
from kerax.symbolic import KerasTensor

__all__ = ["InceptionV3", "decode_predictions", "preprocess_input"]


def _middle(index: int, width: int) -> Step:
    point, row, column = conv(width), conv(width, ROW), conv(width, COLUMN)
    wide, deep = [point, row, conv(192, COLUMN)], [point, column, row, column, conv(192, ROW)]
    return mixed(f"mixed{index}", [conv(192)], wide, deep, [average, conv(192)])


def _coarse(index: int) -> Step:
    fork = [conv(384, (1, 3))], [conv(384, (3, 1))]
    wide = [conv(384), mixed(f"mixed9_{index - 9}", *fork)]
    deep = [conv(448), conv(384, 3), mixed(None, *fork)]
    return mixed(f"mixed{index}", [conv(320)], wide, deep, [average, conv(192)])


_STEPS = [
    *STEM,
    *(fine("mixed0", 64, 32), fine("mixed1", 64, 64), fine("mixed2", 64, 64)),
    mixed("mixed3", [halving(384)], [conv(64), conv(96, 3), halving(96)], [maximum]),
    *(_middle(4, 128), _middle(5, 160), _middle(6, 160), _middle(7, 192)),
    mixed(
        "mixed8",
        [conv(192), halving(320)],
        [conv(192), conv(192, ROW), conv(192, COLUMN), halving(192)],
        [maximum],
    ),
    *(_coarse(9), _coarse(10)),
]


def _network(x: KerasTensor, request: Request) -> KerasTensor:
    return plain_top(through(x, _STEPS), request, names_pool=False)


_DIGESTS = "9a0d58056eeedaa3f26cb7ebd46da564", "bcbd6486424b2319ff4ef7d526e38f63"
_DESIGN = Design(_network, classic("inception_v3", "inception_v3", *_DIGESTS), 299, smallest=75)
InceptionV3 = application(
    __name__, "InceptionV3", "inception_v3", "convolutions of several sizes, side by side.", _DESIGN
)
preprocess_input = preprocessor(__name__, "tf")
