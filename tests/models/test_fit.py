import clu.metrics
import numpy as np
import optax
import pytest
from sklearn import metrics as sklearn_metrics

import kerax
from tests.models.samples import assert_same_weights, classifier, rows


def _convnet(layers):
    return [
        layers.Conv2D(4, 3, activation="relu"),
        layers.BatchNormalization(),
        layers.MaxPooling2D(),
        layers.Conv2D(4, 2, activity_regularizer="l2"),
        layers.Flatten(),
    ]


@pytest.mark.parametrize(
    ("stack", "shape"),
    [
        (lambda layers: [layers.Dense(8, activation="relu", kernel_regularizer="l2")], (5,)),
        (_convnet, (9, 9, 2)),
        (lambda layers: [layers.Embedding(7, 4, mask_zero=True), layers.LSTM(5)], (6,)),
    ],
    ids=["dense", "convnet", "lstm"],
)
def test_steps_give_keras_losses_and_weights(keras, stack, shape):
    generator = np.random.default_rng(0)
    x = generator.integers(0, 7, (24, *shape)).astype("float32")
    y, weights = generator.integers(0, 3, 24), generator.random(24).astype("float32")
    ours, theirs = (
        lib.Sequential([lib.Input(shape), *stack(lib.layers), lib.layers.Dense(3, "softmax")])
        for lib in (kerax, keras)
    )
    ours.set_weights(theirs.get_weights())
    histories = []
    for library, model in ((kerax, ours), (keras, theirs)):
        optimizer = library.optimizers.Adam(epsilon=1e-4)
        model.compile(optimizer, "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
        fitted = model.fit(x, y, 8, 2, verbose=0, shuffle=False, sample_weight=weights)
        histories.append(fitted.history)
    assert histories[0].keys() == histories[1].keys()
    for name, values in histories[1].items():
        np.testing.assert_allclose(histories[0][name], values, rtol=1e-5)
    assert_same_weights(ours, theirs, 1e-5)


def test_single_batches_and_class_weights_give_keras_results(keras):
    x, y = rows(16)
    ours, theirs = classifier(), classifier(keras)
    ours.set_weights(theirs.get_weights())
    for call in (
        lambda model: model.train_on_batch(x, y, class_weight={0: 2.0, 1: 0.5, 2: 1.0}),
        lambda model: model.evaluate(x, y, verbose=0),
        lambda model: model.predict_on_batch(x),
        lambda model: model.predict(x, batch_size=5, verbose=0),
    ):
        got, want = call(ours), call(theirs)
        assert type(got) is type(want)
        np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_figures_count_every_sample_once(batch_size):
    x, y = rows()
    model = classifier(metrics=["accuracy", "f1"])
    probabilities = np.asarray(model(x))
    chosen = probabilities.argmax(axis=1)
    wanted = {
        "loss": sklearn_metrics.log_loss(y, probabilities),
        "accuracy": sklearn_metrics.accuracy_score(y, chosen),
        "f1": sklearn_metrics.f1_score(y, chosen, average="macro"),
    }
    assert model.evaluate(x, y, batch_size, 0, return_dict=True) == pytest.approx(wanted, 1e-5)
    report = model.evaluate(x, y, batch_size, 0, report=True, class_names=list("abc"))
    assert (report.confusion_matrix == sklearn_metrics.confusion_matrix(y, chosen)).all()
    assert report.to_dict()["macro avg"]["f1-score"] == pytest.approx(wanted["f1"])


def test_compile_takes_functions_optax_and_clu():
    def squared_error(y_true, y_pred):
        return ((y_pred - kerax.ops.one_hot(y_true, 3)) ** 2).sum(axis=-1)

    x, y = rows(200)
    model = classifier()
    model.compile(optax.adam(0.05), squared_error, metrics=[clu.metrics.Accuracy, squared_error])
    history = model.fit(x, y, epochs=5, verbose=0).history
    assert history["accuracy"][-1] > 0.9
    assert history["squared_error"] == pytest.approx(history["loss"], 1e-5)


def test_validation_runs_in_the_epochs_asked_for():
    x, y = rows()
    model = classifier()
    fitted = model.fit(
        x, y, epochs=5, initial_epoch=1, validation_split=0.2, validation_freq=[2, 5], verbose=0
    )
    assert fitted.epoch == [1, 2, 3, 4]
    assert len(fitted.history["val_loss"]) == 2
    assert fitted.history["val_loss"][-1] == model.evaluate(x[36:], y[36:], verbose=0)[0]
    assert int(model.optimizer.iterations) == 4 * 2


@pytest.mark.parametrize("steps", [2, 5, 11])
def test_an_epoch_has_exactly_steps_per_epoch(steps):
    model = classifier()
    model.fit(*rows(40), batch_size=8, epochs=3, steps_per_epoch=steps, verbose=0)
    assert int(model.optimizer.iterations) == 3 * steps


def test_batches_train_like_arrays():
    x, y = rows()
    batches = [(x[i : i + 8], y[i : i + 8]) for i in range(0, 45, 8)]
    from_arrays, from_batches = classifier(noisy=True), classifier(noisy=True)
    from_arrays.fit(x, y, 8, 2, verbose=0, shuffle=False)
    from_batches.fit(batches, epochs=2, verbose=0, shuffle=False)
    assert_same_weights(from_arrays, from_batches)


def test_summary_lists_layers_shapes_and_counts():
    lines = []
    classifier(noisy=True).summary(print_fn=lines.append)
    text = "\n".join(lines)
    assert all(part in text for part in ("batch_normalization", "(None, 8)", "107", "91"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x, y: m.fit(x[:, :4], y), r"\(None, 5\).*4\)"),
        (lambda m, x, y: m.fit(x, y[:-1]), "x has 45, y has 44"),
        (lambda m, x, y: m.fit(x, y + 1, shuffle=False, batch_size=45), "3"),
        (lambda m, x, y: m.fit(x), "no targets"),
        (lambda m, x, y: m.fit(x, y, batch_size=0), "batch_size"),
        (lambda m, x, y: m.fit(x, y, validation_split=1.5), "validation_split"),
        (lambda m, x, y: m.compile("adm", "mse"), "Did you mean '[Aa]dam'"),
        (lambda m, x, y: m.compile("adam", "mse", metrics=["acuracy"]), "mean '[Aa]ccuracy'"),
        (lambda m, x, y: m.set_weights(m.get_weights()[::-1]), "shape"),
        (lambda m, x, y: kerax.Sequential(m.layers).fit(x, y), "compiled before fit"),
    ],
)
def test_bad_input_is_named_and_leaves_the_weights(call, message):
    model = classifier()
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        call(model, *rows())
    assert_same_weights(model, before)


def test_a_sequential_takes_the_one_input_of_a_dict_batch():
    x, y = rows()
    model = kerax.Sequential([kerax.layers.Dense(3, activation="softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    model.fit([{"image": x, "label": y}], verbose=0)
    assert model.layers[0].kernel.shape == (5, 3)


class _OwnLoss(kerax.Model):
    def __init__(self):
        super().__init__()
        self.dense = kerax.layers.Dense(1, kernel_initializer="zeros")

    def call(self, inputs):
        self.add_loss(kerax.ops.mean((self.dense(inputs["image"])[:, 0] - inputs["label"]) ** 2))
        return inputs["label"]


@pytest.mark.parametrize("is_functional", [False, True])
def test_a_label_reaches_a_model_that_takes_it_as_an_input(is_functional):
    x, y = rows()
    data, model = {"image": x, "label": y.astype("float32")}, _OwnLoss()
    if is_functional:
        image, label = kerax.Input((5,), name="image"), kerax.Input((), name="label")
        model = kerax.Model([image, label], model({"image": image, "label": label}))
    model.compile("sgd")
    history = model.fit(data, batch_size=len(x), verbose=0)
    assert history.history["loss"] == [pytest.approx(np.mean(y**2))]
    np.testing.assert_array_equal(model.predict(data, verbose=0), y)
