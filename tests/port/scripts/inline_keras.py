"""Everything through `tf.keras`, with a custom loss."""

import numpy as np
import tensorflow as tf

print("Version", tf.__version__)
tf.random.set_seed(1)
x = np.random.default_rng(0).normal(size=(128, 4)).astype("float32")
y = (x[:, :1] + x[:, 1:2] > 0).astype("float32")


def loss(y_true, logits):
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=y_true, logits=logits))


model = tf.keras.Sequential(
    [tf.keras.layers.Dense(8, activation=tf.nn.relu, input_shape=(4,)), tf.keras.layers.Dense(1)]
)
model.compile(tf.optimizers.Adam(0.05), loss)
stop = tf.keras.callbacks.EarlyStopping("loss", patience=3)
losses = model.fit(x, y, epochs=6, callbacks=[stop], verbose=0).history["loss"]
model.save("inline.keras")
again = tf.keras.models.load_model("inline.keras", compile=False)
np.testing.assert_allclose(tf.sigmoid(again(x)).numpy(), tf.sigmoid(model(x)).numpy())
