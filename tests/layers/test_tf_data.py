import numpy as np
import pytest

import kerax
import kerax.tf
from kerax import layers, ops

tf = pytest.importorskip("tensorflow")
IMAGES = np.random.default_rng(0).integers(256, size=(14, 6, 5, 3), dtype="uint8")


def mapped(layer, batch_size=4, images=IMAGES):
    batches = tf.data.Dataset.from_tensor_slices(images).batch(batch_size).map(layer)
    return np.concatenate(list(batches))


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
@pytest.mark.parametrize(("scale", "offset"), [(1 / 255, 0), ([1, 2, 3], [-1, 0, 0.5])])
def test_rescaling_stays_in_tensorflow(scale, offset, dtype, monkeypatch):
    monkeypatch.delattr(tf, "numpy_function")
    layer = layers.Rescaling(scale, offset, dtype=dtype)
    assert mapped(layer).dtype == layer.compute_dtype
    np.testing.assert_allclose(mapped(layer), layer(IMAGES), rtol=1e-3)


def test_a_users_code_runs_for_each_batch():
    class Negated(layers.Rescaling):
        def call(self, inputs):
            return -super().call(inputs)

    np.testing.assert_array_equal(mapped(Negated(2)), -2.0 * IMAGES)
    generator = np.random.default_rng(0)
    noisy = kerax.Sequential([layers.Lambda(lambda x: x + generator.random())])
    assert len(np.unique(mapped(noisy, images=np.zeros((12, 1), "float32")))) == 3


def test_an_augmentation_draws_what_it_does_outside_a_pipeline():
    def augmentation():
        model = kerax.Sequential([layers.RandomFlip(seed=1), layers.RandomZoom(0.3, seed=2)])
        return lambda images: model(images, training=True)

    direct = augmentation()
    expected = np.concatenate([direct(IMAGES[i : i + 4]) for i in range(0, len(IMAGES), 4)])
    np.testing.assert_allclose(mapped(augmentation()), expected, atol=1e-2)


@pytest.mark.filterwarnings("error::UserWarning")
def test_images_of_many_sizes():
    dataset = tf.data.Dataset.range(2, 16).map(lambda size: tf.ones((size, 2, 1)))
    results = list(dataset.map(layers.Resizing(2, 2, "nearest")))
    np.testing.assert_array_equal(results, np.ones((14, 2, 2, 1)))


def test_parallel_pipelines_that_share_a_layer_never_draw_alike():
    noise = layers.GaussianNoise(1.0)
    zeros = tf.data.Dataset.from_tensors(np.zeros((1, 4), "float32")).repeat(200)
    views = [
        zeros.map(lambda x, view=view: view(x, training=True), num_parallel_calls=2).prefetch(2)
        for view in (noise, kerax.Sequential([noise]))
    ]
    draws = np.reshape(list(tf.data.Dataset.zip(*views).as_numpy_iterator()), (400, 4))
    assert len(np.unique(draws, axis=0)) == 400


def test_a_pipeline_follows_variables_and_attributes():
    scale, noise = kerax.Variable(2.0), layers.GaussianNoise(0.1)
    rescaled = tf.data.Dataset.from_tensors(tf.ones((1, 5000))).map(layers.Rescaling(scale))
    dataset = rescaled.map(lambda x: noise(x, training=True))
    for mean, deviation in ((2, 0.1), (5, 0.1), (5, 0.9)):
        scale.assign(mean)
        noise.stddev = deviation
        values = next(dataset.as_numpy_iterator())
        assert (values.mean(), values.std()) == pytest.approx((mean, deviation), 0.05)


def test_built_in_layers_are_traced_once_for_a_shape(monkeypatch):
    calls, call = [], layers.Resizing.call
    layer = layers.Resizing(3, 3)
    dataset = tf.data.Dataset.from_tensor_slices(IMAGES).batch(2).map(layer)
    monkeypatch.setattr(layers.Resizing, "call", lambda *args: calls.append(1) or call(*args))
    assert len(list(dataset)) == 7 and len(calls) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.cast(x, "float32") / 255,
        lambda x: ops.image.resize(ops.cast(x, "float32"), (3, 2)),
        lambda x: ops.reshape(x, (ops.shape(x)[0], -1)),
        lambda x: ops.concatenate(ops.split(x, 2, axis=1)[::-1], axis=2),
        lambda x: kerax.utils.to_categorical(x[:, 0, 0, 0], 256, "float32"),
        lambda x: kerax.utils.normalize(ops.cast(x, "float32"), ops.ndim(x) - 1),
        lambda x: ops.cond(ops.max(x) > 0, lambda: x // 2, lambda: x),
        lambda x: kerax.activations.softmax(ops.convert_to_tensor(x, "float32")),
    ],
)
def test_operations_compute_what_they_do_outside_a_pipeline(function):
    dataset = tf.data.Dataset.from_tensor_slices(IMAGES).batch(4).map(lambda x: function(x))
    expected = np.asarray(function(IMAGES))
    assert dataset.element_spec == tf.TensorSpec((None, *expected.shape[1:]), expected.dtype)
    np.testing.assert_allclose(np.concatenate(list(dataset)), expected, atol=1e-6)


def test_operations_keep_long_integers():
    dataset = tf.data.Dataset.range(2**30, 2**30 + 2)
    products = dataset.map(lambda n: ops.multiply(n, 8) + n)
    assert list(products.as_numpy_iterator()) == [9 * 2**30, 9 * 2**30 + 9]
    assert dataset.map(lambda n: ops.cast(n, "int32")).element_spec.dtype == tf.int32
    table = np.arange(3, dtype="int32")
    assert dataset.map(lambda n: ops.take(table, n % 3)).element_spec.dtype == tf.int32


def test_operations_copy_arrays_and_read_variables():
    array, variable = np.float32([1]), tf.Variable(2.0)
    dataset = tf.data.Dataset.from_tensors(3.0)
    dataset = dataset.map(lambda x: ops.multiply(ops.add(x, array), variable))
    array[0] = 100
    variable.assign(10.0)
    assert list(dataset.as_numpy_iterator()) == [40]


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: x + kerax.random.uniform(()),
        lambda x: kerax.random.normal(ops.shape(x)),
        lambda x: x + kerax.backend.random_normal((1,), seed=3),
        lambda x: x + kerax.tf.random.uniform((1,)),
        lambda x: x + kerax.function(kerax.random.uniform)(()),
        lambda x: layers.GaussianNoise(1.0)(np.zeros(2, "float32"), training=True),
    ],
)
def test_each_element_gets_draws_of_its_own(draw):
    dataset = tf.data.Dataset.from_tensor_slices(np.zeros(11, "float32")).batch(2)
    dataset = dataset.map(draw, num_parallel_calls=2).repeat(2)
    assert len({float(batch[0]) for batch in dataset}) == 12


def test_a_layer_built_in_a_pipeline_draws_its_weights_once():
    layer = layers.Dense(1, kernel_initializer=lambda shape, dtype: kerax.random.normal(shape))
    results = mapped(layer, images=np.ones((8, 2), "float32"))
    np.testing.assert_allclose(results, np.full((8, 1), layer.kernel.numpy().sum()), atol=1e-6)


def test_a_seeded_draw_stays_a_constant():
    dataset = tf.data.Dataset.range(1).map(lambda _: np.asarray(kerax.random.normal((2,), seed=1)))
    np.testing.assert_array_equal(next(iter(dataset)), kerax.random.normal((2,), seed=1))


def _taped(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = ops.square(x) + x
    return tape.gradient(y, x)


@pytest.mark.parametrize(
    ("function", "shape", "message"),
    [
        (lambda x: ops.sqrt(x), None, r"unknown number of axes.* tf\.ensure_shape"),
        (lambda x: ops.reshape(x, (ops.shape(x)[0] * 2,)), (None, 2), "straight from ops.shape"),
        (lambda x: kerax.random.SeedGenerator(1).next(), (), "would share this random draw"),
        (_taped, (), "Use kerax.GradientTape"),
    ],
)
def test_what_a_pipeline_cannot_do_is_refused(function, shape, message):
    dataset = tf.data.Dataset.from_generator(list, output_signature=tf.TensorSpec(shape))
    with pytest.raises(Exception, match=message):
        dataset.map(function)
