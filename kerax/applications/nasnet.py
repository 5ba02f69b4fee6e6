"""NASNet-A, which takes what its `preprocess_input` returns."""

from typing import NamedTuple

from kerax import layers
from kerax.activations import ActivationLike
from kerax.applications._assembly import Application, Design, assemble, classified, published
from kerax.applications._blocks import channels_of, normalized, padded_for_halving, pooled, relu
from kerax.applications._official import Release, stem_in
from kerax.applications._pixels import preprocessor
from kerax.applications._request import ImageShape, Request
from kerax.applications.imagenet_utils import decode_predictions
from kerax.models import Model
from kerax.support.files import PathLike
from kerax.symbolic import KerasTensor

__all__ = ["NASNetLarge", "NASNetMobile", "decode_predictions", "preprocess_input"]

_MOMENTUM = 0.9997


def _conv(x: KerasTensor, filters: int, name: str, size: int = 1, stride: int = 1) -> KerasTensor:
    window = size, stride, "same" if size == 1 else "valid"
    conv = layers.Conv2D(
        filters, *window, use_bias=False, kernel_initializer="he_normal", name=name
    )
    return conv(x)


class _Cell(NamedTuple):
    """Combines the outputs of the two cells before it. `label` ends the names of its layers."""

    filters: int
    label: str

    def projected(self, x: KerasTensor, conv: str, norm: str) -> KerasTensor:
        x = _conv(relu(x, None), self.filters, f"{conv}_{self.label}")
        return normalized(x, f"{norm}_{self.label}", _MOMENTUM)

    def adjusted(self, older: KerasTensor, is_larger: bool) -> KerasTensor:
        """The older input, at the size of the newer one and with this cell's channels."""
        if not is_larger:
            fits = channels_of(older) == self.filters
            return older if fits else self.projected(older, "adjust_conv_projection", "adjust_bn")
        x, halves = relu(older, f"adjust_relu_1_{self.label}"), []
        shifted = layers.Cropping2D(((1, 0), (1, 0)))(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
        for index, half in enumerate((x, shifted), 1):
            half = layers.AveragePooling2D(1, 2, name=f"adjust_avg_pool_{index}_{self.label}")(half)
            halves.append(_conv(half, self.filters // 2, f"adjust_conv_{index}_{self.label}"))
        return normalized(layers.Concatenate()(halves), f"adjust_bn_{self.label}", _MOMENTUM)

    def separable(self, x: KerasTensor, place: str, size: int, stride: int = 1) -> KerasTensor:
        for index, step in enumerate((stride, 1), 1):
            start, end = f"separable_conv_{index}", f"{place}_{self.label}"
            x = relu(x, None)
            if step == 2:
                x = padded_for_halving(x, size, f"{start}_pad_{end}")
            window = size, step, "valid" if step == 2 else "same"
            conv = layers.SeparableConv2D(
                self.filters, *window, use_bias=False, name=f"{start}_{end}"
            )
            x = normalized(conv(x), f"{start}_bn_{end}", _MOMENTUM)
        return x

    def smoothed(self, x: KerasTensor, place: str) -> KerasTensor:
        return layers.AveragePooling2D(3, 1, "same", name=f"{place}_{self.label}")(x)

    def normal(self, newer: KerasTensor, older: KerasTensor) -> KerasTensor:
        x = self.projected(newer, "normal_conv_1", "normal_bn_1")
        pairs = [
            [self.separable(x, "normal_left1", 5), self.separable(older, "normal_right1", 3)],
            [self.separable(older, "normal_left2", 5), self.separable(older, "normal_right2", 3)],
            [self.smoothed(x, "normal_left3"), older],
            [self.smoothed(older, "normal_left4"), self.smoothed(older, "normal_right4")],
            [self.separable(x, "normal_left5", 3), x],
        ]
        sums = [layers.Add(name=f"normal_add_{i}_{self.label}")(p) for i, p in enumerate(pairs, 1)]
        return layers.Concatenate(name=f"normal_concat_{self.label}")([older, *sums])

    def reduction(self, newer: KerasTensor, older: KerasTensor) -> KerasTensor:
        x = self.projected(newer, "reduction_conv_1", "reduction_bn_1")
        padded = padded_for_halving(x, 3, f"reduction_pad_1_{self.label}")

        def pool(kind: type[layers.Layer], place: str) -> KerasTensor:
            return kind(pool_size=3, strides=2, name=f"reduction_{place}_{self.label}")(padded)

        def halved(source: KerasTensor, place: str, size: int) -> KerasTensor:
            return self.separable(source, f"reduction_{place}", size, 2)

        def added(place: str, *pair: KerasTensor) -> KerasTensor:
            return layers.Add(name=f"reduction_{place}_{self.label}")(list(pair))

        first = added("add_1", halved(x, "left1", 5), halved(older, "right1", 7))
        second = added("add_2", pool(layers.MaxPooling2D, "left2"), halved(older, "right2", 7))
        third = added("add3", pool(layers.AveragePooling2D, "left3"), halved(older, "right3", 5))
        fourth = layers.Add()([second, self.smoothed(first, "reduction_left4")])
        refined = self.separable(first, "reduction_left4", 3)
        ends = [second, third, fourth, added("add4", refined, pool(layers.MaxPooling2D, "right5"))]
        return layers.Concatenate(name=f"reduction_concat_{self.label}")(ends)


class _Size(NamedTuple):
    stem: int
    filters: int
    # The normal cells in each of the three stages.
    repeats: int
    # Whether the cell after a reduction looks one cell further back.
    looks_past_reductions: bool

    def network(self, x: KerasTensor, request: Request) -> KerasTensor:
        # Each reduction pads by the parity of the sides.
        if None in x.shape[1:]:
            raise ValueError(
                f"NASNet needs known sides, got {x.shape[1:]}. Set them in input_shape."
            )
        x = normalized(_conv(x, self.stem, "stem_conv1", 3, 2), "stem_bn1", _MOMENTUM)
        x, older = _Cell(self.filters // 4, "stem_1").reduction(x, x), x
        cell = _Cell(self.filters // 2, "stem_2")
        x, older = cell.reduction(x, cell.adjusted(older, is_larger=True)), x
        for stage in range(3):
            filters, done = self.filters * 2**stage, self.repeats * stage
            if stage:
                cell = _Cell(filters, f"reduce_{done}")
                reduced = cell.reduction(x, cell.adjusted(older, is_larger=False))
                x, older = reduced, older if self.looks_past_reductions else x
            for index in range(self.repeats):
                cell = _Cell(filters, str(done + index + bool(stage)))
                x, older = cell.normal(x, cell.adjusted(older, is_larger=index == 0)), x
        x = pooled(relu(x, None), "avg" if request.include_top else request.pooling, named=False)
        return classified(x, request) if request.include_top else x


def _nasnet(kind: str, size: _Size, side: int, digests: tuple[str, str]) -> Application:
    release = Release(stem_in("nasnet", f"NASNet-{kind}"), digests, "-no-top", f"nasnet_{kind}")

    def constructor(
        input_shape: ImageShape | None = None,
        include_top: bool = True,
        weights: PathLike | None = "imagenet",
        input_tensor: KerasTensor | None = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: ActivationLike = "softmax",
        name: str | None = f"nasnet_{kind}",
    ) -> Model:
        if input_shape is None and input_tensor is None:
            input_shape = side, side, 3
        given = include_top, weights, input_tensor, input_shape, pooling, classes
        request = Request(*given, classifier_activation, name)
        return assemble(Design(size.network, release, side), request)

    summary = "cells that an architecture search found."
    return published(constructor, __name__, f"NASNet{kind.title()}", summary)


_MOBILE_DIGESTS = "020fb642bf7360b370c678b08e0adf61", "1ed92395b5b598bdda52abe5c0dbfd63"
_LARGE_DIGESTS = "11577c9a518f0070763c2b964a382f17", "d81d89dc07e6e56530c4e77faddd61b5"
NASNetMobile = _nasnet("mobile", _Size(32, 44, 4, False), 224, _MOBILE_DIGESTS)
NASNetLarge = _nasnet("large", _Size(96, 168, 6, True), 331, _LARGE_DIGESTS)
preprocess_input = preprocessor(__name__, "tf")
