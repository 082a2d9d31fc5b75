"""`python -m tests.log.test_event_schema` rewrites docs/event.schema.json."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

from kappadex.schema.errors import BadInput
from kappadex.schema.events import EVENT, decode_event, encode_event
from tests.log.helpers import events

FILE = Path(__file__).parents[2] / "docs/event.schema.json"


def when(op, field, kind):
    return {
        "if": {"properties": {"op": {"const": op}}},
        "then": {"required": [field], "properties": {field: {"type": kind}}},
    }


def event_schema():
    # What the model checks in code.
    rules = [
        when("upsert", "payload_ref", "string") | {"else": {"properties": {"payload_ref": {"type": "null"}}}},
        when("acl", "acl", "array"),
    ]
    return {"$schema": Draft202012Validator.META_SCHEMA["$id"], **EVENT.json_schema(), "allOf": rules}


def test_the_published_schema_is_current():
    assert json.loads(FILE.read_text()) == event_schema(), __doc__


def test_the_schema_accepts_what_kappadex_accepts():
    def accepted(event):
        try:
            return bool(decode_event(json.dumps(event).encode()))
        except BadInput:
            return False

    validator = Draft202012Validator(json.loads(FILE.read_text()))
    written = json.loads(encode_event(*events(1)))
    extras = [{}, {"payload_ref": "a" * 64}, {"acl": []}, {"version": -1}, {"source": "a/b"}, {"text": "x"}]
    samples = [written | {"op": op} | extra for op in ("upsert", "delete", "acl", "x") for extra in extras]
    assert [validator.is_valid(sample) for sample in samples] == [accepted(sample) for sample in samples]
    assert any(map(accepted, samples))


if __name__ == "__main__":
    FILE.write_text(json.dumps(event_schema(), indent=2) + "\n")
