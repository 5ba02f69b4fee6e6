"""A backup is resumed by its own run, and by no other."""

import contextlib

import numpy as np
import pytest

import kerax
from kerax import callbacks, layers, losses
from kerax.data import Dataset

X = np.sin(np.arange(48, dtype="float32")).reshape(16, 3)
Y = (X[:, 0] > 0) * 1.0
OTHER_Y = np.append(Y[:-1], 1 - Y[-1])


def new_model(loss="mse", rate=0.05):
    model = kerax.Sequential([kerax.Input((3,)), layers.Dense(1, kernel_initializer="ones")])
    model.compile(kerax.optimizers.SGD(rate), loss)
    return model


def run(folder, data=(X, Y), at_epoch_2=None, class_weight=None, **options):
    """The epochs that were trained, and the weights at the end."""
    epochs, model = [], new_model(**options)

    def note(epoch, logs):
        if epoch == 2 and at_epoch_2:
            at_epoch_2()
        epochs.append(epoch)

    listeners = [callbacks.BackupAndRestore(folder), callbacks.LambdaCallback(on_epoch_begin=note)]
    data = data if isinstance(data, tuple) else (data,)
    model.fit(*data, epochs=4, verbose=0, callbacks=listeners, class_weight=class_weight)
    return epochs, model.get_weights()


def cut_off(folder, **options):
    with contextlib.suppress(ZeroDivisionError):
        run(folder, at_epoch_2=lambda: 1 / 0, **options)


def pipeline(y):
    return Dataset.from_tensor_slices((X, y)).map(lambda *row: row).shuffle(16).batch(8)


def weighed_by(weights):
    return lambda a, b: weights * (a - b) ** 2


@pytest.mark.parametrize(
    ("name", "first", "second", "cause"),
    [
        ("data", (X, Y), (X, OTHER_Y), "other data"),
        ("data", (X, Y), (X, Y[::-1]), "other data"),
        ("data", pipeline(Y), pipeline(OTHER_Y), "other data"),
        ("data", [(X, Y), (X, Y)], [(X, Y), (X, OTHER_Y)], "other data"),
        ("data", pipeline(Y).take(1), pipeline(Y).skip(1), "another split"),
        ("loss", weighed_by(np.ones(1)), weighed_by(np.ones(1) / 2), "another loss"),
        ("loss", "mse", "mae", "another loss"),
        ("loss", losses.Huber(1.0), losses.Huber(2.0), "another loss"),
        ("loss", lambda a, b: (a - b) ** 2, lambda a, b: (a + b) ** 2, "another loss"),
        ("class_weight", None, {1: 2.0}, "other class weights"),
        ("rate", 0.05, 0.01, "another learning rate"),
    ],
)
def test_another_run_is_refused_and_the_backup_stays(tmp_path, name, first, second, cause):
    cut_off(tmp_path, **{name: first})
    with pytest.raises(ValueError, match=f"of a run with {cause}"):
        run(tmp_path, **{name: second})
    assert run(tmp_path, **{name: first})[0] == [2, 3]


@pytest.mark.filterwarnings("ignore:The data gives other batches")
def test_data_that_shuffles_or_augments_itself_resumes(tmp_path):
    class Noisy(kerax.utils.PyDataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return X + np.random.rand(), Y

    for first, second in (((X, Y), (X[::-1], Y[::-1])), (Noisy(), Noisy())):
        cut_off(tmp_path, data=first)
        assert run(tmp_path, second)[0] == [2, 3]


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_unseeded_split_is_the_same_after_resuming(tmp_path):
    def parts(seed):
        kerax.utils.set_random_seed(seed)
        rows = Dataset.from_tensor_slices((X, Y)).shuffle(16)
        return rows.skip(4).batch(4), rows.take(4).batch(4)

    expected = run(tmp_path, (first := parts(0))[0])[1]
    cut_off(tmp_path, data=parts(0)[0])
    train, held_out = parts(1)
    np.testing.assert_equal(run(tmp_path, train)[1], expected)
    assert {*(x.sum() for x, _ in held_out.unbatch())} == {x.sum() for x, _ in first[1].unbatch()}


def test_a_run_that_is_still_going_keeps_its_folder(tmp_path):
    def second_run():
        with pytest.raises(RuntimeError, match="in use by another run"):
            run(folder)

    folder = tmp_path / "backup"
    assert run(folder, at_epoch_2=second_run)[0] == [0, 1, 2, 3]
    assert not folder.exists()


@pytest.mark.parametrize("name", ["units=[64]", "rate=1e-3?", "50% of #1*"])
def test_a_folder_may_be_named_after_a_runs_settings(tmp_path, name):
    cut_off(tmp_path / name / "backup")
    assert run(tmp_path / name / "backup")[0] == [2, 3]


def test_a_trainer_shows_another_runs_weights_but_trains_on_only_when_told(tmp_path):
    first = kerax.Trainer(new_model(), (X, Y), checkpoint_dir=tmp_path, verbose=0)
    first.fit(2)
    second = kerax.Trainer(new_model(), (X, OTHER_Y), checkpoint_dir=tmp_path, verbose=0)
    np.testing.assert_equal(second.model.get_weights(), first.model.get_weights())
    with pytest.raises(ValueError, match="other data"):
        second.fit(4)
    second.load()
    with pytest.warns(UserWarning, match="other batches"):
        second.fit(4)
    assert second.saved_steps == [2, 4]


@pytest.mark.parametrize(
    "fix", [lambda d: d.shuffle(16).cache(), lambda d: d.shuffle(16, None, False)]
)
def test_another_draw_of_a_fixed_split_is_refused(tmp_path, fix):
    def train():
        return fix(Dataset.from_tensor_slices((X, Y))).skip(4).batch(4)

    cut_off(tmp_path, data=train())
    with pytest.raises(ValueError, match="another split"):
        run(tmp_path, train())


def test_a_callbacks_state_that_would_be_lost_is_refused(tmp_path):
    class Seen(callbacks.Callback):
        def get_state(self):
            return {"epochs": {1, 2}}

    listeners = [Seen(), callbacks.BackupAndRestore(tmp_path)]
    with pytest.raises(TypeError, match=r"Seen\.get_state returned a set"):
        new_model().fit(X, Y, epochs=2, verbose=0, callbacks=listeners)


def test_a_script_of_two_stages_resumes_in_its_second(tmp_path):
    def script(*listeners):
        model, listeners = new_model(), [callbacks.BackupAndRestore(tmp_path), *listeners]
        model.fit(X, Y, verbose=0, callbacks=listeners)
        model.compile(kerax.optimizers.SGD(0.01), "mse")
        model.fit(X, Y, initial_epoch=1, epochs=4, verbose=0, callbacks=listeners)
        return model.get_weights()[0]

    expected, epochs = script(), []
    with pytest.raises(ZeroDivisionError):
        script(callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: 1 / (epoch - 3)))
    with pytest.warns(UserWarning, match="of a later fit"):
        weights = script(callbacks.LambdaCallback(on_epoch_begin=lambda at, _: epochs.append(at)))
    assert epochs == [0, 3]
    np.testing.assert_allclose(weights, expected, atol=1e-6)


def test_another_folder_of_files_is_other_data(tmp_path):
    def texts(*names):
        for name in names:
            (folder := tmp_path / names[0] / name[0]).mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.txt").write_text(name)
        files = kerax.utils.text_dataset_from_directory(tmp_path / names[0], verbose=False)
        return files.map(lambda _, labels: (X[:2], labels))

    cut_off(tmp_path / "backup", data=texts("a1", "b1"))
    with pytest.raises(ValueError, match="other data"):
        run(tmp_path / "backup", texts("a2", "b2"))
