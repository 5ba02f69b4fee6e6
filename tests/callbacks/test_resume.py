"""BackupAndRestore ends where an unbroken run does."""

import contextlib
import shutil

import numpy as np
import pytest

import kerax
from kerax import callbacks, layers
from kerax.callbacks.runs import run_of
from kerax.core import seeds
from tests.callbacks.runs import X, Y, fit, linear_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Crash(callbacks.Callback):
    """Raises after `step` steps. It has our module's name, which leaves fusion on."""

    def __init__(self, step):
        self.step = step

    def _steps_until_due(self, mode, batch):
        return max(self.step - run_of(self.model).feed.taken, 1) if mode == "train" else 99

    def on_train_batch_begin(self, batch, logs=None):
        if run_of(self.model).feed.taken == self.step:
            raise KeyboardInterrupt

    on_train_batch_begin.__module__ = "kerax.callbacks"


def noisy_model():
    model = kerax.Sequential([layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.3)])
    model.add(layers.Dense(1))
    model.compile("adam", "mse", metrics=["mae"])
    return model


def outcome(script, folder, crashes, **backing_up):
    """Only the first start is seeded, so the rest must come from the backup."""
    for start, step in enumerate([*crashes, 10**6]):
        seeds.set_random_seed(start)
        with contextlib.suppress(KeyboardInterrupt):
            model, history = script(callbacks.BackupAndRestore(folder, **backing_up), Crash(step))
    assert not folder.exists()
    weights = [variable.numpy() for variable in model.variables + model.optimizer.variables]
    return weights, history.history, history.epoch, seeds.draw_seed()


def assert_exact(script, folder, crashes, **backing_up):
    unbroken = outcome(script, folder, [])
    np.testing.assert_equal(outcome(script, folder, crashes, **backing_up), unbroken)


class Counting(callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.epochs_begun = 0

    def on_epoch_begin(self, epoch, logs=None):
        self.epochs_begun += 1

    def on_epoch_end(self, epoch, logs=None):
        logs.update(begun=self.epochs_begun, score=[5, 1, 3, 3, 3, 0][epoch], pair=np.ones(2))

    def get_state(self):
        return {"begun": self.epochs_begun}

    def set_state(self, state):
        self.epochs_begun = state["begun"]


def test_weights_figures_and_callbacks_carry_over(tmp_path):
    files = []

    def script(*extra):
        model, saved = noisy_model(), tmp_path / "saved.txt"
        model.save = lambda path: saved.write_text(path)
        watching = {"monitor": "score", "mode": "min"}
        history = fit(
            model,
            *extra,
            Counting(),
            callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9),
            callbacks.ReduceLROnPlateau(patience=2, **watching),
            callbacks.EarlyStopping(patience=3, restore_best_weights=True, **watching),
            callbacks.ModelCheckpoint("{epoch}", save_best_only=True, **watching),
            callbacks.CSVLogger(tmp_path / "log.csv"),
            epochs=6,
            shuffle=True,
            validation_data=(X, Y),
        )
        files.append((saved.read_text(), (tmp_path / "log.csv").read_text()))
        return model, history

    # The backups fall in mid-epoch and on an epoch's last batch, and a row is logged after each.
    assert_exact(script, tmp_path / "backup", [13, 20], save_freq=9)
    assert files[0] == files[1]
    assert (files[0][0], files[0][1].count("\n")) == ("2", 6)


def batches():
    generator = np.random.default_rng(0)
    while True:
        rows = generator.integers(24, size=4)
        yield X[rows], Y[rows]


def shuffled_dataset():
    return kerax.data.Dataset.from_tensor_slices((X, Y)).shuffle(10).map(lambda *xy: xy).batch(5)


@pytest.mark.parametrize(
    ("data", "options", "save_freq"),
    [
        (batches, {"steps_per_epoch": 4, "validation_steps": 2}, 3),
        (shuffled_dataset, {}, "epoch"),
        (shuffled_dataset, {"steps_per_epoch": 4}, 3),
    ],
)
def test_streams_are_taken_up_where_they_were(tmp_path, model, data, options, save_freq):
    def script(*extra):
        model.set_weights([np.zeros((3, 1)), np.zeros(1)])
        model.optimizer.iterations.assign(0)
        held_out = batches() if data is batches else (X, Y)
        common = {"epochs": 4, "verbose": 0, "callbacks": extra, "validation_data": held_out}
        return model, model.fit(data(), **common, **options)

    assert_exact(script, tmp_path / "backup", [7, 11], save_freq=save_freq)


class Duel(kerax.Model):
    """Two optimizers, the global generator, a figure that is no metric, a variable elsewhere."""

    def __init__(self):
        super().__init__()
        self.parts = layers.Dense(1), layers.Dense(1)
        self.optimizers = [kerax.optimizers.Adam(0.1), kerax.optimizers.SGD(momentum=0.5)]
        elsewhere = kerax.Variable(1.0, trainable=False)
        self.spread = lambda: elsewhere.assign(elsewhere * 0.9)

    def call(self, x):
        return self.parts[0](x) + self.parts[1](x)

    def train_step(self, data):
        x = data[0] + kerax.random.normal(data[0].shape) * self.spread()
        for part, optimizer in zip(self.parts, self.optimizers, strict=True):
            loss, grads = kerax.value_and_grad(lambda: (self(x) ** 2).mean(), part.weights)
            optimizer.apply(grads, part.weights)
        return {"last_loss": loss}


def duel():
    model = Duel()
    model.compile()
    return model


@pytest.mark.parametrize(
    "make",
    [duel, lambda: linear_model(run_eagerly=True)],
    ids=["custom step", "eager"],
)
def test_all_that_a_step_uses_carries_over(tmp_path, make):
    def script(*extra):
        model = make()
        return model, fit(model, *extra, epochs=2, shuffle=True, batch_size=8)

    assert_exact(script, tmp_path / "backup", [4], save_freq=3)


def crashed(model, folder, step=13, **backing_up):
    with contextlib.suppress(KeyboardInterrupt):
        fit(model, callbacks.BackupAndRestore(folder, **backing_up), Crash(step), epochs=9)
    return sorted(path.name for path in folder.iterdir())


def test_data_that_cannot_be_repositioned_is_reported(model, tmp_path):
    crashed(model, tmp_path)
    backup = callbacks.BackupAndRestore(tmp_path)
    with pytest.warns(UserWarning, match="data gives other batches"):
        history = fit(model, backup, shuffle=True, epochs=3)
    assert (history.epoch, int(model.optimizer.iterations)) == ([0, 1, 2], 18)


def test_old_backups_are_pruned_and_other_files_left(model, tmp_path, dispatches):
    for name in ("6", "kerax-step-notes", "kerax-step-7.partial"):
        (tmp_path / name).mkdir()
    assert crashed(model, tmp_path, save_freq=4) == ["12", "6", "8", "kerax-step-notes"]
    assert dispatches == [4, 2, 2, 4, 1]
    assert crashed(model, tmp_path, 19, double_checkpoint=False)[:-1] == ["18", "6"]
    fit(model, callbacks.BackupAndRestore(tmp_path), epochs=4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["6", "kerax-step-notes"]


def test_a_kept_backup_lets_a_longer_run_go_on(model, tmp_path, capsys):
    def train(epochs, *extra):
        backup = callbacks.BackupAndRestore(tmp_path, save_freq=100, delete_checkpoint=False)
        history = fit(model, backup, *extra, epochs=epochs, verbose=2)
        return history.epoch, int(model.optimizer.iterations)

    def stop(batch, logs):
        model.stop_training = batch == 1

    assert train(2) == train(2) == ([0, 1], 12)
    assert train(3, callbacks.LambdaCallback(on_batch_end=stop))[1] == 14
    capsys.readouterr()
    assert train(3) == ([0, 1, 2], 18)
    assert capsys.readouterr().out.startswith("Epoch 3/3\n6/6 - ")


def test_a_damaged_backup_gives_way_to_the_one_before(model, tmp_path):
    crashed(model, tmp_path / "a")
    shutil.rmtree(tmp_path / "a/12/kerax_arrays/d")
    shutil.copytree(tmp_path / "a/12", tmp_path / "b/12")
    expected = model.get_weights()
    with pytest.warns(UserWarning, match="12' is damaged.*that of step 6"):
        crashed(model, tmp_path / "a")
    np.testing.assert_equal(model.get_weights(), expected)
    with pytest.raises(ValueError, match=r"is damaged.*no other"):
        crashed(model, tmp_path / "b")


@pytest.mark.parametrize(
    ("units", "activation", "optimizer", "message"),
    [
        (2, None, "sgd", r"'out/kernel' it has float32 \(3, 1\) where the model has .*\(3, 2\)"),
        (1, "tanh", "sgd", r"Dense\(linear\) where the model has Dense\(tanh\)"),
        (1, None, "adam", "SGD where the model has Adam"),
    ],
)
def test_another_models_backup_is_refused(model, tmp_path, units, activation, optimizer, message):
    crashed(model, tmp_path, 7)
    other = kerax.Sequential([kerax.Input((3,)), layers.Dense(units, activation, name="out")])
    other.compile(optimizer, lambda y, out: (y - out[:, :1]) ** 2)

    def everything():
        return other.get_weights(), {p: p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()}

    before = everything()
    with pytest.raises(ValueError, match=f"different model.*{message}"):
        fit(other, callbacks.BackupAndRestore(tmp_path))
    np.testing.assert_equal(everything(), before)
