import re
import runpy
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def _accuracy(output):
    return float(re.findall(r"accuracy:? +([\d.]+)", output)[-1])


def test_digits(run_example):
    output = run_example("digits.py")
    assert "Epoch 15/15" in output
    assert "macro avg" in output
    assert _accuracy(output) > 0.95


def test_mnist_convnet(run_example, shared):
    data = shared / "data/mnist/mnist.npz"
    assert _accuracy(run_example("mnist_convnet.py", data, "--rows=2000", "--epochs=2")) > 0.8


def test_imdb_linen_lstm(run_example, shared):
    options = "--rows=3200", "--length=40"
    assert _accuracy(run_example("imdb_linen_lstm.py", shared / "data/imdb", *options)) > 0.65


def test_penguins(run_example, shared):
    assert _accuracy(run_example("penguins.py", shared / "data/tabular/penguins.csv")) > 0.95


def test_imdb_raw_text(run_example, shared):
    output = run_example("imdb_raw_text.py", shared / "data/imdb", "--rows=2000", "--epochs=10")
    assert _accuracy(output) > 0.75


def test_gan(run_example):
    before, after = re.findall(r"training: ([\d.]+)", run_example("gan.py", "--epochs=20"))
    assert float(after) < 0.7 * float(before)


def test_transfer_learning(run_example):
    output = run_example("transfer_learning.py", "--epochs=4")
    assert re.findall(r"(\d+) trainable", output) == ["8", "2", "8"]
    assert _accuracy(output) > 0.8
