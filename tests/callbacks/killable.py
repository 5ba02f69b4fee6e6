"""A training script for tests to kill. It is seeded only if there is no backup to start from."""

import json
import sys
from pathlib import Path

import numpy as np

import kerax
from kerax import callbacks, layers

folder, kind, save_freq = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
if not list(folder.glob("backup/*[0-9]")):
    kerax.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(96, 4)).astype("float32")
y = np.sin(x.sum(1, keepdims=True))
data = {"x": x, "y": y, "batch_size": 8}
if kind == "grain":
    import grain

    data = {"x": grain.MapDataset.source(list(zip(x, y, strict=True))).shuffle(1).batch(8)}

model = kerax.Sequential([layers.Dense(8), layers.BatchNormalization(), layers.Dropout(0.3)])
model.add(layers.Dense(1))
model.compile(kerax.optimizers.Adam(0.1), "mse")
history = model.fit(
    **data,
    epochs=12,
    validation_data=(x, y),
    verbose=0,
    callbacks=[
        callbacks.BackupAndRestore(folder / "backup", save_freq),
        callbacks.ReduceLROnPlateau(patience=2, factor=0.5, min_delta=0.05),
        callbacks.CSVLogger(folder / "log.csv"),
        callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: print(epoch, flush=True)),
    ],
)
weights = [weight.tobytes().hex() for weight in model.get_weights()]
result = {"weights": weights, "history": history.history, "csv": (folder / "log.csv").read_text()}
(folder / "result.json").write_text(json.dumps(result))
