"""Hooks, History and the progress bar."""

import io
import re
import sys

import numpy as np
import pytest

import kerax
from kerax import callbacks
from kerax.callbacks import progbar
from tests.callbacks.runs import X, Y, fit, linear_model, scripted

HOOKS = [n for n in vars(callbacks.Callback) if re.match("on_(train|test|predict|epoch)", n)]


def test_hooks_come_in_the_order_of_keras_with_its_logs(keras):
    def calls(library):
        seen = []

        def hook(name):
            def record(self, *args, logs=None):
                logs = next((x for x in args if isinstance(x, dict)), logs) or {}
                figures = {n: round(float(np.sum(x)), 3) for n, x in logs.items()}
                seen.append((name, [x for x in args if isinstance(x, int)], figures))

            return record

        recorder = type("Recorder", (library.callbacks.Callback,), {n: hook(n) for n in HOOKS})()
        model = linear_model(library)
        fit(model, recorder, batch_size=12, epochs=2, validation_data=(X, Y))
        params = dict(recorder.params)
        model.evaluate(X, Y, 12, verbose=0, callbacks=[recorder])
        model.predict(X, 12, verbose=0, callbacks=[recorder])
        return seen, params

    assert calls(kerax) == calls(keras)


def test_only_a_batch_hook_turns_fusion_off(model, dispatches, tmp_path):
    built_in = [
        callbacks.CSVLogger(tmp_path / "log.csv"),
        callbacks.EarlyStopping("loss"),
        callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: None),
        callbacks.ReduceLROnPlateau("loss"),
        callbacks.TensorBoard(tmp_path),
        callbacks.TerminateOnNaN(),
    ]
    fit(model, *built_in, verbose=1)
    assert dispatches == [6]
    seen = []
    fit(model, callbacks.LambdaCallback(on_batch_end=lambda batch, logs: seen.append(batch)))
    assert (seen, dispatches[1:]) == (list(range(6)), [1] * 6)


def test_a_callback_stops_training_at_its_batch(model):
    def stop(batch, logs):
        model.stop_training = batch == 2

    history = fit(model, callbacks.LambdaCallback(on_train_batch_end=stop), epochs=3)
    assert (int(model.optimizer.iterations), history.epoch) == (3, [0])


def test_what_is_no_callback_is_refused(model):
    with pytest.raises(TypeError, match="Create one from its class"):
        fit(model, callbacks.EarlyStopping)


def test_history_numbers_epochs_and_keeps_what_callbacks_add(model):
    history = fit(model, scripted([0, 1, 2, 3]), initial_epoch=2, epochs=4)
    assert model.history is history
    assert (history.epoch, history.history["score"]) == ([2, 3], [2, 3])
    assert {type(value) for value in history.history["loss"]} == {float}


def test_the_plot_puts_validation_at_its_epochs(model):
    pytest.importorskip("matplotlib.pyplot")
    extras = scripted([np.arange(3.0)] * 4, "$per_class_$"), scripted("abcd", "note")
    history = fit(model, *extras, epochs=4, validation_data=(X, Y), validation_freq=2)
    figure = history.plot()
    figure.canvas.draw()
    assert [axes.get_title() for axes in figure.axes] == ["loss", "mae", "$per_class_$"]
    training, validation = figure.axes[0].lines
    assert list(training.get_ydata()) == history.history["loss"]
    assert list(validation.get_xdata()) == [2, 4]
    assert len(history.plot("mae").axes) == 1
    with pytest.raises(ValueError, match="Did you mean 'loss'"):
        history.plot("los")
    with pytest.raises(ValueError, match="nothing to plot"):
        callbacks.History().plot()


class Terminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


@pytest.mark.parametrize("verbose", [1, 2])
def test_a_log_file_gets_one_line_an_epoch(model, capsys, verbose):
    history = fit(model, epochs=2, verbose=verbose, validation_data=(X, Y)).history
    lines = capsys.readouterr().out.split("\n")
    assert lines[::2] == ["Epoch 1/2", "Epoch 2/2", ""]
    figures = " - ".join(f"{name}: {values[1]:.4f}" for name, values in history.items())
    assert re.fullmatch(rf"6/6 - \w+ - \w+/step - {figures}", lines[3])


def test_a_terminal_gets_a_bar_that_is_drawn_over(monkeypatch):
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    monkeypatch.setenv("COLUMNS", "44")
    bar = progbar.Progbar(4, width=4, interval=0, stateful_metrics=["last"])
    bar.update(1, [("mean", 1.0), ("last", 1.0)])
    bar.add(3, [("mean", 5.0), ("last", 5.0)])
    _, first, last = terminal.getvalue().split("\r")
    assert first.startswith("1/4 ━··· - ") and first.endswith(" left - mean: 1.0000 (+1)")
    assert last.startswith("4/4 ━━━━ - ") and re.search(r"mean: 4.0000\s.*last: 5.0000\n$", last)


def test_a_stream_of_unknown_length_ends_on_its_count(model, capsys):
    model.evaluate((X[i : i + 4], Y[i : i + 4]) for i in range(0, 20, 4))
    assert capsys.readouterr().out.startswith("5/5 - ")


def test_only_the_first_process_prints_and_logs(model, capsys, tmp_path, monkeypatch):
    from kerax.callbacks import logs

    monkeypatch.setattr(logs, "jax", type("Second", (), {"process_index": lambda: 1}))
    writers = callbacks.CSVLogger(tmp_path / "log"), callbacks.TensorBoard(tmp_path, 1)
    scheduler = callbacks.LearningRateScheduler(lambda epoch: 0.1, verbose=1)
    history = fit(model, *writers, scheduler, epochs=2, verbose=1, validation_data=(X, Y))
    assert (history.epoch, capsys.readouterr().out, list(tmp_path.iterdir())) == ([0, 1], "", [])


def test_a_progress_logger_in_ones_own_loop_averages_what_is_not_stateful(capsys):
    logger = callbacks.ProgbarLogger(count_mode="steps", stateful_metrics=["last"])
    logger.set_params({"verbose": 1, "epochs": 1, "steps": 2})
    logger.on_epoch_begin(0)
    logger._bar._redraws, logger._bar.interval = True, 0
    for batch, value in enumerate([1.0, 3.0]):
        logger.on_train_batch_end(batch, {"mean": value, "last": value})
    assert "mean: 2.0000 - last: 3.0000" in capsys.readouterr().out
    with pytest.raises(ValueError, match="count_mode"):
        callbacks.ProgbarLogger("samples")


def test_tensorboard_takes_keras_1_arguments_unless_they_ask_for_gradients(tmp_path):
    assert callbacks.TensorBoard(tmp_path, 1, batch_size=32).histogram_freq == 1
    with pytest.raises(ValueError, match="write_grads"):
        callbacks.TensorBoard(tmp_path, 1, write_grads=True)
