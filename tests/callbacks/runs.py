"""Tiny models and scripted runs, for kerax and for Keras alike."""

import numpy as np

import kerax

X = np.random.default_rng(0).normal(size=(24, 3)).astype("float32")
Y = X.sum(1, keepdims=True)


def linear_model(library=kerax, **compiling):
    model = library.Sequential([library.Input((3,)), library.layers.Dense(1, name="out")])
    model.set_weights([np.zeros((3, 1), "float32"), np.zeros(1, "float32")])
    model.compile(library.optimizers.SGD(0.05), "mse", metrics=["mae"], **compiling)
    return model


def fit(model, *callbacks, **options):
    options = {"batch_size": 4, "shuffle": False, "verbose": 0, **options}
    return model.fit(X, Y, callbacks=list(callbacks), **options)


def scripted(scores, name="score"):
    return kerax.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: logs.update({name: scores[epoch]})
    )
