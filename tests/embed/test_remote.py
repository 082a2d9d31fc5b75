import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.utils import formatdate

import numpy as np
import pytest

from kappadex.projections.embed import pace, remote
from kappadex.projections.embed.factory import open_embedder, resolve_embedder
from kappadex.projections.embed.hashing import hash_texts
from kappadex.projections.embed.probe import PROBE_TEXT
from kappadex.schema.errors import BadDocument, BadInput, Outage
from kappadex.schema.settings.embedder import EmbedderSettings
from tests.embed.endpoint import BAD_MARK, CRASH_MARK, FakeEndpoint

TEXTS = [f"private note number {number}" for number in range(20)]


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr(remote, "BACKOFF_SECONDS", 0.001)
    monkeypatch.delenv("KAPPADEX_EMBEDDER_KEY", raising=False)
    with FakeEndpoint() as endpoint:
        yield endpoint


def settings_for(endpoint, **keys):
    return EmbedderSettings(type="openai", model="fake", url=endpoint.url, **keys)


@pytest.fixture
def connect(endpoint):
    opened = []

    def connect(**keys):
        settings = settings_for(endpoint, **keys)
        opened.append(open_embedder(resolve_embedder(settings, []), settings))
        opened[-1].embed_query("warm")
        endpoint.requests.clear()
        endpoint.embedded.clear()
        return opened[-1]

    yield connect
    for embedder in opened:
        embedder.close()


def assert_vectors_of(vectors, texts):
    expected = np.array(hash_texts(texts), dtype=float)
    np.testing.assert_allclose(vectors, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=1e-6)


def test_batches_are_bounded_by_count_and_vectors_keep_their_order(endpoint, connect):
    assert_vectors_of(connect(batch_texts=8).embed_passages(TEXTS), TEXTS)
    assert sorted(len(texts) for texts, _ in endpoint.requests if texts != [PROBE_TEXT]) == [4, 8, 8]


def test_batches_are_bounded_by_tokens(endpoint, connect):
    connect(batch_tokens=25).embed_passages([f"one two six {number}" for number in range(8)])
    assert [len(texts) for texts, _ in endpoint.requests if texts != [PROBE_TEXT]] == [4, 4]


def test_prefixes_are_sent_and_a_long_query_is_cut(endpoint, connect):
    embedder = connect(query_prefix="q: ", passage_prefix="p: ", window_tokens=32)
    embedder.embed_passages(["text"])
    embedder.embed_query("word " * 500)
    passage, query = endpoint.embedded
    assert passage == "p: text"
    assert query.startswith("q: word")
    assert len(query.split()) <= 32


def test_a_bad_text_and_a_token_cap_cost_only_the_bad_text(endpoint, connect):
    embedder = connect()
    endpoint.token_cap = 15
    results = embedder.embed_passages([*TEXTS[:7], f"private {BAD_MARK}", *TEXTS[7:]])
    rejected = results.pop(7)
    assert isinstance(rejected, BadDocument)
    assert "400" in str(rejected)
    assert "private" not in str(rejected)
    assert_vectors_of(results, TEXTS)
    assert sorted(endpoint.embedded) == sorted(TEXTS)


def test_a_passing_spell_of_rejections_blames_no_text(endpoint, connect):
    embedder = connect()
    endpoint.next_modes = [400]
    assert_vectors_of(embedder.embed_passages(TEXTS[:1]), TEXTS[:1])


def test_a_rejected_query_is_bad_input(connect):
    with pytest.raises(BadInput, match="query was rejected"):
        connect().embed_query(BAD_MARK)


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("down", "does not answer"),
        (400, "rejects even a plain text"),
        (401, "KAPPADEX_EMBEDDER_KEY"),
        (404, "`url`"),
        (429, "429"),
        (503, "503"),
        ("wrong_dimension", "dimension 383, not 384"),
        ("nan", "not finite"),
        ("garbage", "no embeddings"),
    ],
)
def test_an_outage_blames_no_text_and_passes(endpoint, connect, mode, cause):
    embedder = connect()
    endpoint.mode = mode
    for work in (lambda: embedder.embed_passages(TEXTS), lambda: embedder.embed_query("private")):
        with pytest.raises(Outage, match=cause) as caught:
            work()
        assert "private" not in str(caught.value)
    endpoint.mode = "ok"
    assert_vectors_of(embedder.embed_passages(TEXTS), TEXTS)


def test_passages_are_retried_and_queries_are_not(endpoint, connect):
    embedder = connect()
    endpoint.next_modes = [429, 503]
    assert_vectors_of(embedder.embed_passages(TEXTS), TEXTS)
    endpoint.next_modes = [503]
    with pytest.raises(Outage):
        embedder.embed_query("anything")


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_is_handed_to_the_caller(endpoint, connect, as_date):
    embedder = connect()
    endpoint.mode = 429
    endpoint.retry_after = formatdate(time.time() + 600, usegmt=True) if as_date else 600
    with pytest.raises(Outage) as caught:
        embedder.embed_passages(TEXTS)
    assert 300 < caught.value.retry_after_seconds <= 600
    assert len(endpoint.requests) == 1


def test_a_hang_times_out(endpoint, connect):
    spec = connect().spec
    endpoint.mode = "hang"
    embedder = open_embedder(spec, settings_for(endpoint, timeout_seconds=0.05))
    with closing(embedder), pytest.raises(Outage, match="Timeout"):
        embedder.embed_passages(TEXTS)


def test_a_query_passes_stuck_passages(endpoint, connect):
    embedder = connect(concurrency=2, batch_texts=10)
    arrived, release, answer = threading.Barrier(3, timeout=60), threading.Event(), endpoint.answer

    def hold_passages(texts, key):
        if len(texts) > 1:
            arrived.wait()
            release.wait(60)
        return answer(texts, key)

    endpoint.answer = hold_passages
    with ThreadPoolExecutor(1) as pool:
        passages = pool.submit(embedder.embed_passages, TEXTS)
        arrived.wait()
        assert_vectors_of([embedder.embed_query("now")], ["now"])
        assert not passages.done()
        release.set()
        assert_vectors_of(passages.result(), TEXTS)


def test_a_changed_model_is_noticed_on_opening_and_in_time(endpoint, connect, monkeypatch):
    monkeypatch.setattr(remote, "PROBE_SECONDS", 0)
    running = connect()
    endpoint.mode = "changed"
    with closing(open_embedder(running.spec, settings_for(endpoint))) as fresh:
        for embedder in (running, fresh):
            with pytest.raises(Outage, match=r"has changed.*rebuild"):
                embedder.embed_passages(TEXTS)
    assert {text for texts, _ in endpoint.requests for text in texts} == {PROBE_TEXT}


def test_a_model_swapped_during_a_short_outage_is_noticed(endpoint, connect):
    embedder = connect()
    endpoint.next_modes, endpoint.mode = ["down"], "changed"
    with pytest.raises(Outage, match="has changed"):
        embedder.embed_passages(TEXTS)
    endpoint.mode = "ok"
    assert_vectors_of(embedder.embed_passages(TEXTS), TEXTS)


def test_a_retry_sends_only_what_an_outage_left_undone(endpoint, connect):
    embedder = connect(batch_texts=10, concurrency=1)
    endpoint.next_modes, endpoint.mode = ["ok"], 429
    with pytest.raises(Outage):
        embedder.embed_passages(TEXTS)
    endpoint.mode = "ok"
    assert_vectors_of(embedder.embed_passages(TEXTS), TEXTS)
    assert endpoint.embedded == TEXTS


def test_only_the_same_model_shares_a_fingerprint(endpoint):
    settings = settings_for(endpoint)
    first = resolve_embedder(settings, [])
    assert resolve_embedder(settings, []).fingerprint == first.fingerprint
    noisy = first.model_copy(update={"revision": "old", "probe": tuple(x + 1e-4 for x in first.probe)})
    assert resolve_embedder(settings, [], [noisy]).fingerprint == noisy.fingerprint
    endpoint.mode = "changed"
    assert resolve_embedder(settings, [], [first]).fingerprint != first.fingerprint


def test_the_key_is_sent_and_kept_out_of_specs_and_errors(endpoint, connect, monkeypatch):
    endpoint.key = "sesame"
    monkeypatch.setenv("MY_KEY", "sesame")
    embedder = connect(api_key_env="MY_KEY")
    assert "sesame" not in embedder.spec.model_dump_json()
    for wrong in ("barley", "barley\nwheat", "barley麦"):
        monkeypatch.setenv("MY_KEY", wrong)
        with pytest.raises(Outage, match="MY_KEY") as caught:
            embedder.embed_passages(TEXTS)
        assert "barley" not in str(caught.value)


def test_a_key_goes_only_to_its_own_url(endpoint, monkeypatch):
    for name in ("OPENAI_API_KEY", "OLD_KEY", "NEW_KEY"):
        monkeypatch.setenv(name, name.lower())
    resolve_embedder(settings_for(endpoint), [])
    assert endpoint.requests[-1][1] is None
    spec = resolve_embedder(settings_for(endpoint, api_key_env="OLD_KEY"), [])
    with FakeEndpoint() as other:
        for settings, expected in [
            (EmbedderSettings(type="hash"), "Bearer old_key"),
            (settings_for(other, api_key_env="NEW_KEY"), "Bearer old_key"),
            (settings_for(other, api_key_env="OLD_KEY"), None),
            (settings_for(endpoint, api_key_env="NEW_KEY"), "Bearer new_key"),
        ]:
            with closing(open_embedder(spec, settings)) as embedder:
                embedder.embed_query("text")
            assert endpoint.requests[-1][1] == expected
        assert not other.requests


@pytest.mark.parametrize("limit", [{"requests_per_minute": 120}, {"tokens_per_minute": 1200}])
def test_the_pace_keeps_to_a_limit(monkeypatch, limit):
    now = 1000.0
    monkeypatch.setattr(pace, "monotonic", lambda: now)
    limiter = pace.Pace(limit.get("requests_per_minute"), limit.get("tokens_per_minute"))
    for _ in range(120):
        while wait := limiter.take(10):
            now += wait
    assert 58 <= now - 1000 <= 60
    assert limiter.take(10) > 0
    assert limiter.take(10, urgent=True) == 0


def test_closing_ends_a_wait_for_the_rate_limit(endpoint, connect):
    spec = connect().spec
    embedder = open_embedder(spec, settings_for(endpoint, tokens_per_minute=1))
    embedder.embed_query("this spends many minutes of the allowance")
    with ThreadPoolExecutor(1) as pool:
        passages = pool.submit(embedder.embed_passages, TEXTS)
        with pytest.raises(TimeoutError):
            passages.result(0.2)
        embedder.close()
        assert isinstance(passages.exception(60), Outage)
    assert not set(TEXTS) & set(endpoint.embedded)


def test_a_text_that_crashes_the_server_is_blamed_but_a_spell_of_500_blames_none(endpoint):
    settings = settings_for(endpoint)
    with closing(open_embedder(resolve_embedder(settings, []), settings)) as embedder:
        results = embedder.embed_passages([*TEXTS, CRASH_MARK])
        assert [isinstance(result, BadDocument) for result in results] == [False] * len(TEXTS) + [True]
        endpoint.mode = 500
        with pytest.raises(Outage):
            embedder.embed_passages(TEXTS)
