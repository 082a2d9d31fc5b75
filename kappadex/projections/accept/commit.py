"""Commits batches: history, folds, tombstones, due work and the log position, in one transaction."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from kappadex.projections.accept.batches import Batch, Placed
from kappadex.projections.catalog.documents import load_documents, withdraw
from kappadex.projections.catalog.due import Due, Lane, Priority, load_due, shard_of
from kappadex.projections.catalog.entities import Folded, dump_readers, load_entities, save_entities
from kappadex.projections.catalog.erasures import mark_erasures
from kappadex.projections.catalog.failures import forget_failures, park_events
from kappadex.projections.catalog.feed import Kind, announce
from kappadex.projections.catalog.generations import (
    Generation,
    accepted_offsets,
    list_generations,
    set_accepted,
)
from kappadex.projections.catalog.leases import Lease
from kappadex.projections.catalog.statements import add, find, put
from kappadex.projections.catalog.tables import Tables
from kappadex.projections.catalog.terms import Term, reader_terms, replace_terms
from kappadex.projections.index import Index
from kappadex.schema.errors import Damaged
from kappadex.schema.events import Event
from kappadex.schema.fold import Fold, conflicts, fold, place, rank_of
from kappadex.schema.positions import Position
from kappadex.telemetry import instruments


class Gap(Damaged):
    """The catalog went back behind what was read. Read again from its position."""


@dataclass
class _Effects:
    """What the events add up to."""

    traceparents: set[str] = field(default_factory=set)
    changed: dict[str, Folded] = field(default_factory=dict)
    upserts: dict[str, list[tuple[str, Placed]]] = field(default_factory=dict)
    """Contents that may need building."""
    erased: dict[str, str] = field(default_factory=dict)
    hiding: list[Event] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=Counter)


def commit(index: Index, lease: Lease, batches: Sequence[Batch]) -> None:
    """Safe to repeat: what a generation has already accepted is passed over."""
    started_at, live = time.time(), _Effects()
    with index.catalog.write() as connection:
        lease.check(connection)
        for generation in list_generations(connection).values():
            if own := [batch for batch in batches if generation.number in batch.generations]:
                effects = _accept(index, connection, generation, own)
                live = effects if generation.live else live
    index.pulse.beat()
    instruments.count_documents(live.outcomes)
    for kind, ops in ("delete", ("delete", "erase")), ("revocation", ("acl", "upsert")):
        instruments.record_freshness(kind, (_changed_at(event) for event in live.hiding if event.op in ops))
    instruments.trace_step("accept", live.traceparents, started_at)


def _accept(index: Index, connection: Connection, generation: Generation, batches: list[Batch]) -> _Effects:
    tables, accepted = generation.tables, accepted_offsets(connection, generation.number)
    events: dict[str, list[Placed]] = {}
    malformed: dict[Position, str] = {}
    for batch in batches:
        stream, start = batch.stream, accepted.get(batch.stream, 0)
        if start < batch.start:
            raise Gap(f"The catalog stands at {stream}/{start}, behind what was read from the log.")
        accepted[stream] = max(start, batch.end)
        malformed |= {Position(*stream, offset): why for offset, why in batch.malformed.items()}
        for key, found in batch.events.items():
            if new := (found if start == batch.start else [placed for placed in found if placed[1] >= start]):
                events.setdefault(key, []).extend(new)

    before = load_entities(connection, tables, events)
    effects = _Effects()
    history = _fold_events(events, before, _known_event_ids(connection, tables, batches), effects)
    add(connection, tables.history, history)
    save_entities(connection, tables, effects.changed)
    notices = _apply_floors_and_readers(connection, tables, before, effects.changed)
    _mark_due(index, connection, tables, before | effects.changed, effects)
    set_accepted(connection, generation.number, accepted)
    if generation.live:
        announce(connection, generation.number, notices, before)
        mark_erasures(connection, effects.erased)
        park_events(connection, malformed)
    return effects


def _known_event_ids(
    connection: Connection, tables: Tables, batches: list[Batch]
) -> dict[tuple[str, str], str]:
    """The rank of each unversioned event that these may repeat."""
    ids = {event_id for batch in batches for event_id in batch.event_ids}
    return {
        (row[0], row[1]): row[2]
        for row in find(connection, tables.history.c.event_id, ids, "key", "event_id", "rank")
    }


def _fold_events(
    events: dict[str, list[Placed]],
    before: dict[str, Folded],
    event_ids: dict[tuple[str, str], str],
    effects: _Effects,
) -> Iterator[tuple[Any, ...]]:
    """Yields the history's rows, by entity. A replay's time goes here, event by event."""
    empty = Fold()
    for key in sorted(events):
        state = first = before[key].fold if key in before else empty
        upserts = []
        for item in events[key]:
            (epoch, partition), offset, event = item
            ref, acl = event.payload_ref, event.acl
            event_id = event.event_id if event.version is None else None
            if event_id and (key, event_id) in event_ids:
                rank, outcome, after = event_ids[key, event_id], "dropped", state
            else:
                rank = place(state, event)
                after = fold(state, event, rank)
                above_all = rank > state.content and rank > state.delete_floor and rank > state.erase_floor
                plain = above_all and ref and acl is None
                outcome = "applied" if plain else _outcome(state, after, event, rank)
                if event_id:
                    event_ids[key, event_id] = rank
            content = rank + ref if ref else ""
            if ref and outcome != "dropped":
                upserts.append((content, item))
            if after.erase_floor and (
                after.erase_floor > state.erase_floor or (ref and after.erased(content))
            ):
                effects.erased[key] = after.erase_floor
            if outcome != "applied":
                effects.outcomes[outcome] += 1
            elif not ref or (acl is not None and state.content and after.readers != state.readers):
                effects.hiding.append(event)
            if event.traceparent:
                effects.traceparents.add(event.traceparent)
            occurred_at = event.occurred_at.timestamp()
            logged_at = event.logged_at.timestamp() if event.logged_at else occurred_at
            yield (
                epoch, partition, offset, key, rank, event.op, content, acl if acl is None else dump_readers(acl),
                outcome, event_id, occurred_at, logged_at, event.actor, event.reason,
            )  # fmt: skip
            state = after
        if upserts:
            effects.upserts[key] = upserts
        if state != first:
            effects.changed[key] = Folded(event.entity, state)


def _outcome(state: Fold, after: Fold, event: Event, rank: str) -> str:
    if event.version is None:
        return "applied"
    if conflicts(state, event, rank):
        return "conflict"
    if event.payload_ref is not None:
        newest = rank == rank_of(after.content) and after.allows(rank)
    elif event.op == "delete":
        newest = rank == after.delete_floor
    else:
        newest = rank == (after.erase_floor if event.op == "erase" else after.readers_rank)
    return "stale" if not newest else "repeat" if after == state else "applied"


def _apply_floors_and_readers(
    connection: Connection, tables: Tables, before: dict[str, Folded], changed: dict[str, Folded]
) -> list[tuple[Kind, str, str]]:
    notices: list[tuple[Kind, str, str]] = []
    old_terms: set[Term] = set()
    new_terms: set[Term] = set()
    floored = []
    for key, (entity, new) in changed.items():
        if key not in before:
            new_terms |= reader_terms(key, entity.tenant, new.readers)
            continue
        old = before[key].fold
        if new.readers != old.readers:
            old_terms |= reader_terms(key, entity.tenant, old.readers)
            new_terms |= reader_terms(key, entity.tenant, new.readers)
            notices.append(("readers", key, new.readers_rank))
        if new.delete_floor > old.delete_floor:
            notices.append(("delete", key, new.delete_floor))
        if new.erase_floor > old.erase_floor:
            notices.append(("erase", key, new.erase_floor))
        if (new.delete_floor, new.erase_floor) != (old.delete_floor, old.erase_floor):
            floored.append(key)
    replace_terms(connection, tables, old_terms, new_terms)
    published = load_documents(connection, tables, floored).values()
    hidden = [document for document in published if not changed[document.key].fold.allows(document.content)]
    withdraw(connection, tables, hidden, {key: changed[key].entity.source for key in floored})
    forget_failures(
        connection, tables, floored, lambda failure: not changed[failure.key].fold.allows(failure.content)
    )
    # Only the build flow ends a due entry, since it may have staged rows to retire. It needs no embedder for that.
    waiting = load_due(connection, tables, floored).values()
    put(
        connection,
        tables.due,
        [due._replace(lane=int(Lane.MAIN)) for due in waiting if due.lane != Lane.MAIN],
    )
    return notices


def _mark_due(
    index: Index, connection: Connection, tables: Tables, entities: dict[str, Folded], effects: _Effects
) -> None:
    """A late upsert is due too while it is above the published one: the newest may never build."""
    low = {name for name, source in index.settings.sources.items() if source.priority == "low"}
    wanted = {key: upserts for key, upserts in effects.upserts.items() if key in entities}
    published = {row[0]: row[1] for row in find(connection, tables.documents.c.key, wanted, "key", "content")}
    known, now, rows = load_due(connection, tables, list(wanted)), time.time(), []
    for key, upserts in wanted.items():
        entity, state = entities[key]
        floor = published.get(key, "")
        above = [placed for content, placed in upserts if content > floor and state.allows(content)]
        if not above:
            continue
        (stream, offset, first), last = above[0], above[-1][2]
        priority = int(
            Priority.LOW if entity.source in low else Priority.BULK if last.bulk else Priority.FRESH
        )
        due = known.get(key)
        effects.outcomes["coalesced"] += len(above) - (due is None)
        if due is None:
            changed_at = _changed_at(first)
            rows.append(
                Due(key, 0, priority, now, changed_at, last.traceparent, shard_of(key), *stream, offset)
            )
        elif due.lane != Lane.MAIN or priority < due.priority or last.traceparent:
            rows.append(
                due._replace(lane=0, priority=min(priority, due.priority), traceparent=last.traceparent)
            )
    put(connection, tables.due, rows)


def _changed_at(event: Event) -> float:
    """An import's documents may be years old, so their freshness counts from the import."""
    logged_at = event.logged_at or event.occurred_at
    return (logged_at if event.bulk else min(logged_at, event.occurred_at)).timestamp()
