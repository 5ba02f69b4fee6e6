"""A dataset from TFDS, whose builder the test defines."""

import numpy as np
import tensorflow.compat.v2 as tf
import tensorflow_datasets as tfds

tfds.disable_progress_bar()
train, info = tfds.load("signs", split="train", data_dir=".", as_supervised=True, with_info=True)
train = train.map(lambda x, y: (tf.cast(x, tf.float32) * 2, y)).batch(16)

model = tf.keras.Sequential([tf.keras.layers.Dense(info.features["label"].num_classes)])
model.compile(tf.optimizers.Adam(0.1), tf.losses.SparseCategoricalCrossentropy(from_logits=True))
losses = model.fit(train, epochs=6, verbose=0).history["loss"]
assert tf.argmax(model.predict(np.ones((1, 2)), verbose=0)[0]).numpy() == 1
