"""Resident memory during an Optuna sweep with another width in each trial. Linux only.

python benchmarks/sweep.py [--trials 30] [--width 64]
"""

import argparse
import resource
from pathlib import Path

import numpy as np
import optuna

import kerax
from kerax import layers

X = np.random.default_rng(0).normal(size=(640, 128)).astype("float32")
Y = X[:, :1] > 0


class EveryThird(optuna.pruners.BasePruner):
    def prune(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> bool:
        return trial.number % 3 == 2


def objective(trial: optuna.Trial, first_width: int) -> float:
    hidden = [layers.Dense(first_width + trial.number, "relu") for _ in range(2)]
    model = kerax.Sequential([kerax.Input((128,)), *hidden, layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy", metrics=["accuracy"])
    options = {"callbacks": [kerax.callbacks.OptunaPruning(trial)], "verbose": 0}
    history = model.fit(X, Y, epochs=2, validation_data=(X[:64], Y[:64]), **options)
    return history.history["val_loss"][-1]


def report(study: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
    if (trial.number + 1) % 5 == 0:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        mib = pages * resource.getpagesize() / 2**20
        print(f"After {trial.number + 1} trials: {mib:.0f} MiB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--width", type=int, default=64)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(pruner=EveryThird())
    study.optimize(lambda x: objective(x, arguments.width), arguments.trials, callbacks=[report])
