import numpy as np

import kerax


def rows(count=45, width=5, classes=3, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(count, width)).astype("float32")
    return x, x[:, :classes].argmax(axis=1)


def classifier(library=kerax, *, noisy=False, optimizer="adam", seed=0, **options):
    library.utils.set_random_seed(seed)
    layers = library.layers
    middle = [layers.BatchNormalization(), layers.Dropout(0.3)] if noisy else []
    stack = [layers.Dense(8, activation="tanh"), *middle, layers.Dense(3, activation="softmax")]
    model = library.Sequential([library.Input((5,)), *stack])
    options.setdefault("metrics", ["accuracy"])
    model.compile(optimizer, "sparse_categorical_crossentropy", **options)
    return model


def assert_same_weights(got, want, tolerance=0.0):
    got, want = (x.get_weights() if hasattr(x, "get_weights") else x for x in (got, want))
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
