"""A training loop written by hand."""

import numpy as np
import tensorflow as tf
from tensorflow.keras import Model
from tensorflow.keras.layers import Dense

x = np.random.default_rng(0).normal(size=(96, 3)).astype("float32")
dataset = tf.data.Dataset.from_tensor_slices((x, x.argmax(1))).batch(32)


class Classifier(Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = Dense(8), Dense(3)

    def call(self, inputs):
        return self.out(tf.nn.gelu(self.hidden(inputs)))


model, optimizer = Classifier(), tf.keras.optimizers.Adam(0.05)
mean_loss, steps = tf.keras.metrics.Mean(), tf.Variable(0, trainable=False, dtype=tf.int64)


def gradients_of(inputs, labels):
    with tf.GradientTape() as tape:
        each = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=model(inputs))
        loss = tf.reduce_mean(each)
    return loss, tape.gradient(loss, model.trainable_variables)


@tf.function
def train_step(inputs, labels):
    loss, gradients = gradients_of(inputs, labels)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    mean_loss(loss)
    steps.assign_add(1)


losses = []
for _ in range(6):
    mean_loss.reset_state()
    for inputs, labels in dataset:
        train_step(inputs, labels)
    losses.append(round(mean_loss.result().numpy(), 4))
assert steps.numpy() == 18
