"""Lists pair with dicts as in Keras, and columns by name."""

import numpy as np
import pandas as pd
import pytest

import kerax
from kerax import layers

X, ZEROS = np.full((4, 1), 3.0), np.zeros((4, 1))
TARGETS = {"price": ZEROS, "kind": ZEROS}


def two_heads(lib):
    x = lib.Input((1,))
    return lib.Model(x, {"price": lib.layers.Rescaling(2.0)(x), "kind": lib.layers.Identity()(x)})


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ({"loss": {"price": "mse", "kind": "mae"}, "loss_weights": [1.0, 10.0]}, TARGETS),
        ({"loss": {"kind": "mae", "price": "mse"}, "metrics": [["mse"], ["mae"]]}, TARGETS),
        ({"loss": {"price": "mse", "kind": "mae"}}, [ZEROS + 1, ZEROS]),
        ({"loss": "mse"}, TARGETS),
    ],
)
def test_evaluate_gives_the_list_that_keras_gives(keras, options, y):
    ours, theirs = two_heads(kerax), two_heads(keras)
    for model in (ours, theirs):
        model.compile("sgd", **options)
    assert ours.evaluate(X, y, verbose=0) == pytest.approx(theirs.evaluate(X, y, verbose=0))


def test_a_list_of_losses_goes_by_sorted_key_and_results_come_as_written():
    model = two_heads(kerax)
    model.compile("sgd", ["mae", "mse"])
    assert model.evaluate(X, TARGETS, verbose=0) == [39, 3, 36]
    for outputs in (model(X), model.predict(X, verbose=0)):
        assert (type(outputs), list(outputs)) == (dict, ["price", "kind"])


def test_a_list_of_inputs_follows_model_inputs():
    named = {name: kerax.Input((1,), name=name) for name in ("user", "item")}
    model, data = kerax.Model(named, named["user"] - named["item"]), {"user": X, "item": ZEROS}
    assert (model.predict([data[x.name] for x in model.inputs], verbose=0) == 3).all()


def test_columns_are_matched_by_name_everywhere(tmp_path):
    frame = pd.DataFrame(np.sin(np.arange(48.0)).reshape(16, 3), columns=["age", "pay", "size"])
    y, turned = frame[["pay", "age"]], frame[["size", "age", "pay"]]
    model = kerax.Sequential([layers.Dense(2)])
    model.compile("sgd", "mse")
    history = model.fit(frame, y, validation_data=(turned, y[["age", "pay"]]), verbose=0).history
    expected = model.predict(frame.to_numpy(), verbose=0)
    assert history["val_loss"][0] == pytest.approx(np.mean((expected - y.to_numpy()) ** 2))
    model.save(tmp_path / "model.keras")
    loaded = kerax.models.load_model(tmp_path / "model.keras")
    streamed = model.predict(iter([turned[:8], turned[8:]]), verbose=0)
    for outputs in (model(turned), streamed, loaded.predict(turned, verbose=0)):
        np.testing.assert_allclose(outputs, expected, atol=1e-6)
    unnamed = pd.DataFrame(frame.to_numpy())
    np.testing.assert_allclose(model.predict(unnamed, verbose=0), expected, atol=1e-6)
    with pytest.raises(ValueError, match=r"\['cost'\] where the model was trained on \['pay'\]"):
        model.predict(frame.rename(columns={"pay": "cost"}))


def test_predict_keeps_a_label_that_is_no_target():
    class Total(kerax.Model):
        def call(self, inputs):
            return sum(inputs.values())

    data = {"noise": X, "label": X}
    assert (Total().predict(data, verbose=0) == 6).all()
    supervised = Total()
    supervised.compile("sgd", "mse")
    assert supervised.evaluate(data, verbose=0) == 0
    assert (supervised.predict(data, verbose=0) == 3).all()


def test_a_subclass_lists_layers_in_the_order_appended(keras):
    def names(library):
        class Net(library.Model):
            def __init__(self):
                super().__init__()
                self.stages, self.tails = [], []
                for index in range(2):
                    up, down = (library.layers.Dense(1, name=f"{x}{index}") for x in "ud")
                    self.stages.append(down)
                    self.tails.append(up)

        return [layer.name for layer in Net().layers]

    assert names(kerax) == names(keras) == ["d0", "u0", "d1", "u1"]
