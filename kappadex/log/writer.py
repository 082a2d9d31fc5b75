"""Turns changes into payloads and events."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from kappadex.log.event_log import EventLog
from kappadex.log.payloads import TEXT, Payload, encode_payload, payload_key
from kappadex.log.store import Store
from kappadex.schema.changes import Change
from kappadex.schema.events import Event
from kappadex.schema.positions import Position


class Logged(NamedTuple):
    event: Event
    position: Position


def write_changes(
    log: EventLog, store: Store, changes: Sequence[Change], *, bulk: bool, traceparent: str | None = None
) -> list[Logged]:
    """Return once durable. Payloads go first, so that no event points at nothing."""
    refs: list[str | None] = []
    objects = {}
    for change in changes:
        ref = None
        if change.op == "upsert":
            ref, encoded = encode_payload(payload_of(change), _salt(change))
            objects[payload_key(change.entity.key, ref)] = encoded
        refs.append(ref)
    if objects:
        store.put(objects)
    now = datetime.now(UTC)
    events = [_event(change, ref, now, bulk, traceparent) for change, ref in zip(changes, refs, strict=True)]
    return list(map(Logged, events, log.append(events)))


def payload_of(change: Change) -> Payload:
    media_type = change.media_type or TEXT
    if change.text is not None and change.media_type:
        media_type = f"{media_type.partition(';')[0].strip()}; charset=utf-8"
    return Payload(change.content(), media_type, change.metadata)


def _salt(change: Change) -> int | str:
    """The same for a repeat of the change, so that the repeat is no conflict."""
    return change.version if change.version is not None else change.event_id or secrets.token_hex(8)


def _event(
    change: Change, payload_ref: str | None, now: datetime, bulk: bool, traceparent: str | None
) -> Event:
    return Event(
        tenant=change.tenant,
        source=change.source,
        entity_id=change.entity_id,
        op=change.op,
        version=change.version,
        payload_ref=payload_ref,
        acl=change.acl,
        event_id=change.event_id,
        occurred_at=change.occurred_at or now,
        logged_at=now,
        actor=change.actor,
        reason=change.reason,
        bulk=bulk,
        traceparent=traceparent,
    )
