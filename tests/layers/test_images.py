import jax
import numpy as np
import pytest

from kerax import layers
from kerax.core.function import function
from tests.layers.parity import assert_close, assert_config_round_trips

IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 6, 7, 3)).astype("float32")
PALE = 150 + IMAGES / 3
# Each pixel holds its own x, its own y and 100, so that an output shows where it was read from.
GRID = np.stack([*np.meshgrid(range(11), range(9)), np.full((9, 11), 100)], -1).astype("float32")
GRIDS = np.repeat(GRID[None], 400, 0)


def run(layer, images, **options):
    return np.asarray(function(layer)(images, **options))


def run_keras(layer, images, **options):
    layer.build(images.shape)
    return np.asarray(
        jax.jit(lambda x: layer.stateless_call([], state_of(layer), x, **options)[0])(images)
    )


def state_of(layer):
    return [variable.value for variable in layer.non_trainable_variables]


FIXED = {
    "rescale": lambda L: L.Rescaling([1.0, 2.0, 3.0], -1),
    "resize": lambda L: L.Resizing(4, 9),
    "resize cropped": lambda L: L.Resizing(3, 5, "bicubic", True, antialias=True),
    "resize padded": lambda L: L.Resizing(8, 4, pad_to_aspect_ratio=True, fill_value=9.0),
    "resize channels first": lambda L: L.Resizing(4, 2, "nearest", data_format="channels_first"),
    "centre": lambda L: L.CenterCrop(3, 4),
    "centre enlarged": lambda L: L.CenterCrop(8, 4),
    "crop enlarged": lambda L: L.RandomCrop(12, 14),
    "rotate": lambda L: L.RandomRotation((0.1, 0.1)),
    "rotate constant": lambda L: L.RandomRotation((-0.2, -0.2), "constant", fill_value=7.0),
    "zoom": lambda L: L.RandomZoom((0.3, 0.3), (-0.2, -0.2), "wrap"),
    "shift": lambda L: L.RandomTranslation((0.2, 0.2), (-0.3, -0.3), "nearest", "nearest"),
    "brightness": lambda L: L.RandomBrightness((0.2, 0.2)),
    "contrast": lambda L: L.RandomContrast((-0.4, 0.4)),
    "saturation": lambda L: L.RandomSaturation((0.3, 0.3)),
    "gray": lambda L: L.RandomGrayscale(1.0),
    "invert": lambda L: L.RandomInvert((1.0, 1.0)),
}


@pytest.mark.parametrize("name", FIXED)
def test_a_fixed_transformation_matches_keras(keras, name):
    ours, theirs = FIXED[name](layers), FIXED[name](keras.layers)
    want = run_keras(theirs, IMAGES)
    assert_close(run(ours, IMAGES) / 255, want / 255)
    assert ours(layers.Input(IMAGES.shape[1:])).shape == (None, *want.shape[1:])
    assert set(ours.get_config()) == set(theirs.get_config())
    assert_config_round_trips(ours)


@pytest.mark.parametrize(
    "make",
    [
        lambda L: L.RandomShear((0.2, 0.2), (0.3, 0.3), seed=1),
        lambda L: L.RandomHue((0.3, 0.3), seed=1),
    ],
)
def test_both_directions_of_a_fixed_transformation_match_keras(keras, make):
    def directions(outputs):
        ordered = outputs[np.argsort(outputs[:, 2, 3, 0])]
        return ordered[0] / 255, ordered[-1] / 255

    copies = np.repeat(IMAGES[:1], 16, 0)
    assert_close(
        directions(run(make(layers), copies)), directions(run_keras(make(keras.layers), copies))
    )


def test_resized_integers_match_keras(keras):
    pixels = IMAGES.astype("uint8")
    ours, theirs = (
        run(layers.Resizing(4, 9), pixels),
        run_keras(keras.layers.Resizing(4, 9), pixels),
    )
    assert ours.dtype == theirs.dtype
    np.testing.assert_array_equal(ours, theirs)


def slope(outputs, channel, axis):
    return (outputs[:, 4 + (axis == "y"), 5 + (axis == "x")] - outputs[:, 4, 5])[:, channel]


@pytest.mark.parametrize(
    ("make", "measure", "low", "high"),
    [
        (
            lambda: layers.RandomRotation(0.1),
            lambda y: np.arcsin(slope(y, 1, "x")) / np.pi,
            -0.2,
            0.2,
        ),
        (lambda: layers.RandomZoom(0.2), lambda y: slope(y, 0, "x"), 0.8, 1.2),
        (lambda: layers.RandomTranslation(0, (0.1, 0.3)), lambda y: 5 - y[:, 4, 5, 0], 1.1, 3.3),
        (lambda: layers.RandomShear(0.2), lambda y: slope(y, 0, "y"), -0.2, 0.2),
        (lambda: layers.RandomBrightness(0.2), lambda y: y[:, 0, 0, 2], 49, 151),
        (lambda: layers.RandomContrast(0.2), lambda y: slope(y, 0, "x"), 0.8, 1.2),
        (lambda: layers.RandomContrast((0.1, 0.3)), lambda y: slope(y, 0, "x"), 0.9, 1.3),
    ],
)
def test_each_image_draws_uniformly_from_the_range(make, measure, low, high):
    layer = make()
    layer.generator = type(layer.generator)(0)
    shares = (np.sort(measure(run(layer, GRIDS))) - low) / (high - low)
    assert -1e-4 < shares[0] < shares[-1] < 1 + 1e-4
    assert np.abs(shares - np.linspace(0, 1, len(shares))).max() < 0.08


@pytest.mark.parametrize(
    ("make", "corners"),
    [
        (lambda: layers.RandomFlip(seed=0), {(0, 0): 1, (0, 8): 1, (10, 0): 1, (10, 8): 1}),
        (lambda: layers.RandomFlip("horizontal", 0), {(0, 0): 2, (10, 0): 2}),
        (lambda: layers.RandomCrop(8, 10, 0), {(0, 0): 1, (0, 1): 1, (1, 0): 1, (1, 1): 1}),
        (lambda: layers.RandomInvert(0.5, seed=0), {(0, 0): 3, (255, 255): 1}),
        (lambda: layers.RandomGrayscale(0.25, seed=0), {(0, 0): 3, (11, 11): 1}),
    ],
)
def test_each_image_makes_its_own_choice(make, corners):
    """`corners` gives each outcome for the first pixel its probability, in quarters."""
    seen, counts = np.unique(run(make(), GRIDS)[:, 0, 0, :2].round(), axis=0, return_counts=True)
    assert list(map(tuple, seen)) == list(corners)
    np.testing.assert_allclose(counts / len(GRIDS), np.array([*corners.values()]) / 4, atol=0.07)


def test_augmentation_varies_by_call_repeats_by_seed_and_rests_outside_training():
    step = function(layer := layers.RandomBrightness(0.2, seed=3))
    first, second = step(IMAGES), step(IMAGES)
    assert not np.allclose(first, second)
    assert_close(run(layers.RandomBrightness(0.2, seed=3), IMAGES), first)
    assert_close(layer(IMAGES, training=False), IMAGES)


def test_random_crop_takes_the_middle_outside_training():
    assert_close(layers.RandomCrop(4, 3)(IMAGES, training=False), IMAGES[:, 1:5, 2:5])


def test_single_images_dicts_and_integers():
    layer = layers.RandomInvert((1, 1), (-1, 1))
    outputs = function(layer)({"images": np.ones((2, 2, 1), "uint8"), "labels": np.arange(2)})
    assert outputs["images"].dtype == "float32"
    assert_close(outputs, {"images": -np.ones((2, 2, 1)), "labels": np.arange(2)})


def test_full_saturation_stays_within_the_range():
    outputs = run(layers.RandomSaturation((1, 1)), PALE)
    assert_close((outputs.min(-1), outputs.max(-1) / 255), (0 * PALE[..., 0], PALE.max(-1) / 255))


def test_images_of_unknown_size():
    x = layers.Input((None, None, 3))
    assert layers.RandomRotation(0.1)(x).shape == x.shape
    for layer in layers.RandomCrop(4, 5), layers.CenterCrop(4, 5), layers.Resizing(4, 5):
        assert layer(x).shape == (None, 4, 5, 3)


def test_random_height_and_width_resize_eagerly_and_stretch_when_compiled():
    assert layers.RandomHeight((0.5, 0.5))(IMAGES).shape == (2, 9, 7, 3)
    layer = layers.RandomWidth((1.0, 1.0))
    assert layer(IMAGES[0]).shape == (6, 14, 3)
    with pytest.warns(UserWarning, match="within its frame"):
        stretched = run(layer, GRID[None])
    assert stretched.shape == (1, *GRID.shape)
    assert_close(
        [slope(stretched, 0, "x"), slope(stretched, 1, "y")], [np.full(1, 0.5), np.ones(1)]
    )
    assert_config_round_trips(layer)


def test_the_keras_2_module_forwards():
    from kerax.layers.experimental.preprocessing import Rescaling

    assert Rescaling is layers.Rescaling
    assert layers.experimental.preprocessing.RandomFlip is layers.RandomFlip
    assert not hasattr(layers.experimental.preprocessing, "Missing")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: layers.RandomFlip("sideways"), "mode 'sideways'"),
        (lambda: layers.RandomRotation(30), "factor must be"),
        (lambda: layers.RandomZoom((0.1, 0.2, 0.3)), "height_factor must be"),
        (lambda: layers.RandomContrast(0.1, 42), "value_range must be"),
        (lambda: layers.RandomHeight(1.0), "above -1"),
        (lambda: layers.RandomHeight(0.1, "bicubic")(layers.Input((6, 7, 3))), "beforehand"),
        (lambda: layers.Resizing(2, 2)(np.ones((3, 3))), "channel axis"),
        (lambda: layers.RandomFlip()({"image": IMAGES}), "needs 'images'"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
