"""Fine-tunes BERT to spot toxic comments, on all devices."""

import argparse
from collections.abc import Iterator, Sequence

import jax
import numpy as np
import optax
import pandas as pd

import kerax
from kerax.applications import BertClassifier, BertTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="a CSV file with a column of texts and one of labels")
parser.add_argument("--validation", help="another such file; by default a fifth of the data")
parser.add_argument("--test", help="another such file, scored once at the end")
parser.add_argument("--text", default="comment_text", help="the name of the text column")
parser.add_argument("--label", default="toxic", help="the name of the label column")
parser.add_argument("--classes", type=int, default=2, help="how many different labels there are")
parser.add_argument("--model", default="bert-base-cased", help="a name on the Hub, or a folder")
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--learning-rate", type=float, default=2e-5)
args = parser.parse_args()
BATCH_SIZE, WIDTHS = 32 * jax.device_count(), np.array([16, 32, 48, 64, 128])


def read(path: str, classes: Sequence[str] = ()) -> pd.DataFrame:
    """Labels must be among `classes`, which by default are the file's most common ones."""
    try:
        sep = max(",;\t", key=lambda sep: pd.read_csv(path, sep=sep, nrows=0).shape[1])
        options = {"dtype": str, "na_filter": False, "skipinitialspace": True, "engine": "python"}
        cells = pd.read_csv(path, sep=sep, header=None, encoding="utf-8-sig", **options)
    except (OSError, ValueError) as error:
        parser.error(f"{path} must be a UTF-8 table with its header on the first line: {error}")
    cells = cells.fillna("").map(str.strip)
    header, rows = list(cells.iloc[0].str.lower()), cells[cells.any(axis=1)].iloc[1:]
    for name in (args.text, args.label):
        if header.count(name.lower()) != 1:
            parser.error(
                f"{path} has no column '{name}', or several: its first line is {header}. Delete "
                "any lines above the header, or set --text and --label."
            )
    texts, labels = (rows[header.index(name.lower())] for name in (args.text, args.label))
    numbers = pd.to_numeric(labels, errors="coerce")
    labels = labels.where(numbers.isna(), numbers.map("{:.15g}".format))
    for name, column in ((args.text, texts), (args.label, labels)):
        for row in column.index[column == ""]:
            parser.error(f"Row {row} of {path} has an empty '{name}'. Fill it in or drop it.")
    counts = labels[~labels.str.fullmatch("(?i)n/?a|nan|null")].value_counts()
    classes = classes or sorted(counts.index[: args.classes])
    for row, label in labels[~labels.isin(classes)].items():
        parser.error(
            f"Row {row} of {path} has the label {label!r}, which is not among {classes}. Correct "
            "it, drop it if it holds totals or units, or raise --classes."
        )
    if labels.empty or len(classes) < args.classes:
        parser.error(f"{path} needs rows of {args.classes} classes, and has {list(counts.index)}.")
    return pd.DataFrame({"text": texts, "label": labels})


class Batches:
    """Batches of texts of like length, cut to one of a few widths, in a new order on each pass."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.inputs = tokenizer(table.text, max_length=WIDTHS[-1])
        self.labels = table.label.map(classes.index).to_numpy()
        self.widths = WIDTHS[np.searchsorted(WIDTHS, self.inputs["attention_mask"].sum(1))]

    def __len__(self) -> int:
        return -(-len(self.labels) // BATCH_SIZE)

    def __iter__(self) -> Iterator[tuple]:
        order = np.argsort(self.widths + np.random.rand(len(self.widths)))
        for start in np.random.permutation(len(self)) * BATCH_SIZE:
            rows = order[start : start + BATCH_SIZE]
            width = self.widths[rows].max()
            yield {name: x[rows, :width] for name, x in self.inputs.items()}, self.labels[rows]


kerax.utils.set_random_seed(0)
train = read(args.data)
classes = sorted(set(train.label))
validation = read(args.validation, classes) if args.validation else train.sample(frac=0.2)
test = args.test and read(args.test, classes)
tokenizer = BertTokenizer.from_pretrained(args.model)
batches = Batches(train if args.validation else train.drop(validation.index))

# The warm-up needs a step of its own, so a schedule has at least ten.
steps = max(args.epochs * len(batches), 10)
schedule = optax.cosine_onecycle_schedule(steps, args.learning_rate, pct_start=0.1)
optimizer = kerax.optimizers.AdamW(schedule, weight_decay=0.01, epsilon=1e-6)
optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
log_rate = kerax.callbacks.LambdaCallback(
    on_epoch_end=lambda epoch, logs: logs.update(learning_rate=float(optimizer.learning_rate))
)

model = BertClassifier.from_pretrained(args.model, num_classes=len(classes))
model.compile(
    optimizer, kerax.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy", "f1"]
)
model.fit(batches, epochs=args.epochs, validation_data=Batches(validation), callbacks=[log_rate])
if args.test:
    print(model.evaluate(Batches(test), report=True, class_names=classes))

comments = ["Thanks, that was really helpful!", "Shut up, you stupid idiot."]
for comment, logits in zip(comments, model.predict(tokenizer(comments), verbose=0), strict=True):
    print(f"{args.label}={classes[logits.argmax()]}: {comment}")
