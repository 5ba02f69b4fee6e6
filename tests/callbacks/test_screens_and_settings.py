"""The progress bar on each kind of screen, and the settings of `kerax.config`."""

import io
import logging
import sys
import traceback

import jax.numpy as jnp
import pytest

import kerax
from kerax import callbacks, config
from kerax.callbacks.logs import say
from kerax.support.output import columns_of
from tests.callbacks.runs import X, Y, fit

FIGURES = [("loss", 1.0), *((f"val_雑音_{n}", n) for n in range(1, 15))]


class Terminal(io.StringIO):
    def isatty(self):
        return True


Notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


@pytest.mark.parametrize(
    ("screen", "columns"), [*((Terminal, n) for n in (28, 60)), (Notebook, 101)]
)
def test_no_line_is_too_wide_and_the_last_has_every_figure(monkeypatch, screen, columns):
    monkeypatch.setattr(sys, "stdout", output := screen())
    monkeypatch.setenv("COLUMNS", str(columns) if screen is Terminal else "10")
    bar = kerax.utils.Progbar(4, interval=0)
    for _ in range(2):
        bar._drawn_at -= 1
        bar.add(2, FIGURES)
    _, running, last = output.getvalue().split("\r")
    assert max(map(columns_of, [running, *last.split("\n")])) < columns
    assert running.endswith(f"(+{len(FIGURES) - running.count(':')})")
    assert all(f"{name}: {value:.4f}" in last for name, value in FIGURES)


def test_a_message_takes_the_place_of_a_notebooks_bar(monkeypatch):
    monkeypatch.setattr(sys, "stdout", output := Notebook())
    bar = kerax.utils.Progbar(4)
    bar._drawn_at -= 1
    bar.add(1)
    say("Saved.")
    _, drawn, wipe, message = output.getvalue().split("\r")
    assert (wipe, message) == (" " * len(drawn), "Saved.\n")


def test_without_interactive_logging_all_goes_to_the_logger(model, capsys, caplog):
    config.disable_interactive_logging()
    try:
        with caplog.at_level(logging.INFO, "kerax"):
            fit(model, epochs=2, verbose=1)
            model.summary()
        assert not config.is_interactive_logging_enabled()
    finally:
        config.enable_interactive_logging()
    assert capsys.readouterr().out == ""
    assert caplog.messages[0] == "Epoch 1/2" and caplog.messages[1].startswith("6/6 - ")
    assert "Dense" in caplog.text


class Batches:
    """Six of them, in a stream that does not tell its length."""

    def __iter__(self):
        return ((X[i : i + 4], Y[i : i + 4]) for i in range(0, 24, 4))


@pytest.mark.filterwarnings("ignore:max_")
@pytest.mark.parametrize(("cap", "steps"), [(3, 9), (9, 18)])
def test_caps_shorten_a_run_and_never_lengthen_it(model, monkeypatch, cap, steps):
    monkeypatch.setattr(config, "_caps", {})
    monkeypatch.setenv("KERAS_MAX_EPOCHS", "3")
    config.set_max_steps_per_epoch(cap)
    with pytest.warns(UserWarning, match="after epoch 3 of 50"):
        history = fit(model, epochs=50)
    assert history.params == {"verbose": 0, "epochs": 3, "steps": steps // 3}
    model.fit(Batches(), epochs=50, verbose=0)
    assert int(model.optimizer.iterations) == 2 * steps


def test_a_cap_holds_for_evaluate_but_not_predict_and_can_be_lifted(model, monkeypatch):
    monkeypatch.setattr(config, "_caps", {})
    monkeypatch.setenv("KERAS_MAX_STEPS_PER_EPOCH", "2")
    with pytest.warns(UserWarning, match="only 2 batches"):
        capped = model.evaluate(X, Y, 4, verbose=0)
    assert len(model.predict(X, 4, verbose=0)) == len(X)
    config.set_max_steps_per_epoch(None)
    assert capped == model.evaluate(X[:8], Y[:8], 4, verbose=0)
    monkeypatch.setenv("KERAS_MAX_EPOCHS", "few")
    with pytest.raises(ValueError, match=r"KERAS_MAX_EPOCHS must be an integer .* 'few'"):
        fit(model)


def test_tracebacks_are_whole_on_request(model):
    def depth():
        with pytest.raises(ZeroDivisionError) as caught:
            fit(model, callbacks.LambdaCallback(on_train_begin=lambda logs: 1 / 0))
        return len(traceback.extract_tb(caught.tb))

    config.disable_traceback_filtering()
    try:
        whole = depth()
    finally:
        config.enable_traceback_filtering()
    assert config.is_traceback_filtering_enabled() and depth() < whole


def test_the_64_bit_modes():
    def dtypes():
        wide = kerax.ops.ones(1, "int64")
        return config.x64_mode(), str(kerax.ops.add(wide, wide).dtype), str(jnp.ones(1).dtype)

    config.set_x64_mode("enable_x64")
    try:
        assert dtypes() == ("enable_x64", "int64", "float64")
    finally:
        config.set_x64_mode("explicit_x64")
    assert dtypes() == ("explicit_x64", "int64", "float32")
    with pytest.raises(ValueError, match="never narrows"):
        config.set_x64_mode("off")


def test_attention_layers_follow_the_setting():
    config.disable_flash_attention()
    try:
        made = [kerax.layers.MultiHeadAttention(1, 2, flash_attention=x) for x in (None, True)]
    finally:
        config.enable_flash_attention()
    assert [layer.flash_attention for layer in made] == [False, True]
    assert kerax.layers.MultiHeadAttention(1, 2).flash_attention is None
