"""Changes and searches, at each stated limit and one past it."""

import base64

import pytest

from kappadex.schema import limits
from kappadex.schema.answers import Search
from kappadex.schema.changes import Change
from kappadex.schema.errors import BadInput
from kappadex.schema.validation import validate

VALID = {Change: {"source": "app", "entity_id": "a", "text": "private words"}, Search: {"query": "q"}}


def name(length):
    return "名" * length


def names(count):
    return [str(number) for number in range(count)]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


LIMITS = [
    *((Change, field, limits.NAME_CHARACTERS, name) for field in ("source", "tenant", "actor", "event_id")),
    (Change, "entity_id", limits.ENTITY_ID_CHARACTERS, name),
    (Change, "reason", limits.REASON_CHARACTERS, name),
    (Change, "version", limits.VERSION, int),
    (Change, "acl", limits.READERS, names),
    (Change, "metadata", limits.NESTING, nested),
    (Change, "metadata", limits.METADATA_BYTES, lambda size: {"a": "x" * (size - len('{"a":""}'))}),
    (Change, "text", limits.DOCUMENT_BYTES, lambda size: "字" + "x" * (size - 3)),
    (Search, "query", limits.QUERY_CHARACTERS, name),
    (Search, "k", limits.K, int),
    (Search, "principals", limits.READERS, names),
    (Search, "wait_seconds", limits.WAIT_SECONDS, int),
    (Search, "after", limits.TOKEN_CHARACTERS, name),
]


@pytest.mark.parametrize(("model", "field", "limit", "make"), LIMITS)
def test_the_limit_is_taken_and_one_more_is_refused_with_the_limit(model, field, limit, make):
    assert getattr(validate(model, VALID[model] | {field: make(limit)}), field)
    with pytest.raises(BadInput, match=f"{limit}|{limit:,}"):
        validate(model, VALID[model] | {field: make(limit + 1)})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"txet": "a"}, "txet: unknown key"),
        ({"source": "a/b"}, "source"),
        ({"source": ""}, "source"),
        ({"entity_id": "a\0"}, "entity_id: holds a control character"),
        ({"entity_id": "\ud800"}, "entity_id"),
        ({"version": -1}, "version"),
        ({"version": "1"}, "version"),
        ({"version": True}, "version"),
        ({"acl": "ann"}, "acl"),
        ({"acl": [""]}, "acl.0"),
        ({"occurred_at": "2026-01-01T00:00:00"}, "timezone"),
        ({"metadata": {"a": float("inf")}}, "infinity"),
        ({"metadata": {"a": 2**64}}, "metadata"),
        ({"text": "private \ud800"}, "surrogate"),
        ({"text": None}, "either text or content_base64"),
        ({"content_base64": "YQ==", "media_type": "text/plain"}, "either text or content_base64"),
        ({"text": None, "content_base64": "YQ=="}, "needs a media_type"),
        ({"text": None, "content_base64": "private!", "media_type": "text/plain"}, "not base64"),
        ({"op": "delete"}, "takes no content"),
        ({"op": "acl", "text": None}, "needs an acl list"),
    ],
)
def test_a_bad_change_names_the_place_and_quotes_no_text(fields, cause):
    with pytest.raises(BadInput, match=cause) as raised:
        validate(Change, VALID[Change] | fields)
    assert "private" not in str(raised.value)


def test_content_and_readers_have_one_form():
    encoded = {"content_base64": base64.b64encode(b"\xff\0").decode(), "media_type": "application/pdf"}
    assert Change(source="s", entity_id="e", **encoded).content() == b"\xff\0"
    assert Change(**VALID[Change], acl=["bob", "ann", "bob"]).acl == ("ann", "bob")
    assert Change(**VALID[Change], acl=["bob", "*"]).acl == ("*",)
