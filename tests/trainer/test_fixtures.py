"""Checkpoints in each released format open and train on. Running this file writes a new set."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import kerax
from kerax import callbacks, layers
from kerax.checkpoints.format import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
X = np.sin(np.arange(36, dtype="float32")).reshape(12, 3)
DATA = X, X.sum(1)


def new_model():
    parts = [layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(1)]
    model = kerax.Sequential([kerax.Input((3,)), *parts])
    model.compile(kerax.optimizers.Adam(0.1), "mse", metrics=["mae"])
    return model


def watchers():
    return [
        callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True),
        callbacks.ReduceLROnPlateau("loss", patience=2, min_delta=99),
    ]


def fit(folder, *extra):
    backup = callbacks.BackupAndRestore(folder, save_freq=7)
    return new_model().fit(*DATA, 4, 4, 0, [*watchers(), backup, *extra])


def new_trainer():
    options = {"log_every": 3, "callbacks": watchers(), "verbose": 0, "batch_size": 4}
    return kerax.Trainer(new_model(), DATA, **options)


def outcome(history):
    weights = np.concatenate([weight.ravel() for weight in history.model.get_weights()])
    return {"weights": weights.tolist(), **history.history}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_each_version_trains_on_to_what_it_did(tmp_path, version):
    folder = shutil.copytree(FIXTURES / f"v{version}", tmp_path / "copy")
    trainer = new_trainer()
    trainer.load(folder / "trainer.zip")
    assert trainer.step == 7
    for name, history in {"fit": fit(folder / "backup"), "trainer": trainer.fit(12)}.items():
        expected = json.loads((folder / "expected.json").read_text())[name]
        assert outcome(history) == {n: pytest.approx(x, abs=1e-5) for n, x in expected.items()}


def _write(folder):
    folder.mkdir(parents=True)
    crash = callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: 1 / (epoch - 3))
    kerax.utils.set_random_seed(1)
    expected = {"fit": outcome(fit(folder / "backup"))}
    kerax.utils.set_random_seed(1)
    with contextlib.suppress(ZeroDivisionError):
        fit(folder / "backup", crash)
    trainer = new_trainer()
    while trainer.step < 7:
        trainer.next_step()
    trainer.save(folder / "trainer.zip")
    expected["trainer"] = outcome(trainer.fit(12))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    _write(FIXTURES / f"v{VERSION}")
