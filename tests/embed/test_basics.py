"""The hash embedder, languages, settings, differences, plug-ins and counters."""

import hashlib
import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from kappadex.projections.embed.defaults import SCHEME_VERSION
from kappadex.projections.embed.differences import embedder_differences
from kappadex.projections.embed.factory import open_embedder, resolve_embedder
from kappadex.projections.embed.hashing import hash_texts
from kappadex.projections.embed.language import (
    ENGLISH,
    MULTILINGUAL,
    check_readable,
    choose_model,
    needs_multilingual,
)
from kappadex.projections.embed.tokens import estimating_tokenizer
from kappadex.schema.errors import BadDocument, BadInput, Outage
from kappadex.schema.settings.embedder import EmbedderSettings
from kappadex.schema.specs import EmbedderSpec

LIVE = EmbedderSpec(
    type="onnx",
    model=ENGLISH["onnx"],
    precision="int8",
    dimension=384,
    window_tokens=256,
    pooling="mean",
    options={"scheme": SCHEME_VERSION},
    automatic=True,
)
CODE = "fn main() { let total = items.iter().map(price).sum(); }\n"


def embedder_for(**keys):
    settings = EmbedderSettings(**keys)
    return open_embedder(resolve_embedder(settings, []), settings)


def test_hash_finds_a_word_among_many_texts():
    embedder = embedder_for(type="hash")
    texts = [f"The same old filler text around word{number}." for number in range(300)] + [
        "今天吃苹果",
        "明天开会",
    ]
    vectors = np.array(embedder.embed_passages(texts))
    queries = [f"WORD{number}" for number in range(300)] + ["苹果", "开会"]
    assert [int(np.argmax(vectors @ embedder.embed_query(query))) for query in queries] == list(range(302))


def test_hash_gives_distinct_unit_vectors():
    texts = ["", " ", "!", "a b", "b a", "A b", "a b b", "\ud800"]
    vectors = embedder_for(type="hash").embed_passages(texts)
    assert len({vector.tobytes() for vector in vectors}) == len(texts)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)


def test_hash_is_the_same_everywhere():
    digest = hashlib.sha256(hash_texts(["Hello, 世界"])[0].astype("<i8").tobytes()).hexdigest()
    assert digest[:16] == "61fe17c151863756"


def test_model_free_tokens_are_short():
    for tokenizer in (embedder_for(type="hash").tokenizer, estimating_tokenizer("")):
        texts = ["x" * 2400, "你好" * 50, "-" * 100, "Two words."]
        assert min(tokenizer.count(texts[:3])) >= 100
        assert tokenizer.count(texts) == [len(tokenizer.starts(text)) for text in texts]


@pytest.mark.parametrize(
    "text",
    [
        "开会",
        "周五前提交 Q3 report",
        "用 Docker 部署 Nginx 和 Redis",
        "会議は三時からです。",
        "Встреча завтра в три.",
        "下面的函数计算订单的总价，并在结束时释放内存。\n" + CODE * 4,
        "所有权是这门语言最独特的功能，它让程序无需垃圾回收就能保证内存安全。"
        "本章将通过几个例子说明借用、切片以及数据在堆和栈上的布局方式，请先阅读前面的基础知识再继续。\n"
        + CODE
        * 100,
        "很长的文件。" * 200_000,
    ],
    ids=lambda text: text[:8],
)
def test_other_scripts_need_the_multilingual_model(text):
    assert needs_multilingual(text)
    with pytest.raises(BadDocument, match="kappadex rebuild"):
        check_readable(LIVE, text)
    check_readable(LIVE.model_copy(update={"automatic": False}), text)
    check_readable(LIVE.model_copy(update={"model": MULTILINGUAL}), text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "“Café” — naïve 🙂",
        "α + β = γ",
        "Our Beijing (北京) office",
        "People greet in many ways, and a string can hold them all: 你好, こんにちは or Здравствуйте.",
    ],
)
def test_english_may_quote_other_scripts(text):
    assert not needs_multilingual(text)


def test_the_sample_is_read_no_further_than_needed():
    sample = iter(["English", "中文的笔记", "unread"])
    resolve_embedder(EmbedderSettings(type="hash"), sample)
    assert choose_model("onnx", sample) == MULTILINGUAL
    assert list(sample) == ["unread"]
    assert choose_model("onnx", []) == ENGLISH["onnx"]


@pytest.mark.parametrize(
    "keys",
    [
        {"type": "onyx"},
        {"type": "openai"},
        {"url": "http://127.0.0.1/v1"},
        {"type": "openai", "model": "m", "url": "localhost:80"},
        {"type": "openai", "model": "m", "url": "http://user:sesame@127.0.0.1/v1"},
        {"type": "openai", "model": "m", "url": "http://127.0.0.1/v1?key=sesame"},
        {"type": "openai", "model": "m", "api_key_env": "sk-sesame"},
    ],
)
def test_bad_settings_are_refused_without_their_secrets(keys):
    with pytest.raises(ValidationError) as caught:
        EmbedderSettings(**keys)
    assert "sesame" not in str(caught.value)


def test_a_model_folder_starts_from_the_configuration(tmp_path):
    (tmp_path / "models/mine").mkdir(parents=True)
    for name, expected in [
        ("models/mine", tmp_path / "models/mine"),
        ("./gone", tmp_path / "gone"),
        ("a/b", "a/b"),
    ]:
        assert EmbedderSettings.model_validate({"model": name}, context={"folder": tmp_path}).model == str(
            expected
        )


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, []),
        ({"model": LIVE.model, "threads": 1, "window_tokens": 256}, []),
        ({"type": "hash"}, ["embedder type: onnx -> hash"]),
        ({"model": "a/b"}, [f"embedder model: {LIVE.model} -> a/b"]),
        ({"precision": "fp32"}, ["embedder precision: int8 -> fp32"]),
        ({"query_prefix": "q: "}, ['embedder query_prefix: "" -> "q: "']),
    ],
)
def test_differences(keys, expected):
    assert embedder_differences(EmbedderSettings(**keys), LIVE) == expected


def letters(alphabet):
    def embed(texts):
        if any("poison" in text for text in texts):
            raise BadDocument("It is poisoned.")
        if "crash" in texts:
            raise ValueError(texts)
        return [[1 + text.count(letter) for letter in alphabet] for text in texts]

    return embed


def test_a_plugin_is_checked_like_any_embedder():
    name = f"{__name__}:letters"
    embedder = embedder_for(type=name, options={"alphabet": "ab"})
    good, bad = embedder.embed_passages(["aabbb", "poison"])
    np.testing.assert_allclose(good, [0.6, 0.8])
    assert isinstance(bad, BadDocument)
    with pytest.raises(Outage, match=r"raised ValueError\.$"):
        embedder.embed_passages(["crash"])
    with pytest.raises(BadInput, match="alphabet"):
        embedder_for(type=name)
    changed = embedder.spec.model_copy(update={"options": {"arguments": {"alphabet": "az"}}})
    with pytest.raises(Outage, match="has changed"):
        open_embedder(changed, EmbedderSettings())
    assert embedder_differences(EmbedderSettings(type=name, options={"alphabet": "ab"}), embedder.spec) == []
    assert len(embedder_differences(EmbedderSettings(type=name), embedder.spec)) == 1


def test_requests_are_counted_by_outcome():
    """In a process of its own, since a meter provider can be set only once."""
    script = """
from contextlib import suppress
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider, export
from kappadex.projections.embed.calls import Throttled, call

def throttle(texts):
    raise Throttled("Slow down.")

reader = export.InMemoryMetricReader()
metrics.set_meter_provider(MeterProvider([reader]))
for encode in (lambda texts: [[1]], lambda texts: [[2]], lambda texts: [[0]], throttle):
    with suppress(Exception):
        call(encode, ["text"], 1)
(metric,) = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
counts = [f"{point.attributes['outcome']}={point.value}" for point in metric.data.data_points]
print(metric.name, *sorted(counts))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["kappadex.embedder.requests", "error=1", "ok=2", "throttled=1"]
