"""Models that take raw strings and 64-bit ids."""

import numpy as np
import pytest

import kerax
from kerax import layers
from kerax.data import Dataset

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = ["good film", "a bad, bad film", "so good", "bad", "good good plot", "dull and bad"]
LABELS = np.array([1, 0, 1, 0, 1, 0], "float32")
TABLE = {
    "town": np.array(["a", "b", "c", "a", "b", "a"]),
    "user": np.array([2**40, 2**40 + 1, 5, 2**32 + 5, 2**40, 5]),
    "age": np.arange(6.0) * 10,
}


def vectorizer(**options):
    layer = layers.TextVectorization(**options)
    layer.adapt(TEXTS)
    return layer


def head():
    embedding = layers.Embedding(12, 3, mask_zero=True)
    return kerax.Sequential([embedding, layers.GlobalAveragePooling1D(), layers.Dense(1)])


class Classifier(kerax.Model):
    def __init__(self, vectorize, rest):
        super().__init__()
        self.vectorize, self.rest = vectorize, rest

    def call(self, inputs):
        return self.rest(self.vectorize(inputs))


def functional(vectorize, rest):
    text = kerax.Input((1,), dtype="string")
    return kerax.Model(text, kerax.Sequential([vectorize, rest])(text))


@pytest.mark.parametrize(
    ("join", "options", "data"),
    [
        (lambda *parts: kerax.Sequential(parts), {}, (TEXTS, LABELS, 3)),
        (functional, {"output_sequence_length": 4}, (np.array(TEXTS), LABELS, 3)),
        (Classifier, {}, (Dataset.from_tensor_slices((TEXTS, LABELS)).batch(3),)),
    ],
)
def test_training_on_strings_equals_training_on_their_ids(join, options, data):
    vectorize, on_ids, rest = vectorizer(**options), head(), head()
    ids = np.asarray(vectorize(TEXTS))
    on_ids.build((None, None))
    rest.build((None, None))
    rest.set_weights(on_ids.get_weights())
    model = join(vectorize, rest)
    for each, arguments in [(on_ids, (ids, LABELS, 3)), (model, data)]:
        each.compile("sgd", "mse")
        each.fit(*arguments, epochs=2, shuffle=False, verbose=0)
    expected = on_ids(ids)
    np.testing.assert_allclose(model.predict(TEXTS, verbose=0), expected, atol=1e-6)
    np.testing.assert_allclose(model(TEXTS), expected, atol=1e-6)
    assert model.test_on_batch(TEXTS, LABELS) == pytest.approx(
        np.mean((expected[:, 0] - LABELS) ** 2)
    )


def test_text_in_memory_is_vectorized_once():
    seen = []
    vectorize = vectorizer(standardize=lambda x: seen.extend(x) or x, output_mode="tf_idf")
    model = kerax.Sequential([kerax.Input((), dtype="string"), vectorize, layers.Dense(2)])
    model.compile("sgd", kerax.losses.SparseCategoricalCrossentropy(from_logits=True))
    seen.clear()
    model.fit(TEXTS, LABELS, 2, 5, 0, validation_split=1 / 3, class_weight={0: 1, 1: 2})
    # The first batch is also used to trace the model.
    assert len(seen) == len(TEXTS) + 2


def test_thirty_lengths_compile_three_times():
    model = kerax.Sequential([vectorizer(), head()])
    model.compile("sgd", "mse", steps_per_execution=1)
    texts = ["good " * length for length in range(1, 31)]
    model.fit(texts, np.ones(30), batch_size=1, verbose=0)
    (executor,) = model._kerax.executors.values()
    assert len(executor._programs) == 3


@pytest.mark.parametrize("masks", [False, True])
def test_lengths_stay_exact_for_a_model_that_reads_the_padding(masks):
    stack = [layers.Embedding(12, 3, mask_zero=masks), layers.Conv1D(3, 1, bias_initializer="ones")]
    model = kerax.Sequential([vectorizer(), *stack, layers.GlobalAveragePooling1D()])
    texts = ["good " * length for length in (1, 2, 3, 4, 5, 9)]
    expected = np.concatenate([model([text]) for text in texts])
    np.testing.assert_allclose(model.predict(texts, 1, verbose=0), expected, atol=1e-6)
    model.compile(kerax.optimizers.SGD(0.0), "mae")
    assert model.fit(texts, expected, 1, verbose=0).history["loss"][0] < 1e-6


def test_a_few_lengths_are_padded_as_in_a_direct_call():
    model = kerax.Sequential([vectorizer()])
    np.testing.assert_array_equal(model.predict(TEXTS, verbose=0), model(TEXTS))


def table_model(api):
    layers = api.layers
    dtypes = {"town": "string", "user": "int64", "age": "float32"}
    inputs = {name: api.Input((1,), dtype=dtype, name=name) for name, dtype in dtypes.items()}
    steps = {
        "town": layers.StringLookup(output_mode="one_hot"),
        "user": layers.IntegerLookup(output_mode="multi_hot"),
        "age": layers.Normalization(),
    }
    bins = layers.Discretization(num_bins=2)
    for name, layer in [*steps.items(), ("age", bins)]:
        layer.adapt(TABLE[name][:, None])
    parts = [layer(inputs[name]) for name, layer in steps.items()]
    parts.append(layers.Hashing(7, output_mode="one_hot")(inputs["user"]))
    parts.append(layers.HashedCrossing(5, "one_hot")([inputs["town"], bins(inputs["age"])]))
    return api.Model(inputs, layers.Concatenate()(parts))


def test_mixed_columns_with_wide_ids():
    frame = pytest.importorskip("pandas").DataFrame({**TABLE, "note": "unused"})
    features = table_model(kerax)
    expected = np.asarray(features(TABLE))
    assert expected[:, 4:9].argmax(1).tolist() == [1, 3, 2, 4, 1, 2]
    for data in (frame, dict(frame), Dataset.from_tensor_slices(TABLE).batch(3)):
        np.testing.assert_allclose(features.predict(data, verbose=0), expected, atol=1e-6)
    inputs = {name: kerax.Input((1,), dtype=x.dtype) for name, x in features.input.items()}
    model = kerax.Model(inputs, layers.Dense(1)(features(inputs)))
    model.compile("sgd", "mse")
    losses = model.fit(TABLE, LABELS, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_a_custom_step_may_index_text_and_look_up_its_targets():
    class Tagger(kerax.Model):
        def __init__(self):
            super().__init__()
            self.words = layers.StringLookup(vocabulary=["x", "y"], output_mode="one_hot")
            self.tags = layers.StringLookup(vocabulary=["no", "yes"], num_oov_indices=0)
            self.dense = layers.Dense(2, activation="softmax")

        def call(self, inputs):
            return self.dense(self.words(inputs[:, 1]))

        def train_step(self, data):
            return super().train_step((data[0], self.tags(data[1])))

    model, x = Tagger(), np.array([["x", "x"], ["x", "y"]])
    model.compile(kerax.optimizers.SGD(2.0), "sparse_categorical_crossentropy")
    model.fit(x, ["yes", "no"], epochs=5, verbose=0)
    assert model.predict_on_batch(x).argmax(1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("layer", "first", "second"),
    [
        (layers.Discretization(num_bins=2), [0, 1, 2, 3], [5, 6, 7, 8]),
        (layers.IntegerLookup(output_mode="tf_idf"), [[3], [3], [3], [4]], [[3], [4]]),
    ],
)
def test_adapting_again_reaches_a_compiled_model(layer, first, second):
    model, x, results = kerax.Sequential([layer]), np.array([[3], [4]]), []
    for data in (first, second):
        layer.adapt(data)
        results.append(model.predict(x, verbose=0))
        np.testing.assert_allclose(results[-1], layer(x))
    assert not np.allclose(*results)


def test_bad_text_is_named():
    model = kerax.Sequential([vectorizer(output_mode="count"), layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="None in row 4"):
        model.fit([*TEXTS[:4], None, "x"], LABELS, batch_size=2, verbose=0)
    with pytest.raises(TypeError, match="where numbers are needed"):
        model.fit(TEXTS, TEXTS, verbose=0)
    decoder = kerax.Sequential([layers.StringLookup(vocabulary=["a"], invert=True)])
    assert decoder(np.array([1])).tolist() == ["a"]
    with pytest.raises(TypeError, match="cannot return text"):
        decoder.predict(np.array([1]), verbose=0)


def saved_text_model(api, path):
    vectorize = api.layers.TextVectorization(ngrams=2, output_mode="tf_idf")
    vectorize.adapt(TEXTS)
    model = api.Sequential([api.Input((1,), dtype="string"), vectorize, api.layers.Dense(1)])
    model.save(path)
    return model


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_vocabularies_are_saved_with_the_model(tmp_path, name):
    path = tmp_path / name
    table, subclassed = table_model(kerax), Classifier(vectorizer(), head())
    unbound = kerax.Sequential([vectorizer(split="character", max_tokens=12), head()])
    for model, x in [
        (saved_text_model(kerax, path), TEXTS),
        (table, TABLE),
        (unbound, TEXTS),
        (subclassed, TEXTS),
    ]:
        expected = model(x)
        model.save(path)
        loaded = kerax.models.load_model(path, custom_objects={"Classifier": Classifier})
        np.testing.assert_allclose(loaded.predict(x, verbose=0), expected, atol=1e-6)


def test_files_pass_to_and_from_keras(keras, tmp_path):
    pytest.importorskip("tensorflow")
    path = tmp_path / "model.keras"
    vectorize, dense = saved_text_model(keras, path).layers
    loaded = kerax.models.load_model(path)
    assert loaded.layers[0].get_vocabulary() == vectorize.get_vocabulary()
    np.testing.assert_allclose(loaded(TEXTS), dense(vectorize(TEXTS)), atol=1e-5)
    kerax.Sequential([kerax.Input((), dtype="string"), vectorizer()]).save(path)
    assert keras.models.load_model(path).layers[0].get_vocabulary() == vectorizer().get_vocabulary()
    table_model(keras).save(path)
    np.testing.assert_allclose(
        kerax.models.load_model(path)(TABLE), table_model(kerax)(TABLE), atol=1e-6
    )
