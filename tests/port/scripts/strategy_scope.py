"""A model built under a distribution strategy, with the import inside the function."""

import numpy as np


def main():
    import tensorflow as tf

    strategy = tf.distribute.MirroredStrategy()
    print(f"{strategy.num_replicas_in_sync} replicas")
    with strategy.scope():
        # Variables made here are mirrored.
        inputs = tf.keras.Input((3,))
        model = tf.keras.Model(inputs, tf.keras.layers.Dense(1)(inputs))
        model.compile(tf.keras.optimizers.SGD(0.1), tf.keras.losses.MeanSquaredError())

    x = np.random.default_rng(0).normal(size=(64, 3))
    size = 16 * strategy.num_replicas_in_sync
    return model.fit(x, x @ [1.0, 2.0, 3.0], size, epochs=4, verbose=0).history["loss"]


losses = main()
