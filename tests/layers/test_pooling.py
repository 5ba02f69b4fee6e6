import numpy as np
import pytest

from kerax import layers
from tests.layers.parity import assert_same_as_keras, normal
from tests.layers.test_convolution import FIRST, SAME, SHAPES


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MaxPooling1D", {"pool_size": 3, "strides": 2, **FIRST, **SAME}),
        ("MaxPooling2D", {}),
        ("MaxPool2D", {"pool_size": (3, 4), **SAME}),
        ("MaxPooling2D", {"pool_size": 3, "strides": (2, 1)}),
        ("MaxPooling3D", {}),
        ("AveragePooling1D", {"pool_size": 4, **SAME}),
        ("AvgPool2D", {"pool_size": 2}),
        ("AveragePooling2D", {"pool_size": 3, "strides": 2, **FIRST, **SAME}),
        ("AveragePooling3D", {"pool_size": (2, 1, 3), "strides": 1}),
        ("GlobalMaxPooling1D", {}),
        ("GlobalMaxPooling3D", {"keepdims": True, **FIRST}),
        ("GlobalAveragePooling1D", FIRST),
        ("GlobalAvgPool2D", {"keepdims": True}),
    ],
)
def test_same_as_keras_even_on_ties(keras, name, options):
    inputs = normal(*SHAPES[name[-2:]]).round()
    assert_same_as_keras(keras, lambda lib: getattr(lib, name)(**options), inputs)


def test_global_average_skips_masked_steps(keras):
    mask = np.arange(9) < np.array([[9], [4]])
    make = lambda lib: lib.GlobalAveragePooling1D()  # noqa: E731
    assert_same_as_keras(keras, make, normal(2, 9, 4), masks=[mask])


def test_global_average_of_nothing_but_padding_is_zero():
    outputs = layers.GlobalAveragePooling1D()(np.ones((2, 2, 1)), mask=np.array([[1, 0], [0, 0]]))
    assert outputs.tolist() == [[1], [0]]


def test_a_window_larger_than_the_input_is_refused():
    with pytest.raises(ValueError, match=r"pool_size=\(2, 2\) is larger than the input"):
        layers.MaxPooling2D()(layers.Input((1, 1, 8)))


def test_aliases_are_found_in_configs():
    config = {"class_name": "MaxPool1D", "config": {"pool_size": [3]}}
    assert type(layers.deserialize(config)) is layers.MaxPooling1D
