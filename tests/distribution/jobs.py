"""What the tests run in processes of their own: `python jobs.py FOLDER DEVICES JOB [PORT ID]`."""

import os
import pickle
import re
import signal
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
from flax import linen

import kerax
from kerax import distribution, layers

# No device count or batch size here divides it.
ROWS, BATCH = 101, 24
X = np.random.default_rng(0).normal(size=(ROWS, 16)).astype("float32")
Y = X[:, :3].argmax(axis=1)


class Linen(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        x = linen.BatchNorm(not train)(linen.Dense(64, use_bias=False)(x))
        return linen.Dense(3)(linen.Dropout(0.3, deterministic=not train)(x))


class Taped(kerax.Sequential):
    def train_step(self, data):
        x, y = data
        with kerax.GradientTape() as tape:
            outputs = self(x, training=True)
            loss = self.compiled_loss(y, outputs)
        weights = self.trainable_weights
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return self.compute_metrics(x, y, outputs)


def build(kind="layers"):
    kerax.utils.set_random_seed(0)
    stack = [
        kerax.Input((16,)),
        layers.Dense(64, use_bias=False, name="wide"),
        layers.BatchNormalization(),
        layers.Dropout(0.3),
        layers.Dense(64, "tanh", name="square"),
        layers.Dense(3),
    ]
    kinds = {"layers": kerax.Sequential, "taped": Taped, "linen": lambda _: kerax.Model(Linen())}
    model = kinds[kind](stack)
    loss = kerax.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(kerax.optimizers.Adam(0.01, epsilon=1e-3), loss, metrics=["accuracy", "f1"])
    return model


def train(model, **options):
    history = model.fit(X, Y, BATCH, 2, verbose=0, **options).history
    return {"history": history, "weights": model.get_weights()}


def everything(model):
    results = train(model)
    report = model.evaluate(X, Y, BATCH, 0, report=True)
    results |= {"confusion": report.confusion_matrix, "worst": report.worst(5).rows}
    return results | {"figures": model.evaluate(X, Y, BATCH, 0), "rows": model.predict(X, BATCH, 0)}


def on(count, **options):
    return distribution.DataParallel(devices=distribution.list_devices()[:count], **options).scope()


def share_of_fullest_device(variables):
    held = dict.fromkeys(jax.devices(), 0)
    for variable in variables:
        for shard in variable.value.addressable_shards:
            held[shard.device] += shard.data.nbytes
    return max(held.values()) / sum(variable.value.nbytes for variable in variables)


def collectives_of(model):
    (executor,) = model._kerax.executors.values()
    (program, *_), *_ = executor._programs._by_signature.values()
    batch = executor.placement.place_batches((X[:BATCH], Y[:BATCH].astype("int32")), 0)
    state, constants = ([v.value for v in each] for each in (program.written, program.read))
    text = jax.jit(program.pure).lower(state, constants, (batch, np.int32(0))).compile().as_text()
    return set(re.findall(r" (all-\w+|all-to-all|collective-\w+|reduce-scatter)[\w-]*\(", text))


def devices(folder):
    results = {}
    for kind in ("layers", "linen", "taped"):
        run = everything if kind == "layers" else train
        for count in (1, 3) if kind == "layers" else (1,):
            with on(count):
                results[kind, count] = run(build(kind))
        results[kind, 8] = run(model := build(kind))
    results["collectives"] = collectives_of(model)
    with on(8, shard_weights=True):
        wrapped = build("linen")
        wrapped(X[:2])
        model = build()
    results["share when built"] = share_of_fullest_device(model.weights)
    results["share of linen"] = share_of_fullest_device(wrapped.trainable_weights[2:3])
    results["sharded"] = train(model)
    results["share"] = share_of_fullest_device(model.weights + model.optimizer.variables)
    layout = distribution.LayoutMap(distribution.DeviceMesh((2, 4), ["data", "model"]))
    layout["square/kernel"] = (None, "model")
    with distribution.ModelParallel(layout_map=layout).scope():
        model = build()
        results["by name"] = train(model)
    kernel = model.get_layer("square").kernel
    results["shards"] = {
        v.value.addressable_shards[0].data.shape
        for v in [kernel, *model.optimizer.slots_of(kernel)]
    }
    with on(1):
        results["moved"] = model.evaluate(X, Y, BATCH, 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = build()
        for _ in range(2):
            model.fit(X[:20], Y[:20], 10, verbose=2)
    results["warnings"] = [str(warning.message) for warning in caught]
    return results


def own_batches(process):
    """The first process has 14 rows of each batch and all of the last, so the other ends early."""
    cuts = [(i, i + 14, i + BATCH) for i in range(0, ROWS, BATCH)]
    rows = [slice(*cut[process : process + 2]) for cut in cuts]
    return [(X[part], Y[part]) for part in rows if len(X[part])]


class StopsAlone(kerax.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        self.model.stop_training = batch == 2 and jax.process_index() == 1

    def on_epoch_end(self, epoch, logs=None):
        self.model.stop_training |= jax.process_index() == 0


def two_processes(folder):
    results = {"same data": everything(model := build())}
    stop = kerax.callbacks.LambdaCallback(on_epoch_end=StopsAlone().on_epoch_end)
    stop.on_epoch_end.__self__.set_model(model)
    log = kerax.callbacks.CSVLogger(folder / "log.csv", append=True)
    model.fit(X, Y, BATCH, 3, verbose=0, callbacks=[StopsAlone()])
    model.fit(X, Y, BATCH, 3, verbose=0, callbacks=[stop, log])
    results["steps"] = int(model.optimizer.iterations)
    with on(None, auto_shard_dataset=False, shard_weights=True):
        model, batches = build(), own_batches(jax.process_index())
    history = model.fit(batches, epochs=2, verbose=0, shuffle=False).history
    results["shares"] = {"history": history, "weights": model.get_weights()}
    results["shares"]["confusion"] = model.evaluate(
        batches, verbose=0, report=True
    ).confusion_matrix
    results["own rows"] = model.predict(batches, verbose=0)
    model.save(folder / "sharded.keras")
    return results


class Dies(kerax.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs=None):
        if (self.epoch, batch) == (1, 3) and jax.process_index() == jax.process_count() - 1:
            os.kill(os.getpid(), signal.SIGKILL)


def resumable(folder, *callbacks):
    backup = kerax.callbacks.BackupAndRestore(folder / "backup", save_freq=3)
    return train(build(), callbacks=[backup, *callbacks])


def killed(folder):
    with on(None, shard_weights=True):
        resumable(folder, Dies())


def resumed(folder):
    steps = []
    counter = kerax.callbacks.LambdaCallback(on_train_batch_end=lambda i, logs: steps.append(i))
    return resumable(folder, counter) | {"steps": len(steps)}


if __name__ == "__main__":
    _, folder, device_count, job, *cluster = sys.argv
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(device_count))
    if cluster:
        address = f"127.0.0.1:{cluster[0]}"
        distribution.initialize(
            address,
            2,
            int(cluster[1]),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
            heartbeat_timeout_seconds=20,
        )
    results = globals()[job](Path(folder))
    Path(folder, f"{job}{jax.process_index()}.pickle").write_bytes(pickle.dumps(results))
