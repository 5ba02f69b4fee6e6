"""The steps that the Inception families are made of."""

from collections.abc import Callable, Sequence

from kerax import layers
from kerax.applications._blocks import relu
from kerax.symbolic import KerasTensor

# A step makes its layers when it is applied, so that they are numbered in Keras's order.
Step = Callable[[KerasTensor], KerasTensor]
ROW, COLUMN = (1, 7), (7, 1)


def conv(
    filters: int,
    size: int | tuple[int, int] = 1,
    padding: str = "same",
    stride: int = 1,
    name: str | None = None,
) -> Step:
    def step(x: KerasTensor) -> KerasTensor:
        x = layers.Conv2D(filters, size, stride, padding, use_bias=False, name=name)(x)
        x = layers.BatchNormalization(scale=False, name=name and f"{name}_bn")(x)
        return relu(x, name and f"{name}_ac")

    return step


def halving(filters: int) -> Step:
    return conv(filters, 3, "valid", 2)


def maximum(x: KerasTensor) -> KerasTensor:
    return layers.MaxPooling2D(3, 2)(x)


def average(x: KerasTensor) -> KerasTensor:
    return layers.AveragePooling2D(3, 1, "same")(x)


def through(x: KerasTensor, steps: Sequence[Step]) -> KerasTensor:
    for step in steps:
        x = step(x)
    return x


def mixed(name: str | None, *branches: Sequence[Step]) -> Step:
    def step(x: KerasTensor) -> KerasTensor:
        ends = [through(x, branch) for branch in branches]
        return layers.Concatenate(name=name)(ends)

    return step


def fine(name: str, pointwise: int, pooled: int) -> Step:
    wide, deep = [conv(48), conv(64, 5)], [conv(64), conv(96, 3), conv(96, 3)]
    return mixed(name, [conv(pointwise)], wide, deep, [average, conv(pooled)])


STEM = [
    *(halving(32), conv(32, 3, "valid"), conv(64, 3), maximum),
    *(conv(80, 1, "valid"), conv(192, 3, "valid"), maximum),
]
