"""The real models against sentence-transformers' vectors, and a tiny made-up one for everything else."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

from kappadex.projections.embed.factory import open_embedder, resolve_embedder
from kappadex.projections.embed.language import ENGLISH, MULTILINGUAL
from kappadex.projections.embed.prepared import model_home
from kappadex.schema.errors import BadInput, Damaged, Outage, Refused
from kappadex.schema.settings.embedder import EmbedderSettings
from tests.embed.endpoint import FakeEndpoint

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_bytes())
ROWS = np.array([[1, 1, 1], [3, 0, 0], [0, 4, 0], [0, 0, 5]], dtype=np.float32)


def embedder_for(sample=(), **keys):
    settings = EmbedderSettings(**keys)
    return closing(open_embedder(resolve_embedder(settings, sample), settings))


@pytest.mark.parametrize(("precision", "mean_cosine"), [("fp32", 0.99999), ("int8", 0.994)])
@pytest.mark.parametrize(
    ("sample", "model", "window"), [("English", ENGLISH["onnx"], 256), ("中文笔记", MULTILINGUAL, 128)]
)
def test_the_automatic_models_match_sentence_transformers(sample, model, window, precision, mean_cosine):
    with embedder_for([sample], precision=precision) as embedder:
        assert (embedder.spec.model, embedder.spec.window_tokens) == (model, window)
        assert embedder.spec.automatic
        vectors = np.array(embedder.embed_passages(REFERENCE["texts"]))
        assert (vectors * REFERENCE["vectors"][model.partition("/")[2]]).sum(axis=1).mean() > mean_cosine
        # A vector does not depend on its batch.
        assert np.array_equal(embedder.embed_passages(REFERENCE["texts"][1:2])[0], vectors[1])
        assert np.array_equal(embedder.embed_query(REFERENCE["texts"][3]), vectors[3])


def test_tokens_are_counted_past_the_window_and_placed_by_character():
    with embedder_for() as embedder:
        assert embedder.tokenizer.overhead_tokens == 2
        assert embedder.tokenizer.count(["word " * 1000, ""]) == [1000, 0]
        assert embedder.tokenizer.starts("你好 big world") == [0, 1, 3, 7]
    with pytest.raises(BadInput, match="at most 512"):
        embedder_for(window_tokens=513)


def test_a_prepared_model_needs_no_hub_and_no_heavy_import(tmp_path):
    resolve_embedder(EmbedderSettings(), [])
    script = """
import sys
from kappadex.projections.embed.factory import EmbedderSettings, open_embedder, resolve_embedder
settings = EmbedderSettings()
print(len(open_embedder(resolve_embedder(settings, []), settings).embed_query("hello")))
print(*{"onnx", "huggingface_hub", "httpx"} & sys.modules.keys())
"""
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=offline).split() == [b"384"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A model whose token vectors are ROWS, for an unknown word, a, b and c."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "tiny"
    (folder / "1_Pooling").mkdir(parents=True)
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2, "c": 3}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["rows", "input_ids"], ["found"]),
            helper.make_node("MatMul", ["found", "same"], ["out"]),
        ],
        "tiny",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "n"])],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, [1, "n", 3])],
        [numpy_helper.from_array(ROWS, "rows"), numpy_helper.from_array(np.eye(3, dtype=np.float32), "same")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(
        model, folder / "model.onnx", save_as_external_data=True, location="model.onnx_data", size_threshold=0
    )
    (folder / "model.onnx_data").rename(tmp_path / "blob")
    (folder / "model.onnx_data").symlink_to(tmp_path / "blob")  # as in the hub's cache
    return folder


def write(path, content):
    path.write_text(json.dumps(content))


def assert_along(vector, direction):
    np.testing.assert_allclose(vector, np.divide(direction, np.linalg.norm(direction)), atol=0.01)


def test_a_folder_s_own_configuration_is_honoured_and_can_be_overridden(folder):
    write(
        folder / "1_Pooling/config.json", {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    )
    write(folder / "sentence_bert_config.json", {"max_seq_length": 20, "do_lower_case": True})
    write(folder / "config_sentence_transformers.json", {"prompts": {"query": "c ", "document": "b "}})
    with embedder_for(model=str(folder)) as embedder:
        assert (embedder.spec.window_tokens, embedder.tokenizer.overhead_tokens) == (20, 1)
        assert_along(embedder.embed_query("a"), ROWS[3])
        assert_along(embedder.embed_passages(["a"])[0], ROWS[2])
    for pooling, direction in [("mean", [6, 4, 0]), ("max", [3, 4, 0]), ("lasttoken", [0, 4, 0])]:
        with embedder_for(model=str(folder), pooling=pooling, passage_prefix="") as embedder:
            assert_along(embedder.embed_passages(["A a b"])[0], direction)


def test_processes_share_one_preparation_and_recover_from_damage(folder):
    settings = EmbedderSettings(model=str(folder))
    home = model_home(str(folder))
    (home / "draft").mkdir(parents=True)
    (home / "draft/left by a crash").touch()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(resolve_embedder, [settings] * 2, [[], []])
    assert first == second
    (prepared,) = (path for path in home.iterdir() if path.is_dir())
    (prepared / "model.onnx").write_bytes(b"rot")
    with pytest.raises(Damaged, match=prepared.name):
        open_embedder(first, settings)
    shutil.rmtree(prepared)
    with closing(open_embedder(first, EmbedderSettings(type="hash"))) as embedder:
        assert_along(embedder.embed_query("a b"), [3, 4, 0])


def test_a_spec_is_never_served_by_other_files(folder):
    settings = EmbedderSettings(model=str(folder), precision="fp32")
    spec = resolve_embedder(settings, [])
    write(folder / "sentence_bert_config.json", {"do_lower_case": True})
    assert resolve_embedder(settings, []).fingerprint != spec.fingerprint
    with closing(open_embedder(spec, settings)) as embedder:
        assert_along(embedder.embed_query("A"), ROWS[0])
    shutil.rmtree(model_home(str(folder)))
    with pytest.raises(BadInput, match="have changed"):
        open_embedder(spec, settings)
    with pytest.raises(Refused, match="rebuild"):
        open_embedder(spec.model_copy(update={"precision": "int8", "options": {"scheme": 0}}), settings)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda folder: (folder / "model.onnx").unlink(), "has no onnx/model"),
        (lambda folder: (folder / "model.onnx").write_text("not a graph"), "Cannot use the files"),
        (
            lambda folder: write(folder / "modules.json", [{"type": "models.Dense", "path": "2"}]),
            "plain pooling",
        ),
    ],
)
def test_an_unusable_folder_is_bad_input(folder, spoil, cause):
    spoil(folder)
    with pytest.raises(BadInput, match=cause):
        embedder_for(model=str(folder))


def test_a_missing_model_is_bad_input_and_a_missing_hub_an_outage(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    for name in ("HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with FakeEndpoint() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        for name in ("nobody/nothing", "not a name"):
            with pytest.raises(BadInput, match="neither a folder nor"):
                embedder_for(model=name)
    with pytest.raises(Outage, match="hub cannot be reached"):
        embedder_for(model="nobody/nothing")


def test_int8_sums_do_not_overflow_on_any_processor(folder):
    """Two neighbouring weights at their largest meet two activations at theirs."""
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    weights = np.array([[1, -1, 0], [1, -1, 0], [0, 0, 1]], np.float32)
    for tensor, values in zip(model.graph.initializer, (ROWS, weights), strict=True):
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    onnx.save(model, folder / "model.onnx")
    with embedder_for(model=str(folder)) as embedder:
        assert_along(embedder.embed_query("unknown word"), ROWS[0] @ weights)
        (graph,) = model_home(str(folder)).glob("*/model.onnx")
    stored = map(numpy_helper.to_array, onnx.load(graph).graph.initializer)
    (quantised,) = (each.astype(int) for each in stored if each.dtype == np.int8 and each.ndim == 2)
    assert np.abs(quantised[0] + quantised[1]).max() <= 128
