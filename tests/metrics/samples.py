"""A model that hands on its input, so that a test chooses the outputs."""

import kerax

SPARSE, BINARY = "sparse_categorical_crossentropy", "binary_crossentropy"


def passing(x, activation, loss, kind=kerax.Sequential, **options):
    model = kind([kerax.Input(x.shape[1:]), kerax.layers.Activation(activation)])
    model.compile("sgd", loss, **options)
    return model


def figures(model, x, y, batch_size=5, **options):
    return model.evaluate(x, y, batch_size, 0, return_dict=True, **options)
