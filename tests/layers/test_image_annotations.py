"""Masks and boxes follow their images. The oracle is a painted rectangle, not Keras."""

import jax
import numpy as np
import pytest

import kerax
from kerax import layers
from kerax.core.function import function
from tests.layers.parity import assert_close, assert_config_round_trips

pytestmark = pytest.mark.filterwarnings("ignore:.*within its frame")

HEIGHT, WIDTH = 48, 72
# Too large for a float32 to hold.
CLASS = 2**24 + 1
# Two in the open, and two at the edges, where they are cut but never lost.
BOXES = np.float32([[26, 16, 44, 30], [30, 20, 52, 34], [0, 0, 34, 22], [38, 24, 72, 48]])
EMPTY = {"fill_mode": "constant", "seed": 1}
MOVERS = {
    "flip": lambda **k: layers.RandomFlip(seed=1, **k),
    "flip vertically": lambda **k: layers.RandomFlip("vertical", seed=1, **k),
    "rotate": lambda **k: layers.RandomRotation(0.4, **EMPTY, **k),
    "zoom": lambda **k: layers.RandomZoom(0.4, 0.3, **EMPTY, **k),
    "shift": lambda **k: layers.RandomTranslation(0.3, 0.2, **EMPTY, **k),
    "shear": lambda **k: layers.RandomShear(0.3, 0.2, **EMPTY, **k),
    "crop": lambda **k: layers.RandomCrop(30, 40, seed=1, **k),
    "crop enlarged": lambda **k: layers.RandomCrop(60, 50, seed=1, **k),
    "centre": lambda **k: layers.CenterCrop(25, 31, **k),
    "centre enlarged": lambda **k: layers.CenterCrop(60, 50, **k),
    "resize": lambda **k: layers.Resizing(60, 36, **k),
    "resize cropped": lambda **k: layers.Resizing(40, 30, crop_to_aspect_ratio=True, **k),
    "resize padded": lambda **k: layers.Resizing(50, 50, pad_to_aspect_ratio=True, **k),
    "height": lambda **k: layers.RandomHeight((0.2, 0.5), seed=1, **k),
    "width": lambda **k: layers.RandomWidth((0.2, 0.5), seed=1, **k),
}


def painted(boxes=BOXES):
    """An image for each box, which comes with a second box that is padding."""
    inside = np.zeros((len(boxes), HEIGHT, WIDTH, 1), bool)
    for mask, (left, top, right, bottom) in zip(inside, boxes.astype(int), strict=True):
        mask[top:bottom, left:right] = True
    return {
        "images": inside.repeat(3, -1).astype("float32"),
        "segmentation_masks": inside * np.int32(CLASS),
        "bounding_boxes": {
            "boxes": np.stack([boxes, np.full_like(boxes, -1)], 1),
            "labels": np.tile(np.int32([3, -1]), (len(boxes), 1)),
        },
        "labels": np.float32(1001.5) + np.arange(len(boxes), dtype="float32"),
    }


def extent(inside):
    rows, columns = np.nonzero(inside)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def assert_aligned(data):
    data = jax.tree.map(np.asarray, data)
    images, masks = data["images"][..., 0].astype("float32"), data["segmentation_masks"][..., 0]
    boxes, labels = data["bounding_boxes"]["boxes"], data["bounding_boxes"]["labels"]
    assert masks.dtype == "int32" and set(np.unique(masks)) == {0, CLASS}
    # The nearest of four pixels has at least a quarter of the weight.
    assert images[masks > 0].min() >= 0.24 and images[masks == 0].max() <= 0.76
    # The tip of a turned corner can pass between the middles of pixels.
    np.testing.assert_allclose(boxes[:, 0], [extent(mask) for mask in masks], atol=1.3)
    assert (boxes[:, 1] == -1).all() and (labels == [3, -1]).all()
    np.testing.assert_array_equal(data["labels"], painted()["labels"], strict=True)


def assert_same(got, want):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), got, want)


@pytest.mark.parametrize("name", MOVERS)
def test_masks_and_boxes_follow_their_images(name):
    layer = MOVERS[name](bounding_box_format="xyxy")
    moved = function(layer)(painted())
    assert_aligned(moved)
    assert not np.array_equal(moved["bounding_boxes"]["boxes"][:, 0], BOXES)
    assert_same(moved["images"], function(MOVERS[name]())(painted()["images"]))
    assert_aligned(function(layer)(painted(), training=False))
    assert layer.get_config()["bounding_box_format"] == "xyxy"
    assert_config_round_trips(layer)


@pytest.mark.parametrize("name", ["height", "width"])
def test_they_follow_a_change_of_size(name):
    moved = MOVERS[name](bounding_box_format="xyxy")(painted())
    assert moved["images"].size > painted()["images"].size
    assert_aligned(moved)


@pytest.mark.parametrize(
    ("kind", "arguments", "want"),
    [
        (layers.RandomRotation, [(0.25, 0.25)], [28, 16, 42, 34]),
        (layers.RandomZoom, [(-0.5, -0.5)], [16, 8, 52, 36]),
        (layers.RandomTranslation, [(0.5, 0.5), (-0.125, -0.125)], [17, 40, 35, 48]),
        (layers.Resizing, [24, 144], [52, 8, 88, 15]),
    ],
)
def test_boxes_are_exact(kind, arguments, want):
    moved = function(kind(*arguments, bounding_box_format="xyxy"))(painted(BOXES[:1]))
    assert_close(moved["bounding_boxes"]["boxes"][0, 0], np.float32(want))


def written_as(box_format, box, height, width):
    x0, y0, x1, y1 = np.divide(box, [width, height] * 2 if "rel" in box_format else 1)
    x, y, w, h = (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0
    orders = {"xyxy": [x0, y0, x1, y1], "yxyx": [y0, x0, y1, x1], "xywh": [x0, y0, w, h]}
    orders |= {"center_xywh": [x, y, w, h], "center_yxhw": [y, x, h, w]}
    return np.float32([orders[box_format.removeprefix("rel_")]])


@pytest.mark.parametrize("prefix", ["", "rel_"])
@pytest.mark.parametrize("order", ["xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw"])
def test_every_format(prefix, order):
    name = prefix + order
    entry = {"boxes": written_as(name, [10, 16, 44, 30], HEIGHT, WIDTH), "labels": np.ones(1)}
    layer = layers.CenterCrop(20, 40, bounding_box_format=name.upper())
    moved = layer({"images": np.zeros((HEIGHT, WIDTH, 1)), "bounding_boxes": entry})
    assert_close(moved["bounding_boxes"]["boxes"], written_as(name, [0, 2, 28, 16], 20, 40))


@pytest.mark.parametrize("labels", [np.uint8([1, 200, 3, 4]), np.eye(4, dtype="float32")])
def test_a_box_that_leaves_the_frame_becomes_padding(labels):
    inside, outside, touching, point = [3, 3, 9, 5], [0, 0, 1, 1], [0, 2, 2, 6], [4, 4, 4, 4]
    entry = {"boxes": np.int32([inside, outside, touching, point]), "labels": labels, "ids": 7}
    layer = layers.CenterCrop(4, 4, bounding_box_format="xyxy")
    moved = layer({"images": np.zeros((8, 8, 1)), "bounding_boxes": entry})["bounding_boxes"]
    assert moved["boxes"].tolist() == [[1, 1, 4, 3], [0] * 4, [0] * 4, [2] * 4]
    want = labels.astype(float)
    want[1:3] = -1
    assert moved["labels"].tolist() == want.tolist() and moved["ids"] == 7


def test_a_box_that_covers_the_frame_stays_and_no_boxes_are_fine():
    layer = layers.RandomRotation((0.125, 0.125), bounding_box_format="xyxy")
    for count in 1, 0:
        entry = {"boxes": np.tile([0.0, 0, 9, 9], (count, 1)), "labels": np.ones(count)}
        moved = function(layer)({"images": np.zeros((9, 9, 1)), "bounding_boxes": entry})
        assert_close(moved["bounding_boxes"], entry)


@pytest.mark.parametrize("name", ["flip", "rotate", "crop", "resize padded"])
@pytest.mark.parametrize(
    ("data_format", "is_batch", "is_bare", "dtype"),
    [
        ("channels_first", True, False, "uint8"),
        ("channels_first", False, True, "bool"),
        ("channels_last", True, True, "float32"),
    ],
)
def test_layouts_and_dtypes(name, data_format, is_batch, is_bare, dtype):
    def laid_out(data):
        axis = -3 if data_format == "channels_first" else -1
        masks = np.moveaxis(data["segmentation_masks"] > 0, -1, axis).astype(dtype)
        data = data | {"segmentation_masks": masks.squeeze(axis) if is_bare else masks}
        data["images"] = np.moveaxis(data["images"], -1, axis)
        return data if is_batch else jax.tree.map(lambda x: x[0], data)

    data = painted(BOXES[:1])
    want = laid_out(function(MOVERS[name](bounding_box_format="xyxy"))(data))
    got = function(MOVERS[name](bounding_box_format="xyxy", data_format=data_format))(
        laid_out(data)
    )
    assert_same(got["segmentation_masks"], want["segmentation_masks"])
    assert_close(got, want)


def test_a_mask_is_filled_with_zero_or_as_its_image_is():
    ids = np.arange(1, 25, dtype="float32").reshape(4, 6, 1)
    data = {"images": ids, "segmentation_masks": ids.astype("uint8")}
    reflected = layers.RandomTranslation((0.5, 0.5), 0)(data)
    assert_close(reflected["segmentation_masks"], reflected["images"])
    for layer in (
        layers.RandomTranslation((0.5, 0.5), 0, "constant", fill_value=127.5),
        layers.Resizing(6, 6, pad_to_aspect_ratio=True, fill_value=127.5),
    ):
        moved = layer(data)
        assert (moved["images"][0] == 127.5).all() and not moved["segmentation_masks"][0].any()


def test_a_mask_may_have_another_resolution():
    data = painted()
    data = {"images": data["images"], "segmentation_masks": data["images"][:, ::2, ::2, 0]}
    moved = function(layers.RandomTranslation((0.25, 0.25), (0.25, 0.25), "constant"))(data)
    assert_close(moved["segmentation_masks"], moved["images"][:, ::2, ::2, 0])


@pytest.mark.parametrize(
    "make",
    [
        lambda **k: layers.Rescaling(2.0, 1.0, **k),
        lambda **k: layers.RandomBrightness((0.2, 0.2), bounding_box_format="xyxy", **k),
        lambda **k: layers.RandomGrayscale(1.0, **k),
        lambda **k: layers.RandomInvert((1, 1), **k),
    ],
)
def test_colours_leave_the_rest_alone_in_mixed_precision_too(make):
    data = painted(BOXES + 0.01)
    data["segmentation_masks"] = data["images"] * 1001
    changed = function(make(dtype="mixed_bfloat16"))(data)
    assert_same(changed["images"], function(make(dtype="mixed_bfloat16"))(data["images"]))
    assert changed["images"].dtype == "bfloat16"
    assert_same(changed | {"images": 0}, data | {"images": 0})


def pipeline(**options):
    moving = [MOVERS[name](bounding_box_format="xyxy", **options) for name in ("flip", "crop")]
    return kerax.Sequential([*moving, layers.Rescaling(1.0, **options)])


def test_mixed_precision_moves_masks_and_boxes_as_full_precision_does():
    data = painted(BOXES + 0.01)
    data["segmentation_masks"] = data["images"] * 1001
    half, full = (
        function(pipeline(dtype=dtype))(data, training=True)
        for dtype in ("mixed_bfloat16", "float32")
    )
    assert half["images"].dtype == "bfloat16"
    assert_same(half | {"images": 0}, full | {"images": 0})


def test_in_a_dataset():
    model = pipeline()
    rows = kerax.data.Dataset.from_tensor_slices(painted())
    assert_aligned(next(iter(rows.map(lambda x: model(x, training=True)).batch(4))))


def test_in_tf_data():
    tf, model = pytest.importorskip("tensorflow"), pipeline()
    rows = tf.data.Dataset.from_tensor_slices(painted())
    batches = rows.batch(4).map(lambda x: model(x, training=True))
    assert batches.element_spec["segmentation_masks"].shape.as_list() == [None, 30, 40, 1]
    assert_aligned(next(batches.as_numpy_iterator()))
    rotated = rows.map(MOVERS["rotate"](bounding_box_format="xyxy")).batch(4)
    assert_aligned(next(rotated.as_numpy_iterator()))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("is_in_model", [False, True])
def test_a_size_is_drawn_in_tf_data(is_in_model):
    tf, layer = pytest.importorskip("tensorflow"), MOVERS["height"](bounding_box_format="xyxy")
    layer = kerax.Sequential([layer]) if is_in_model else layer
    batches = tf.data.Dataset.from_tensors(painted()).map(lambda x: layer(x, training=True))
    assert batches.element_spec["images"].shape.as_list() == [4, None, WIDTH, 3]
    moved = next(batches.as_numpy_iterator())
    assert moved["images"].shape[1] > HEIGHT
    assert_aligned(moved)
    plain = tf.data.Dataset.from_tensors(moved["images"]).map(lambda x: layer(x, training=True))
    assert next(iter(plain)).shape[1] > moved["images"].shape[1]


def test_in_a_saved_model_for_any_size(tmp_path):
    data = painted()
    inputs = jax.tree.map(
        lambda x: kerax.Input([None if n > 4 else n for n in x.shape[1:]], dtype=x.dtype), data
    )
    outputs = MOVERS["resize padded"](bounding_box_format="xyxy")(inputs)
    assert outputs["segmentation_masks"].shape == (None, 50, 50, 1)
    kerax.Model(inputs, outputs).save(tmp_path / "model.keras")
    assert_aligned(kerax.saving.load_model(tmp_path / "model.keras").predict(data, verbose=0))


@pytest.mark.parametrize(
    ("box_format", "entries", "message"),
    [
        (None, {}, "bounding_box_format=None"),
        ("xxyy", {}, "bounding_box_format 'xxyy'"),
        ("xyxy", {"bounding_boxes": BOXES}, "dict with 'boxes' and 'labels'"),
        ("xyxy", {"bounding_boxes": {"boxes": BOXES, "labels": np.ones(4)}}, r"\(4, n, 4\)"),
        ("xyxy", {"segmentation_masks": np.ones((4, WIDTH, HEIGHT))}, "its height and width"),
        ("xyxy", {"segmentation_masks": np.ones((4, 24, 36))}, "its height and width"),
    ],
)
def test_mistakes_are_explained(box_format, entries, message):
    with pytest.raises(ValueError, match=message):
        layers.CenterCrop(8, 8, bounding_box_format=box_format)(painted() | entries)


@pytest.mark.parametrize("form", ["lists", "ragged", "map"])
def test_boxes_of_differing_counts_are_padded(form):
    entry = {"boxes": [[], [[1.0, 2, 3, 4], [0, 0, 2, 2]]], "labels": [[], [7, 1]]}
    if form != "lists":
        tf = pytest.importorskip("tensorflow")
        entry = {key: tf.ragged.constant(rows) for key, rows in entry.items()}
    data = {"images": np.zeros((2, 4, 4, 1), "float32"), "bounding_boxes": entry}
    layer = layers.Resizing(8, 8, bounding_box_format="xyxy")
    if form == "map":
        result = next(iter(tf.data.Dataset.from_tensors(data).map(layer)))
    else:
        result = layer(data)
    found = {key: np.asarray(x).tolist() for key, x in result["bounding_boxes"].items()}
    assert found["labels"] == [[-1, -1], [7, 1]]
    assert found["boxes"] == [[[-1] * 4] * 2, [[2, 4, 6, 8], [0, 0, 4, 4]]]
