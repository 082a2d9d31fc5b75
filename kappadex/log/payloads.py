"""Payloads: a version's content and metadata, immutable and checked by hash.

A payload is one line of JSON, then the document's bytes. Its SHA-256 is the event's `payload_ref`.
"""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson
from pydantic import Field, ValidationError

from kappadex.log.store import Listed, Store
from kappadex.schema.changes import Metadata
from kappadex.schema.errors import Damaged
from kappadex.schema.formats import FORMAT, check_format
from kappadex.schema.validation import Model, explain

TEXT = "text/markdown; charset=utf-8"
"""The media type of a change that gives `text` and names none."""


class Payload(NamedTuple):
    content: bytes
    media_type: str
    metadata: dict[str, Any]


class _Header(Model, extra="ignore"):
    format: int = FORMAT
    media_type: str = TEXT
    metadata: Metadata = Field(default_factory=dict)


def encode_payload(payload: Payload, salt: int | str) -> tuple[str, bytes]:
    """Return the reference and the bytes.

    `salt` differs between an entity's versions, so that none share a payload and erasing one spares the rest.
    """
    header = {"format": FORMAT, "media_type": payload.media_type, "metadata": payload.metadata, "salt": salt}
    encoded = orjson.dumps(header, option=orjson.OPT_SORT_KEYS | orjson.OPT_APPEND_NEWLINE) + payload.content
    return hashlib.sha256(encoded).hexdigest(), encoded


def payload_key(entity_key: str, payload_ref: str) -> str:
    return f"payloads/{entity_key[:2]}/{entity_key}-{payload_ref}"


def list_payloads(store: Store, entity_key: str) -> Iterator[Listed]:
    return store.list(payload_key(entity_key, ""))


def fetch_payload(store: Store, entity_key: str, payload_ref: str) -> Payload:
    key = payload_key(entity_key, payload_ref)
    encoded = store.get(key)
    if encoded is None:
        raise Damaged(f"The store has no {key}.")
    if hashlib.sha256(encoded).hexdigest() != payload_ref:
        raise Damaged(f"The store's {key} does not match its hash.")
    line, _, content = encoded.partition(b"\n")
    try:
        header = _Header.model_validate_json(line)
    except ValidationError as error:
        raise Damaged(f"The store's {key} has a malformed header: {explain(error)}.") from error
    check_format(header.format, f"The store's {key}")
    return Payload(content, header.media_type, header.metadata)
