"""Files that Keras wrote open here, ours open there, and those of earlier releases stay open."""

import json

import numpy as np
import pytest

import kerax
from kerax.models import load_model, model_from_json
from kerax.saving.limits import FORMAT
from tests.saving import samples
from tests.saving.samples import FIXTURES, assert_close, mlp, normal, randomized

# The second filter is for a warning of Keras's own.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*destroy the mask")
KERAS_2 = FIXTURES / "keras2"


@pytest.mark.parametrize("make", samples.STANDARD)
def test_a_model_goes_from_keras_to_kerax_and_back(keras, make, tmp_path):
    theirs, x = make(keras)
    randomized(theirs)
    for layer in theirs.layers:
        getattr(layer, "finalize_state", lambda: None)()
    expected = theirs.predict_on_batch(x)
    theirs.save(tmp_path / "theirs.keras")
    theirs.save_weights(tmp_path / "theirs.weights.h5")
    loaded = load_model(tmp_path / "theirs.keras")
    assert_close(loaded.predict_on_batch(x), expected)

    ours, _ = make(kerax)
    ours.load_weights(tmp_path / "theirs.weights.h5")
    samples.assert_same_weights(ours, loaded)
    ours.save(tmp_path / "ours.keras")
    assert_close(keras.models.load_model(tmp_path / "ours.keras").predict_on_batch(x), expected)
    assert_close(load_model(tmp_path / "ours.keras").predict_on_batch(x), expected)


def test_the_other_kinds_of_file_that_keras_3_writes(keras, tmp_path):
    theirs, x = samples.attention(keras)
    theirs = keras.Model(theirs.input, theirs.output * 2)
    theirs.save(tmp_path / "legacy.h5")
    theirs.save(tmp_path / "folder", zipped=False)
    for name in ("legacy.h5", "folder"):
        assert_close(load_model(tmp_path / name)(x), theirs.predict_on_batch(x))
    assert model_from_json(theirs.to_json()).count_params() == theirs.count_params()


def test_training_goes_on_across_the_libraries(keras, tmp_path):
    x, y = normal(4, 3), normal(4, 1)
    theirs = mlp(keras)
    theirs.compile(keras.optimizers.Adam(0.05), keras.losses.Huber(), metrics=["mae"])
    theirs.train_on_batch(x, y)
    theirs.save(tmp_path / "theirs.keras")
    ours = load_model(tmp_path / "theirs.keras")
    assert (ours.run_eagerly, ours.steps_per_execution) == (False, "auto")
    ours.save(tmp_path / "folder")
    ours.save_weights(tmp_path / "ours.weights.h5")
    back = keras.models.load_model(tmp_path / "folder")
    back.load_weights(tmp_path / "ours.weights.h5")
    for model in (theirs, ours, back):
        model.train_on_batch(x, y)
    assert_close([ours.get_weights(), back.get_weights()], [theirs.get_weights()] * 2)


def test_dropout_from_keras_stays_on_in_training(keras, tmp_path):
    inputs = keras.Input((64,))
    keras.Model(inputs, keras.layers.Dropout(0.5)(inputs)).save(tmp_path / "model.keras")
    assert not np.all(load_model(tmp_path / "model.keras")(np.ones((1, 64)), training=True))


def test_a_subclassed_model_from_keras(keras, tmp_path):
    def class_for(lib):
        class Tagger(lib.Model):
            def __init__(self, units, **kwargs):
                super().__init__(**kwargs)
                self.units = units
                self.table = lib.layers.Embedding(5, units)
                self.blocks = [lib.layers.Dense(units), lib.layers.Dense(units)]
                self.head = lib.layers.Dense(1)

            def get_config(self):
                return {"units": self.units}

            def call(self, ids):
                return self.head(self.blocks[1](self.blocks[0](self.table(ids))))

        return Tagger

    theirs, ids = class_for(keras)(2), np.array([[1, 4]])
    expected = theirs(ids)
    theirs.save(tmp_path / "model.keras")
    with pytest.raises(ValueError, match="'Tagger' is neither part of kerax"):
        load_model(tmp_path / "model.keras")
    assert_close(load_model(tmp_path / "model.keras", {"Tagger": class_for(kerax)})(ids), expected)


@pytest.mark.parametrize(
    "file",
    ["convolutional.h5", "nested_and_shared.h5", "recurrent.h5", "attention.h5", "attention.keras"],
)
def test_keras_2_models_predict_the_same_and_can_be_saved_again(file, tmp_path):
    arrays, name = np.load(KERAS_2 / "expected.npz"), file.split(".")[0]
    x, y = ([arrays[k] for k in sorted(arrays) if k.startswith(f"{name}/{c}")] for c in "xy")
    model = load_model(KERAS_2 / file)
    assert_close(model.predict_on_batch(x), y)
    if name in ("nested_and_shared", "recurrent"):
        assert_close(samples.reloaded(model, tmp_path / "again.keras").predict_on_batch(x), y)


@pytest.mark.parametrize("name", ["rmsprop", "legacy_adam"])
def test_keras_2_training_goes_on(name):
    arrays, model = np.load(KERAS_2 / "expected.npz"), load_model(KERAS_2 / f"{name}.h5")
    assert len(model.train_on_batch(arrays["trained/x"], arrays["trained/y"])) == 2
    assert_close(model(arrays["trained/x"]), arrays[f"{name}/after_a_step"])


def test_keras_2_weights_load_by_order_and_by_name():
    path, whole = KERAS_2 / "convolutional_weights.h5", load_model(KERAS_2 / "convolutional.h5")
    twin = kerax.models.clone_model(whole)
    twin.load_weights(path)
    samples.assert_same_weights(twin, whole)
    part = kerax.Sequential([kerax.Input((2,)), kerax.layers.BatchNormalization(name="norm")])
    with pytest.raises(ValueError, match="'norm' has weights of shapes"):
        part.load_weights(path)
    part.load_weights(path, by_name=True)
    samples.assert_same_weights(part, whole.get_layer("norm"))


def test_a_layer_that_we_lack_is_named():
    config = json.loads(mlp().to_json())
    config["config"]["layers"][1]["class_name"] = "LocallyConnected1D"
    with pytest.raises(ValueError, match="LocallyConnected1D"):
        model_from_json(json.dumps(config))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("file", ["model.keras", "model.h5"])
def test_each_format_stays_readable(file, version):
    folder = FIXTURES / f"format{version}"
    arrays = np.load(folder / "expected.npz")
    model = load_model(folder / file)
    assert_close(model.predict_on_batch(arrays["x"]), arrays["before"])
    model.train_on_batch(arrays["x"], arrays["y"])
    assert_close(model.predict_on_batch(arrays["x"]), arrays["after"])
    model.load_weights(folder / "model.weights.h5")
    assert_close(model.predict_on_batch(arrays["x"]), arrays["before"])
