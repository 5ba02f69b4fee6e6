"""Checks that the installed package trains with only its own dependencies."""

import importlib.util
from pathlib import Path

import numpy as np

import kerax

package = Path(kerax.__file__).parent
assert package.parent.name == "site-packages", package
assert (package / "py.typed").exists()
assert not any(map(importlib.util.find_spec, ("keras", "tensorflow")))

x = np.random.default_rng(0).normal(size=(512, 4))
y = x.sum(axis=1) > 0
model = kerax.Sequential([kerax.layers.Dense(1, activation="sigmoid")])
model.compile(kerax.optimizers.Adam(0.1), "binary_crossentropy", metrics=["accuracy"])
model.fit(x, y, epochs=5, verbose=2)
assert model.evaluate(x, y, return_dict=True)["accuracy"] > 0.9
