"""Tune and save a classifier for a CSV file: tuned_table.py FILE TARGET [COLUMN ...]"""

import csv
import sys

import pandas as pd
from sklearn.model_selection import GridSearchCV, train_test_split

from kerax import Sequential, layers, models, optimizers, utils, wrappers


def build(X: pd.DataFrame, y: object, units: int) -> Sequential:
    space = utils.FeatureSpace.from_frame(X)  # It learns from this fold's training rows alone.
    model = Sequential([space, layers.Dense(units, "relu"), layers.Dense(len(names), "softmax")])
    model.compile(optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    return model


path, *wanted = sys.argv[1:] if sys.argv[2:] else sys.exit(__doc__)
try:
    table = pd.read_csv(path, sep=None, engine="python", skipinitialspace=True)
    table.columns = table.columns.str.strip("\ufeff ")
    target, *columns = ({x.lower(): x for x in table}[name.lower()] for name in wanted)
    table = table[[target, *(columns or table.columns.drop(target))]].dropna(subset=target)
except (OSError, ValueError, KeyError, csv.Error) as error:
    sys.exit(f"{path} must be a UTF-8 table whose first line names the columns {wanted}: {error}")
for name in table.select_dtypes(exclude=["number", "bool"]):  # Each value's usual spelling wins.
    plain = table[name].astype("string").str.normalize("NFKC").str.lower().str.strip(" .")
    table[name] = table[name].groupby(plain).transform(lambda spellings: spellings.mode()[0])
y, names = pd.factorize(table.pop(target), sort=True)
if (rare := [name for index, name in enumerate(names) if sum(y == index) < 3]) or not len(y):
    sys.exit(f"{path} needs three rows or more for each {target}. Too rare: {rare}")
x_train, x_test, y_train, y_test = train_test_split(table, y, stratify=y, random_state=0)
estimator = wrappers.SKLearnClassifier(build, fit_kwargs={"epochs": 20}, random_state=0)
search = GridSearchCV(estimator, {"model_kwargs__units": [8, 32]}, cv=2, error_score="raise")
search.fit(x_train, y_train, verbose=0).best_estimator_.model_.save("table.keras")
model = models.load_model("table.keras")
report = model.evaluate(x_test, y_test, report=True, class_names=list(map(str, names)), verbose=0)
print(search.best_params_, report, sep="\n")
