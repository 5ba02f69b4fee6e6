"""What the examples make of tables as people save them. Each is stopped once it has read them."""

import gzip
import re
import sys
from pathlib import Path

import pytest

import kerax

PENGUINS = "species,island,sex,bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g\n" + (
    "Adelie,Dream,male,39.1,18.7,181,3750\nGentoo,Biscoe,NA,46.1,NA,211,4500\n" * 130
)
REVIEWS = 'text,label\n"Dull, dull",0\nNA,1\nFine,1\nBad,0\n'
COMMENTS = REVIEWS.replace("text,label", "comment_text,toxic")
CLEAN = {
    "penguins.py": PENGUINS,
    "imdb_raw_text.py": REVIEWS,
    "imdb_linen_lstm.py": REVIEWS,
    "toxic_comments.py": COMMENTS,
}


class Finished(Exception):
    pass


@pytest.fixture
def read(tmp_path, monkeypatch):
    def finish(*_, **__):
        raise Finished

    def run(name, text, *options):
        data = gzip.compress(text.encode() if isinstance(text, str) else text)
        for split in ("train", "test"):
            (tmp_path / f"{split}.csv.gz").write_bytes(data)
        path = tmp_path if "imdb" in name else tmp_path / "train.csv.gz"
        monkeypatch.setattr(sys, "argv", [name, str(path), *options])
        names = {}
        with pytest.raises(Finished):
            exec((Path(__file__).parents[1] / "examples" / name).read_text("utf-8"), names)
        return names["train"].to_csv(index=False)

    monkeypatch.setattr(kerax.applications.BertTokenizer, "from_pretrained", finish)
    monkeypatch.setattr(kerax, "Input", finish)
    monkeypatch.setattr(kerax, "Model", finish)
    return run


@pytest.mark.parametrize("name", CLEAN)
def test_an_untidy_table_reads_like_a_clean_one(read, name):
    header, rows = re.sub(r",(?! )", "; ", CLEAN[name]).split("\n", 1)
    untidy = f"\ufeff{header.upper()} \n\n{rows.replace('Dream', 'dream. ', 1)};\n"
    assert read(name, untidy.replace("\n", "\r\n")) == read(name, CLEAN[name])


def test_labels_may_be_words_or_numbers_in_any_notation(read):
    table = "comment_text,toxic\nNA,none\nb,1.0\nc,1e0\nd,rude\n"
    rows = read("toxic_comments.py", table, "--classes=3").split()
    assert rows == ["text,label", "NA,none", "b,1", "c,1", "d,rude"]


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "header on the first line"),
        (lambda text: "Report,,,,,,\n" + text, "(?i)report"),
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: text + '"open,1\n', "unexpected end of data"),
        (lambda text: text.split("\n")[0], "needs .*rows"),
    ],
)
def test_a_file_that_is_no_such_table_is_named(read, capsys, name, change, message):
    with pytest.raises(SystemExit):
        read(name, change(CLEAN[name]))
    assert re.search(message, capsys.readouterr().err)


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("toxic_comments.py", "Total,2", "Row 5 .* label '2'.* totals"),
        ("toxic_comments.py", "a,n/a\nb,n/a\nc,n/a", "Row 5 .* label 'n/a'"),
        ("toxic_comments.py", ",1", "Row 5 .* empty 'comment_text'"),
        ("imdb_raw_text.py", "Total,2", "0 or 1.*'Total'"),
        ("imdb_linen_lstm.py", "Good,n/a", "0 or 1.*'n/a'"),
        ("penguins.py", "Total,,,11076,2431,50960,1072500", "Row 261 .* species='total'"),
        ("penguins.py", ",,,mm,mm,mm,g", "Row 261 .* bill_length_mm='mm'"),
        ("penguins.py", "Adelie,Dream,male,39,18,181,-999", "Row 261 .* body_mass_g='-999'"),
    ],
)
def test_a_row_that_is_no_sample_is_named(read, capsys, name, row, message):
    with pytest.raises(SystemExit):
        read(name, f"{CLEAN[name]}{row}\n")
    assert re.search(message, capsys.readouterr().err)


def test_the_tuned_table_is_read_from_an_untidy_file_too(tmp_path, monkeypatch):
    def read(text):
        (tmp_path / "birds.csv").write_text(text, "utf-8")
        names = {}
        with pytest.raises(Finished):
            exec((Path(__file__).parents[1] / "examples/tuned_table.py").read_text(), names)
        cells = names["table"].to_csv(index=False, header=False, float_format="%g")
        return cells, names["y"].tolist()

    def finish(*_, **__):
        raise Finished

    monkeypatch.setattr("sklearn.model_selection.train_test_split", finish)
    monkeypatch.setattr(sys, "argv", ["tuned_table.py", str(tmp_path / "birds.csv"), "species"])
    header, rows = PENGUINS.replace(",", "; ").split("\n", 1)
    untidy = f"\ufeff{header.upper()} \n\n{rows.replace('Adelie', 'adelie. ', 1)};\n"
    assert read(untidy) == read(PENGUINS)
    # The saved model must know the values as the file spells them.
    assert read(PENGUINS.replace("Dream", "DREAM", 1))[0].startswith("Dream,male")
    for text, message in [("Report\n" + PENGUINS, "first line"), (PENGUINS + "Total", "'Total'")]:
        with pytest.raises(SystemExit, match=message):
            read(text)
