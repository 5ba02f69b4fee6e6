import io

import jax
import numpy as np
import pytest

import kerax
from kerax import utils
from kerax.preprocessing.image import ImageDataGenerator, smart_resize

pytest.importorskip("PIL")
pytestmark = pytest.mark.filterwarnings("ignore:::keras", "ignore::DeprecationWarning")

X = np.random.default_rng(0).integers(0, 256, (10, 9, 12, 3)).astype("float32")
Y = np.arange(10) % 2
WARPS = {
    "rotation_range": 40,
    "width_shift_range": 0.2,
    "height_shift_range": 3,
    "shear_range": 9,
    "zoom_range": 0.2,
}


@pytest.fixture
def generators(keras):
    from keras.src.legacy.preprocessing import image

    return ImageDataGenerator, image.ImageDataGenerator


def assert_close(ours, theirs, tolerance=1e-3):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"color_mode": "grayscale", "target_size": (8, 11, 1)},
        {"color_mode": "rgba", "target_size": (5, 9), "interpolation": "lanczos"},
        {"target_size": (5, 9), "interpolation": "bilinear", "keep_aspect_ratio": True},
    ],
)
def test_load_img_matches_keras(keras, photos, options):
    assert_close(
        *(u.img_to_array(u.load_img(photos / "cat/z.png", **options)) for u in (utils, keras.utils))
    )


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("channels", [1, 3])
def test_saved_images_match_keras(keras, tmp_path, scale, channels):
    image, stream = X[0, ..., :channels] * 0.7, io.BytesIO()
    utils.save_img(tmp_path / "a.PNG", image, scale=scale)
    utils.save_img(stream, image.transpose(2, 0, 1), "channels_first", "png", scale)
    keras.utils.save_img(tmp_path / "b.png", image, scale=scale)
    assert (
        (tmp_path / "a.PNG").read_bytes() == (tmp_path / "b.png").read_bytes() == stream.getvalue()
    )


def test_smart_resize_matches_keras(keras):
    assert_close(smart_resize(X, (6, 4)), keras.preprocessing.image.smart_resize(X, (6, 4)))


@pytest.mark.parametrize(
    "options",
    [
        {**WARPS, "horizontal_flip": True, "vertical_flip": True, "rescale": 1 / 255},
        {**WARPS, "fill_mode": "constant", "cval": 7, "data_format": "channels_first"},
        {"width_shift_range": [-2, 1], "zoom_range": [0.5, 0.9], "fill_mode": "reflect"},
        {"channel_shift_range": 30.0, "brightness_range": (0.5, 1.5)},
        {"samplewise_std_normalization": True, "preprocessing_function": np.sqrt},
        {"featurewise_std_normalization": True, "rescale": 0.5, "rotation_range": 9},
    ],
)
def test_a_seed_gives_keras_batches(generators, options):
    x = X.transpose(0, 3, 1, 2) if "data_format" in options else X

    def batches(cls):
        generator = cls(**options)
        generator.fit(x, augment=True, rounds=2, seed=1)
        flow = generator.flow((x, Y * 3), Y, 4, sample_weight=Y / 2, seed=7)
        drawn = [next(flow) for _ in range(4)]
        flow.on_epoch_end()
        return drawn + [flow[index] for index in range(len(flow))]

    before = X.copy()
    assert_close(*map(batches, generators))
    np.testing.assert_array_equal(X, before)


def test_whitening_matches_keras(generators):
    x = np.random.default_rng(1).random((60, 2, 2, 3))

    def whitened(cls):
        generator = cls(zca_whitening=True)
        generator.fit(x)
        return generator.flow(x, shuffle=False)[0]

    assert_close(*map(whitened, generators))


def test_brightness_keeps_images_between_zero_and_one():
    brighter = ImageDataGenerator().apply_transform(X[0] / 255, {"brightness": 1.2})
    np.testing.assert_allclose(brighter, np.minimum(X[0] / 255 * 1.2, 1), atol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"subset": "training"},
        {"subset": "validation", "class_mode": "sparse", "color_mode": "grayscale"},
        {"classes": ["dog", "cat"], "class_mode": "binary"},
        {"class_mode": "input"},
        {"class_mode": None, "classes": ["."]},
    ],
)
def test_flow_from_directory_matches_keras(generators, photos, options):
    ours, theirs = (
        cls(validation_split=0.4, **WARPS).flow_from_directory(photos, (8, 10), seed=2, **options)
        for cls in generators
    )
    for name in ("filenames", "filepaths", "class_indices", "samples", "n", "image_shape"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_close([ours.classes, ours[0]], [theirs.classes, theirs[0]])


@pytest.fixture
def frame(photos):
    files = sorted(str(file.relative_to(photos)) for file in photos.glob("*/*.*"))
    table = pytest.importorskip("pandas").DataFrame({"filename": files, "size": np.arange(12.0)})
    table["class"] = [name.partition("/")[0] for name in files]
    table["tags"] = [[name, "pet"] for name in table["class"]]
    return table.sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "options",
    [
        {"subset": "training", "weight_col": "size"},
        {"y_col": "tags", "classes": ["pet", "cat"]},
        {"class_mode": "binary", "classes": ["dog", "cat"], "subset": "validation"},
        {"class_mode": "raw", "y_col": ["size", "size"]},
        {"class_mode": "multi_output", "y_col": ["size", "size"]},
        {"class_mode": None, "y_col": None},
    ],
)
def test_flow_from_dataframe_matches_keras(generators, photos, frame, options):
    ours, theirs = (
        cls(validation_split=0.3).flow_from_dataframe(
            frame, photos, target_size=(4, 4), seed=2, **options
        )
        for cls in generators
    )
    for name in ("filenames", "class_indices", "classes"):
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    assert_close(ours[0], theirs[0])


def test_bad_rows_and_columns_are_named(photos, frame):
    flow = ImageDataGenerator().flow_from_dataframe
    with pytest.raises(TypeError, match=r"'size' holds 6\.0 in row 6"):
        flow(frame, photos, y_col="size")
    with pytest.raises(TypeError, match="'class' must hold numbers"):
        flow(frame, photos, class_mode="raw")
    with pytest.warns(UserWarning, match=r"1 rows.*gone\.png"):
        assert flow(frame.replace("cat/z.png", "gone.png"), photos).samples == 11


def test_fit_and_predict_take_one_pass_of_a_flow(tmp_path):
    model = kerax.Sequential([kerax.layers.Flatten(), kerax.layers.Dense(1)])
    model.compile("adam", "mse")
    generator = ImageDataGenerator(rescale=1 / 255)
    model.fit(generator.flow(X, Y, 4, save_to_dir=tmp_path / "seen"), epochs=2, verbose=0)
    assert int(model.optimizer.iterations) == 6
    assert {file.name.split("_")[1] for file in (tmp_path / "seen").iterdir()} == set("0123456789")
    predicted = model.predict(generator.flow(X, batch_size=4, shuffle=False), verbose=0)
    np.testing.assert_allclose(predicted, model(X / 255), atol=1e-5)
