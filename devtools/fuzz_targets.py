"""What must hold of each parser for any bytes. A target returns whether the parser took them."""

import base64
import gzip
import hashlib
import json
import random
import re
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import orjson
from pydantic import ValidationError

from kappadex.log import event_log
from kappadex.log.segments import Segment, encode_segment, fetch_segment
from kappadex.log.store import Store
from kappadex.projections.chunking.factory import open_chunker, resolve_chunker
from kappadex.projections.embed.tokens import estimating_tokenizer
from kappadex.projections.extract.markdown import extract_markdown
from kappadex.schema.changes import Change
from kappadex.schema.errors import BadInput, Damaged, Refused
from kappadex.schema.events import FIELDS, Event, decode_event, encode_event
from kappadex.schema.filters import fields_of, matches, parse_filter
from kappadex.schema.positions import Position, Stream, decode_token, encode_token
from kappadex.schema.settings.chunking import ChunkerSettings
from kappadex.schema.validation import explain
from kappadex.sources import consumer, debezium_records

_STAMP = '"source":"s","entity_id":"文","tenant":"t","version":1,"acl":["a"],"occurred_at":"2027-01-01T00:00:00+08:00"'
_SEEDS = {
    "events": [f'{{"format":1,"op":"upsert","payload_ref":"{"0" * 64}",{_STAMP}}}'],
    "changes": [
        f'{{"text":"a","metadata":{{"a":[1.5,{{"b":null}}]}},{_STAMP}}}',
        f'{{"content_base64":"YQ==","media_type":"text/plain",{_STAMP}}}',
    ],
    "tokens": ["[[1,0,5,7],[1,2,0,1]]", encode_token([Position(1, 0, 5)])],
    "segments": [
        '{"format":1,"epoch":1,"partition":0,"start":0,"end":3}\n{"offset":0,"event":{"a":1}}\n'
        '{"offset":1,"base64":"YQ=="}\n{"offset":2,"base64":null}\n'
    ],
    "debezium": [
        '{"id":1}\n{"op":"u","before":null,"after":{"id":1},"source":{"table":"a","lsn":5,"ts_ms":1,"snapshot":"last"}}',
        '{"schema":null,"payload":{"id":"a"}}\n{"op":"d","before":{"id":1},"source":{"file":"b.1","pos":4,"row":0}}',
        '{"id":1}\n{"id":1,"__op":"c","__deleted":"false","__source_lsn":7}\n{"id":2}',
    ],
    "filters": ['{"lang":"zh","year":{"$gte":2020},"$or":[{"a.b":{"$in":[1,true]}},{"tag":{"$ne":"x"}}]}'],
    "chunker": [
        "---\ntitle: A\n---\n# 标题\n\n他说：“你好。”再见！\n\nB\n==\n```\ncode\n```\n- One two, three. Four.\n"
        * 3
    ],
}
SEEDS = {name: [seed.encode() for seed in seeds] for name, seeds in _SEEDS.items()}

_VALUE = re.compile(rb'"[^"]*"|-?[\d.]+|true|false|null|\[[^][]*\]|\{[^{}]*\}')
_EDGES = (
    rb'null true 0 -1 1.5 1e308 1e999 NaN 9223372036854775807 18446744073709551616 "" "\ud800" "\u0000" [] {} [[]] '
    rb'{"a":{}} "0001-01-01T00:00:00+23:59" "9999-12-31T23:59:59.999999-23:59" "t" "r" "m" "$and" "$in" "delete"'
).split()


def mutator(mutate: Callable[[bytes, int], bytes]) -> Callable[[bytes, int, int], bytes]:
    """Changed bytes are seldom still JSON, so half of the time a whole value is swapped instead."""

    def mutated(data: bytes, most: int, seed: int) -> bytes:
        chance = random.Random(seed)
        if chance.random() < 0.5 or not (found := _VALUE.search(data, chance.randrange(len(data) + 1))):
            return mutate(data, most)
        return (data[: found.start()] + chance.choice(_EDGES) + data[found.end() :])[:most]

    return mutated


def events(data: bytes) -> bool:
    try:
        event = decode_event(data)
    except (BadInput, Refused):
        return False
    assert decode_event(encode_event(event)) == event
    assert b"\n" not in encode_event(event)
    assert len(event.entity.key) == 32
    return True


def changes(data: bytes) -> bool:
    """A change that is taken can be logged and read back."""
    try:
        change = Change.model_validate_json(data)
    except ValidationError as error:
        explain(error).encode()  # any input has a message that can be sent
        return False
    assert orjson.loads(orjson.dumps(change.metadata)) == change.metadata
    fields = {name: value for name, value in change if name in FIELDS and value is not None}
    reference = hashlib.sha256(change.content()).hexdigest() if change.op == "upsert" else None
    assert events(encode_event(Event(**{"occurred_at": 0, "payload_ref": reference} | fields)))
    return True


def tokens(data: bytes) -> bool:
    taken = False
    for token in data.decode(errors="surrogateescape"), "k1." + base64.urlsafe_b64encode(data).decode():
        try:
            runs = decode_token(token)
        except (BadInput, Refused):
            continue
        assert all(0 <= run.start < run.end for run in runs)
        taken = True
    return taken


def segments(data: bytes) -> bool:
    """Any value comes back from a segment exactly, and a segment of any content is read or called damaged."""
    stream = Stream(1, 0)

    def fetch(encoded: bytes) -> list[event_log.Record]:
        segment = Segment("key", stream, 0, 3, hashlib.sha256(encoded).hexdigest())
        return fetch_segment(cast(Store, {"key": encoded}), segment)

    records = [event_log.Record(offset, value) for offset, value in enumerate([data, *data.split(b"\n")[:2]])]
    assert fetch(encode_segment(event_log.Page(stream=stream, start=0, end=3, records=records))[1]) == records
    for encoded in data, gzip.compress(data, 1):
        try:
            offsets = [record.offset for record in fetch(encoded)]
        except (Damaged, Refused):
            continue
        assert all(type(offset) is int and 0 <= offset < 3 for offset in offsets)
        return True
    return False


def debezium(data: bytes) -> bool:
    """The lines are the key, the value and the old key."""
    key, value, old_key, *_ = *data.split(b"\n"), None, None
    try:
        event = debezium_records.parse(
            consumer.Record(0, 0, 0, key, value, {"__debezium.oldkey": old_key}, "id")
        )
    except BadInput:
        return False
    if event:
        assert event.op in ("t", "d", "tombstone") or isinstance(event.row, dict)
        assert orjson.dumps([event.entity_id, event.table, list(event.stamp or ())])
    return True


def filters(data: bytes) -> bool:
    """Python's parser gives NaN, huge numbers and lone surrogates, as a client's may."""
    try:
        where: Any = json.loads(data)
        parsed = parse_filter(where)
    except (ValueError, RecursionError):
        return False
    for metadata in {}, {"lang": "zh", "year": 2021, "a": {"b": [1, True, "x"]}}, where:
        fields = fields_of(metadata, "source")
        assert matches(parsed, fields) is all(matches(parse_filter({k: v}), fields) for k, v in where.items())
    return True


def chunker(data: bytes) -> bool:
    """No text is lost, no chunk overflows, and each chunk is its span."""
    document, tokenizer = extract_markdown(data.decode(errors="ignore")), _tokenizer()
    text = document.text
    for window, overlap in (16, 0), (48, 8):
        chunks = open_chunker(resolve_chunker(ChunkerSettings(overlap_tokens=overlap), window), tokenizer)(
            document
        )
        covered, last_start = document.body_start, -1
        for chunk in chunks:
            assert chunk.text == text[chunk.start : chunk.end] == chunk.text.strip() != ""
            assert not text[covered : chunk.start].strip()
            assert chunk.start > last_start
            assert overlap or chunk.start >= covered
            assert tokenizer.count([chunk.text])[0] + tokenizer.overhead_tokens <= window
            covered, last_start = chunk.end, chunk.start
        assert not text[covered:].strip()
    return True


@cache
def _tokenizer() -> Any:
    return estimating_tokenizer("")
