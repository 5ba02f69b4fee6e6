"""Tell good film reviews from bad ones with a model that takes the raw strings."""

import argparse
from pathlib import Path

import pandas as pd

import kerax
from kerax import layers

VOCABULARY_SIZE = 10_000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with train.csv.gz and test.csv.gz")
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--rows", type=int, help="use only the first rows of each split")
args = parser.parse_args()

train, test = (pd.read_csv(args.data / f"{s}.csv.gz", nrows=args.rows) for s in ("train", "test"))
vectorize = layers.TextVectorization(VOCABULARY_SIZE, output_sequence_length=500)
vectorize.adapt(train.text)

kerax.utils.set_random_seed(0)
model = kerax.Sequential(
    [
        kerax.Input((), dtype="string"),
        vectorize,
        layers.Embedding(VOCABULARY_SIZE, 16, mask_zero=True),
        layers.GlobalAveragePooling1D(),
        layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile(kerax.optimizers.Adam(0.003), "binary_crossentropy", metrics=["accuracy"])
model.fit(train.text, train.label, epochs=args.epochs, validation_split=0.1, verbose=2)

reviews = ["A wonderful, moving film.", "Dull, and a waste of two hours."]
for review, (score,) in zip(reviews, model.predict(reviews, verbose=0), strict=True):
    print(f"{score:.2f} {review}")
_, accuracy = model.evaluate(test.text, test.label, batch_size=250, verbose=0)
print(f"Test accuracy: {accuracy:.4f}")
