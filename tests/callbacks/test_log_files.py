"""CSVLogger's and TensorBoard's files."""

import csv

import numpy as np
import pytest

import kerax
from kerax import callbacks, layers
from tests.callbacks.runs import X, Y, fit, linear_model, scripted


def table(path, separator=","):
    with open(path, newline="") as file:
        return list(csv.reader(file, delimiter=separator))


@pytest.mark.parametrize("frequency", [1, 2])
def test_the_csv_is_that_of_keras(keras, tmp_path, frequency):
    def written(library):
        model, path = linear_model(library), tmp_path / library.__name__
        for append in (False, False, True):
            logger = library.callbacks.CSVLogger(path, ";", append)
            fit(model, logger, epochs=2, validation_data=(X, Y), validation_freq=frequency)
        header, *rows = table(path, ";")
        return header, [[np.nan if cell == "NA" else float(cell) for cell in row] for row in rows]

    (header, rows), (their_header, their_rows) = written(kerax), written(keras)
    assert header == their_header
    np.testing.assert_allclose(rows, their_rows, rtol=1e-3)


def test_text_is_no_formula_and_numbers_stay_numbers(model, tmp_path):
    extras = scripted([-1.5], "=1+1"), scripted([" @A1"], "note"), scripted([np.ones(2)], "pair")
    fit(model, *extras, callbacks.CSVLogger(tmp_path / "new" / "log.csv"))
    row = dict(zip(*table(tmp_path / "new" / "log.csv"), strict=True))
    assert (row["'=1+1"], row["note"], row["pair"]) == ("-1.5", "' @A1", "[1.0, 1.0]")


def test_appending_goes_by_column_names(model, tmp_path):
    (path := tmp_path / "log.csv").write_text("epoch,mae,old\n0,1,2")
    history = fit(model, callbacks.CSVLogger(path, append=True)).history
    assert table(path) == [
        ["epoch", "mae", "old", "loss"],
        ["0", "1", "2", "NA"],
        ["0", str(history["mae"][0]), "NA", str(history["loss"][0])],
    ]
    path.write_text("my notes")
    with pytest.raises(ValueError, match="needs a log with an 'epoch' column"):
        fit(model, callbacks.CSVLogger(path, append=True))
    assert path.read_text() == "my notes"


@pytest.fixture
def read():
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    return lambda folder: reader.EventAccumulator(str(folder), {"histograms": 0}).Reload()


def curve(run, tag):
    return {event.step: event.value for event in run.Scalars(tag)}


def test_tensorboard_reads_the_curves(model, tmp_path, read, dispatches):
    board = callbacks.TensorBoard(tmp_path, update_freq=4, write_steps_per_second=True)
    history = fit(model, board, epochs=2, validation_data=(X, Y)).history
    validating = [1] * 6
    assert dispatches == [4, 2, *validating, 2, 4, *validating]
    train, validation = read(tmp_path / "train"), read(tmp_path / "validation")
    assert curve(train, "epoch_loss") == dict(enumerate(history["loss"]))
    assert curve(validation, "epoch_mae") == dict(enumerate(history["val_mae"]))
    assert list(curve(train, "batch_loss")) == [4, 8, 12]
    assert curve(train, "batch_loss")[12] == history["loss"][1]
    assert curve(train, "epoch_learning_rate")[0] == np.float32(0.05)
    assert curve(train, "epoch_steps_per_second")[1] > 0
    assert list(curve(validation, "evaluation_loss_vs_iterations")) == [6, 12]


def test_tensorboard_reads_weights_graph_and_embeddings(tmp_path, read):
    pytest.importorskip("PIL")
    tokens = kerax.Input((2,), dtype="int32", name="tokens")
    words = layers.Embedding(5, 3, name="words")(tokens)
    model = kerax.Model(tokens, layers.Dense(1, name="out")(words * 2))
    model.compile("sgd", "mse")
    board = callbacks.TensorBoard(
        tmp_path, 2, write_images=True, embeddings_freq=1, embeddings_metadata="words.tsv"
    )
    model.fit(np.ones((4, 2), int), np.ones((4, 2, 1)), epochs=3, verbose=0, callbacks=[board])
    run, embeddings = read(tmp_path / "train"), model.get_weights()[0]
    first, last = run.Histograms("words/embeddings/histogram")
    assert (first.step, last.step, sum(last.histogram_value.bucket)) == (0, 2, 15)
    assert last.histogram_value.max == embeddings.max()
    assert {(x.height, x.width) for x in run.Images("words/embeddings/image")} == {(5, 3)}
    nodes = {node.name: list(node.input) for node in run.Graph().node}
    assert nodes["words"] == ["tokens"] and nodes[nodes["out"][0]] == ["words"]

    from google.protobuf import text_format
    from tensorboard.plugins.projector import ProjectorConfig

    text = (tmp_path / "projector_config.pbtxt").read_text()
    [entry] = text_format.Parse(text, ProjectorConfig()).embeddings
    assert (entry.tensor_name, entry.metadata_path) == ("words", "words.tsv")
    np.testing.assert_allclose(np.loadtxt(tmp_path / entry.tensor_path), embeddings, rtol=1e-6)


def test_the_profile_covers_the_batches_asked_for(model, tmp_path, dispatches):
    fit(model, callbacks.TensorBoard(tmp_path, profile_batch="3,4"))
    assert dispatches == [2, 2, 2]
    assert list(tmp_path.glob("train/plugins/profile/*/*.xplane.pb"))
