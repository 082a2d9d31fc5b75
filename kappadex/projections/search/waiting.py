"""Read your writes: waits for the writes that a token names, and for no others."""

import time
from collections import deque
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.build.choosing import load_standings
from kappadex.projections.catalog.due import Lane, Priority, load_due
from kappadex.projections.catalog.entities import Folded
from kappadex.projections.catalog.facts import get_fact
from kappadex.projections.catalog.generations import accepted_offsets, get_generation
from kappadex.projections.catalog.statements import Query, Row, count_rows
from kappadex.projections.catalog.tables import Tables
from kappadex.projections.index import Index
from kappadex.projections.search.gate import may_know
from kappadex.schema import limits
from kappadex.schema.answers import Caller, Write, Writes
from kappadex.schema.fold import version_of
from kappadex.schema.positions import Position, Run

_LONGEST_PAUSE_SECONDS = 1.0
"""A write can also settle while it is still due, as when its reader is revoked."""
_UNMEASURED_DOCUMENTS_PER_SECOND = 10.0


def await_writes(index: Index, runs: list[Run], caller: Caller, wait_seconds: float) -> Writes:
    """A write to a document that the caller may not read is not listed, nor waited for long after its acceptance."""
    deadline = time.monotonic() + wait_seconds
    writes, unread, unsettled = Writes(), deque(runs), list[Row]()
    watched = _last(runs[-1]) if runs else None  # all have to settle, so it is enough to watch one
    while True:
        if watched:
            index.lookout.wait(watched, min(_LONGEST_PAUSE_SECONDS, deadline - time.monotonic()))
        last = time.monotonic() >= deadline or index.stop.is_set()
        with index.catalog.read() as connection:
            tables = get_generation(connection).tables
            more = _read(connection, tables, unread, limits.BATCH_CHANGES - len(unsettled))
            unsettled = _settle(index, connection, tables, caller, unsettled + more, writes)
            if last or not (unread or unsettled):
                writes.pending = _pending(connection, tables, unsettled)
                if unread:
                    writes.pending.append(Write(state="logged", reason="Some writes are not accepted yet."))
                return writes
            due = load_due(connection, tables, [event.key for event in unsettled[-1:]])
        watched = next((each.position for each in due.values()), None)
        if unsettled and not watched:
            index.stop.wait(min(_LONGEST_PAUSE_SECONDS, deadline - time.monotonic()))
        elif not (watched or more):
            watched = _last(unread[0])


def _last(run: Run) -> Position:
    return Position(run.epoch, run.partition, run.end - 1)


def _read(connection: Connection, tables: Tables, unread: deque[Run], limit: int) -> list[Row]:
    """Take accepted events off the runs."""
    accepted, rows = accepted_offsets(connection, tables.number) if unread else {}, list[Row]()
    for _ in range(len(unread)):
        run = unread.popleft()
        end = min(run.end, accepted.get(run.stream, 0), run.start + limit - len(rows))
        if end > run.start:
            rows += connection.execute(_events(tables), run._replace(end=end)._asdict()).all()
        if (start := max(run.start, end)) < run.end:
            unread.append(run._replace(start=start))
    return rows


@lru_cache(64)
def _events(tables: Tables) -> Query:
    history, entities = tables.history.c, tables.entities.c
    columns = history.key, history.rank, history.content, history.outcome, entities.source, entities.entity_id
    stream = history.epoch == sa.bindparam("epoch"), history.partition == sa.bindparam("partition")
    within = history.offset >= sa.bindparam("start"), history.offset < sa.bindparam("end")
    return sa.select(*columns).where(entities.key == history.key, *stream, *within)


def _settle(
    index: Index, connection: Connection, tables: Tables, caller: Caller, events: list[Row], writes: Writes
) -> list[Row]:
    """File the events that failed or were stale, and return those that are still being built."""
    standings = load_standings(connection, tables, list({event.key for event in events}))
    unsettled = []
    for event in events:
        standing = standings[event.key]
        if not may_know(index.settings, caller, Folded(standing.entity, standing.fold)):
            continue
        # What counts for a dropped repeat is the event that it repeats.
        failures = [each for content, each in standing.failures.items() if content.startswith(event.rank)]
        content = event.rank + "0" if event.outcome == "dropped" and event.content else event.content
        if event.outcome == "stale":
            writes.stale.append(_write(event, state="stale"))
        elif failures and not failures[0].retry:
            writes.failed.append(_write(event, state="failed", reason=failures[0].reason))
        elif content and standing.wants(content):
            unsettled.append(event)
    return unsettled


def _pending(connection: Connection, tables: Tables, events: list[Row]) -> list[Write]:
    waiting = list(load_due(connection, tables, [event.key for event in events]).values())
    if not waiting:
        return [_write(event, state="accepted") for event in events]
    last, due = max(waiting, key=lambda each: (each.priority, each.since)), tables.due.c
    queues = (
        due.lane.in_(list(map(int, Lane))),
        due.priority.in_([int(p) for p in Priority if p <= last.priority]),
    )
    ahead = count_rows(connection, tables.due, *queues, due.since <= last.since)
    estimate = round(
        ahead / (get_fact(connection, "documents_per_second") or _UNMEASURED_DOCUMENTS_PER_SECOND), 3
    )
    parked = {each.key for each in waiting if each.lane == Lane.NEEDS_EMBEDDER}
    reasons = {True: "Waiting for the embedder.", False: "Being indexed."}
    return [
        _write(e, state="accepted", reason=reasons[e.key in parked], estimate_seconds=estimate)
        for e in events
    ]


def _write(event: Row, **fields: Any) -> Write:
    return Write(source=event.source, entity_id=event.entity_id, version=version_of(event.rank), **fields)
