"""A `train_step` of its own, with sampling."""

import numpy as np
import tensorflow as tf

try:
    import tf_keras as keras
except ImportError:
    import keras


class Autoencoder(keras.Model):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = keras.layers.Dense(4), keras.layers.Dense(6)
        self.tracker = keras.metrics.Mean(name="loss")

    def call(self, x):
        mean, log_variance = tf.split(self.encoder(x), num_or_size_splits=2, axis=1)
        noise = tf.random.normal(shape=tf.shape(mean))
        return self.decoder(mean + tf.exp(0.5 * log_variance) * noise), mean, log_variance

    def train_step(self, x):
        with tf.GradientTape() as tape:
            decoded, mean, log_variance = self(x)
            error = tf.reduce_sum(tf.math.squared_difference(x, decoded), axis=1)
            spread = tf.square(mean) + tf.exp(log_variance) - 1 - log_variance
            loss = tf.reduce_mean(error + 0.5 * tf.reduce_sum(spread, 1))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        self.tracker.update_state(loss)
        return {"loss": self.tracker.result()}


data = np.random.default_rng(0).normal(3, 0.3, (128, 6)).astype("float32")
model = Autoencoder()
model.compile(keras.optimizers.Adam(0.05))
losses = model.fit(data, epochs=8, verbose=0).history["loss"]
