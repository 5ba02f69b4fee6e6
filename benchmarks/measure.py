"""One peer on one workload, for `run.py`: names its rows, then times each that it is asked for."""

import dataclasses
import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from real_size import REAL_SIZE, augmented_folder
from workloads import LONGER
from workloads import WORKLOADS as SMALL

WORKLOADS = {
    name: dataclasses.replace(workload, steps=workload.steps * LONGER)
    for name, workload in (SMALL | REAL_SIZE).items()
}

# What to run, and how many steps or calls that is.
Row = tuple[Callable[[], Any], int]

# Marks our lines among whatever a peer prints.
ANSWER = "answer: "
_ONE_ROW_CALLS = 100
_MIN_SECONDS = 0.3


def seconds_of(run: Callable[[], Any], units: int) -> float:
    """The time for a unit, over as many runs as fill a turn."""
    began, runs = time.perf_counter(), 0
    while (spent := time.perf_counter() - began) < _MIN_SECONDS:
        run()
        runs += 1
    return spent / (runs * units)


def compiled_model(peer: str, name: str) -> tuple[Any, Any]:
    os.environ["KERAS_BACKEND"] = "tensorflow" if peer == "keras-tf" else "jax"
    keras = importlib.import_module(peer.split("-")[0])
    if peer in ("kerax-linen", "kerax-nnx"):
        import by_hand

        model = keras.Model(getattr(by_hand, f"{peer.removeprefix('kerax-')}_module")(name))
    else:
        model = WORKLOADS[name].model(keras)
    # Fusion only slows Keras's convnet down, so its best is the default.
    is_fused = peer == "keras-fused" and name != "convnet"
    options = {"steps_per_execution": min(50, WORKLOADS[name].steps)} if is_fused else {}
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(WORKLOADS[name].optimizer, loss, metrics=["accuracy"], **options)
    return keras, model


def rows_of(peer: str, name: str) -> dict[str, Row]:
    if name == "loops":
        import loops

        return loops.rows_of(peer)
    if name == "pretrained":
        import pretrained

        return pretrained.rows_of(peer)
    workload = WORKLOADS[name]
    if peer == "pytorch":
        import in_pytorch

        is_there = name in in_pytorch.MODELS
        return {name: (in_pytorch.epoch_of(name, workload), workload.steps)} if is_there else {}
    if name == "pictures":
        keras, model = compiled_model(peer, name)
        dataset = augmented_folder(keras, workload)
        return {name: (lambda: model.fit(dataset, verbose=0), workload.steps)}
    (x, y), size, steps = workload.data(), workload.batch_size, workload.steps
    if peer in ("flax", "flax-pmap"):
        import by_hand

        epochs = by_hand.scanned_epochs if peer == "flax" else by_hand.pmap_epochs
        return {name: (epochs(by_hand.linen_module(name), x, y, size), steps)}
    keras, model = compiled_model(peer, name)
    rows: dict[str, Row] = {name: (lambda: model.fit(x, y, size, verbose=0), steps)}
    if name != "tabular" or peer in ("kerax-linen", "kerax-nnx"):
        return rows

    def from_generator() -> None:
        batches = ((x[i : i + size], y[i : i + size]) for i in range(0, len(x), size))
        model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0)

    def one_row() -> None:
        for _ in range(_ONE_ROW_CALLS):
            model.predict(x[:1], verbose=0)

    losses = []
    hook = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: losses.append(logs["loss"])
    )
    rows["evaluate"] = lambda: model.evaluate(x, y, verbose=0), steps
    rows["predict"] = lambda: model.predict(x, verbose=0), steps
    rows["generator"] = from_generator, steps
    if peer != "keras-tf":  # It takes 0.1 s a call.
        rows["one row"] = one_row, _ONE_ROW_CALLS
    if peer != "keras-fused":  # Fused, Keras calls the hook once in 50 batches.
        rows["callback"] = lambda: model.fit(x, y, verbose=0, callbacks=[hook]), steps
    return rows


def main() -> None:
    rows = rows_of(*sys.argv[1:])
    for warm_up, _ in rows.values():
        warm_up()
    print(ANSWER + json.dumps(list(rows)), flush=True)
    for line in sys.stdin:
        print(ANSWER + json.dumps(seconds_of(*rows[line.strip()])), flush=True)


if __name__ == "__main__":
    main()
