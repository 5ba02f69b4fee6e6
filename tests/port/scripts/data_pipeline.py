"""A `tf.data` pipeline that resizes and augments."""

import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers

AUTOTUNE = tf.data.experimental.AUTOTUNE
labels = np.arange(32) % 2
noise = np.random.default_rng(0).integers(0, 50, (32, 6, 6, 3))
images = (noise + 200 * np.eye(3)[labels][:, None, None]).astype("uint8")


def prepare(image, label):
    return tf.image.resize(image, [4, 4]) / 255.0, tf.one_hot(label, depth=2)


train = (
    tf.data.Dataset.from_tensor_slices((images, labels))
    .map(prepare, num_parallel_calls=AUTOTUNE)
    .cache()
    .shuffle(32)
    .batch(16)
    .map(lambda x, y: (tf.image.random_flip_left_right(x), y))
    .prefetch(AUTOTUNE)
)
for _, batch in train.take(1):
    print(batch.numpy().shape, tf.data.experimental.cardinality(train).numpy())

model = keras.Sequential([keras.Input((4, 4, 3)), layers.Flatten(), layers.Dense(2, "softmax")])
model.compile(keras.optimizers.Adam(0.05), "categorical_crossentropy")
losses = model.fit(train, epochs=5, verbose=0).history["loss"]
