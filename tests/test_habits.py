"""What Keras 2 scripts write and Keras 3 refuses. None of it may warn."""

import importlib
import sys
import threading

import jax
import numpy as np
import pytest

import kerax
from kerax import backend as K
from kerax import layers, losses, metrics, ops, optimizers
from tests.layers.parity import assert_close, normal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, Y = normal(6, 3), normal(6, 1)


@pytest.fixture(scope="module")
def model():
    model = kerax.Sequential([layers.Dense(1, "sigmoid", input_dim=3)])
    model.compile(optimizers.SGD(lr=0.0), "binary_crossentropy", metrics="acc")
    return model


@pytest.mark.parametrize(
    ("first", "shape"),
    [
        (lambda: layers.Dense(2, input_shape=[3]), (None, 3)),
        (lambda: layers.Dense(2, input_dim=3), (None, 3)),
        (lambda: layers.Dense(2, batch_input_shape=(5, 3)), (5, 3)),
        (lambda: layers.SimpleRNN(2, input_dim=3), (None, None, 3)),
        (lambda: layers.Embedding(9, 2, input_length=4), (None, 4)),
        (lambda: layers.InputLayer(input_shape=(3,)), (None, 3)),
        (lambda: kerax.Input(shape=4), (None, 4)),
    ],
)
def test_a_declared_input_builds_the_model(first, shape):
    model = kerax.Sequential([first(), layers.Dense(7)])
    assert model.input.shape == model.layers[0].input_shape == shape
    assert model.layers[-1].output_shape[-1] == model.weights[-1].shape[0] == 7


def test_tensorflow_activations_map_by_name_and_other_calls_point_to_ops():
    tf = pytest.importorskip("tensorflow")
    for name in "relu", "softmax", "sigmoid", "tanh", "leaky_relu", "elu", "swish", "gelu":
        assert layers.Dense(1, getattr(tf.nn, name)).activation is getattr(kerax.activations, name)
    with pytest.raises(Exception, match=r"kerax\.ops"):
        layers.Lambda(lambda x: tf.square(x))(kerax.Input((3,)))
    with pytest.raises(Exception, match=r"kerax\.ops"):
        tf.square(kerax.Input((3,)))
    model = kerax.Sequential([layers.Dense(1)])
    model.compile("sgd", lambda y, y_pred: tf.reduce_mean(y - y_pred))
    with pytest.raises(Exception, match=r"kerax\.ops"):
        model.fit(X, Y, verbose=0)


def test_a_gradient_tape_has_tensorflows_signature():
    weight = kerax.Variable(3.0)

    @kerax.function
    def slopes():
        with kerax.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(weight)
            square, cube = weight**2, weight**3
        return tape.gradient(square, weight), tape.gradient(target=cube, sources=[weight])

    assert slopes() == (6, [27])


def test_lr_and_decay_set_the_rate():
    weight, optimizer = kerax.Variable(0.0), optimizers.legacy.SGD(lr=0.5, decay=1.0)
    for _ in range(2):
        optimizer.apply_gradients([(1.0, weight)])
    assert float(weight) == -0.75
    assert not kerax.Variable(0.0)
    adam = optimizers.Adam(lr=0.5)
    K.set_value(adam.lr, adam.lr / 2)
    assert K.get_value(adam.learning_rate) == 0.25


def test_gradients_that_the_script_unscales_are_not_unscaled_again():
    weight, optimizer = kerax.Variable(0.0), optimizers.LossScaleOptimizer(optimizers.SGD(1.0))
    grads = optimizer.get_unscaled_gradients([optimizer.get_scaled_loss(2.0)])
    optimizer.apply_gradients(zip(grads, [weight], strict=True))
    assert (grads, float(weight)) == ([2], -2)


def test_short_names_of_losses():
    assert losses.mae is losses.MAE is losses.mean_absolute_error
    assert_close([metrics.mse(Y, 0 * Y), losses.MSE(Y, 0 * Y)], [Y[:, 0] ** 2] * 2)
    assert_close(losses.MeanSquaredError(losses.Reduction.SUM)(Y, 0 * Y), (Y**2).sum())


def batches():
    while True:
        yield X, Y > 0


def test_the_generator_methods(model):
    scores, figures = model.predict_proba(X), model.evaluate(X, Y > 0, verbose=0)
    history = model.fit_generator(batches(), 2, 3, verbose=0, workers=1).history
    assert_close(history, {"loss": figures[:1] * 3, "acc": figures[1:] * 3})
    assert_close(model.evaluate_generator(batches(), 2), figures)
    assert_close(model.predict_generator(batches(), steps=2), np.tile(scores, (2, 1)))
    np.testing.assert_array_equal(model.predict_classes(X), scores > 0.5)
    assert kerax.Sequential([layers.Softmax()]).predict_classes(X).tolist() == [*X.argmax(1)]


def test_workers_load_a_sequence_in_parallel(model):
    meeting = threading.Barrier(2, timeout=30)

    class Batches(kerax.utils.Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            meeting.wait()
            return X, Y > 0

    model.fit(data := Batches(), verbose=0, workers=2, max_queue_size=4, use_multiprocessing=False)
    assert data.workers == 1
    with pytest.raises(ValueError, match="workers must be"):
        model.fit(data, workers=-1)


def test_old_layer_arguments():
    assert_close(layers.LeakyReLU(alpha=0.5)(X), np.maximum(X, X / 2))
    assert_close(
        layers.Embedding(6, 3, weights=[X], input_length=2)(np.array([[4, 1]])), X[None, [4, 1]]
    )
    x = kerax.Input((3,))
    assert kerax.Model(input=x, output=layers.Dense(2)(x)).output_shape == (None, 2)


def test_backend_functions_take_symbolic_tensors():
    x = kerax.Input((3,))
    assert K.int_shape(x) == (None, 3)
    assert_close(kerax.Model(x, K.mean(K.square(x), axis=-1))(X), (X**2).mean(-1))


def test_reset_states():
    mean, rnn = metrics.Mean(), layers.SimpleRNN(2, stateful=True, batch_input_shape=(6, 3, 1))
    model = kerax.Sequential([rnn])
    first = model.predict(X[..., None], verbose=0)
    assert not np.allclose(model.predict(X[..., None], verbose=0), first)
    mean(1.0)
    model.reset_states()
    mean.reset_states()
    assert mean.result() == 0
    assert_close(model.predict(X[..., None], verbose=0), first)


def test_python_lists_are_data(model):
    history = model.fit(X.tolist(), (Y > 0).tolist(), verbose=0).history
    assert_close(history["loss"][0], model.evaluate(X, Y > 0, verbose=0)[0])
    assert_close(model.predict(X.tolist(), verbose=0), model(X))


def test_one_flat_list_of_metrics_serves_several_outputs():
    x = kerax.Input((1,))
    model = kerax.Model(x, [layers.Identity(name=name)(x) for name in "ab"])
    model.compile(loss="mse", metrics=["mae"])
    logs = model.test_on_batch(Y, [Y + 1, Y + 2], return_dict=True)
    assert logs == pytest.approx({"loss": 5, "a_loss": 1, "b_loss": 4, "a_mae": 1, "b_mae": 2})


def test_symbolic_losses_and_metrics_inside_layers_are_logged():
    class Measuring(layers.Layer):
        def __init__(self):
            super().__init__()
            self.mean = metrics.Mean(name="mean")

        def call(self, inputs):
            self.add_metric(self.mean(inputs))
            self.add_metric(ops.max(inputs), name="top", aggregation="mean")
            return inputs

    x = kerax.Input((3,))
    model = kerax.Model(x, Measuring()(x))
    model.add_loss(K.sum(x))
    model.add_metric(K.min(x), name="bottom")
    model.compile()
    want = {"loss": X.sum(), "mean": X.mean(), "top": X.max(), "bottom": X.min()}
    assert model.test_on_batch(X, return_dict=True) == pytest.approx(want, rel=1e-5)
    with pytest.raises(ValueError, match="Pass name="):
        model.add_metric(K.min(x))


@pytest.mark.parametrize("name", ["F1Score", "Precision", "Recall", "AUC"])
def test_integer_labels_count_as_their_one_hot_form(name):
    labels, scores = np.array([0, 2, 1, 1, 0, 2]), np.asarray(jax.nn.softmax(2 * X))
    sparse, dense = getattr(metrics, name)(), getattr(metrics, name)()
    assert_close(
        *kerax.function(lambda y, p: (sparse(y, p), dense(ops.one_hot(y, 3), p)))(labels, scores)
    )


@pytest.mark.parametrize(
    ("path", "name", "home"),
    [
        ("layers.core", "Dense", layers),
        ("layers.convolutional", "Conv2D", layers),
        ("layers.recurrent", "LSTM", layers),
        ("layers.normalization", "BatchNormalization", layers),
        ("layers.advanced_activations", "LeakyReLU", layers),
        ("layers.merge", "concatenate", layers),
        ("engine.topology", "Layer", layers),
        ("utils.np_utils", "to_categorical", kerax.utils),
        ("utils.vis_utils", "plot_model", kerax.utils),
    ],
)
def test_old_module_paths(path, name, home):
    package, _, module = f"kerax.{path}".rpartition(".")
    assert getattr(sys.modules[package], module) is importlib.import_module(f"kerax.{path}")
    namespace = {}
    exec(f"from kerax.{path} import *", namespace)
    assert namespace[name] is getattr(home, name)
