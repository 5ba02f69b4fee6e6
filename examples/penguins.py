"""Tell penguin species apart from a table of text and numbers that has missing values."""

import argparse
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

table = pd.read_csv(args.data).sample(frac=1, random_state=0)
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
