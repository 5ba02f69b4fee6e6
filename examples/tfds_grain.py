"""MNIST from TFDS through a Grain pipeline, without TensorFlow."""

import argparse
import io
import tempfile

import grain
import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

import kerax
from kerax import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="an .npz file with x_train, y_train, x_test and y_test")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--rows", type=int, default=10_000, help="the rows to use of each split")
args = parser.parse_args()


class LocalMnist(tfds.core.GeneratorBasedBuilder):
    """A dataset from the TFDS catalogue needs no builder: pass its name to `kerax.data.load`."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(28, 28, 1)),
            "label": tfds.features.ClassLabel(num_classes=10),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
        )

    def _split_generators(self, _: object) -> dict:
        return {split: self._generate_examples(split) for split in ("train", "test")}

    def _generate_examples(self, split: str) -> object:
        with np.load(args.data) as data:
            images, labels = data[f"x_{split}"][: args.rows], data[f"y_{split}"]
        for index, image in enumerate(images):
            # TFDS would need TensorFlow to encode an array.
            png = io.BytesIO()
            Image.fromarray(image).save(png, "png")
            yield index, {"image": png.getvalue(), "label": labels[index]}


def shift(record: dict, generator: np.random.Generator) -> tuple:
    return np.roll(record["image"], generator.integers(-1, 2, 2), (0, 1)), record["label"]


kerax.utils.set_random_seed(0)
model = kerax.Sequential(
    [
        kerax.Input((28, 28, 1)),
        layers.Rescaling(1 / 255),
        layers.Flatten(),
        layers.Dense(256, activation="relu"),
        layers.Dense(10, activation="softmax"),
    ]
)
model.compile(kerax.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])

with tempfile.TemporaryDirectory() as folder:
    test = kerax.data.load(
        "local_mnist", split="test", data_dir=folder, as_supervised=True, batch_size=256
    )
    source = tfds.data_source("local_mnist", split="train", data_dir=folder)
    train = grain.MapDataset.source(source).seed(0).shuffle().random_map(shift).batch(64)
    model.fit(train, epochs=args.epochs, validation_data=test)
    _, accuracy = model.evaluate(test)
print(f"Test accuracy: {accuracy:.4f}")
