import pytest

from kerax import layers


@pytest.fixture
def file_of(tmp_path):
    def write(content):
        path = tmp_path / "tokens.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("layer", [layers.StringLookup, layers.TextVectorization])
@pytest.mark.parametrize(
    "text", ["fig \nthé\t\n", "fig\nthé\n   \n\n", "\ufefffig\rthé", "fig \r\nthé \r\n \r\n"]
)
def test_an_untidy_file_reads_like_a_clean_one(file_of, layer, text):
    assert layer(vocabulary=file_of(text)).get_vocabulary(False) == ["fig", "thé"]


def test_words_and_integers_have_no_spaces_or_blanks(file_of):
    vectorize = layers.TextVectorization(vocabulary=file_of("\n fig\n \nno\xa0\nplum \n"))
    assert vectorize(["plum fig no\xa0"]).tolist() == [[4, 2, 3]]
    assert layers.IntegerLookup(vocabulary=file_of(" 12 \n\n36\n  \n"))([36, 12]).tolist() == [2, 1]


@pytest.mark.parametrize(
    ("layer", "options", "tokens"),
    [
        (layers.TextVectorization, {"ngrams": 2}, ["", "[UNK]", "new york", "new"]),
        (layers.TextVectorization, {"split": "character"}, ["", "[UNK]", " ", "a", "b"]),
        (layers.StringLookup, {}, ["[UNK]", "a", "b", "<end>", " "]),
        (layers.StringLookup, {"mask_token": ""}, ["", "[UNK]", "new york"]),
    ],
)
def test_blanks_and_spaces_that_are_tokens_stay(file_of, layer, options, tokens):
    assert layer(vocabulary=file_of("\n".join(tokens)), **options).get_vocabulary() == tokens


def test_a_file_may_be_in_the_layers_encoding(file_of):
    lookup = layers.StringLookup(vocabulary=file_of(b"th\xe9\n"), encoding="latin-1")
    assert lookup(["thé"]).tolist() == [1]


@pytest.mark.parametrize(
    ("layer", "content", "message"),
    [
        (layers.StringLookup, "fig\n".encode("utf-16"), "Line 1 .*tokens.txt.* UTF-8"),
        (layers.IntegerLookup, "12\n".encode("utf-16-le"), "Line 1 .*tokens.txt.* UTF-8"),
        (layers.TextVectorization, "fig\nthé".encode("cp1252"), "Line 2 .*tokens.txt.* UTF-8"),
        (layers.StringLookup, "fig\nplum \n", "Line 2 .*'plum '.* spaces"),
        (layers.StringLookup, "fig\n\nplum\n", "Line 2 .* blank"),
        (layers.IntegerLookup, "12\n1,138\n", "Line 2 .*'1,138'.* not an integer"),
        (layers.StringLookup, " \n", "tokens.txt is empty"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(file_of, layer, content, message):
    tokens = [7] if layer is layers.IntegerLookup else ["old"]
    lookup = layer(vocabulary=tokens)
    with pytest.raises(ValueError, match=message):
        lookup.set_vocabulary(file_of(content))
    assert lookup.get_vocabulary(False) == tokens


def test_a_saved_models_vocabulary_is_not_tidied(tmp_path):
    (tmp_path / "vocabulary.txt").write_bytes(b"[UNK]\nfig \n fig\n\n\xff\n  ")
    lookup = layers.StringLookup()
    lookup.load_assets(tmp_path)
    assert lookup.get_vocabulary(False) == ["fig ", " fig", "", "\udcff", "  "]
