"""`keep_best`, `RestoreBestWeights` and `OrbaxCheckpoint`."""

from pathlib import Path

import numpy as np
import pytest

import kerax
from kerax import callbacks, layers
from kerax.models import load_model
from tests.callbacks.runs import X, Y, fit, linear_model, scripted

SCORES = [3, 1, 5, float("nan"), 4, 2, 4]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def keeper(folder, name="{epoch}.keras", count=2, **options):
    return callbacks.ModelCheckpoint(folder / name, "score", keep_best=count, **options)


def crash_before(last):
    return callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: 1 / (last - epoch))


def test_the_best_few_are_kept_and_nothing_else_is_touched(model, tmp_path):
    (tmp_path / "0.keras").write_text("an earlier run's")

    def replace_one(epoch, logs):
        if epoch == 1:
            (tmp_path / "1.keras").write_text("the user's")

    kept, user = keeper(tmp_path), callbacks.LambdaCallback(on_epoch_end=replace_one)
    fit(model, scripted(SCORES), kept, user, epochs=7)
    assert [Path(path).name for path in kept.best_paths] == ["3.keras", "5.keras"]
    assert names_in(tmp_path) == ["0.keras", "1.keras", "3.keras", "5.keras"]


def test_a_failed_save_deletes_nothing(model, tmp_path, monkeypatch):
    kept = keeper(tmp_path, count=1)
    fit(model, scripted([1]), kept)
    monkeypatch.setattr(type(model), "save", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit(model, scripted([1, 2]), kept, epochs=2)
    assert names_in(tmp_path) == ["1.keras"] and kept.best == 1


def test_a_second_fit_does_not_write_over_a_better_save(model, tmp_path):
    kept = keeper(tmp_path)
    fit(model, scripted([5, 1]), kept, epochs=2)
    best = (tmp_path / "1.keras").read_bytes()
    fit(model, scripted([4, 0, 3]), kept, epochs=3)
    assert names_in(tmp_path) == ["1.keras", "3.keras"]
    assert (tmp_path / "1.keras").read_bytes() == best


def test_of_a_saved_folder_only_the_models_files_go(model, tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1/notes.txt").touch()
    fit(model, scripted([1, 2, 3]), keeper(tmp_path, "{epoch}", 1), epochs=3)
    assert (names_in(tmp_path), names_in(tmp_path / "1")) == (["1", "3"], ["notes.txt"])


def test_keeping_several_needs_several_names(tmp_path):
    with pytest.raises(ValueError, match=r"Put \{epoch\} in it"):
        keeper(tmp_path, "best.keras")


def test_a_run_ends_on_its_best_weights_without_stopping(model):
    weights = []
    note = callbacks.LambdaCallback(on_epoch_end=lambda *_: weights.append(model.get_weights()[0]))
    history = fit(model, scripted(SCORES), note, callbacks.RestoreBestWeights("score"), epochs=7)
    assert len(history.epoch) == 7
    np.testing.assert_array_equal(model.get_weights()[0], weights[2])


@pytest.mark.slow
def test_all_three_survive_a_resume(tmp_path):
    def run(*extra):
        saving = keeper(tmp_path / "best"), callbacks.OrbaxCheckpoint(tmp_path / "orbax")
        backup = callbacks.BackupAndRestore(tmp_path / "backup", save_freq=12)
        best, model = callbacks.RestoreBestWeights("score"), linear_model()
        fit(model, scripted(SCORES), *saving, best, backup, *extra, epochs=5)
        return model

    with pytest.raises(ZeroDivisionError):
        run(crash_before(3))
    model = run()
    assert names_in(tmp_path / "best") == ["3.keras", "5.keras"]
    assert names_in(tmp_path / "orbax") == ["4"]
    best = kerax.models.load_model(tmp_path / "best/3.keras")
    np.testing.assert_array_equal(model.get_weights()[0], best.get_weights()[0])


@pytest.mark.slow
def test_an_orbax_checkpoint_holds_the_whole_model(tmp_path):
    words, y = np.array(["a", "é", "c", "a"]), np.arange(4.0)
    lookup = layers.StringLookup(vocabulary=["a", "é"])
    model = kerax.Sequential([kerax.Input((), dtype="string"), lookup, layers.Embedding(3, 1)])
    model.compile("adam", "mse")
    saver = callbacks.OrbaxCheckpoint(tmp_path, max_to_keep=2)
    model.fit(words, y, epochs=3, callbacks=[saver], verbose=0)
    assert names_in(tmp_path) == ["1", "2"]
    assert int(load_model(tmp_path / "1").optimizer.iterations) == 2
    loaded = load_model(tmp_path)
    for each in model, loaded:
        each.train_on_batch(words, y)
    np.testing.assert_array_equal(loaded.get_weights()[0], model.get_weights()[0])


@pytest.mark.slow
def test_orbax_checkpoints_count_batches_and_rise_above_earlier_ones(model, tmp_path):
    options = {"max_to_keep": None, "save_weights_only": True, "save_on_background": False}
    fit(model, callbacks.OrbaxCheckpoint(tmp_path, save_freq=3, **options))
    best = callbacks.OrbaxCheckpoint(tmp_path, "score", save_best_only=True, **options)
    fit(model, scripted([2, 1]), best, callbacks.RestoreBestWeights("score"), epochs=2)
    assert names_in(tmp_path) == ["3", "6", "7"]
    other = linear_model()
    other.load_weights(tmp_path)
    np.testing.assert_array_equal(other.get_weights()[0], model.get_weights()[0])
    with pytest.raises(ValueError, match="weights alone"):
        load_model(tmp_path)


@pytest.mark.slow
def test_no_orbax_checkpoint_replaces_one_of_the_same_update(tmp_path):
    model = linear_model()
    model.compile(kerax.optimizers.SGD(gradient_accumulation_steps=6), "mse")
    model.optimizer.variables[0].assign(60)
    fit(model, callbacks.OrbaxCheckpoint(tmp_path, save_freq=2, max_to_keep=None))
    assert names_in(tmp_path) == ["10", "11", "12"]


@pytest.mark.slow
def test_the_checkpoints_of_a_run_are_not_taken_for_a_models(model, tmp_path):
    kerax.Trainer(model, (X, Y), checkpoint_dir=tmp_path, batch_size=4, verbose=0).fit(1)
    with pytest.raises(ValueError, match="folder of its own"):
        fit(model, callbacks.OrbaxCheckpoint(tmp_path))
    with pytest.raises(ValueError, match="holds a run of Trainer"):
        load_model(tmp_path)
    assert names_in(tmp_path) == ["1"]


@pytest.mark.slow
def test_the_first_format_of_orbax_checkpoints_opens():
    model = load_model(Path(__file__).parent / "fixtures/orbax_checkpoint")
    np.testing.assert_array_equal(model.get_weights()[0].ravel(), [1, 2, 3])
    assert int(model.optimizer.iterations) == 6
