"""Saving, loading and resuming a Trainer."""

import io
import itertools
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kerax
from kerax import callbacks, layers
from kerax.checkpoints import format
from tests.callbacks.runs import X, Y, fit, linear_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def trainer_of(model, folder=None, **options):
    options = {"batch_size": 4, "checkpoint_every": 4, "verbose": 0, "seed": 0, **options}
    return kerax.Trainer(model, (X, Y), checkpoint_dir=folder, **options)


def test_a_resumed_run_is_the_unbroken_one(tmp_path, monkeypatch):
    # On a real clock, a slow save would outweigh the training that its checkpoint has timed.
    ticks = itertools.count(1)
    monkeypatch.setattr("kerax.engine.run.time", SimpleNamespace(monotonic=lambda: next(ticks)))

    def start(folder, seed):
        model = kerax.Sequential([layers.Dense(4), layers.Dropout(0.5), layers.Dense(1)])
        model.compile(optax.inject_hyperparams(optax.adam)(0.01), "mse")
        plateau = callbacks.ReduceLROnPlateau(patience=2, min_delta=99)
        slowing = callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9)
        options = {"validate_every": 3, "checkpoint_every": 7, "callbacks": [plateau, slowing]}
        return trainer_of(model, folder, validation_data=(X, Y), seed=seed, **options)

    unbroken, broken = start(None, 0), start(tmp_path, 0)
    unbroken.fit(13)
    broken.next_checkpoint(), broken.next_step()
    resumed = start(tmp_path, 1)
    assert (resumed.step, resumed.history.history["step"]) == (7, [3, 6])
    assert resumed.elapsed > 0.5 * broken.elapsed
    assert resumed.fit(13).history == unbroken.history.history
    np.testing.assert_equal(resumed.model.get_weights(), unbroken.model.get_weights())
    assert resumed.saved_steps == [7, 13]


def test_loading_reads_no_further_into_a_generator(model, tmp_path):
    def start():
        counter = itertools.count()
        batches = ((X[i % 20 :][:4], Y[i % 20 :][:4]) for i in counter)
        return kerax.Trainer(model, batches, checkpoint_dir=tmp_path, verbose=0), counter

    first, _ = start()
    first.fit(5)
    expected = first.next_step().state.params
    assert next(start()[1]) == 1
    np.testing.assert_equal(
        *(np.array(p["out"]["kernel"]) for p in (start()[0].next_step().state.params, expected))
    )


def test_loading_by_step_path_and_file(model, tmp_path):
    trainer, file, weights = (
        trainer_of(model, tmp_path / "run", keep_checkpoints=2),
        io.BytesIO(),
        {},
    )
    for point in trainer.run(10):
        weights[point.step] = model.get_weights()
        assert point.step in trainer.saved_steps
    assert trainer.saved_steps == [8, 10]
    trainer.load(8)
    trainer.save(file), trainer.save(tmp_path / "eight.zip")
    file.seek(0)
    sources = [(None, 10), (file, 8), (tmp_path / "run", 10), (tmp_path / "eight.zip", 8)]
    for source, step in [*sources, (10, 10), (trainer.save(), 8)]:
        trainer.load(source)
        np.testing.assert_equal((trainer.step, model.get_weights()), (step, weights[step]))
    with pytest.raises(FileNotFoundError, match=r"step 4\. Its steps: \[8, 10\]"):
        trainer.load(4)
    trainer.fit(9)
    assert trainer.saved_steps == [8, 9]
    trainer.fit(10)
    np.testing.assert_equal(model.get_weights(), weights[10])


def test_a_fresh_start_replaces_only_its_own_models_run(model, tmp_path):
    trainer_of(model, tmp_path, checkpoint_every=2).fit(4)
    fresh = trainer_of(model, tmp_path, resume=False)
    assert (fresh.step, fresh.saved_steps) == (0, [2, 4])
    fresh.fit(3)
    other = linear_model()
    other.compile("adam", "mse")
    with pytest.raises(ValueError, match="different model or optimizer"):
        trainer_of(other, tmp_path, resume=False)
    with pytest.raises(ValueError, match="made by Trainer, so fit cannot"):
        fit(model, callbacks.BackupAndRestore(tmp_path))
    assert fresh.saved_steps == [3]


@pytest.mark.parametrize("loop", ["fit", "Trainer"])
def test_sigterm_saves_that_very_step_and_exits(model, tmp_path, loop):
    def terminate(batch, logs):
        if batch == 2:
            os.kill(os.getpid(), signal.SIGTERM)

    hook, handler = callbacks.LambdaCallback(on_batch_begin=terminate), signal.getsignal(15)
    with pytest.raises(SystemExit, match="143"):
        if loop == "fit":
            fit(model, hook, callbacks.BackupAndRestore(tmp_path))
        trainer_of(model, tmp_path, callbacks=[hook]).fit(9)
    assert (os.listdir(tmp_path), signal.getsignal(15)) == (["3"], handler)


def test_a_failed_save_raises_and_leaves_the_one_before(model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    trainer = trainer_of(model, tmp_path, keep_checkpoints=1)
    trainer.fit(4)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(format, "_checksums", full_disk)
        trainer.fit(8)
    assert trainer_of(model, tmp_path).step == 4


def test_any_state_of_a_callback_comes_back(model):
    class Keeper(callbacks.Callback):
        def get_state(self):
            return self.state

        def set_state(self, state):
            self.state = state

    keeper = Keeper()
    large, half = np.arange(10_000.0), np.ones(2, "bfloat16")
    state = keeper.state = {
        "a": [large, (np.nan, None)],
        3: {"array": "x"},
        "b": np.int8(2),
        "c": half,
    }
    trainer, file = trainer_of(model, callbacks=[keeper]), io.BytesIO()
    trainer.next_step()
    trainer.save(file)
    keeper.state = {}
    trainer.load(file)
    trainer.next_step()
    assert repr(keeper.state) == repr(state)


@pytest.fixture(scope="module")
def saved():
    trainer = trainer_of(linear_model())
    trainer.fit(3)
    return trainer, trainer.save(io.BytesIO()).getvalue(), trainer.model.get_weights()


def assert_right_or_refused(saved, content):
    trainer, _, weights = saved
    trainer.model.set_weights(zeros := [0 * weight for weight in weights])
    try:
        trainer.load(io.BytesIO(content))
    except ValueError as error:
        assert "is damaged" in str(error)
        weights = zeros
    np.testing.assert_equal(trainer.model.get_weights(), weights)


@given(st.data())
def test_a_cut_or_changed_file_gives_the_model_or_an_error(saved, data):
    content = bytearray(saved[1])
    at = data.draw(st.integers(0, len(content) - 1))
    assert_right_or_refused(saved, content[:at])
    content[-at] ^= data.draw(st.integers(1, 255))
    assert_right_or_refused(saved, content)


@given(st.randoms(use_true_random=False))
def test_any_change_to_any_file_of_a_folder_is_called_damage(saved, tmp_path_factory, random):
    zipfile.ZipFile(io.BytesIO(saved[1])).extractall(folder := tmp_path_factory.mktemp("damaged"))
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        whole = path.read_bytes()
        at = random.randrange(len(whole))
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(content)
            with pytest.raises(ValueError, match="is damaged"):
                saved[0].load(folder)
        path.write_bytes(whole)


def test_a_later_format_is_not_taken_for_damage(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(format, "VERSION", 99)
        trainer_of(model, tmp_path).save()
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        trainer_of(model, tmp_path)


ON_DEVICES = """
import sys, jax, numpy as np
jax.config.update("jax_num_cpu_devices", 8)
import kerax
from kerax.distribution import DataParallel
from tests.callbacks.runs import X, Y

def start(**options):
    model = kerax.Sequential([kerax.layers.Dense(2**13), kerax.layers.Dense(1)])
    model.compile(kerax.optimizers.SGD(1e-2, 0.9), "mse")
    return kerax.Trainer(model, (X, Y), None, sys.argv[1], batch_size=8, verbose=0, **options)

def spread(trainer):
    array = trainer.model.weights[0].value
    return len(array.sharding.device_set), array.sharding.is_fully_replicated

with DataParallel(shard_weights=True).scope():
    first = start()
    first.fit(2)
    first.next_step()
    again = start()
    again.next_step()
assert spread(first) == spread(again) == (8, False)
np.testing.assert_equal(again.model.get_weights(), first.model.get_weights())
fewer = start(devices=jax.devices()[2:4])
assert (fewer.next_step().step, spread(fewer)) == (3, (2, True))
np.testing.assert_allclose(fewer.model.get_weights()[0], first.model.get_weights()[0], atol=1e-6)
"""


@pytest.mark.slow
def test_a_checkpoint_sharded_over_eight_devices_opens_on_two(tmp_path):
    command, root = [sys.executable, "-c", ON_DEVICES, tmp_path], Path(__file__).parents[2]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_trainer_may_go_on_in_another_thread(tmp_path):
    trainer = trainer_of(linear_model(), tmp_path)
    trainer.fit(2)
    with ThreadPoolExecutor() as pool:
        pool.submit(trainer.fit, 4).result()
    assert trainer.saved_steps == [2, 4]


def test_checkpoints_that_lost_their_arrays_are_not_passed_over(tmp_path):
    trainer_of(linear_model(), tmp_path).fit(4)
    shutil.rmtree(tmp_path / "4" / format.ARRAYS)
    with pytest.raises(ValueError, match="is damaged"):
        trainer_of(linear_model(), tmp_path)


def test_a_step_is_saved_again_beside_a_file_of_the_users(tmp_path):
    trainer = trainer_of(linear_model(), tmp_path)
    trainer.fit(4)
    (tmp_path / "4" / "notes.txt").write_text("mine")
    assert trainer.save() == tmp_path / "4"
    assert [path.name for path in tmp_path.iterdir()] == ["4"]
    assert (tmp_path / "4" / "notes.txt").read_text() == "mine"
    assert trainer_of(linear_model(), tmp_path).step == 4


def test_braces_in_a_file_url_are_filled_in(tmp_path):
    saving = callbacks.ModelCheckpoint((tmp_path / "{epoch}.keras").as_uri())
    fit(linear_model(), saving, epochs=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1.keras", "2.keras"]
