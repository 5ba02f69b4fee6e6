"""Models of the size that people train, for any library with Keras's names."""

import atexit
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from workloads import Workload, transformer

RESNET_BLOCKS = ((32, 1), (32, 1), (64, 2), (64, 1), (128, 2), (128, 1))
MOBILE_BLOCKS = ((24, 2), (24, 1), (32, 2), (32, 1))
EXPANSION = 6
WORDS, TABLE_ROWS = 20_000, 400_000
DISTINCT_PICTURES = 512


def _convolved(keras: Any, x: Any, filters: int, size: int, stride: int = 1) -> Any:
    x = keras.layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
    return keras.layers.BatchNormalization()(x)


def resnet(keras: Any) -> list[Any]:
    relu, inputs = keras.layers.ReLU, keras.Input((32, 32, 3))
    x = relu()(_convolved(keras, inputs, 32, 3))
    for filters, stride in RESNET_BLOCKS:
        y = _convolved(keras, relu()(_convolved(keras, x, filters, 3, stride)), filters, 3)
        x = relu()(y + (x if stride == 1 else _convolved(keras, x, filters, 1, stride)))
    return [keras.Model(inputs, x), keras.layers.GlobalAveragePooling2D()]


def mobilenet(keras: Any) -> list[Any]:
    layers, inputs = keras.layers, keras.Input((64, 64, 3))
    x = layers.ReLU(6)(_convolved(keras, inputs, 16, 3, 2))
    for filters, stride in MOBILE_BLOCKS:
        y = layers.ReLU(6)(_convolved(keras, x, EXPANSION * x.shape[-1], 1))
        y = layers.DepthwiseConv2D(3, stride, "same", use_bias=False)(y)
        y = _convolved(keras, layers.ReLU(6)(layers.BatchNormalization()(y)), filters, 1)
        x = x + y if stride == 1 else y
    return [keras.Model(inputs, x), layers.GlobalAveragePooling2D()]


def encoder(keras: Any) -> list[Any]:
    return transformer(keras, WORDS, 128, (256, 1024, 1024, 1024))


def bilstm(keras: Any) -> list[Any]:
    layers = keras.layers
    return [
        layers.Embedding(WORDS, 128),
        layers.Bidirectional(layers.LSTM(128, return_sequences=True)),
        layers.Bidirectional(layers.LSTM(128)),
    ]


def embedding(keras: Any) -> list[Any]:
    return [keras.layers.Embedding(TABLE_ROWS, 32), keras.layers.GlobalAveragePooling1D()]


def pictures(keras: Any) -> list[Any]:
    layers = keras.layers
    convolutions = [layers.Conv2D(filters, 3, 2, activation="relu") for filters in (16, 32)]
    return [layers.Rescaling(1 / 255), *convolutions, layers.GlobalAveragePooling2D()]


def augmented_folder(keras: Any, workload: Workload) -> Any:
    """JPEG files of 500x375 pixels, resized as they are read and augmented in `map`."""
    from PIL import Image

    folder, generator = Path(tempfile.mkdtemp()), np.random.default_rng(0)
    atexit.register(shutil.rmtree, folder)
    for index in range(workload.steps * workload.batch_size):
        path = folder / str(index % workload.classes) / f"{index}.jpg"
        path.parent.mkdir(exist_ok=True)
        if index >= DISTINCT_PICTURES:
            shutil.copy(path.with_stem(str(index % DISTINCT_PICTURES)), path)
            continue
        coarse = Image.fromarray(generator.integers(256, size=(48, 64, 3), dtype="uint8"))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(path, quality=85)
    layers = keras.layers
    changes = [layers.RandomFlip("horizontal"), layers.RandomRotation(0.1), layers.RandomZoom(0.1)]

    def augment(images: Any, labels: Any) -> tuple[Any, Any]:
        for layer in changes:
            images = layer(images)
        return images, labels

    options = {"image_size": workload.shape[:2], "batch_size": workload.batch_size}
    dataset = keras.utils.image_dataset_from_directory(folder, **options)
    return dataset.map(augment, num_parallel_calls=-1).prefetch(-1)


REAL_SIZE = {
    "resnet": Workload(resnet, (32, 32, 3), classes=10, batch_size=64, steps=6),
    "mobilenet": Workload(mobilenet, (64, 64, 3), classes=10, batch_size=32, steps=10),
    "encoder": Workload(encoder, (128,), classes=2, batch_size=16, steps=6, vocabulary=WORDS),
    "bilstm": Workload(bilstm, (128,), classes=2, batch_size=32, steps=8, vocabulary=WORDS),
    "embedding": Workload(
        embedding, (8,), 2, batch_size=256, steps=500, vocabulary=TABLE_ROWS, optimizer="sgd"
    ),
    "pictures": Workload(pictures, (160, 160, 3), classes=4, batch_size=32, steps=16),
}
