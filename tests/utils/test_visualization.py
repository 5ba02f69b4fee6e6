import inspect

import numpy as np
import pytest

import kerax

visualization = kerax.visualization
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (3, 40, 60, 3)).astype("uint8")
MASKS = RNG.integers(-1, 5, (3, 40, 60, 1))
BLACK, RED = np.zeros((1, 40, 60, 3), "uint8"), (255, 0, 0)
BOXES = {"boxes": [[[10, 20, 40, 30], [0, 0, 9, 9]]], "labels": [[1, -1]]}


@pytest.fixture
def pyplot():
    return pytest.importorskip("matplotlib.pyplot")


@pytest.mark.slow
def test_arguments_and_masks_are_those_of_keras(keras):
    for name in visualization.__all__:
        both = (inspect.signature(getattr(m.visualization, name)) for m in (kerax, keras))
        ours, theirs = ([(p.name, p.default) for p in each.parameters.values()] for each in both)
        assert ours == theirs
    colors = dict(enumerate(RNG.integers(0, 256, (5, 3)).tolist()))
    for options in (
        {},
        {"blend": False, "num_classes": 3},
        {"color_mapping": colors, "alpha": 0.3, "ignore_index": 2},
    ):
        want = keras.visualization.draw_segmentation_masks(IMAGES, MASKS, **options)
        got = visualization.draw_segmentation_masks(IMAGES, MASKS, **options)
        # Keras blends in float32 and truncates, which takes 1 from some values.
        np.testing.assert_allclose(got, np.asarray(want, int), rtol=0, atol=1)


def test_masks_in_any_layout_colour_only_their_classes():
    draw = visualization.draw_segmentation_masks
    want = draw(IMAGES, MASKS, 2, [RED, (0, 0, 255)], blend=False, ignore_index=1)
    np.testing.assert_array_equal(want, np.where(MASKS == 0, RED, IMAGES))
    first = IMAGES.transpose(0, 3, 1, 2) / 255
    got = draw(first, MASKS[..., 0], 1, {0: RED}, 1, data_format="channels_first")
    np.testing.assert_array_equal(got, want)
    assert draw(BLACK[..., :1] + 100, BLACK[..., 0], 1, [RED], 0.5)[0, 0, 0].tolist() == [
        177,
        50,
        50,
    ]


def test_boxes_lie_on_their_edges_in_any_format(pyplot):
    draw, want = visualization.draw_bounding_boxes, BLACK.copy()
    want[0, 19:32, 9:42], want[0, 22:29, 12:39] = RED, 0
    np.testing.assert_array_equal(draw(BLACK, BOXES, "xyxy", color=RED), want)
    relative = {"boxes": np.array([[[10.1, 20.1, 30, 10]]]) / [60, 40, 60, 40], "labels": [[0]]}
    np.testing.assert_array_equal(draw(BLACK, relative, "rel_xywh", color=RED), want)
    named, sure = (
        draw(BLACK, boxes, "xyxy", {1: "a"}, RED, font_scale=0.4)
        for boxes in (BOXES, BOXES | {"confidences": [[0.5, 0]]})
    )
    assert 0 < named[0, :19].sum() < sure[0, :19].sum() and (named == want)[0, 19:].all()
    assert not BLACK.any()


def test_a_gallery_shows_every_image_with_its_title(pyplot):
    names = {0: r"$\cat$"}
    visualization.plot_image_gallery(
        IMAGES / 255, [0, 1, 0], None, names, value_range=(0, 1), show=False
    )
    axes = pyplot.gcf().axes
    np.testing.assert_array_equal([ax.images[0].get_array() for ax in axes], IMAGES)
    assert [ax.get_title() for ax in axes] == [r"Label: $\cat$", "Label: 1", r"Label: $\cat$"]
    assert not axes[0].title.get_parse_math()


def test_galleries_of_boxes_and_masks(pyplot, tmp_path):
    visualization.plot_bounding_box_gallery(
        BLACK - 1.0, "xyxy", None, BOXES, (-1, 1), pred_color=RED, legend=True, show=False
    )
    want = visualization.draw_bounding_boxes(BLACK, BOXES, "xyxy", color=RED)
    np.testing.assert_array_equal(pyplot.gca().images[0].get_array(), want[0])
    assert [text.get_text() for text in pyplot.gcf().legends[0].texts] == ["Prediction"]
    visualization.plot_segmentation_mask_gallery(IMAGES, 5, y_pred=MASKS, show=False)
    shown = [ax.images[0].get_array() for ax in pyplot.gcf().axes]
    np.testing.assert_array_equal(shown[::2], IMAGES)
    np.testing.assert_array_equal(shown[1::2], visualization.draw_segmentation_masks(IMAGES, MASKS))
    visualization.plot_image_gallery(IMAGES[:1], path=tmp_path / "one.png")
    assert pyplot.imread(tmp_path / "one.png").any() and len(pyplot.get_fignums()) == 2


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("draw_bounding_boxes", (BLACK[0], BOXES, "xyxy"), r"images has shape \(40, 60, 3\)"),
        ("draw_bounding_boxes", (IMAGES, BOXES, "xyxy"), r"Pass \(3, n, 4\)"),
        ("draw_bounding_boxes", (BLACK, BOXES, "xy"), "bounding_box_format"),
        ("draw_bounding_boxes", (BLACK, BOXES, "xyxy", None, "red"), "color must be .* 'red'"),
        ("draw_segmentation_masks", (IMAGES, IMAGES), "argmax"),
        ("draw_segmentation_masks", (IMAGES, MASKS * 0 + 0.5), r"hold 0\.5"),
        ("draw_segmentation_masks", (IMAGES, MASKS, 2, {0: RED}), r"color_mapping\[1\]"),
        ("plot_image_gallery", (IMAGES, [0, 1]), r"y_true has shape \(2,\)"),
    ],
)
def test_bad_input_is_named(pyplot, name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(visualization, name)(*arguments)
    assert not pyplot.get_fignums()
