"""`FeatureSpace` and `Pipeline` beside Keras's, which need TensorFlow."""

import numpy as np
import pytest

import kerax

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.slow


def table(rows, seed):
    rng = np.random.default_rng(seed)
    words = np.array(["red", "green", "blue", "é", "", f"new{seed}"])
    return {
        **{name: rng.gamma(2, 3, rows).astype("float32") for name in "zyabcd"},
        **{name: rng.integers(-3, 9 + seed, rows) for name in "ef"},
        **{name: rng.choice(words, rows) for name in "gh"},
        "i": np.array([" ".join(rng.choice(words, 3)) for _ in range(rows)]),
    }


TRAINING, NEW = table(200, 0), table(12, 5)


def space_of(library, output_mode="concat"):
    cls, ids = library.utils.FeatureSpace, "one_hot" if output_mode == "concat" else "int"
    features = {
        "z": "float",
        "y": "float_normalized",
        "a": "float_normalized",
        "b": cls.float_rescaled(0.5, 2.0),
        "c": "float_discretized",
        "d": cls.float_discretized(3, output_mode=ids),
        "e": cls.integer_categorical(max_tokens=6, num_oov_indices=2, output_mode=ids),
        "f": "integer_hashed",
        "g": "string_categorical",
        "h": cls.string_hashed(5, output_mode=ids),
        "i": cls.feature("string", library.layers.TextVectorization(output_mode="tf_idf"), "float"),
    }
    if output_mode == "concat":
        del features["i"]  # Keras cannot join it: its symbolic shape has an axis too many.
    crosses = [("g", "c"), cls.cross(("e", "h"), 11, ids)]
    space = cls(features, output_mode, crosses, 7, 9, 4)
    # In one batch, since Keras's bins drift with each further one.
    space.adapt(tf.data.Dataset.from_tensors(TRAINING), verbose=0)
    return space


def assert_same(got, wanted):
    got, wanted = (x if isinstance(x, dict) else {"": x} for x in (got, wanted))
    assert got.keys() == wanted.keys()
    for name in wanted:
        assert got[name].shape == tuple(wanted[name].shape)
        np.testing.assert_allclose(got[name], wanted[name], rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("output_mode", ["concat", "dict"])
def test_every_kind_of_feature_and_keras_files(keras, tmp_path, output_mode):
    ours, theirs = space_of(kerax, output_mode), space_of(keras, output_mode)
    new = {name: NEW[name] for name in ours.features}
    wanted, sample = theirs(new), {name: column[0].item() for name, column in new.items()}
    assert_same(ours(NEW), wanted)
    assert_same(ours(sample), theirs(sample))
    dataset = tf.data.Dataset.from_tensor_slices(NEW)
    for mapped in (dataset.batch(12).map(ours), dataset.map(ours).batch(12)):
        assert_same(next(iter(mapped)), wanted)
    theirs.save(tmp_path / "space.keras")
    assert_same(kerax.models.load_model(tmp_path / "space.keras")(NEW), wanted)
    keras.Model(theirs.get_inputs(), theirs.get_encoded_features()).save(tmp_path / "model.keras")
    assert_same(kerax.models.load_model(tmp_path / "model.keras").predict(NEW, verbose=0), wanted)


def test_a_pipeline_from_keras(keras, tmp_path):
    theirs = keras.layers.Pipeline([keras.layers.Rescaling(2.0), keras.layers.Dense(3)])
    x = np.ones((2, 4), "float32")
    wanted = theirs(x)
    keras.Sequential([keras.Input((4,)), theirs]).save(tmp_path / "model.keras")
    (ours,) = kerax.models.load_model(tmp_path / "model.keras").layers
    assert_same(ours(x), wanted)
    assert_same(next(iter(tf.data.Dataset.from_tensors(x).map(ours))), wanted)
