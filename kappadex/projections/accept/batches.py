"""Decodes pages of the log, and coalesces their events by entity."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from kappadex.log.event_log import Page
from kappadex.schema.entities import Entity
from kappadex.schema.errors import BadInput
from kappadex.schema.events import Event, decode_event
from kappadex.schema.positions import Stream

_FULL_EVENTS = 500

Placed = tuple[Stream, int, Event]
"""An event, after its stream and its offset."""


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
    events: dict[str, list[Placed]] = field(default_factory=dict)
    """Each entity's, in log order."""
    event_ids: set[str] = field(default_factory=set)
    """Of the unversioned events, which only an id can show to be repeats."""
    malformed: dict[int, str] = field(default_factory=dict)
    hides: bool = False
    """Whether an event in it can take a document away from a reader."""

    @property
    def urgent(self) -> bool:
        return self.hides or self.end - self.start >= _FULL_EVENTS


def decode(delivery: Delivery) -> Batch:
    stream, start, end, records = delivery.page
    batch = Batch(delivery.generations, stream, start, end)
    found: dict[tuple[str, str, str], list[Placed]] = defaultdict(list)
    for offset, value in records:
        try:
            event = decode_event(value)
        except BadInput as error:
            batch.malformed[offset] = str(error)
            continue
        found[event.tenant, event.source, event.entity_id].append((stream, offset, event))
        if event.version is None and event.event_id:
            batch.event_ids.add(event.event_id)
        if event.payload_ref is None or event.acl is not None:
            batch.hides = True
    batch.events = {Entity(*identity).key: events for identity, events in found.items()}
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
    last.event_ids |= batch.event_ids
    last.malformed |= batch.malformed
    for key, events in batch.events.items():
        last.events.setdefault(key, []).extend(events)
