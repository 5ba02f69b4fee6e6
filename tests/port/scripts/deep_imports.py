"""The module paths of Keras 2.2."""

import keras.backend as K
import numpy as np
from keras.layers.convolutional import Conv2D
from keras.layers.core import Activation, Dense, Flatten
from keras.layers.pooling import MaxPooling2D
from keras.models import Sequential
from keras.optimizers import SGD
from keras.utils import np_utils
from tensorflow.python.keras.layers.advanced_activations import LeakyReLU

labels = np.arange(64) % 2
images = np.random.default_rng(0).normal(0, 0.2, (64, 6, 6, 1)) + labels[:, None, None, None]

model = Sequential()
model.add(Conv2D(4, (3, 3), input_shape=(6, 6, 1)))
model.add(LeakyReLU(alpha=0.1))
model.add(MaxPooling2D())
model.add(Flatten())
model.add(Dense(2))
model.add(Activation("softmax"))
model.compile(SGD(lr=0.3, momentum=0.5), "categorical_crossentropy")
losses = model.fit(images, np_utils.to_categorical(labels), epochs=10, verbose=0).history["loss"]
K.clear_session()
