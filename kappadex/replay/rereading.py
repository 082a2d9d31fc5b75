"""Tells a change from a document that a folder, bucket or table source has merely read again.

Such a source sends everything again once its state is lost or in doubt. That must not bring erased text back, nor
give every document a new version.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

from kappadex.log.payloads import fetch_payload
from kappadex.log.writer import payload_of
from kappadex.projections.catalog.entities import load_entities
from kappadex.projections.catalog.erasures import erase_floors
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.index import Index
from kappadex.schema.changes import Change
from kappadex.schema.errors import Damaged
from kappadex.schema.fold import Fold, payload_ref_of, rank_of
from kappadex.schema.settings import Settings


def rereads(settings: Settings, source: str) -> bool:
    return source in settings.sources and settings.sources[source].type in ("folder", "bucket", "table")


def remember_erased(index: Index, keys: Sequence[str]) -> None:
    """Keep a hash of the content that the source still has. Call it before the payloads go."""
    with index.catalog.read() as connection:
        entities = load_entities(connection, get_generation(connection).tables, keys)
    marks = {}
    for key, (entity, fold) in entities.items():
        if rereads(index.settings, entity.source) and _just_erased(fold):
            with suppress(Damaged):  # it is gone, so this was done before
                payload = fetch_payload(index.store, key, payload_ref_of(fold.content))
                marks[_mark_key(key)] = _mark(key, payload.content)
    if marks:
        index.store.put(marks)


def news(index: Index, changes: Sequence[Change], sent: set[str] | None) -> list[Change]:
    """Leave out what was erased. With `sent`, also what the log already says of the entities not in it."""
    keys = [change.entity.key for change in changes]
    with index.catalog.read() as connection:
        asked = erase_floors(connection, keys) if sent is None else keys
        entities = load_entities(connection, get_generation(connection).tables, asked) if asked else {}
    kept = []
    for key, change in zip(keys, changes, strict=True):
        if key in entities and change.version is None and key not in (sent or ()):
            fold = entities[key].fold
            if change.op == "upsert" and _just_erased(fold):
                if index.store.get(_mark_key(key)) == _mark(key, change.content()):
                    continue
            elif sent is not None and _says_the_same(index, key, fold, change):
                continue
        kept.append(change)
        if sent is not None:
            sent.add(key)
    return kept


def _just_erased(fold: Fold) -> bool:
    """The source has neither changed nor deleted it since."""
    return fold.delete_floor < rank_of(fold.content) <= fold.erase_floor


def _says_the_same(index: Index, key: str, fold: Fold, change: Change) -> bool:
    if change.op == "upsert" and change.acl in (None, fold.readers) and fold.allows(fold.content):
        with suppress(Damaged):
            return fetch_payload(index.store, key, payload_ref_of(fold.content)) == payload_of(change)
    return change.op == "acl" and change.acl == fold.readers


def _mark_key(key: str) -> str:
    return f"erased/{key[:2]}/{key}"


def _mark(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).hexdigest().encode()
