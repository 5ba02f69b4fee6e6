"""The small things beside `Model` and `Layer`: scopes, functions, policies and settings."""

import copy
import pickle

import jax
import pytest

import kerax
from kerax import dtype_policies, layers
from kerax.symbolic import get_source_inputs
from kerax.utils.settings import Config
from tests.layers.parity import assert_close, normal

X = normal(4, 2)


def test_name_scopes_give_the_paths_of_keras(keras):
    def paths(library):
        class Gated(library.Layer):
            def build(self, input_shape):
                with library.name_scope("gate"):
                    self.dense = library.layers.Dense(1, kernel_initializer="ones", name="dense")
                    self.dense.build(input_shape)

            def call(self, x):
                return x

        with library.name_scope("a"), library.name_scope("b"):
            layer, inside = Gated(name="gated"), library.Variable(1.0, name="v")
            layer(X)
        return inside.path, layer.weights[0].path, library.Variable(1.0, name="v").path

    assert paths(kerax) == paths(keras) == ("a/b/v", "a/b/gated/gate/dense/kernel", "v")


def test_a_stateless_scope_is_that_of_keras(keras):
    def figures(library):
        layer = library.layers.BatchNormalization(activity_regularizer="l2")
        layer.build(X.shape)

        def loss(gamma):
            with library.StatelessScope([(layer.gamma, gamma)], collect_losses=True) as scope:
                outputs = layer(X, training=True)
            assert scope.get_current_value(layer.beta) is None
            return sum(scope.losses), (outputs, scope.get_current_value(layer.moving_mean))

        return jax.jit(jax.grad(loss, has_aux=True))(normal(2)), layer.get_weights()

    assert_close(figures(kerax), figures(keras))
    with pytest.raises(ValueError, match=r"has shape \(\), but its value has shape \(4, 2\)"):
        kerax.StatelessScope([(kerax.Variable(1.0), X)])


def test_a_function_of_ones_own_operation_is_that_of_keras(keras):
    def figures(library, sources_of):
        class Halves(library.Operation):
            def call(self, x):
                return x / 2

            def compute_output_spec(self, x):
                return library.KerasTensor(x.shape)

        a, b = library.KerasTensor((None, 2), name="a"), library.Input((2,), name="b")
        total = Halves()(b) + a
        assert [x.name for x in sources_of(total)] == ["b", "a"]
        function = library.Function([a, b], {"total": total})
        assert function.compute_output_spec([a, b])["total"].shape == (None, 2)
        assert sum(isinstance(each, Halves) for each in function.operations) == 1
        return function([X, 3 * X])

    assert_close(figures(kerax, get_source_inputs), figures(keras, keras.utils.get_source_inputs))


@kerax.saving.register_keras_serializable()
class Doubles(kerax.Operation):
    def call(self, x):
        return 2 * x


def test_an_operation_keeps_its_dtypes_under_any_policy(tmp_path):
    kerax.mixed_precision.set_global_policy("mixed_float16")
    try:
        x = kerax.Input((2,))
        model = kerax.Model(x, Doubles("twice").symbolic_call(x))
    finally:
        kerax.mixed_precision.set_global_policy("float32")
    model.save(tmp_path / "model.keras")
    for each in model, kerax.saving.load_model(tmp_path / "model.keras"):
        assert_close(each.get_layer("twice")(1e5 * X), 2e5 * X)
    assert isinstance(model, kerax.Operation)
    assert not isinstance(model, Doubles)


def test_devices_by_name_and_the_version():
    for name in "cpu:0", "CPU", (cpu := jax.devices("cpu")[0]):
        with kerax.device(name):
            assert kerax.ops.convert_to_tensor(X).device == cpu
    with pytest.raises(ValueError, match="'disk' names no device"):
        kerax.device("disk")
    assert kerax.version() == kerax.__version__


def test_policies_are_written_as_keras_writes_them(keras):
    entry = keras.dtype_policies.serialize(keras.dtype_policies.get("mixed_float16"))
    policy = dtype_policies.deserialize(entry)
    assert policy == kerax.FloatDTypePolicy("mixed_float16")
    assert dtype_policies.serialize(policy) == entry
    assert dtype_policies.get(None).name == "float32"


def test_settings_are_attributes_and_can_be_frozen():
    config = Config(rate=0.1)
    config.epochs = 3
    copy.copy(config).rate = 5
    config.freeze()
    for twin in config, pickle.loads(pickle.dumps(config)), copy.deepcopy(config):
        assert {**twin} == twin.as_dict() == {"rate": 0.1, "epochs": 3}
        with pytest.raises(ValueError, match="unfreeze"):
            twin.update(rate=1)
    config.unfreeze()
    assert config.pop("epochs") == 3
    with pytest.raises(AttributeError, match="Did you mean 'rate'"):
        _ = config.rates


class Block(kerax.Model):
    def __init__(self):
        super().__init__()
        self.first, self.second = layers.Dense(2), layers.Dense(2)

    def call(self, x):
        return self.second(self.first(x))


@pytest.mark.parametrize("options", [{}, {"recursive": True}])
def test_a_clone_is_frozen_where_its_model_is(options):
    x = kerax.Input((2,))
    stack, graph = kerax.Sequential([layers.Dense(2)]), kerax.Model(x, layers.Dense(2)(x))
    model = kerax.Sequential([kerax.Input((2,)), stack, graph, whole := Block(), part := Block()])
    stack.trainable = graph.trainable = whole.trainable = part.second.trainable = False
    inputs = kerax.Input((2,)) if options else None
    twin = kerax.models.clone_model(model, inputs, **options)
    assert [layer.trainable for layer in twin.layers] == [False, False, False, True]
    assert [w.trainable for w in twin.weights] == [w.trainable for w in model.weights]
