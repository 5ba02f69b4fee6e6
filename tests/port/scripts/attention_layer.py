"""A layer written in `tf.*`, in a script that has its own `ops` and Python's `random`."""

import random

import numpy as np
import tensorflow
from tensorflow import math, nn
from tensorflow.keras import layers, models, optimizers


class Attention(layers.Layer):
    def build(self, shape):
        start = tensorflow.random_normal_initializer(stddev=0.3)
        self.w = self.add_weight(shape=(shape[-1], shape[-1]), initializer=start)

    def call(self, x):
        scores = tensorflow.matmul(tensorflow.matmul(x, self.w), x, transpose_b=True)
        depth = tensorflow.cast(tensorflow.shape(x)[-1], tensorflow.float32)
        mixed = nn.softmax(scores * math.rsqrt(depth), axis=-1) @ x
        return tensorflow.concat([math.reduce_max(mixed, 1), math.reduce_mean(x, 1)], axis=-1)


random.seed(0)
tokens = np.array([[random.randrange(8) for _ in range(5)] for _ in range(128)])
ops = [layers.Embedding(8, 4), Attention(), layers.Dense(1, activation=nn.sigmoid)]
model = models.Sequential(ops)
model.compile(optimizers.Adam(0.05), "binary_crossentropy")
losses = model.fit(tokens, (tokens == 3).any(1), epochs=12, verbose=0).history["loss"]
