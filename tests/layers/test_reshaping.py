import pytest

from kerax import layers
from tests.layers.parity import assert_same_as_keras, normal
from tests.layers.test_convolution import FIRST, SHAPES


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("Flatten", (), {}),
        ("Flatten", (), FIRST),
        ("Reshape", ((-1, 8),), {}),
        ("Permute", ((3, 1, 2),), {}),
        ("Cropping1D", ((2, 0),), {}),
        ("Cropping2D", (((1, 2), (0, 1)),), FIRST),
        ("Cropping3D", (), {}),
        ("ZeroPadding1D", ((1, 2),), FIRST),
        ("ZeroPadding2D", ((1, 2),), {}),
        ("ZeroPadding3D", (), {}),
        ("UpSampling1D", (3,), {}),
        ("UpSampling2D", ((2, 3),), FIRST),
        ("UpSampling2D", (), {"interpolation": "bilinear"}),
        ("UpSampling3D", ((1, 2, 3),), {}),
    ],
)
def test_same_as_keras(keras, name, args, options):
    inputs = normal(*SHAPES.get(name[-2:], SHAPES["2D"]))
    assert_same_as_keras(keras, lambda lib: getattr(lib, name)(*args, **options), inputs)


def test_repeat_vector_is_the_same_as_keras(keras):
    assert_same_as_keras(keras, lambda lib: lib.RepeatVector(3), normal(2, 4))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: layers.Reshape((-1, 4)), (None, None, 4)),
        (lambda: layers.Reshape((7, 6)), (None, 7, 6)),
        (lambda: layers.Flatten(), (None, None)),
        (lambda: layers.Cropping1D(), (None, None, 6)),
        (lambda: layers.UpSampling1D(), (None, None, 6)),
    ],
)
def test_sequences_of_unknown_length(make, expected):
    assert make()(layers.Input((None, 6))).shape == expected


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.Reshape((5, -1)), "cannot hold the 24 values"),
        (lambda: layers.Reshape((-1, -1)), "at most one -1"),
        (lambda: layers.Permute((0, 1)), "each number from 1 to 2"),
        (lambda: layers.Cropping1D(2), "leaves nothing of axis 1"),
        (lambda: layers.ZeroPadding2D((1, 2, 3)), "padding must be an integer, 2 integers"),
        (lambda: layers.UpSampling2D(interpolation="linear"), "Did you mean 'bilinear'"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()(layers.Input((4, 6)))
