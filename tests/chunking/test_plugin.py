import re

import pytest

from kappadex.schema.errors import BadDocument, BadInput
from tests.chunking.texts import chunk

HERE = "tests.chunking.test_plugin"


def by_line(text, tokenizer, max_tokens):
    return [line.span() for line in re.finditer(r".+", text)]


def as_told(text, tokenizer, max_tokens, spans):
    return spans


def test_a_chunker_gives_spans_and_gets_headings_for_free(words):
    chunks = chunk("---\na: 1\n---\n# A\none\n# B\ntwo", words, type=f"{HERE}:by_line")
    assert [(piece.text, *piece.headings) for piece in chunks] == [
        ("# A", "A"),
        ("one", "A"),
        ("# B", "B"),
        ("two", "B"),
    ]


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([[0, 20]], "left out characters 20 to 100"),
        ([[0, 100]], "20 tokens at character 0; 16 fit"),
        ([[0, 101]], "outside the text"),
        (["some text"], "pairs, with ValueError"),
        (None, "pairs, with TypeError"),
    ],
)
def test_its_output_is_checked(words, spans, message):
    with pytest.raises(BadDocument, match=message):
        chunk("word " * 20, words, 16, type=f"{HERE}:as_told", options={"spans": spans})


def test_a_misspelt_name_is_a_wrong_setting(words):
    with pytest.raises(BadInput, match="Cannot load"):
        chunk("text", words, type=f"{HERE}:missing")
