"""The layers that recolour, bend, mix and chain, beside Keras's where those are right."""

import inspect

import jax
import numpy as np
import pytest

import kerax
from kerax import layers
from kerax.core.function import function
from tests.layers.parity import assert_close, assert_config_round_trips
from tests.layers.test_image_annotations import BOXES, assert_same, extent, painted
from tests.layers.test_images import IMAGES, run, run_keras

CLAHE = "ContrastLimitedAdaptiveHistogramEqualization"
BYTES, ALWAYS = (IMAGES * 0.7).astype("uint8"), (1.0, 1.0)
# One image, since Keras equalizes a whole batch by one histogram.
ONE = BYTES[:1].astype("float32")
FIXED = {
    "AutoContrast": {},
    "Equalization": {"bins": 6},
    CLAHE: {"clip_limit": 20.0, "tile_grid_size": (2, 3)},
    "RandomColorDegeneration": {"factor": (0.4, 0.4)},
    "RandomColorJitter": {
        "brightness_factor": (0.1, 0.1),
        "contrast_factor": (-0.3, 0.3),
        "saturation_factor": (0.3, 0.3),
        "hue_factor": (1.0, 1.0),
    },
    "RandomErasing": {"factor": ALWAYS, "scale": ALWAYS, "fill_value": 300},
    "RandomGaussianBlur": {"factor": ALWAYS, "kernel_size": (3, 5), "sigma": (0.8, 0.8)},
    "RandomPosterization": {"factor": (3, 3)},
    "RandomSharpness": {"factor": (0.8, 0.8)},
    "Solarization": {},
}
EVERY = FIXED | {"MaxNumBoundingBoxes": {"max_number": 3}}
EVERY |= {name: {} for name in ("AugMix", "CutMix", "MixUp", "Mosaic", "RandAugment")}
EVERY |= {name: {"factor": ALWAYS} for name in ("RandomElasticTransform", "RandomPerspective")}
MIXERS = "CutMix", "MixUp", "Mosaic"
slow = pytest.mark.slow


@pytest.fixture
def quick_shares(monkeypatch):
    """Gamma draws take seconds to compile. These are the ones of alpha=1."""

    def draw(key, alpha, shape, dtype):
        return -jax.random.gumbel(key, shape, dtype)

    monkeypatch.setattr(jax.random, "loggamma", draw)


def make(name, library=layers, **options):
    return getattr(library, name)(**EVERY[name] | options)


def seeded(name, **options):
    takes_seed = "seed" in inspect.signature(getattr(layers, name)).parameters
    return make(name, **options, **({"seed": 1} if takes_seed else {}))


@slow
@pytest.mark.parametrize("name", FIXED)
def test_a_fixed_change_matches_keras_in_any_range_and_layout(keras, name):
    other = make(name, value_range=(-1, 1), data_format="channels_first")

    def both(pixels):
        alone = other(pixels[0].transpose(2, 0, 1) / 127.5 - 1).transpose(1, 2, 0)
        return make(name)(pixels)[0], (alone + 1) * 127.5

    in_batch, alone = function(both)(BYTES)
    # Keras's filters read black beyond the edge, so it is given the edge again.
    margin = 2 * (name in ("RandomGaussianBlur", "RandomSharpness"))
    wider = np.pad(ONE, [(0, 0), (margin, margin), (margin, margin), (0, 0)], "edge")
    want = run_keras(make(name, keras.layers), wider)[0, margin:, margin:][:6, :7]
    assert_close(alone / 255, want / 255)
    assert in_batch.dtype == ("uint8" if name == CLAHE else "float32")
    np.testing.assert_allclose(in_batch, want, atol=0.501 if name == CLAHE else 0.005)


@pytest.mark.parametrize("name", EVERY)
def test_arguments_and_configs_are_those_of_keras(keras, name):
    ours, theirs = make(name), make(name, keras.layers)
    found = (inspect.signature(type(x).__init__).parameters.values() for x in (ours, theirs))
    assert len({tuple((p.name, p.default) for p in each) for each in found}) == 1
    assert set(ours.get_config()) == set(theirs.get_config())
    assert_config_round_trips(ours)
    type(ours).from_config(theirs.get_config())


@pytest.mark.parametrize("name", EVERY)
def test_only_the_tones_change_outside_training(name):
    data = painted() | {"images": np.tile(BYTES, (2, 8, 1, 1))[:, :, np.arange(72) % 7]}
    layer = make(name, bounding_box_format="xyxy")
    if name in ("AutoContrast", "Equalization", CLAHE, "MaxNumBoundingBoxes"):
        programs = (
            jax.make_jaxpr(lambda x, t=t: layer(x, training=t))(data) for t in (True, False)
        )
        assert len(set(map(str, programs))) == 1
    else:
        assert_same(layer(data, training=False), data | {"images": np.float32(data["images"])})


@slow
@pytest.mark.parametrize("name", EVERY)
def test_any_size_in_half_precision(name):
    layer = make(name, dtype="mixed_bfloat16", data_format="channels_first")
    result = layer({"images": layers.Input((3, None, None)), "labels": layers.Input((5,))})
    assert (result["images"].shape, result["images"].dtype) == ((None, 3, None, None), "bfloat16")
    assert (result["labels"].shape, result["labels"].dtype) == ((None, 5), "float32")


@slow
@pytest.mark.parametrize("name", EVERY)
def test_one_image_with_everything_that_belongs_to_it(name):
    data = painted() | {"labels": np.eye(4, dtype="float32")}
    data["segmentation_masks"] = data["segmentation_masks"][..., 0] > 0
    one = jax.tree.map(lambda x: kerax.KerasTensor(x.shape[1:], x.dtype), data)
    result = make(name, bounding_box_format="xyxy")(one)
    count = {"MaxNumBoundingBoxes": 3, "MixUp": 4, "CutMix": 4, "Mosaic": 8}.get(name, 2)
    shapes = [x.shape for x in jax.tree.leaves(result)]
    assert shapes == [(count, 4), (count,), (48, 72, 3), (4,), (48, 72)]


def test_flat_channels_stay():
    flat = np.full_like(ONE, 7)
    both = function(lambda x: [layers.AutoContrast()(x), layers.Equalization()(x)])(flat)
    assert_close(both, [flat, flat])


def test_draws_cover_the_range_that_the_factor_names():
    drawn = (
        layers.RandomPosterization(4, seed=0),
        layers.Solarization((0.2, 0.2), (0.5, 0.5)),
        layers.RandomColorDegeneration(0.5, seed=0),
        layers.RandomSaturation(0.5, seed=0),
    )
    pixels = np.tile(np.float32([255, 100, 50]), (64, 1, 1, 1))
    poster, solar, faded, pale = function(lambda x: [each(x)[:, 0, 0] for each in drawn])(pixels)
    assert set(poster[:, 0].tolist()) == {128, 192, 224, 240}
    assert_close(solar, np.tile([0, 104, 101], (64, 1)))
    assert 50 <= faded[:, 2].min() < 55 and 90 < faded[:, 2].max() < 96
    assert 50 <= pale[:, 2].min() < 80 and 240 < pale[:, 2].max() < 255


@slow
@pytest.mark.parametrize(
    "name", ["RandomErasing", "RandomPerspective", "CutMix", "MixUp", "Mosaic"]
)
def test_random_changes_are_as_large_as_in_keras(keras, name, monkeypatch):
    # Keras's Beta draws take seconds to compile.
    shares = np.random.default_rng(0).beta(0.2, 0.2, 2000).astype("float32")
    monkeypatch.setattr(jax.random, "beta", lambda *_, **__: shares)
    images = np.float32(sum(np.indices((2000, 36, 44, 1), sparse=True)) % 200)
    options = {"RandomErasing": {"factor": 1.0, "scale": (0.1, 0.4), "fill_value": None}}
    options["CutMix"] = {"factor": (0.2, 0.2)}
    options = options.get(name, {}) | {"seed": 0}
    ours = function(make(name, **options))({"images": images, "labels": None})["images"]
    theirs = run_keras(make(name, keras.layers, **options), images)
    np.testing.assert_allclose(*(np.abs(x - images).mean() for x in (ours, theirs)), rtol=0.1)


@pytest.mark.parametrize("name", MIXERS)
def test_labels_get_the_share_that_the_pixels_got(name, quick_shares):
    """Each image is its own one-hot label at every pixel, so its mean is the right label."""
    labels = np.eye(6, dtype="int32")
    images = np.broadcast_to(labels[:, :, None, None], (6, 6, 5, 7)).astype("uint8")
    data = {"images": images, "segmentation_masks": images, "labels": [labels, labels[:, 0]]}
    mixed = function(seeded(name, data_format="channels_first"))(data)
    shares = np.asarray(mixed["images"]).mean((2, 3))
    assert ((shares > 0.01) & (shares < 0.99)).any()
    assert_close(mixed["labels"], [shares, shares[:, 0]], 1e-6)
    assert_close(mixed["segmentation_masks"], mixed["images"])


@slow
@pytest.mark.parametrize("name", MIXERS)
def test_mixed_boxes_frame_what_shows_of_their_objects(name, quick_shares):
    data = painted()
    ids = np.arange(4)[:, None].repeat(2, 1)
    entry = data["bounding_boxes"] | {"ids": ids}
    images = data["images"][..., :1] * np.eye(4, dtype="float32")[:, None, None]
    step = function(seeded(name, bounding_box_format="xyxy"))
    for _ in range(8):
        mixed = jax.tree.map(np.asarray, step({"images": images, "bounding_boxes": entry}))
        found = mixed["bounding_boxes"]
        for at, source in np.ndindex(4, 4):
            shown = mixed["images"][at, ..., source] > 0
            own = found["boxes"][at][(found["labels"][at] == 3) & (found["ids"][at] == source)]
            assert shown.any() == bool(len(own))
            assert name == "Mosaic" or len(own) < 2
            if len(own):
                assert_close(np.r_[own[:, :2].min(0), own[:, 2:].max(0)], np.float32(extent(shown)))


@pytest.mark.parametrize(
    ("name", "entries", "message"),
    [
        ("MixUp", {"labels": np.arange(1, 3)}, "class ids cannot be mixed"),
        ("CutMix", {"labels": np.full((2, 1), 2, "uint8")}, "class ids cannot be mixed"),
        ("Mosaic", {"labels": np.ones((3, 2))}, "for 2 images"),
        ("MixUp", {"segmentation_masks": BYTES[..., 0]}, "class ids cannot be mixed"),
    ],
)
def test_what_cannot_be_mixed_is_refused(name, entries, message, quick_shares):
    with pytest.raises(ValueError, match=message):
        function(make(name))({"images": IMAGES} | entries)


def test_class_ids_in_disguise_are_not_mixed_in_silence():
    layer = function(layers.Mosaic())
    with pytest.raises(ValueError, match="holds 7, and class ids"):
        layer({"images": IMAGES, "labels": np.int32([[0, 1], [7, 1]])})
    with pytest.warns(UserWarning, match="whole numbers, such as 7"):
        layer({"images": IMAGES, "labels": np.float32([0, 7])})


def test_labels_are_not_left_unmixed_in_silence():
    with pytest.warns(UserWarning, match="without their labels"):
        model = kerax.Sequential([kerax.Input((6, 7, 3)), layers.Mosaic(), layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="without their labels"):
        model.fit(IMAGES, IMAGES[..., :1], verbose=0)
    assert model.predict(IMAGES, verbose=0).shape == (2, 6, 7, 1)


@slow
@pytest.mark.parametrize(
    ("name", "options", "slack"),
    [
        ("RandomPerspective", {"scale": 0.6}, 1.3),
        ("RandomElasticTransform", {"fill_mode": "constant"}, 0),
        ("RandAugment", {"num_ops": 1, "factor": 0.1}, 1.3),
    ],
)
def test_masks_and_boxes_follow_their_images(name, options, slack):
    data = painted(BOXES[:2])
    data["images"] = 40 + 60 * data["images"]
    step = function(seeded(name, bounding_box_format="xyxy", interpolation="nearest", **options))
    outcomes = set()
    for _ in range(12):
        moved = jax.tree.map(np.asarray, step(data))
        masks, found = moved["segmentation_masks"][..., 0] > 0, moved["bounding_boxes"]
        for picture, mask in zip(moved["images"][..., 0], masks, strict=True):
            assert picture[mask].min() > picture[~mask].max()
        np.testing.assert_allclose(found["boxes"][:, 0], list(map(extent, masks)), atol=slack)
        assert (found["boxes"][:, 1] == -1).all() and (found["labels"] == [3, -1]).all()
        outcomes.add(masks.tobytes())
    assert len(outcomes) > 2


@slow
def test_rand_augment_picks_among_the_operations_of_keras(keras):
    factor, theirs = (0.25, 0.25), keras.layers
    step = function(layers.RandAugment(num_ops=1, factor=factor, seed=0))
    seen = np.unique([np.asarray(step(ONE)) for _ in range(150)], axis=0)
    # Contrast is drawn from a range even so, and shear goes either way.
    assert len(seen) > 11
    for operation in (
        theirs.RandomTranslation(factor, factor),
        theirs.RandomRotation(factor),
        theirs.RandomBrightness(factor),
        theirs.RandomColorDegeneration(factor),
        theirs.RandomPosterization((6, 6)),
        theirs.AutoContrast(),
    ):
        assert np.abs(seen - run_keras(operation, ONE)).max((1, 2, 3, 4)).min() < 0.01


@slow
def test_aug_mix_blends_by_shares_that_sum_to_one_and_keeps_annotations_true(quick_shares):
    data = painted(BOXES[:2])
    data["images"] = 255 * data["images"]
    # Black and white are left alone by every operation of no strength.
    assert_close(run(layers.AugMix(factor=0, all_ops=False), data["images"]), data["images"])
    step, inside = function(layers.AugMix(all_ops=False, seed=0)), data["segmentation_masks"] > 0
    for mixed in (step(data) for _ in range(5)):
        assert_same(mixed | {"images": 0}, data | {"images": 0})
        assert np.ptp(np.asarray(mixed["images"])[0, inside[0, ..., 0]]) == 0


def test_padding_is_dropped_before_any_box():
    entry = {"boxes": np.tile(BOXES, (2, 1, 1)), "labels": np.int32([[-1, 5, -1, 6], [1, 2, 3, 4]])}
    data = {"images": IMAGES, "bounding_boxes": entry}
    cut = function(layers.MaxNumBoundingBoxes(2))(data)["bounding_boxes"]
    assert_close(
        cut, {"boxes": np.stack([BOXES[1::2], BOXES[:2]]), "labels": np.int32([[5, 6], [1, 2]])}
    )


def test_boxes_are_padded_as_in_keras_and_from_lists_too(keras):
    def padded(library, **entry):
        layer = library.MaxNumBoundingBoxes(3, bounding_box_format="xyxy")
        return layer({"images": IMAGES, "bounding_boxes": entry})["bounding_boxes"]

    entry = {"boxes": BOXES.reshape(2, 2, 4), "labels": np.int32([[1, 2], [3, 4]])}
    assert_close(padded(layers, **entry), padded(keras.layers, **entry))
    ragged = padded(layers, boxes=[[], [[1, 2, 3, 4]]], labels=[[], [7]])
    assert ragged["labels"].tolist() == [[-1] * 3, [7, -1, -1]]
    assert ragged["boxes"][:, 0].tolist() == [[-1] * 4, [1, 2, 3, 4]]


@slow
def test_in_a_dataset_and_in_a_model_that_trains_and_is_saved(tmp_path):
    mix, labels = layers.Mosaic(seed=0), np.eye(2, dtype="float32")
    batches = kerax.data.Dataset.from_tensor_slices({"images": BYTES, "labels": labels}).batch(2)
    batches = batches.map(mix).map(lambda x: (x["images"], x["labels"]))
    head = layers.GlobalAveragePooling2D(), layers.Dense(2)
    model = kerax.Sequential([layers.Equalization(), layers.RandAugment(seed=0), *head])
    model.compile("adam", "mse")
    assert len(set(model.fit(batches, epochs=3, verbose=0).history["loss"])) == 3
    model.save(tmp_path / "model.keras")
    loaded = kerax.saving.load_model(tmp_path / "model.keras")
    assert_close(*(run(each, IMAGES, training=False) for each in (model, loaded)))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("RandomPosterization", {"factor": 9}, "from 1 to 8"),
        ("RandomPosterization", {"factor": 2.5}, "factor must be an integer"),
        ("RandomGaussianBlur", {"kernel_size": 4}, "Make it odd"),
        ("RandomErasing", {"fill_value": "noise"}, "fill_value must be"),
        ("RandomErasing", {"fill_value": (1, 2)}, "have 3 channels"),
        ("RandomColorJitter", {"hue_factor": 2}, "hue_factor must be"),
        ("RandAugment", {"interpolation": "bicubic"}, "interpolation 'bicubic'"),
        ("AutoContrast", {"value_range": (0, 1, 1)}, "value_range must be"),
        (CLAHE, {"tile_grid_size": (0, 2)}, "tile_grid_size must be"),
    ],
)
def test_mistakes_are_explained(name, options, message):
    with pytest.raises(ValueError, match=message):
        function(make(name, **options))(IMAGES)
