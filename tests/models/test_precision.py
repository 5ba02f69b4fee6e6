"""Sixteen bits lose no step and no id, and sixty-four are real when they are asked for."""

import numpy as np
import pytest

import kerax
from kerax import layers, mixed_precision, ops, optimizers

X = np.sin(np.arange(24, dtype="float32")).reshape(8, 3)
Y = X[:, :1] + 1
WIDE = np.array([[9_000_000_001], [9_000_000_002]])


@pytest.fixture(autouse=True)
def _default_precision():
    yield
    kerax.config.set_floatx("float32")
    mixed_precision.set_global_policy(None)


def scaled_by(style):
    class Regressor(kerax.Sequential):
        def train_step(self, data):
            with kerax.GradientTape() as tape:
                loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
                if style == "by hand":
                    scaled = loss * self.optimizer.dynamic_scale
                else:
                    scaled = loss if style == "never" else self.optimizer.scale_loss(loss)
            grads = tape.gradient(scaled, self.trainable_weights)
            if style == "unscales":
                grads = self.optimizer.get_unscaled_gradients(grads)
            self.optimizer.apply(grads, self.trainable_weights)
            return {"loss": loss, "scale": self.optimizer.dynamic_scale.value}

    return Regressor


@pytest.mark.parametrize("style", ["never", "scales", "unscales", "by hand"])
@pytest.mark.parametrize("wraps", [False, True])
def test_a_custom_step_takes_a_whole_step_however_it_scales(style, wraps):
    mixed_precision.set_global_policy("mixed_float16")
    model = scaled_by(style)([layers.Dense(1, kernel_initializer="zeros")])
    optimizer = optimizers.SGD(0.1)
    model.compile(optimizers.LossScaleOptimizer(optimizer, 64.0) if wraps else optimizer, "mse")
    model.optimizer.dynamic_scale.assign(64.0)
    model.fit(X, Y, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], 0.2 * X.T @ Y / 8, atol=2e-3)


def test_fit_and_a_loop_of_ones_own_may_share_an_optimizer():
    mixed_precision.set_global_policy("mixed_float16")
    model = kerax.Sequential([layers.Dense(1)])
    model.compile(optimizers.SGD(0.5), "mse")
    model.fit(X, Y, verbose=0)
    bias = model.weights[1]
    before = bias.numpy()
    model.optimizer.apply([np.ones(1)], [bias])
    np.testing.assert_allclose(bias.numpy(), before - 0.5)


def odd_ids():
    table = (np.arange(5000) % 2)[:, None]
    return layers.Embedding(5000, 1, weights=[table])


class Sliced(layers.Layer):
    def __init__(self):
        super().__init__()
        self.table = odd_ids()

    def call(self, ids):
        return self.table(ids[:, ::-1])


class Whole(Sliced):
    def call(self, ids):
        return self.table(ops.cast(ids, "int32")) * self.table(ids)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_ids_are_looked_up_as_given_or_refused(policy):
    mixed_precision.set_global_policy(policy)
    ids = np.array([[7, 257, 2909]])

    def rows(data, *stack):
        return kerax.Sequential([kerax.Input(data.shape[1:]), *stack]).predict(data, verbose=0)

    assert rows(ids, Sliced()).all()
    assert rows(ids.astype("float32"), Whole()).all()
    assert rows(ids[None], layers.TimeDistributed(odd_ids())).all()
    assert rows(ids, layers.Masking(), layers.Reshape((3, 1)), Sliced()).all()
    for stack in ([Sliced()], [layers.Reshape((3, 1)), Whole()]):
        with pytest.raises(ValueError, match="rounds ids"):
            rows(ids.astype("float32"), *stack)


def test_sums_and_scales_beyond_float16_do_not_overflow():
    mixed_precision.set_global_policy("mixed_float16")
    steps = np.full((1, 1000, 1), 100.0)
    assert layers.GlobalAveragePooling1D()(steps, mask=np.ones((1, 1000), bool)) == 100
    assert layers.Rescaling(1 / 65535)(np.uint16([65535])) == 1


@pytest.mark.parametrize(
    "make",
    [
        layers.LayerNormalization,
        layers.BatchNormalization,
        layers.RMSNormalization,
        layers.UnitNormalization,
        lambda: layers.GroupNormalization(1),
    ],
)
def test_normalization_reads_inputs_beyond_float16(make):
    x = X * 3e4 + 2e5
    expected = make()(x, training=True)
    mixed_precision.set_global_policy("mixed_float16")
    outputs = make()(x, training=True)
    assert outputs.dtype == "float16"
    np.testing.assert_allclose(outputs, expected, atol=3e-3)


def test_a_policy_is_set_by_name():
    model = kerax.Sequential([layer := layers.Dense(2)])
    assert model.predict(X, verbose=0).dtype == "float32"
    layer.dtype_policy = "mixed_bfloat16"
    assert (model.predict(X, verbose=0).dtype, layer.kernel.dtype) == ("bfloat16", "float32")


@pytest.mark.parametrize("how", ["floatx", "policy", "layer"])
def test_float64_is_computed_trained_and_saved_in_float64(how, tmp_path):
    if how == "floatx":
        kerax.config.set_floatx("float64")
    if how == "policy":
        mixed_precision.set_global_policy("float64")
    options = {"dtype": "float64"} if how == "layer" else {}
    model = kerax.Sequential([layers.Dense(1, kernel_initializer="ones", **options)])
    x = np.tile([1.0, 1e-10], (40, 1))
    for outputs in (model(x), model.predict(x, verbose=0), kerax.function(model)(x)):
        np.testing.assert_allclose(np.asarray(outputs) - 1, 1e-10, rtol=1e-4)
    model.compile(optimizers.SGD(1e-12), "mse", metrics=["mae"])
    model.fit(x, np.zeros(40), batch_size=4, verbose=0)
    model.save(tmp_path / "model.keras")
    kernel = kerax.models.load_model(tmp_path / "model.keras").get_weights()[0]
    assert 1 - kernel[0, 0] == pytest.approx(2e-11, rel=1e-3)


def test_going_back_to_float32_gives_jax_its_defaults_again():
    kerax.config.set_floatx("float64")
    kerax.config.set_floatx("float32")
    assert ops.convert_to_tensor(np.ones(1)).dtype == "float32"


def test_64_bit_values_are_exact_in_operations_variables_and_steps():
    seconds = np.array([1_700_000_000])
    assert ops.take(WIDE, [1]).tolist() == [9_000_000_002]
    assert ops.multiply(seconds, 1000).tolist() == [1_700_000_000_000]
    assert ops.max(ops.cast(seconds, "int64") * 1000) == np.int32(1700) * ops.cast(10**9, "int64")
    assert ops.arange(2**40, 2**40 + 1).tolist() == [2**40]
    assert float(kerax.Variable(1.0, dtype="float64") * 0.1) == 0.1
    count = kerax.Variable(2**40, dtype="int64", trainable=False)

    @kerax.function
    def step(values):
        count.assign_add(1)
        return ops.argmax(ops.cast(values, "int64")), ops.argmin(ops.cast(values, "float64"))

    assert [int(at) for at in step(WIDE)] == [1, 0]
    assert int(count) == 2**40 + 1
    with pytest.raises(ValueError, match="dtype='int64'"):
        kerax.Variable(0).assign(WIDE[0, 0])


@pytest.mark.filterwarnings("error::UserWarning")
def test_int64_data_reaches_the_model_whole():
    ids = kerax.Input((1,), dtype="int64")
    model = kerax.Model(ids, [ids % 10, ids * 1000])
    for data in (WIDE, np.tile(WIDE, (400, 1)), WIDE // 10):
        np.testing.assert_equal(model.predict(data, verbose=0), [data % 10, data * 1000])


def test_a_tensor_does_not_follow_its_array():
    array = kerax.data.batches.aligned_empty((2**16,), np.dtype("float32"))
    array[:] = 1
    tensor = ops.convert_to_tensor(array, "float32").block_until_ready()
    array[:] = 2
    assert tensor[0] == 1


def test_a_wide_id_may_be_computed_with_before_it_is_looked_up():
    ids = kerax.Input((1,), dtype="int64")
    model = kerax.Model(ids, layers.IntegerLookup(vocabulary=WIDE[:, 0] + 1)(ids + 1))
    assert model.predict(WIDE, verbose=0).tolist() == model(WIDE).tolist() == [[1], [2]]
