import io
import shutil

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

    def theirs(width_shift_range=0.0, height_shift_range=0.0, **options):
        """Keras mixes up the two axes, so on square images swapped ranges give the right result."""
        return image.ImageDataGenerator(
            width_shift_range=height_shift_range, height_shift_range=width_shift_range, **options
        )

    return ImageDataGenerator, theirs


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
    x = X[:, :, :9].transpose(0, 3, 1, 2) if "data_format" in options else X[:, :, :9]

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


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize(
    ("options", "moves"),
    [
        ({"width_shift_range": [0.25]}, {(0, -5), (0, 5)}),
        ({"height_shift_range": [0.25]}, {(-3, 0), (3, 0)}),
        ({"width_shift_range": [-2]}, {(0, -2), (0, 2)}),
    ],
)
def test_shifts_go_along_the_side_that_they_name(data_format, options, moves):
    dots = np.zeros((16, 12, 20))
    dots[:, 6, 10] = 1
    dots = np.expand_dims(dots, -1 if data_format == "channels_last" else 1)
    shifted = ImageDataGenerator(data_format=data_format, **options).flow(dots, seed=0)[0]
    assert set(map(tuple, np.argwhere(shifted.squeeze() > 0.99)[:, 1:] - (6, 10))) == moves


def test_an_oblong_image_turns_and_zooms_about_its_centre():
    transform = ImageDataGenerator().apply_transform
    assert_close(transform(X[0], {"theta": 180}), X[0, ::-1, ::-1])
    assert_close(transform(X[0, :, :5], {"zx": 0.5, "zy": 2, "shear": 20})[4, 2], X[0, 4, 2])


@pytest.mark.parametrize(
    "option", ["featurewise_center", "featurewise_std_normalization", "zca_whitening"]
)
def test_a_featurewise_option_is_refused_until_it_has_its_statistics(option):
    generator = ImageDataGenerator(**{option: True})
    flow = generator.flow(X)
    with pytest.raises(ValueError, match=f"{option}=True.*Call its fit"):
        next(flow)
    generator.fit(X)
    assert abs(next(flow).mean()) < 0.01


def test_a_mean_can_be_set_by_hand():
    generator = ImageDataGenerator(featurewise_center=True)
    generator.mean = [1, 2, 3]
    assert_close(generator.flow(X, shuffle=False)[0], X - np.float32([1, 2, 3]))


@pytest.mark.parametrize(
    "options",
    [{"preprocessing_function": lambda x: np.sqrt(x, out=x)}, {"samplewise_center": True}],
)
def test_fit_measures_images_as_the_featurewise_options_get_them(options):
    generator, x = ImageDataGenerator(featurewise_std_normalization=True, **options), X.copy()
    generator.fit(x)
    batch = generator.flow(x)[0]
    assert_close([batch.mean((0, 1, 2)), batch.std((0, 1, 2)) - 1], [np.zeros(3, "float32")] * 2)
    np.testing.assert_array_equal(x, X)


def test_whitening_does_not_amplify_what_never_varied():
    x = np.random.default_rng(1).random((200, 3, 3, 1)).repeat(3, -1)
    generator = ImageDataGenerator(zca_whitening=True)
    generator.fit(x)
    rows = generator.flow(x, batch_size=200)[0].reshape(200, -1)
    assert_close(np.linalg.eigvalsh(rows.T @ rows / 200), np.float32([0] * 18 + [1] * 9))
    assert np.abs(generator.standardize(x[0] + [0.01, 0, 0])).max() < 3


def test_a_seed_reaches_the_preprocessing_function_and_leaves_numpy_as_it_was():
    def batches(function):
        generator = ImageDataGenerator(preprocessing_function=function, horizontal_flip=True)
        flow = generator.flow(X, seed=3)
        return np.stack([next(flow), next(flow)])

    def brighter(image):
        return image + np.random.random()

    np.random.seed(0)
    first, second, plain = batches(brighter), batches(brighter), batches(None)
    assert np.random.random() == np.random.RandomState(0).random()
    np.testing.assert_array_equal(first, second)
    added = (first - plain).reshape(20, -1)
    assert np.ptp(added, 1).max() < 1e-3 and len(np.unique(added[:, 0])) == 20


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
        cls(validation_split=0.4, **WARPS).flow_from_directory(photos, (8, 8), seed=2, **options)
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


def test_a_row_is_kept_whatever_the_suffix_of_its_image(photos, frame, tmp_path):
    photos = shutil.copytree(photos, tmp_path / "photos")
    for name in "a.webp", "b.gif", "no suffix":
        utils.save_img(photos / name, X[0], file_format=name.partition(".")[2] or "png")
    (photos / "notes.txt").write_text("no image")
    frame = frame[:4].assign(filename=["a.webp", "b.gif", "no suffix", "notes.txt"])
    with pytest.warns(UserWarning, match=r"1 rows.*notes\.txt"):
        flow = ImageDataGenerator().flow_from_dataframe(frame, photos, target_size=(4, 4))
    assert flow[0][0].shape == (3, 4, 4, 3)


def test_fit_and_predict_take_one_pass_of_a_flow(tmp_path):
    model = kerax.Sequential([kerax.layers.Flatten(), kerax.layers.Dense(1)])
    model.compile("adam", "mse")
    generator = ImageDataGenerator(rescale=1 / 255)
    model.fit(generator.flow(X, Y, 4, save_to_dir=tmp_path / "seen"), epochs=2, verbose=0)
    assert int(model.optimizer.iterations) == 6
    assert {file.name.split("_")[1] for file in (tmp_path / "seen").iterdir()} == set("0123456789")
    predicted = model.predict(generator.flow(X, batch_size=4, shuffle=False), verbose=0)
    np.testing.assert_allclose(predicted, model(X / 255), atol=1e-5)
