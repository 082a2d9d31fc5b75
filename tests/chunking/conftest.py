import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from kappadex.projections.embed.factory import open_embedder, resolve_embedder
from kappadex.projections.embed.tokens import estimating_tokenizer
from kappadex.projections.embed.vocabulary import open_tokenizer
from kappadex.schema.settings.embedder import EmbedderSettings

MODELS = {
    "wordpiece": "Xenova/all-MiniLM-L6-v2",
    "unigram": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


@pytest.fixture(scope="session")
def words():
    """The tokenizer of the `hash` embedder."""
    settings = EmbedderSettings(type="hash")
    return open_embedder(resolve_embedder(settings, []), settings).tokenizer


@pytest.fixture(scope="session", params=["hash", "estimate", *MODELS])
def tokenizer(request, words):
    if request.param in MODELS:
        return open_tokenizer(
            Tokenizer.from_file(hf_hub_download(MODELS[request.param], "tokenizer.json")), ""
        )
    return words if request.param == "hash" else estimating_tokenizer("passage: ")
