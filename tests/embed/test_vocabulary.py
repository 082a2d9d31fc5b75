"""Remembering words must change no token."""

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from kappadex.projections.embed import vocabulary
from kappadex.projections.embed.language import ENGLISH, MULTILINGUAL

PARTS = [
    " ",
    "\n",
    "\t",
    "\r",
    "\0",
    "\u0301",
    "\u200b",
    "\u3000",
    "[SEP]",
    "ΟΔΟΣ",
    "İ",
    "退货。",
    "un",
    "able",
    "x" * 60,
]


def load(model):
    return Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))


@pytest.fixture(scope="module")
def pair():
    remembering = vocabulary.open_tokenizer(load(ENGLISH["onnx"]), "passage: ")
    assert isinstance(remembering, vocabulary.WordTokenizer)
    return remembering, vocabulary.ModelTokenizer(load(ENGLISH["onnx"]), "passage: ")


@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=5), max_size=30).map("".join), st.integers(3, 40))
def test_it_reads_as_the_model_does(pair, text, window):
    ours, theirs = ((t.starts(text), t.count([text]), t.ids(text, window), t.overhead_tokens) for t in pair)
    assert ours == theirs


def test_it_forgets_instead_of_growing(pair, monkeypatch):
    monkeypatch.setattr(vocabulary, "_KNOWN_CHARACTERS", 50)
    texts = [f"the word{number}" for number in range(200)]
    assert pair[0].count(texts) == pair[1].count(texts)
    assert len(pair[0]._known.ids) < 20


def test_a_tokenizer_that_reads_across_words_is_left_alone():
    assert type(vocabulary.open_tokenizer(load(MULTILINGUAL), "")) is vocabulary.ModelTokenizer
