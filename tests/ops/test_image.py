"""What the table of cases cannot compare with Keras: random draws, and where Keras is wrong."""

import io

import jax
import numpy as np
import pytest
from PIL import Image

import kerax
from kerax import Input, utils
from kerax.ops import image
from tests.layers.parity import assert_close

BYTES = np.random.default_rng(0).integers(0, 256, (2, 6, 7, 3), "uint8")


@pytest.mark.slow
def test_elastic_shifts_are_as_large_and_smooth_as_in_keras_and_go_every_way(keras):
    grid = np.float32(np.moveaxis(np.indices((96, 96)), 0, -1))[None]

    def shifts(library):
        # At this size and scale, the layer uses the same alpha and sigma.
        layer = library.layers.RandomElasticTransform((1, 1), (0.3125, 0.3125), seed=2)
        moved = library.ops.image.elastic_transform(grid, 3.0, 1.5, seed=1), layer(grid)
        return (np.concatenate(moved) - grid)[:, 8:-8, 8:-8]

    for ours, theirs in zip(shifts(kerax), shifts(keras), strict=True):
        for order, axis in (0, 0), (1, 0), (1, 1):
            spreads = (np.diff(x, order, axis).std() for x in (ours, theirs))
            np.testing.assert_allclose(*spreads, rtol=0.12)
        assert abs(np.corrcoef(ours.reshape(-1, 2).T)[0, 1]) < 0.2


def test_integer_images_are_computed_in_floats():
    @jax.jit
    def results(x):
        similarity = image.ssim(x[0], x[0] // 2 * 2, 255, 3)
        return image.gaussian_blur(x, 3, 1.0), image.sobel_edges(x[0]), similarity

    (blurred, *rest), (wanted, *floats) = results(BYTES), results(BYTES.astype("float32"))
    np.testing.assert_array_equal(blurred, wanted.round().astype("uint8"), strict=True)
    assert_close(rest, floats)


@pytest.mark.parametrize(("strides", "dtype"), [(None, "int32"), ((1, 2), "uint8")])
def test_patches_are_put_back_exactly(strides, dtype):
    def there_and_back(x):
        patches = image.extract_patches(x, 3, strides, padding="same")
        return image.reconstruct_patches(patches, 3, (6, 7), strides, "same")

    pixels = BYTES.astype(dtype) + (2**24 + 1 if dtype == "int32" else 0)
    np.testing.assert_array_equal(jax.jit(there_and_back)(pixels), pixels, strict=True)


def test_images_of_unknown_size():
    x = Input((None, None, 3))
    assert image.elastic_transform(image.gaussian_blur(x), seed=1).shape == x.shape
    assert image.reconstruct_patches(image.extract_patches(x, 2), 2).shape == x.shape
    assert image.ssim(x, x).shape == (None,)


@pytest.mark.parametrize(
    ("dtype", "file_format", "value", "shown"),
    [
        ("int32", "TIFF", 200, 200),
        ("int32", "TIFF", 100 * 257, 100),
        ("int32", "TIFF", 200 << 23, 200),
        ("uint16", "PNG", 200, 0),
        ("uint16", "PPM", 200, 0),
    ],
)
def test_deep_grey_files_keep_their_brightness(dtype, file_format, value, shown):
    Image.fromarray(np.array([[0, value]], dtype)).save(file := io.BytesIO(), file_format)
    assert np.asarray(utils.load_img(file)).tolist() == [[[0] * 3, [shown] * 3]]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: image.reconstruct_patches(x, 2), "size=2 does not divide"),
        (lambda x: image.reconstruct_patches(x, (3, 1), (5, 5)), r"make \(18, 7\)"),
        (lambda x: image.reconstruct_patches(x, (3, 1), padding="same"), r"from \(16, 7\) to"),
        (lambda x: image.extract_patches_3d(x[0], 2), "with 4 axes"),
        (lambda x: image.extract_patches_3d(x, (2, 2)), "depth, height, width"),
        (lambda x: image.perspective_transform(x, np.ones((3, 2)), np.ones((3, 2))), r"\(4, 2\)"),
        (lambda x: image.gaussian_blur(x, sigma=(1, 2, 3)), "sigma must be"),
        (lambda x: image.ssim(x, x), "filter_size=11"),
        (lambda x: image.ssim(x, x[:, 1:]), "same height"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(attempt, BYTES)
