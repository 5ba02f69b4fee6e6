import codecs
import unicodedata

import numpy as np
import pytest
from scipy.io import wavfile

import kerax
from kerax import utils
from kerax.preprocessing.image import ImageDataGenerator
from kerax.utils.resizing import METHODS

Image = pytest.importorskip("PIL.Image")


def whole(dataset):
    return [np.concatenate(part) for part in zip(*dataset, strict=True)]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        is_bytes = isinstance(content, bytes)
        (root / name).write_bytes(content) if is_bytes else content.save(root / name)


@pytest.mark.parametrize(
    "options",
    [
        *({"interpolation": method} for method in METHODS),
        {"crop_to_aspect_ratio": True, "label_mode": "categorical"},
        {"pad_to_aspect_ratio": True, "labels": list(range(15))},
        {"data_format": "channels_first", "label_mode": "binary", "class_names": ["dog", "cat"]},
    ],
    ids=str,
)
def test_images_match_keras(keras_with_tf, photos, options):
    ours, theirs = (
        library.image_dataset_from_directory(
            photos, image_size=(16, 21), batch_size=4, shuffle=False, **options
        )
        for library in (utils, keras_with_tf.utils)
    )
    assert (ours.class_names, ours.file_paths) == (theirs.class_names, theirs.file_paths)
    assert len(ours) == len(theirs)
    # TensorFlow looks its bicubic weights up in a table.
    tolerance = 0.5 if options.get("interpolation") == "bicubic" else 0.01
    for a, b in zip(whole(ours), whole(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=tolerance, strict=True)


def test_a_seed_gives_keras_split(keras_with_tf, photos):
    options = {"validation_split": 0.3, "seed": 123, "image_size": 4}
    theirs = keras_with_tf.utils.image_dataset_from_directory(photos, subset="both", **options)
    ours = utils.image_dataset_from_directory(photos, subset="both", **options)
    for name, a, b in zip(("training", "validation"), ours, theirs, strict=True):
        alone = utils.image_dataset_from_directory(photos, subset=name, **options)
        assert a.file_paths == b.file_paths == alone.file_paths
    np.testing.assert_array_equal(whole(ours[1])[1], whole(theirs[1])[1])
    (x, y), (x_again, y_again) = whole(ours[0]), whole(ours[0])
    assert not np.array_equal(x, x_again)
    pairs = [sorted(zip(i.sum((1, 2, 3)), j, strict=True)) for i, j in ((x, y), (x_again, y_again))]
    assert pairs[0] == pairs[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("color_mode", "pixel"), [("rgb", [100] * 3), ("rgba", [100] * 3 + [255]), ("grayscale", [100])]
)
def test_a_messy_folder_of_images(tmp_path, color_mode, pixel):
    grey, accented = Image.new("RGB", (8, 8), (100,) * 3), unicodedata.normalize("NFD", "café")
    palette = grey.quantize()
    palette.info["transparency"] = b"\xff\x80"
    pictures = {
        "a/grey.PNG": grey.convert("L"),
        "a/palette.png": palette,
        "a/palette.GIF": grey.quantize(),
        "a/deep.png": Image.fromarray(np.full((8, 8), 100 * 257, "uint16")),
        f"{accented}/alpha.png": grey.convert("RGBA"),
        f"{accented}/print.JPEG": grey.convert("CMYK"),
    }
    junk = ".DS_Store a/._grey.PNG a/Thumbs.db a/.cache/x.png .git/x.png __MACOSX/a/x.png"
    write(tmp_path, pictures | dict.fromkeys(junk.split(), b"junk"))
    options = {"color_mode": color_mode, "shuffle": False}
    dataset = utils.image_dataset_from_directory(tmp_path, image_size=5, **options)
    flow = ImageDataGenerator().flow_from_directory(tmp_path, (5, 5), **options)
    assert dataset.class_names == list(flow.class_indices) == ["a", accented]
    np.testing.assert_allclose(whole(dataset)[0], np.full((6, 5, 5, len(pixel)), pixel), atol=1)
    expected = np.full((5, 5, 5, len(pixel)), pixel)
    if color_mode == "grayscale":  # As in Keras, load_img keeps all 16 bits of a grey image.
        expected[flow.filenames.index("a/deep.png")] *= 257
    np.testing.assert_allclose(flow[0][0], expected, atol=1)
    typed = utils.image_dataset_from_directory(tmp_path, class_names=["café", "a"], **options)
    assert whole(typed)[1].tolist() == [0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("format", ["tf", "grain"])
def test_a_model_trains_on_a_folder_and_hears_of_a_damaged_image(tmp_path, format):
    colors = {
        f"{c}/{n}.png": Image.new("RGB", (6, 6), c) for c in ("red", "blue") for n in range(4)
    }
    write(tmp_path, colors)
    dataset = utils.image_dataset_from_directory(
        tmp_path, image_size=2, batch_size=4, format=format
    )
    layers = kerax.layers
    model = kerax.Sequential(
        [layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(1, "sigmoid")]
    )
    model.compile(kerax.optimizers.SGD(1.0), "binary_crossentropy", metrics=["accuracy"])
    assert model.fit(dataset, epochs=4, verbose=0).history["accuracy"][-1] == 1
    damaged = tmp_path / "red/2.png"
    damaged.write_bytes(damaged.read_bytes()[:45])
    with pytest.raises(ValueError, match=r"red/2\.png' cannot be read as an image"):
        model.fit(dataset, verbose=0)


def test_texts_lose_their_marks_and_carriage_returns(tmp_path):
    text = "déjà\r\nvu"
    encoded = [text.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")]
    encoded.append(codecs.BOM_UTF16_BE + text.encode("utf-16-be"))
    write(tmp_path, {f"a/{n}.TXT": content for n, content in enumerate(encoded)})
    dataset = utils.text_dataset_from_directory(tmp_path, max_length=6)
    assert whole(dataset)[0].tolist() == ["déjà\nv"] * 5
    write(tmp_path, {"a/latin.txt": text.encode("latin-1")})
    with pytest.raises(ValueError, match=r"latin\.txt.*UTF-8"):
        list(utils.text_dataset_from_directory(tmp_path))


def test_texts_and_sounds_match_keras(keras_with_tf, tmp_path):
    write(tmp_path, {f"{'ab'[n % 2]}/{n}.txt": f"text {n}".encode() for n in range(10)})
    for n in range(10):
        wavfile.write(
            tmp_path / f"{'ab'[n % 2]}/{n}.wav", 8000, np.arange(-n, 9, dtype="int16") * 999
        )
    options = {"validation_split": 0.4, "subset": "both", "seed": 5}

    def validation(library, kind, **more):
        return whole(
            getattr(library, f"{kind}_dataset_from_directory")(tmp_path, **options, **more)[1]
        )

    (x, y), (their_x, their_y) = (validation(u, "text") for u in (utils, keras_with_tf.utils))
    assert (list(x), list(y)) == ([text.decode() for text in their_x], list(their_y))
    for length in (None, 12):
        ours, theirs = (
            validation(u, "audio", output_sequence_length=length)
            for u in (utils, keras_with_tf.utils)
        )
        np.testing.assert_array_equal(ours[0], theirs[0], strict=True)


def test_sounds_are_resampled(tmp_path):
    wavfile.write(tmp_path / "a.wav", 100, np.sin(np.arange(100) * np.pi / 10).astype("float32"))
    (sound,) = utils.audio_dataset_from_directory(tmp_path, None, sampling_rate=50, batch_size=None)
    np.testing.assert_allclose(sound[:, 0], np.sin(np.arange(50) * np.pi / 5), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_mode": "binary"}, "there are 3"),
        ({"class_names": ["dog", "cats"]}, "Did you mean 'cat'"),
        ({"labels": [0, 1]}, "labels has 2 entries"),
        ({"validation_split": 0.2, "subset": "training"}, "seed=None"),
        ({"validation_split": 0.01, "subset": "both", "seed": 1}, "none for validation"),
        ({"image_size": (8, 8, 3)}, "without channels"),
    ],
)
def test_bad_arguments_are_named(photos, options, message):
    with pytest.raises(ValueError, match=message):
        utils.image_dataset_from_directory(photos, **options)


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        utils.text_dataset_from_directory(tmp_path / "absent")
    write(tmp_path, {"flat.txt": b"text"})
    with pytest.raises(ValueError, match=rf"{tmp_path.name}.*labels=None"):
        utils.text_dataset_from_directory(tmp_path)
