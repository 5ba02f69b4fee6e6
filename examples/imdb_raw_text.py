"""Tell good film reviews from bad ones with a model that takes the raw strings."""

import argparse
import csv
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


def read(path: Path) -> pd.DataFrame:
    try:
        options = {"dtype": str, "na_filter": False, "encoding": "utf-8-sig", "engine": "python"}
        table = pd.read_csv(path, sep=None, skipinitialspace=True, nrows=args.rows, **options)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"{path} must be a UTF-8 table with its header on the first line: {error}")
    table = table.rename(columns=lambda name: name.strip().lower())
    table = table.fillna("").map(lambda cell: cell.strip(" "))
    if table.empty or not {"text", "label"} <= set(table):
        parser.error(f"{path} needs rows under the header text,label. It starts {list(table)}.")
    table = table[table.any(axis=1)]
    labels = pd.to_numeric(table.label, errors="coerce")
    for row in table[~labels.isin([0, 1]) | (table.text == "")].itertuples(name="Row"):
        parser.error(f"{path} needs a text and a label of 0 or 1 in each row. Fix or drop {row}.")
    return table.assign(label=labels.astype(int))


train, test = read(args.data / "train.csv.gz"), read(args.data / "test.csv.gz")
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
