"""Decodes pages of the log, and coalesces their events by entity."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kappadex.log.event_log import Page
from kappadex.schema.errors import BadInput
from kappadex.schema.events import Event, decode_event
from kappadex.schema.positions import Stream

_FULL_EVENTS = 500


class Delivery(NamedTuple):
    """A page, and the generations that are waiting for it."""

    generations: tuple[int, ...]
    page: Page


@dataclass
class Batch:
    """A stretch of one stream."""

    generations: tuple[int, ...]
    stream: Stream
    start: int
    end: int
    events: dict[str, list[tuple[int, Event]]] = field(default_factory=dict)
    """Each entity's events with their offsets, in log order."""
    malformed: dict[int, str] = field(default_factory=dict)
    hides: bool = False
    """Whether an event in it can take a document away from a reader."""

    @property
    def urgent(self) -> bool:
        return self.hides or self.end - self.start >= _FULL_EVENTS


def decode(delivery: Delivery) -> Batch:
    stream, start, end, records = delivery.page
    batch = Batch(delivery.generations, stream, start, end)
    keys: dict[tuple[str, str, str], str] = {}
    for offset, value in records:
        try:
            event = decode_event(value)
        except BadInput as error:
            batch.malformed[offset] = str(error)
            continue
        identity = event.tenant, event.source, event.entity_id
        key = keys.get(identity) or keys.setdefault(identity, event.entity.key)
        batch.events.setdefault(key, []).append((offset, event))
        if event.payload_ref is None or event.acl is not None:
            batch.hides = True
    return batch


def coalesce(waiting: list[Batch], batch: Batch) -> None:
    """Add the batch, joined to the last one where it continues that."""
    last = waiting[-1] if waiting else None
    if not last or (last.generations, last.stream, last.end) != (
        batch.generations,
        batch.stream,
        batch.start,
    ):
        waiting.append(batch)
        return
    last.end = batch.end
    last.hides |= batch.hides
    last.malformed |= batch.malformed
    for key, events in batch.events.items():
        last.events.setdefault(key, []).extend(events)
