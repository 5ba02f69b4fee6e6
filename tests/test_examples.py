import gzip
import re
import runpy
import sys
from pathlib import Path

import numpy as np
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


@pytest.mark.parametrize("name", ["mnist_convnet.py", "tfds_grain.py"])
def test_an_image_example_learns_made_up_images(run_example, tmp_path, monkeypatch, name):
    # TFDS lets a process define a builder once, and another test runs the same script.
    monkeypatch.setattr("tensorflow_datasets.core.registered._DATASET_REGISTRY", {})
    labels = np.arange(144) % 2
    images = np.random.default_rng(0).integers(0, 60, (144, 28, 28), "uint8")
    images[labels == 0, :12] = images[labels == 1, 16:] = 255
    train = {"x_train": images[:128], "y_train": labels[:128]}
    np.savez(tmp_path / "bands.npz", **train, x_test=images[128:], y_test=labels[128:])
    assert _accuracy(run_example(name, tmp_path / "bands.npz", "--epochs=5")) > 0.9


@pytest.mark.parametrize(
    ("name", "options"), [("imdb_linen_lstm.py", ["--length=4"]), ("imdb_raw_text.py", [])]
)
def test_a_text_example_learns_made_up_reviews(run_example, tmp_path, name, options):
    rng, moods = np.random.default_rng(0), [["dull", "bad", "weak"], ["fine", "good", "fun"]]
    for split, count in ("train", 320), ("test", 32):
        rows = (f"A {' '.join(rng.choice(moods[i % 2], 2))} film,{i % 2}\n" for i in range(count))
        with gzip.open(tmp_path / f"{split}.csv.gz", "wt") as file:
            file.writelines(["text,label\n", *rows])
    assert _accuracy(run_example(name, tmp_path, "--epochs=3", *options)) > 0.9


def test_penguins_learns_a_made_up_table_with_gaps(run_example, tmp_path):
    rows = ["species,island,sex,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g"]
    for i in range(280):
        # The island tells the first species from the others, and the bill tells those two apart.
        kind = ["Adelie,Dream,male,40", "Gentoo,Biscoe,NA,40", "Chinstrap,Biscoe,NA,50"][i % 3]
        rows.append(f"{kind},{15 + i % 4},{180 + i % 7},{4000 + i % 11 if i % 5 else 'NA'}")
    (tmp_path / "birds.csv").write_text("\n".join(rows))
    assert _accuracy(run_example("penguins.py", tmp_path / "birds.csv", "--epochs=8")) > 0.9


def test_tuned_table(run_example, tmp_path, monkeypatch):
    rows = ["Plan,Years,City,Note"]
    for i in range(32):
        plan, note = [("Free", "I only look around"), ("paid", "we use it daily")][i % 2]
        rows.append(f"{plan},{i % 7 or ''},{'Oslo' if i % 3 else ''},{note}")
    monkeypatch.chdir(tmp_path)
    Path("users.csv").write_text("\n".join(rows))
    output = run_example("tuned_table.py", "users.csv", "plan")
    assert "model_kwargs__units" in output
    assert _accuracy(output) == 1
    assert Path("table.keras").exists()


def test_gan(run_example):
    before, after = re.findall(r"training: ([\d.]+)", run_example("gan.py", "--epochs=20"))
    assert float(after) < 0.7 * float(before)


def test_transfer_learning(run_example):
    output = run_example("transfer_learning.py", "--epochs=4")
    assert re.findall(r"(\d+) trainable", output) == ["8", "2", "8"]
    assert _accuracy(output) > 0.8
