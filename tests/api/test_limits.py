import http.client
import json

import pytest

from kappadex.schema import limits


def nested(depth, inner, wrap):
    return inner if depth == 1 else wrap(nested(depth - 1, inner, wrap))


def change(**fields):
    return "/v1/changes", [{"source": "app", "entity_id": "a", "text": "a"} | fields]


def search(**fields):
    return "/v1/search", {"query": "a"} | fields


def names(count):
    return [str(number) for number in range(count)]


CASES = {
    "entity_id": (limits.ENTITY_ID_CHARACTERS, lambda n: change(entity_id="文" * n)),
    "source": (limits.NAME_CHARACTERS, lambda n: change(source="文" * n)),
    "reason": (limits.REASON_CHARACTERS, lambda n: change(reason="文" * n)),
    "acl": (limits.READERS, lambda n: change(acl=names(n))),
    "version": (limits.VERSION, lambda n: change(entity_id="last", version=n)),
    "metadata": (limits.METADATA_BYTES, lambda n: change(metadata={"a": "x" * (n - len('{"a":""}'))})),
    "nested": (limits.NESTING, lambda n: change(metadata=nested(n, {"a": 1}, lambda each: {"a": each}))),
    # Of a type that is parked unread: the limit is under test, not the chunker.
    "document": (limits.DOCUMENT_BYTES, lambda n: change(text="x" * n, media_type="application/x-unknown")),
    "items": (limits.BATCH_CHANGES, lambda n: ("/v1/changes", change(op="delete", text=None)[1] * n)),
    "query": (limits.QUERY_CHARACTERS, lambda n: search(query="文" * n)),
    "k: ": (limits.K, lambda n: search(k=n)),
    "wait_seconds": (limits.WAIT_SECONDS, lambda n: search(wait_seconds=n)),
    "principals": (limits.READERS, lambda n: search(principals=names(n))),
    "values": (limits.FILTER_VALUES, lambda n: search(where={"a": {"$in": names(n)}})),
    "where": (limits.NESTING, lambda n: search(where=nested(n, {"a": 1}, lambda each: {"$or": [each]}))),
}


@pytest.mark.parametrize("name", CASES)
def test_a_limit_is_reached_and_not_passed(service, name):
    limit, request = CASES[name]
    path, body = request(limit + 1)
    refused = service.http.post(path, json=body)
    assert refused.status_code == 422
    assert name in refused.json()["message"]
    assert str(limit) in refused.json()["message"].replace(",", "")
    assert len(refused.content) < 400
    path, body = request(limit)
    service.http.post(path, json=body).raise_for_status()
    service.settle()


@pytest.mark.parametrize(("scope", "limit"), [("write", limits.BODY_BYTES), ("read", limits.READ_BODY_BYTES)])
def test_a_body_over_the_limit_is_refused_before_it_is_sent(service, scope, limit):
    key = service.key("read", scope)
    connection = http.client.HTTPConnection(service.url.removeprefix("http://"), timeout=60)
    connection.request(
        "POST", "/v1/search", None, {"Authorization": f"Bearer {key}", "Content-Length": limit + 1}
    )
    response = connection.getresponse()
    assert response.status == 413
    assert f"{limit:,}" in json.load(response)["message"]
    connection.close()

    client, body = service.raw(key), b'{"query": "a"}'.ljust(limit)
    client.headers["Content-Type"] = "application/json"
    assert client.post("/v1/search", content=body).status_code == 200
    assert client.post("/v1/search", content=iter([body, b" "])).status_code == 413


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("changes", "[" * 100_000),
        (
            "changes",
            '[{"source":"a","entity_id":"a","text":"a","metadata":' + '{"a":' * 600 + "1" + "}" * 601 + "]",
        ),
        ("changes", '[{"source":"a","entity_id":"a","text":"\\ud800"}]'),
        ("changes", '[{"source":"a","entity_id":"\\ud800","text":"a"}]'),
        ("changes", '[{"source":"a","entity_id":"a","text":"a","metadata":{"a":NaN}}]'),
        ("changes", '[{"source":"a","entity_id":"a","text":"a","payload_ref":"notes.txt"}]'),
        ("search", '{"query":"\\ud800"}'),
        ("search", '{"query":"a","k":' + "9" * 5000 + "}"),
        ("search", '{"query":"a","wait_seconds":NaN}'),
        ("search", '{"query":"a","after":"k1.文"}'),
        ("search", '{"query":"a","\\ud800":1}'),
        ("search", b"\xff"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_malformed_input_gets_a_short_error(service, path, body):
    response = service.http.post(f"/v1/{path}", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code in (400, 422)
    assert response.json()["error"] == "BadInput"
    assert len(response.content) < 500
