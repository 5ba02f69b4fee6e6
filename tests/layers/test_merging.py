import numpy as np
import pytest

from kerax import layers
from tests.layers.parity import assert_same_as_keras, normal

PAIR = [normal(2, 4, 3), normal(2, 4, 3, seed=1)]
MASKS = [np.array([[1, 1, 0, 0], [1, 0, 0, 0]], bool), np.array([[1, 0, 1, 0], [1, 1, 1, 1]], bool)]


@pytest.mark.parametrize("masks", [MASKS, [MASKS[0], None]], ids=["both", "one"])
@pytest.mark.parametrize(
    "name", ["Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"]
)
def test_masked_inputs_merge_as_in_keras(keras, name, masks):
    assert_same_as_keras(keras, lambda lib: getattr(lib, name)(), PAIR, masks=masks)


@pytest.mark.parametrize(
    ("name", "options", "inputs", "masks"),
    [
        ("Add", {}, [*PAIR, normal(2, 3)], None),
        ("Multiply", {}, [*PAIR, normal(2, 4, 1)], None),
        ("Concatenate", {"axis": 1}, PAIR, [None, MASKS[1]]),
        ("Dot", {"axes": 1}, [normal(2, 3), normal(2, 3, seed=1)], None),
        ("Dot", {"axes": -1, "normalize": True}, PAIR, MASKS),
        ("Dot", {"axes": (2, 1)}, [PAIR[0], normal(2, 3, 5)], None),
        ("Dot", {"axes": (1, 2)}, [normal(2, 3), PAIR[0]], None),
    ],
)
def test_same_as_keras(keras, name, options, inputs, masks):
    assert_same_as_keras(keras, lambda lib: getattr(lib, name)(**options), inputs, masks=masks)


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "add": [8],
        "subtract": [4],
        "multiply": [12],
        "average": [4],
        "maximum": [6],
        "minimum": [2],
        "concatenate": [6, 2],
        "dot": [12],
    }.items(),
)
def test_functions(name, expected):
    assert getattr(layers, name)([np.array([[6.0]]), np.array([[2.0]])]).tolist() == [expected]


@pytest.mark.parametrize(
    ("merge", "message"),
    [
        (lambda a, b: layers.add([a, b]), r"got shapes \(\w+, 4, 3\), \(\w+, 5, 2\)"),
        (lambda a, b: layers.concatenate([a, b]), "differ only on axis -1"),
        (lambda a, b: layers.dot([a, b]), "one size on axes=-1"),
        (lambda a, b: layers.subtract([a, a, a]), "list of two tensors"),
        (lambda a, b: layers.add(a), "takes a list"),
    ],
)
def test_mistakes_are_named(merge, message):
    with pytest.raises(ValueError, match=message):
        merge(layers.Input((4, 3)), layers.Input((5, 2)))
