"""Removes erased content from everywhere that kappadex keeps it.

The accept flow records each erase floor. From then on the build flow stores nothing at or below it, so this needs
no pause. Every step can be repeated, and an erasure stays marked until the last is done.
"""

import time

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.log.payloads import list_payloads, payload_key
from kappadex.projections.catalog.cache import remove_erased_entries
from kappadex.projections.catalog.documents import load_documents, load_stored, retire, withdraw
from kappadex.projections.catalog.entities import load_entities
from kappadex.projections.catalog.erasures import Remaining, finish_erasures, unfinished_erasures
from kappadex.projections.catalog.failures import forget_failures
from kappadex.projections.catalog.generations import get_generation, list_generations
from kappadex.projections.catalog.statements import among, fetch, sliced
from kappadex.projections.catalog.tables import Tables
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_accepted
from kappadex.replay.collections import drop_stray_collections, refill
from kappadex.replay.rereading import remember_erased
from kappadex.schema.fold import payload_ref_of, rank_of

_APPEND_SECONDS = 600
"""A payload that no event names yet may belong to a write that is still under way."""


def erase_marked(index: Index) -> None:
    with index.upkeep_lock:
        with index.catalog.read() as connection:
            erasures = unfinished_erasures(connection)
        if not erasures:
            return
        # A restore must find the erase event wherever it misses a payload.
        index.mirror.flush()
        for page in sliced(erasures, 500):
            _remove_payloads(index, {erasure.key: erasure.floor for erasure in page})
        if floors := {each.key: each.floor for each in erasures if each.remaining == Remaining.EVERYTHING}:
            with index.catalog.write() as connection:
                for generation in list_generations(connection).values():
                    _remove_rows(connection, generation.tables, floors)
                remove_erased_entries(connection)
            for generation in index.generations().values():
                if generation.record.collections:
                    refill(index, generation.number)  # Chroma's files keep deleted text
            drop_stray_collections(index)
            index.catalog.scrub()
        with index.catalog.write() as connection:
            finish_erasures(connection, erasures)
        index.pulse.beat()


def _remove_payloads(index: Index, floors: dict[str, str]) -> None:
    listed = [each for key in floors for each in list_payloads(index.store, key)]
    old = time.time() - _APPEND_SECONDS
    await_accepted(index, None, index.ends())  # an event that is still in the backlog may name one of them
    remember_erased(index, list(floors))
    with index.catalog.read() as connection:
        history = get_generation(connection).tables.history.c
        upserts = sa.select(history.key, history.content).where(among(history.key), history.content != "")
        erased, kept = set[str](), set[str]()
        for key, content in fetch(connection, upserts, floors):
            (erased if rank_of(content) <= floors[key] else kept).add(
                payload_key(key, payload_ref_of(content))
            )
    abandoned = {each.key for each in listed if each.modified_at < old}
    # Even with nothing to remove, this clears what a crash left half written.
    index.store.remove(sorted(((erased & {each.key for each in listed}) | abandoned) - kept))


def _remove_rows(connection: Connection, tables: Tables, floors: dict[str, str]) -> None:
    documents = load_documents(connection, tables, floors).values()
    sources = {key: folded.entity.source for key, folded in load_entities(connection, tables, floors).items()}
    withdraw(
        connection, tables, [each for each in documents if rank_of(each.content) <= floors[each.key]], sources
    )
    stored = load_stored(connection, tables, floors)
    retire(
        connection, tables, [row for rows in stored.values() for row in rows.values() if not row.published]
    )
    forget_failures(
        connection, tables, floors, lambda failure: rank_of(failure.content) <= floors[failure.key]
    )
