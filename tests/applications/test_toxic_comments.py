import re

import pytest

from tests.test_examples import run_example  # noqa: F401

pytest.importorskip("tokenizers")


@pytest.fixture
def run_on(run_example, tmp_path):  # noqa: F811
    def run(text, *options):
        (tmp_path / "comments.csv").write_text(text, "utf-8-sig")
        return run_example("toxic_comments.py", tmp_path / "comments.csv", *options)

    return run


@pytest.mark.slow
def test_it_learns_from_an_untidy_file(run_on):
    kinds = {0: ["thanks", "helpful", "great", "kind"], 1: ["idiot", "stupid", "moron", "fool"]}
    rows = [
        f'{n};"you, {word}; {n}";{label}\n\n;;\n'
        for n in range(20)
        for label, words in kinds.items()
        for word in words
    ]
    options = "--model=google/bert_uncased_L-2_H-128_A-2", "--epochs=6", "--learning-rate=1e-3"
    output = run_on("\nId;Comment_Text;TOXIC\n" + "".join(rows), *options)
    assert float(re.findall(r"val_f1: ([\d.]+)", output)[-1]) > 0.9
    rates = [float(rate) for rate in re.findall(r"learning_rate: (\S+)", output)]
    assert len(rates) == 6
    assert rates == sorted(rates, reverse=True)
    assert "toxic=0: Thanks" in output
    assert "toxic=1: Shut up" in output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,toxic\nhello,0\n", "no column 'comment_text'"),
        ("comment_text,toxic\nhello,0\nthere,\n", "Row 2 of .* has an empty 'toxic'"),
    ],
)
def test_a_missing_column_or_label_is_named(run_on, capsys, text, message):
    with pytest.raises(SystemExit):
        run_on(text)
    assert re.search(message, capsys.readouterr().err)
