"""Format 1 checkpoints from the middle of an epoch, one for each loop and kind of source.

Running this file, with the kerax that wrote format 1 on the path, records them.
"""

import contextlib
import itertools
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import kerax
from kerax import callbacks, layers

FIXTURES = Path(__file__).parent / "fixtures" / "v1" / "mid_epoch"
BATCH, EPOCH, SAVED, END = 4, 6, 8, 18
# The first column is the row's number. All values are exact on any machine.
X = np.array([[row, row % 5 / 4, row % 3 / 2] for row in range(BATCH * EPOCH)], "float32")
Y = X[:, 1:2] - X[:, 2:]


class Witness(layers.Layer):
    """Notes the rows of each training batch."""

    def build(self, input_shape):
        options = {"initializer": "zeros", "dtype": "int32", "trainable": False}
        self.count = self.add_weight(name="count", shape=(), **options)
        self.rows = self.add_weight(name="rows", shape=(END, BATCH), **options)

    def call(self, inputs, training=False):
        if training:
            self.rows.assign(self.rows.value.at[self.count.value].set(inputs[:, 0].astype("int32")))
            self.count.assign_add(1)
        return inputs[:, 1:]


def new_model():
    parts = [Witness(name="witness"), layers.Dropout(0.3, name="drop"), layers.Dense(1, name="out")]
    model = kerax.Sequential([kerax.Input((3,)), *parts], name="net")
    model.compile(kerax.optimizers.Adam(0.1, name="adam"), "mse")
    return model


def generator():
    for start in itertools.count(step=7):
        rows = (start + 5 * np.arange(BATCH)) % len(X)
        yield X[rows], Y[rows]


class Batches(kerax.utils.PyDataset):
    def __len__(self):
        return EPOCH

    def __getitem__(self, index):
        return X[index::EPOCH], Y[index::EPOCH]


def grain_pipeline():
    import grain

    rows = grain.MapDataset.source(list(zip(X, Y, strict=True)))
    return rows.shuffle(1).repeat().to_iter_dataset().batch(BATCH)


SOURCES = {
    "arrays": lambda: (X, Y),
    "dataset": lambda: kerax.data.Dataset.from_tensor_slices((X, Y)).shuffle(10).batch(BATCH),
    "generator": generator,
    "pydataset": Batches,
    "grain": grain_pipeline,
}
CASES = list(itertools.product(["trainer", "fit"], SOURCES))


def train(loop, source, folder, cut_off=False):
    model, data = new_model(), SOURCES[source]()
    options = {"verbose": 0, "batch_size": BATCH if source == "arrays" else None}
    if loop == "trainer":
        options |= {"checkpoint_every": SAVED, "log_every": EPOCH}
        trainer = kerax.Trainer(model, data, checkpoint_dir=folder, **options)
        trainer.next_checkpoint() if cut_off else trainer.fit(END)
        return model
    extra = [callbacks.BackupAndRestore(folder, SAVED)]
    if cut_off:
        extra.append(callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: 1 / (epoch - 2)))
    if source in ("generator", "grain"):
        options["steps_per_epoch"] = EPOCH
    arguments = data if source == "arrays" else (data,)
    with contextlib.suppress(ZeroDivisionError):
        model.fit(*arguments, epochs=END // EPOCH, callbacks=extra, **options)
    return model


def state_of(model):
    return {v.path: v.numpy() for v in [*model.variables, *model.optimizer.variables]}


def trained_by_hand(checkpoint, batches):
    """Reads the arrays with Orbax alone, and takes the remaining steps one by one."""
    import orbax.checkpoint as orbax

    model = new_model()
    model.optimizer.build(model.trainable_weights)
    layouts = json.loads((checkpoint / "checkpoint.json").read_text())["variables"]
    paths = {f"{g}_{i}": x[0] for g, group in layouts.items() for i, x in enumerate(group)}
    on_host = {name: orbax.RestoreArgs(restore_type=np.ndarray) for name in paths}
    arrays = orbax.PyTreeCheckpointer().restore(checkpoint / "arrays", restore_args=on_host)
    by_path = {path: arrays[name] for name, path in paths.items()}
    for variable in [*model.variables, *model.optimizer.variables]:
        variable.assign(by_path[variable.path])
    for rows in batches[SAVED:]:
        model.train_on_batch(X[rows], Y[rows])
    return model


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("loop", "source"), CASES)
def test_it_goes_on_with_the_stored_state_and_the_right_batches(tmp_path, loop, source):
    shutil.unpack_archive(FIXTURES / f"{loop}-{source}.zip", tmp_path)
    batches = json.loads((FIXTURES / "batches.json").read_text())[f"{loop}-{source}"]
    expected = trained_by_hand(tmp_path / f"kerax-step-{SAVED}", batches)
    kerax.utils.set_random_seed(2)
    resumed = train(loop, source, tmp_path)
    assert resumed.layers[0].rows.numpy().tolist() == batches
    np.testing.assert_equal(state_of(resumed), state_of(expected))


def _record():
    FIXTURES.mkdir()
    batches = {}
    for loop, source in CASES:
        with tempfile.TemporaryDirectory() as unbroken, tempfile.TemporaryDirectory() as broken:
            kerax.utils.set_random_seed(1)
            rows = train(loop, source, unbroken).layers[0].rows
            batches[f"{loop}-{source}"] = rows.numpy().tolist()
            kerax.utils.set_random_seed(1)
            train(loop, source, broken, cut_off=True)
            shutil.make_archive(FIXTURES / f"{loop}-{source}", "zip", broken)
    (FIXTURES / "batches.json").write_text(json.dumps(batches) + "\n")


if __name__ == "__main__":
    _record()
