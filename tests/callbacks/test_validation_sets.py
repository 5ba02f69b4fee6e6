"""Several validation sets with names."""

import csv
import itertools

import numpy as np
import pytest

import kerax
from kerax import callbacks
from tests.callbacks.runs import X, Y, fit, linear_model

SETS = {"clean": (X, Y), "noisy": (X[:12], Y[:12] + 1)}


def endless():
    return ((X[i : i + 4], Y[i : i + 4]) for i in itertools.cycle(range(0, 24, 4)))


def points_in(folder):
    """TensorBoard's own reader would import TensorFlow."""
    from tensorboardX.proto.event_pb2 import Event

    rest = next(folder.iterdir()).read_bytes()
    while rest:
        end = 12 + int.from_bytes(rest[:8], "little")
        yield from Event.FromString(rest[12:end]).summary.value
        rest = rest[end + 4 :]


def test_each_set_is_logged_as_evaluate_would(model, tmp_path):
    logger = callbacks.CSVLogger(tmp_path / "log.csv")
    history = fit(model, logger, epochs=2, validation_data=SETS, validation_freq=2).history
    expected = {
        f"val_{name}_{figure}": [pytest.approx(value)]
        for name, data in SETS.items()
        for figure, value in model.evaluate(*data, 4, verbose=0, return_dict=True).items()
    }
    assert history == {"loss": history["loss"], "mae": history["mae"], **expected}
    first, second = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert first["val_noisy_mae"] == "NA"
    assert float(second["val_noisy_mae"]) == history["val_noisy_mae"][0]


def test_steps_and_batch_size_apply_to_each_set(model):
    def seen(**options):
        counts = []
        counter = callbacks.LambdaCallback(on_test_batch_end=lambda batch, _: counts.append(batch))
        fit(model, counter, **options)
        return counts

    assert seen(validation_data=SETS, validation_steps=2) == [0, 1, 0, 1]
    assert seen(validation_data=SETS, validation_batch_size=12) == [0, 1, 0]
    sets = {"stream": endless(), "batches": [(X[:4], Y[:4])]}
    assert seen(validation_data=sets, validation_steps={"stream": 2}) == [0, 1, 0]
    with pytest.raises(ValueError, match=r"validation_steps names \['cleen'\]"):
        fit(model, validation_data=SETS, validation_steps={"cleen": 1})


def test_the_name_of_a_set_does_not_decide_which_way_is_better(model):
    stop = callbacks.EarlyStopping("val_accented_mae")
    assert fit(model, stop, epochs=3, validation_data={"accented": (X, Y)}).epoch == [0, 1, 2]
    with pytest.warns(UserWarning, match="val_clean_loss"):
        fit(model, callbacks.EarlyStopping(), validation_data=SETS)


def test_a_set_that_runs_out_leaves_the_others_going(model):
    sets = {"once": iter([(X[:4], Y[:4])]), "clean": (X, Y)}
    with pytest.warns(UserWarning, match=r"validation_data\['once'\] ran out before epoch 2"):
        history = fit(model, epochs=3, validation_data=sets).history
    assert (len(history["val_once_loss"]), len(history["val_clean_loss"])) == (1, 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"clean": X, "noisy": X}, r"could name inputs or validation sets.*'clean': \(x, y\)"),
        ({"clean": (X, Y), "noisy": X}, r"could name inputs.*'noisy': \(x, y\)"),
        ({}, "empty dict"),
        ({1: (X, Y)}, "set called 1"),
        ({"clean": (X, Y), "short": (X, Y[:3])}, r"about validation_data\['short'\]"),
    ],
)
def test_a_doubtful_dict_is_refused_before_training(model, data, message):
    with pytest.raises(ValueError, match=message):
        fit(model, validation_data=data)
    assert int(model.optimizer.iterations) == 0


def test_a_dict_of_inputs_is_still_one_set():
    class Pairs(kerax.Model):
        def call(self, inputs):
            self.add_loss(sum(x.mean() for x in (inputs["a"], *inputs["pair"])))
            return inputs["a"]

    model, x = Pairs(), {"a": X, "pair": (X, X)}
    model.compile("sgd", run_eagerly=True)
    model.train_step = lambda batch: {"loss": 0.0}

    def logged(data):
        return list(model.fit(x, validation_data=data, verbose=0).history)

    assert logged(x) == ["loss", "val_loss"]
    assert logged({"one": (x,)}) == ["loss", "val_one_loss"]
    with pytest.raises(ValueError, match="names that no input has"):
        logged({"a": (X, X), "pair": (X, X)})


@pytest.mark.slow
def test_each_set_has_its_curve_in_the_plot_and_in_tensorboard(model, tmp_path):
    sets = {"clean": SETS["clean"], "../$x": SETS["noisy"]}
    history = fit(model, callbacks.TensorBoard(tmp_path), epochs=2, validation_data=sets)
    panels = history.plot().axes
    assert [axes.get_title() for axes in panels] == ["loss", "mae"]
    labels = [text.get_text() for text in panels[0].get_legend().get_texts()]
    assert labels == ["training", "validation clean", "validation ../$x"]
    assert list(panels[1].lines[2].get_ydata()) == history.history["val_../$x_mae"]
    for folder, name in {"validation_clean": "clean", "validation_%2E%2E%2F%24x": "../$x"}.items():
        for tag in "epoch_loss", "evaluation_loss_vs_iterations":
            values = [x.simple_value for x in points_in(tmp_path / folder) if x.tag == tag]
            np.testing.assert_allclose(values, history.history[f"val_{name}_loss"], rtol=1e-6)


@pytest.mark.slow
def test_a_resumed_run_goes_on_in_each_set(tmp_path):
    def run(*extra):
        sets = {"a": endless(), "b": endless()}
        options = {"epochs": 3, "validation_data": sets, "validation_steps": {"a": 1, "b": 2}}
        return fit(linear_model(), *extra, **options).history

    crash = callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: 1 / (2 - epoch))
    with pytest.raises(ZeroDivisionError):
        run(callbacks.BackupAndRestore(tmp_path), crash)
    assert run(callbacks.BackupAndRestore(tmp_path)) == run()


def test_a_trainer_takes_named_sets(model):
    sets = {"clean": (X, Y), "stream": endless()}
    trainer = kerax.Trainer(model, (X, Y), sets, batch_size=4, verbose=0)
    history = trainer.fit(3).history
    assert history["val_clean_loss"] == [pytest.approx(model.evaluate(X, Y, 4, verbose=0)[0])]
    names = ["val_clean_loss", "val_clean_mae", "val_stream_loss", "val_stream_mae"]
    assert list(trainer.validation_step()) == names
