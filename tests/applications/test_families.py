"""Keras's models, beside Keras. KERAX_ALL_APPLICATIONS=1 compares the numbers of every family."""

import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import kerax
from kerax import applications
from kerax.layers.weights import left_blank
from kerax.support.context import setting
from tests.applications.keras_files import pictures, scrambled, write_legacy

NAMES = [n for n in applications.__all__ if n[0].isupper() and not n.startswith(("Bert", "Hub"))]
MODULES = [n for n in applications.__all__ if n.islower() and n != "from_hub"]
FAMILIES = {
    "VGG19": {"input_shape": (32, 32, 3), "include_top": False, "pooling": "max"},
    "ResNet50": {"input_shape": (40, 33, 3), "classes": 5},
    "ResNet50V2": {"input_shape": (40, 33, 3), "classes": 5},
    "InceptionV3": {"input_shape": (75, 80, 3), "classes": 5},
    "InceptionResNetV2": {"input_shape": (75, 80, 3), "classes": 5},
    "NASNetMobile": {"input_shape": (33, 40, 3), "classes": 5},
    "Xception": {"input_shape": (71, 80, 3), "classes": 5},
    "DenseNet121": {"input_shape": (32, 40, 3), "classes": 5},
    "MobileNet": {"input_shape": (33, 40, 3), "alpha": 0.25, "depth_multiplier": 2, "classes": 5},
    "MobileNetV2": {"input_shape": (33, 40, 3), "alpha": 0.35, "classes": 5},
    "MobileNetV3Small": {"input_shape": (33, 40, 3), "alpha": 0.75, "classes": 5},
    "MobileNetV3Large": {"input_shape": (32, 33, 3), "minimalistic": True, "classes": 5},
    "EfficientNetB1": {"input_shape": (33, 40, 3), "classes": 5},
    "EfficientNetV2B0": {"input_shape": (33, 40, 3), "classes": 5},
    "ConvNeXtTiny": {"input_shape": (32, 40, 3), "classes": 5},
}
# With less, these forget their input.
GAINS = {"MobileNet": 1.6, "EfficientNetB1": 1.7}
COMPUTED = ["MobileNetV3Small"]
if os.environ.get("KERAX_ALL_APPLICATIONS"):
    FAMILIES["NASNetLarge"] = {"input_shape": (32, 35, 3), "include_top": False, "pooling": "avg"}
    COMPUTED = list(FAMILIES)


@pytest.fixture(autouse=True)
def _no_host(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setattr("kerax.applications._official.HOST", f"{tmp_path.as_uri()}/")


@pytest.fixture
def reference(keras, monkeypatch):
    """Keras, without the time that it takes to draw weights."""
    for name in "VarianceScaling", "Zeros", "Ones":
        kind = getattr(keras.initializers, name)
        monkeypatch.setattr(kind, "__call__", lambda _, shape, dtype: np.zeros(shape, dtype))
    keras.backend.clear_session(free_memory=False)
    return keras


def signature_of(function):
    return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]


def outline(model):
    settings = "epsilon", "momentum", "rate", "strides", "padding"
    return [model.name] + [
        (
            layer.name,
            type(layer).__name__,
            [tuple(weight.shape) for weight in layer.weights],
            [getattr(layer, name, None) for name in settings],
            getattr(getattr(layer, "activation", None), "__name__", "").replace("swish", "silu"),
        )
        for layer in model.layers
    ]


def test_names_and_signatures_are_those_of_keras(keras):
    assert len(NAMES) == 40
    for module in MODULES:
        ours, theirs = getattr(applications, module), getattr(keras.applications, module)
        assert set(ours.__all__) >= {name for name in vars(theirs) if name[0] != "_"}
        for name in ours.__all__:
            function = getattr(ours, name)
            home = keras.applications if name in NAMES else theirs
            assert signature_of(function) == signature_of(getattr(home, name))
            assert pickle.loads(pickle.dumps(function)) is function
            assert name not in NAMES or function is getattr(applications, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_that_of_keras(reference, name, tmp_path):
    options = FAMILIES[name] | {"classifier_activation": None}
    theirs = getattr(reference.applications, name)(weights=None, **options)
    if name not in COMPUTED:
        with setting(left_blank, True):
            assert outline(getattr(applications, name)(weights=None, **options)) == outline(theirs)
        return
    path = write_legacy(scrambled(theirs, GAINS.get(name, 1.3)), tmp_path / "old.h5")
    theirs.load_weights(path)
    ours = getattr(applications, name)(weights=path, **options)
    assert outline(ours) == outline(theirs)
    module = sys.modules[getattr(applications, name).__module__]
    x = module.preprocess_input(pictures(*options["input_shape"][:2]))
    want = theirs.predict(x, verbose=0)
    size = np.abs(want).max()
    assert np.abs(want[0] - want[1]).max() > 0.01 * size
    np.testing.assert_allclose(ours.predict(x, verbose=0), want, atol=1e-4 * size)


@pytest.mark.slow
def test_a_new_process_opens_a_layer_scale_and_keras_does_too(keras, tmp_path):
    scale = applications.convnext.LayerScale(0.5, 2)
    kerax.Sequential([kerax.Input((2,)), scale]).save(path := tmp_path / "model.keras")
    assert keras.models.load_model(path).get_weights()[0].tolist() == [0.5, 0.5]
    script = """
import sys, kerax
assert not [name for name in sys.modules if name.startswith("kerax.applications.")]
assert kerax.models.load_model(sys.argv[1]).get_weights()[0].tolist() == [0.5, 0.5]
from kerax.applications.vgg16 import VGG16, preprocess_input
"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("VGG16", {"weights": "imagenett"}, "weights must be.*'imagenett'"),
        ("VGG16", {"classes": 10}, "classes=10.*include_top=False"),
        ("VGG16", {"input_shape": (64, 64, 3)}, r"takes input_shape=\(224, 224, 3\)"),
        ("VGG16", {"input_shape": (64, 64)}, "height, width, channels"),
        ("VGG16", {"input_shape": (None, None, 3), "weights": None}, "needs a height"),
        ("VGG16", {"input_tensor": np.zeros((1, 32, 32, 3))}, "input_tensor must be symbolic"),
        ("ResNet50", {"include_top": False, "input_shape": (64, 64, 1)}, "take 3 channels"),
        ("ResNet50", {"include_top": False, "pooling": "average"}, "pooling 'average'"),
        ("Xception", {"weights": None, "input_shape": (64, 64, 3)}, "at least 71 by 71"),
        (
            "NASNetMobile",
            {"include_top": False, "input_shape": (None, 64, 3), "weights": None},
            "known sides",
        ),
        ("MobileNet", {"depth_multiplier": 2}, "depth_multiplier=1, got 2"),
        ("MobileNetV2", {"alpha": 0.6}, "alpha in .* got 0.6"),
        ("MobileNetV3Small", {"alpha": 0, "weights": None}, "alpha must be"),
    ],
)
def test_bad_arguments_are_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(applications, name)(**options)


def test_an_argument_without_effect_is_named_and_sides_are_free():
    with pytest.warns(UserWarning, match="classes=10 has no effect"):
        model = applications.MobileNet(alpha=0.25, include_top=False, weights=None, classes=10)
    assert model.output_shape == (None, None, None, 256)
    assert model.get_weights()[0].std() > 0


def test_a_deep_stack_of_unpadded_windows_takes_free_sides():
    x = inputs = kerax.Input((None, None, 3))
    for strides in [2, 1, 1, 2, 1, 1, 2, 1, 2, 1, 1, 2]:
        x = kerax.layers.MaxPooling2D(3, strides)(x)
    assert kerax.Model(inputs, x)(kerax.Input((None, None, 3))).shape == (None, None, None, 3)
