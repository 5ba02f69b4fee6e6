"""A Flax linen LSTM that tells good film reviews from bad ones, trained without a loop."""

import argparse
import collections
import csv
import re
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
from flax import linen as nn

import kerax

PADDING, UNKNOWN = 0, 1


class Sentiment(nn.Module):
    vocabulary_size: int

    @nn.compact
    def __call__(self, ids: jax.Array, train: bool) -> jax.Array:
        x = nn.Embed(self.vocabulary_size, 64, embedding_init=nn.initializers.normal(0.05))(ids)
        x = nn.Dropout(0.3, deterministic=not train)(x)
        x = nn.RNN(nn.OptimizedLSTMCell(64))(x)
        is_word = (ids != PADDING)[..., None]
        mean = (x * is_word).sum(axis=1) / is_word.sum(axis=1).clip(1)
        return nn.Dense(2)(mean)


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower().replace("<br />", " "))


def padded_ids(texts: pd.Series, vocabulary: dict[str, int], length: int) -> np.ndarray:
    ids = np.full((len(texts), length), PADDING, "int32")
    for row, text in zip(ids, texts, strict=True):
        words = words_of(text)[-length:]
        row[: len(words)] = [vocabulary.get(word, UNKNOWN) for word in words]
    return ids


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with train.csv.gz and test.csv.gz")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--length", type=int, default=200, help="words kept from a review's end")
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
counts = collections.Counter(word for text in train.text for word in words_of(text))
vocabulary = {word: i for i, (word, _) in enumerate(counts.most_common(10_000), UNKNOWN + 1)}
x_train, x_test = (padded_ids(part.text, vocabulary, args.length) for part in (train, test))

kerax.utils.set_random_seed(0)
model = kerax.Model(Sentiment(len(vocabulary) + 2))
model.compile(
    optax.adam(1e-3, eps=1e-7),
    kerax.losses.SparseCategoricalCrossentropy(from_logits=True),
    metrics=["accuracy", "f1"],
)
model.fit(x_train, train.label, epochs=args.epochs, validation_split=0.1)
report = model.evaluate(x_test, test.label, 256, report=True, class_names=["bad", "good"])
print(report)
print(f"Test accuracy: {report.to_dict()['accuracy']:.4f}")
