"""What feeding `fit` from a pipeline costs beside arrays, in time and in peak memory."""

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

import kerax
from kerax.data import AUTOTUNE, Dataset
from kerax.data.feed import Feed
from kerax.data.inputs import make_source

BATCH, FEATURES, STREAMED_FEATURES = 32, 30, 784


def make_model(features: int) -> kerax.Model:
    hidden = [kerax.layers.Dense(64, activation="relu") for _ in range(2)]
    model = kerax.Sequential([kerax.Input((features,)), *hidden, kerax.layers.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def best_times(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The runs take turns, so that a change in the machine's load reaches them all."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds + 1):
        for name, run in runs.items():
            began = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - began)
    return best


def speed(steps: int, rounds: int) -> None:
    rng = np.random.default_rng(0)
    x, y = rng.random((steps * BATCH, FEATURES), "float32"), rng.integers(0, 2, steps * BATCH)
    model, rows = make_model(FEATURES), Dataset.from_tensor_slices((x, y))

    def generator() -> Iterator[tuple]:
        return ((x[at : at + BATCH], y[at : at + BATCH]) for at in range(0, len(x), BATCH))

    def read_generator() -> None:
        feed = Feed(make_source(generator()))
        while span := feed.peek(sys.maxsize, lambda _: 256):
            feed.advance(span.stop - span.start)

    def fit(*data: object, **options: object) -> Callable[[], object]:
        return lambda: model.fit(*data, verbose=0, **options)

    shuffled = rows.shuffle(len(x))
    runs = {
        "arrays": fit(x, y),
        "shuffle(all).batch.prefetch": fit(shuffled.batch(BATCH).prefetch(AUTOTUNE)),
        "shuffle(1000).batch": fit(rows.shuffle(1000).batch(BATCH)),
        "shuffle.repeat.batch": fit(shuffled.repeat().batch(BATCH), steps_per_epoch=steps),
        "shuffle.batch.map": fit(shuffled.batch(BATCH).map(lambda x, y: (x * 2, y))),
        "map.shuffle.batch": fit(rows.map(lambda x, y: (x * 2, y)).shuffle(1000).batch(BATCH)),
        "generator": lambda: model.fit(generator(), verbose=0),
        "generator, host work alone": read_generator,
    }
    times = best_times(runs, rounds)
    print(f"{'source':30}{'µs a step':>10}{'to arrays':>10}")
    for name, seconds in times.items():
        print(f"{name:30}{seconds / steps * 1e6:10.1f}{seconds / times['arrays']:10.2f}")


def stream(steps: int) -> None:
    """Trains on rows that are made as they are read, and prints this process's peak memory."""

    def rows() -> Iterator[tuple]:
        rng = np.random.default_rng(0)
        return ((rng.random(STREAMED_FEATURES, "float32"), row % 2) for row in range(steps * BATCH))

    dataset = Dataset.from_generator(rows).shuffle(1000).batch(BATCH).prefetch(AUTOTUNE)
    make_model(STREAMED_FEATURES).fit(dataset, verbose=0)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    print(f"{steps * BATCH * STREAMED_FEATURES * 4 / 2**20:16.0f}{peak:16.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stream", action="store_true", help="make one memory measurement")
    args = parser.parse_args()
    if args.stream:
        stream(args.steps)
    else:
        # Memory comes first, since a child's peak starts at that of its parent.
        print(f"{'streamed MiB':>16}{'peak MiB':>16}", flush=True)
        for scale in (1, 10):
            command = [sys.executable, __file__, "--stream", f"--steps={args.steps * scale}"]
            subprocess.run(command, check=True)
        speed(args.steps, args.rounds)
