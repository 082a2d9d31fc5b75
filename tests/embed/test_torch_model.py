import json
from pathlib import Path

import numpy as np
import pytest

from kappadex.projections.embed.factory import open_embedder, resolve_embedder
from kappadex.schema.errors import BadInput
from kappadex.schema.settings.embedder import EmbedderSettings

sentence_transformers = pytest.importorskip("sentence_transformers")


def test_the_adapter_gives_the_library_s_vectors():
    reference = json.loads(Path(__file__).with_name("reference.json").read_bytes())
    settings = EmbedderSettings(type="sentence-transformers")
    spec = resolve_embedder(settings, ["English"])
    assert (spec.dimension, spec.window_tokens, len(spec.revision), spec.automatic) == (384, 256, 40, True)
    embedder = open_embedder(spec, settings)
    expected = reference["vectors"]["all-MiniLM-L6-v2"]
    np.testing.assert_allclose(embedder.embed_passages(reference["texts"]), expected, atol=1e-4)
    np.testing.assert_allclose(embedder.embed_query(reference["texts"][3]), expected[3], atol=1e-4)
    assert embedder.tokenizer.count(["word " * 1000, "word"]) == [1000, 1]


@pytest.mark.parametrize("keys", [{"type": "sentence-transformers"}, {"type": "onnx", "precision": "fp32"}])
def test_e5_gets_its_prefixes(keys):
    settings = EmbedderSettings(model="intfloat/e5-small-v2", **keys)
    embedder = open_embedder(resolve_embedder(settings, []), settings)
    expected = sentence_transformers.SentenceTransformer(settings.model).encode(
        ["query: tea", "passage: tea"]
    )
    np.testing.assert_allclose(
        [embedder.embed_query("tea"), *embedder.embed_passages(["tea"])], expected, atol=1e-4
    )


def test_an_empty_folder_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="Cannot load"):
        resolve_embedder(EmbedderSettings(type="sentence-transformers", model=str(tmp_path)), [])
