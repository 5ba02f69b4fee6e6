import inspect

import jax
import numpy as np
import pytest

import kerax
from kerax.utils import bounding_boxes as boxes
from tests.layers.parity import assert_close

random = np.random.default_rng(0)
A, B = np.float32(random.uniform(1, 20, (2, 2, 3, 4)) + np.array([0, 0, 20, 20]))
PADDED = np.where([[0], [0], [1]], np.float32(-1), B)
PAIR, ZEROS, SHAPE, VARIANCE = (
    np.float32([0.2, -0.4]),
    np.zeros(2, "float32"),
    (30, 50, 3),
    [0.1, 0.1, 0.2, 0.2],
)
FORMATS = [name for name in boxes.FORMATS if name != "rel_center_yxhw"]
LABELS = np.int32([[1, 2, 3], [4, 5, 6]])


def everything(library, a, b):
    def affine(angle, shear_x, shear_y, *centre):
        motion = angle, PAIR, -PAIR / 2, 1 + PAIR, shear_x, shear_y
        return library.affine_transform(a, *motion, 30, 50, *centre)

    coded = "xywh", "rel_xyxy", "center_xywh", VARIANCE, SHAPE
    return [
        [library.convert_format(a, name, "xyxy", 30, 50) for name in FORMATS],
        [library.convert_format(a, "rel_xywh", name, 30, 50) for name in FORMATS],
        library.convert_format({"boxes": a, "labels": LABELS}, "XYXY", "yxyx"),
        library.clip_to_image_size({"boxes": a, "labels": LABELS}, 12, 30),
        library.clip_to_image_size({"boxes": a / 25}, bounding_box_format="rel_xyxy"),
        affine(90 * PAIR, ZEROS, 40 * PAIR),
        affine(ZEROS, 40 * PAIR, ZEROS, 0.2, 0.7),
        library.crop(a, 5, 8, 20, 25),
        library.pad(a, 5, 8),
        library.compute_iou(a, b, "xywh"),
        library.compute_iou(a[0], b, "rel_yxyx", image_shape=SHAPE),
        library.compute_iou(a, PADDED, "xyxy", True, -2),
        library.compute_ciou(a, b, "xyxy"),
        library.encode_box_to_deltas(a, b, "xyxy", "yxyx"),
        library.encode_box_to_deltas(a, b, *coded),
        library.decode_deltas_to_boxes({"p3": a}, {"p3": b / 40}, *coded),
    ]


def test_numbers_and_signatures_are_those_of_keras(keras):
    theirs = keras.utils.bounding_boxes
    assert_close(*jax.jit(lambda *x: [everything(each, *x) for each in (boxes, theirs)])(A, B))
    for name in boxes.__all__:
        found = (inspect.signature(getattr(each, name)).parameters for each in (boxes, theirs))
        ours, wanted = ([(p.name, p.default) for p in each.values()] for each in found)
        assert ours == wanted


def test_a_turn_and_a_slant_together_are_one_after_the_other():
    def moved(point, angle, shear):
        return boxes.affine_transform(point, angle, 0, 0, 1, shear, 0, 30, 50)

    point = np.float32([[3, 7, 3, 7]])
    assert_close(*jax.jit(lambda x: (moved(x, 40, 25), moved(moved(x, 40, 0), 0, 25)))(point))


def test_what_keras_refuses_or_loses():
    @jax.jit
    def results(entry):
        tiny = np.float32([[0, 0, 1e-4, 1e-4]])
        clipped = boxes.clip_to_image_size(entry, 8, 8, "xywh")
        return clipped, boxes.compute_iou(tiny, tiny, "rel_xyxy")

    entry = {"boxes": np.int32([[6, 6, 4, 4], [9, 0, 2, 2]]), "labels": np.uint8([200, 3])}
    clipped, iou = results(entry)
    assert clipped["boxes"].tolist() == [[6, 6, 2, 2], [8, 0, 0, 2]]
    assert (clipped["labels"].tolist(), iou.tolist()) == ([200, -1], [[1]])
    assert boxes.convert_format(entry, "xywh", "xyxy") is not entry and entry["boxes"][0, 2] == 4


def test_in_a_saved_model(tmp_path):
    x = kerax.Input((3, 4))
    kerax.Model(x, boxes.convert_format(x, "xyxy", "yxyx")).save(tmp_path / "model.keras")
    assert_close(kerax.saving.load_model(tmp_path / "model.keras")(A), A[..., [1, 0, 3, 2]])


@pytest.mark.slow
def test_in_tf_data(caplog):
    tf = pytest.importorskip("tensorflow")
    rows = tf.data.Dataset.from_tensor_slices(({"boxes": A, "labels": LABELS}, [10, 10]))

    def in_pixels(entry, side):
        return boxes.convert_format(entry, "rel_xyxy", "xyxy", side, width=10)

    rows = rows.map(in_pixels)
    assert "AutoGraph" not in caplog.text
    assert rows.element_spec["boxes"].shape == (3, 4)
    assert_close(next(rows.as_numpy_iterator()), {"boxes": 10 * A[0], "labels": LABELS[0]})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: boxes.convert_format(A, "xyxy", "xxyy"), "target 'xxyy'"),
        (lambda: boxes.convert_format(A, "xyxy", "rel_xyxy"), "image's size"),
        (lambda: boxes.convert_format(A[..., :3], "xyxy", "xyxy"), "four numbers"),
        (lambda: boxes.clip_to_image_size({"boxes": A}), "Pass both"),
        (lambda: boxes.clip_to_image_size(A, 4, 4), "must be a dict"),
        (lambda: boxes.crop(A, 0, 0, 4, 4, "rel_xyxy"), "get pixels first"),
        (lambda: boxes.compute_iou(A[0, 0], B, "xyxy"), r"\(n, 4\)"),
        (lambda: boxes.encode_box_to_deltas(A, B, "xyxy", "xyxy", "xyxy"), "encoding_format"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
