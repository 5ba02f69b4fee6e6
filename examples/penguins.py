"""Tell penguin species apart from a table of text and numbers that has missing values."""

import argparse
import csv
import math
from pathlib import Path

import pandas as pd

import kerax
from kerax import layers

CATEGORIES = ["island", "sex"]
MEASUREMENTS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the path of penguins.csv")
parser.add_argument("--epochs", type=int, default=30)
args = parser.parse_args()


def read(path: Path) -> pd.DataFrame:
    try:
        cells = pd.read_csv(
            path, sep=None, engine="python", header=None, dtype=str, encoding="utf-8-sig"
        )
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"{path} must be a UTF-8 table with its header on the first line: {error}")
    cells = cells.fillna("").apply(lambda x: x.str.normalize("NFKC").str.strip().str.lower())
    header, names = list(cells.iloc[0]), ["species", *CATEGORIES, *MEASUREMENTS]
    if any(header.count(name) != 1 for name in names):
        parser.error(f"The first line of {path} must name each of {names} once, but is {header}.")
    table = cells[cells.any(axis=1)].iloc[1:].set_axis(header, axis=1)[names]
    table = table.apply(lambda x: x.str.rstrip(".").str.capitalize())
    table = table.mask(table.isin(["", "Na", "N/a"]))
    numbers = table[MEASUREMENTS].apply(pd.to_numeric, errors="coerce")
    is_bad = table[MEASUREMENTS].notna() & ~((numbers > 0) & (numbers < math.inf))
    is_bad["species"] = table.species.isna() | ~table.species.duplicated(keep=False)
    for row, name in is_bad.stack().loc[lambda bad: bad].index:
        parser.error(
            f"Row {row} of {path} has {name}={cells.at[row, header.index(name)]!r}. Each row needs "
            "a species that occurs again, and measurements such as 39.1 or NA. Correct or drop it."
        )
    if len(table) <= 250 or not table.count().all():
        parser.error(f"{path} needs over 250 rows and no empty column: {table.count().to_dict()}")
    return table.assign(**numbers)


table = read(args.data).sample(frac=1, random_state=0)
train, test = table.iloc[:250], table.iloc[250:]
# The fillers come from the training rows alone, so that the test rows stay unseen.
fillers = {**train[MEASUREMENTS].median(), **dict.fromkeys(CATEGORIES, "unknown")}
train, test = train.fillna(fillers), test.fillna(fillers)

kerax.utils.set_random_seed(0)
inputs, features = {}, []
for name in CATEGORIES + MEASUREMENTS:
    is_text = name in CATEGORIES
    encode = layers.StringLookup(output_mode="one_hot") if is_text else layers.Normalization()
    encode.adapt(train[[name]])
    inputs[name] = kerax.Input((1,), dtype="string" if is_text else "float32", name=name)
    features.append(encode(inputs[name]))

species = layers.StringLookup(num_oov_indices=0)
species.adapt(train.species)
hidden = layers.Dense(16, activation="relu")(layers.concatenate(features))
model = kerax.Model(inputs, layers.Dense(species.vocabulary_size(), activation="softmax")(hidden))
model.compile(kerax.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train, species(train.species), epochs=args.epochs, verbose=0)

names = species.get_vocabulary()
report = model.evaluate(test, species(test.species), report=True, class_names=names, verbose=0)
print(report)
print(f"Test accuracy: {report.to_dict()['accuracy']:.4f}")
