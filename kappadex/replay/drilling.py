"""The drill: replays the mirror into a scratch generation, and compares that with the live one."""

import time
from datetime import UTC, datetime

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.log.replay_reader import compare_with_mirror
from kappadex.projections.catalog.cache import load_vector
from kappadex.projections.catalog.entities import load_entities
from kappadex.projections.catalog.failures import load_failures
from kappadex.projections.catalog.generations import (
    Generation,
    accepted_offsets,
    add_generation,
    get_generation,
)
from kappadex.projections.catalog.statements import count_rows
from kappadex.projections.index import Index
from kappadex.projections.specs import extractor_differences
from kappadex.replay.auditing import describe
from kappadex.replay.catching_up import await_accepted, await_built
from kappadex.replay.collections import heal, is_sound, rows_query
from kappadex.replay.generations import drop
from kappadex.replay.payload_check import check_payloads
from kappadex.replay.verifying import verify
from kappadex.schema.errors import BadDocument, Damaged, Refused, Stopped
from kappadex.schema.positions import Offsets, dump_offsets
from kappadex.schema.reports import Drill
from kappadex.schema.specs import Spec

_SAMPLE = 48
_SAME_VECTOR = 0.99
"""Quantised models give slightly different vectors on different processors."""


def drill(index: Index) -> Drill:
    with index.replay_lock:
        target, started = index.ends(), time.monotonic()
        await_built(index, None, target)
        live = index.generation()
        if live.record.spec is None:
            raise Refused("Nothing is indexed yet, so there is nothing to drill.")
        report = Drill(generation=live.number, started_at=datetime.now(UTC))
        drop_scratch(index)
        try:
            index.mirror.flush()
            with index.catalog.write() as connection:
                fields = {"spec": live.record.spec, "target": dump_offsets(target)}
                scratch = add_generation(connection, "scratch", **fields).number
            _replay(index, scratch, live.record.spec, target, report)
            for detail in compare_with_mirror(index.log, index.store, target):
                report.add("event", detail)
        except Damaged as error:
            report.add("mirror", str(error))
        finally:
            drop_scratch(index)
        check_payloads(index, live.tables, report)
        for difference in verify(index, live.number, sample=0).differences:
            report.add(f"live {difference.kind}", difference.detail)
        _embed_sample(index, live, live.record.spec, report)
        report.seconds = round(time.monotonic() - started, 2)
        return report


def drop_scratch(index: Index) -> None:
    """Clear away what a killed drill left."""
    for generation in index.generations().values():
        if generation.record.state == "scratch":
            drop(index, generation.number)


def _replay(index: Index, scratch: int, spec: Spec, target: Offsets, report: Drill) -> None:
    started = time.monotonic()
    await_accepted(index, scratch, target)
    folded = time.monotonic()
    heal(index, scratch)
    await_built(index, scratch, target)
    report.cold_rebuild_seconds = time.monotonic() - started
    while not index.stop.is_set():
        with index.catalog.read() as connection:
            # A generation that has caught up commits together with the live one.
            position = accepted_offsets(connection, report.generation)
            if position == accepted_offsets(connection, scratch):
                live, replayed = (
                    get_generation(connection, report.generation),
                    get_generation(connection, scratch),
                )
                report.position, report.events = (
                    dump_offsets(position),
                    count_rows(connection, replayed.tables.history),
                )
                report.documents, report.chunks = replayed.documents, replayed.chunks
                report.events_per_second = round(report.events / (folded - started))
                _compare(connection, live, replayed, extractor_differences(index.settings, spec), report)
                return
        await_accepted(index, scratch, position)
    raise Stopped


def _compare(
    connection: Connection, live: Generation, replayed: Generation, upgrades: list[str], report: Drill
) -> None:
    pair = live.tables, replayed.tables
    building = sa.union(*(sa.select(tables.due.c.key) for tables in pair))
    report.still_building = count_rows(connection, building.subquery())

    def differing(name: str, *columns: str, built: bool = True) -> set[str]:
        """By one sort of both sides, since SQLite's EXCEPT builds a tree on disk in random order."""
        sides = []
        for tables in pair:
            table = getattr(tables, name)
            side = sa.select(*(table.c[column] for column in ("key", *columns)) if columns else table.c)
            side = side.add_columns(sa.literal_column(str(tables.number)).label("generation"))
            side = side.where(table.c.published == 1) if name == "chunks" else side
            sides.append(side.where(table.c.key.not_in(building)) if built else side)
        both = sa.union_all(*sides).subquery()
        *values, generation = both.c
        one_sided = sa.func.min(generation) == sa.func.max(generation)
        return set(connection.scalars(sa.select(both.c.key).group_by(*values).having(one_sided)))

    kinds = {
        "history": differing("history", built=False),
        "version": differing("entities", "content", "delete_floor", "erase_floor", built=False),
        "readers": differing("entities", "readers_rank", "readers", built=False),
        "document": differing("documents", "content"),
    }
    parked = differing("failures", "content")
    shaped = differing("documents") | differing("chunks", "chunk_id", "digest", "start", "end", "place")
    shaped = (shaped | differing("terms", "name", "value")) - kinds["document"] - kinds["readers"]
    if upgrades:  # another parser may also read what the former could not, or the reverse
        kinds["document"] -= parked
        changed = f"{len(shaped | parked):,} documents would be extracted differently"
        report.notes.append(f"Rebuild needed ({'; '.join(upgrades)}): {changed}.")
    else:
        kinds["document"] |= parked
        kinds["chunks"] = shaped - parked
    for kind, keys in kinds.items():
        entities = load_entities(connection, pair[0], keys) | load_entities(connection, pair[1], keys)
        failures = load_failures(connection, replayed.tables, keys)
        for key in sorted(keys):
            reasons = "".join(f": {failure.reason}" for failure in failures[key].values())
            report.add(kind, (describe(*entities[key].entity) if key in entities else key) + reasons)


def _embed_sample(index: Index, live: Generation, spec: Spec, report: Drill) -> None:
    """The replay took its vectors from the cache, so a sample shows that the model still gives them."""
    chunks = live.tables.chunks.c
    chosen = sa.select(chunks.row).where(chunks.published == 1).order_by(sa.func.random()).limit(_SAMPLE)
    with index.catalog.read() as connection:
        rows = connection.execute(rows_query(live.tables).where(chunks.row.in_(chosen))).all()
    embedder, started = index.embedder(spec), time.monotonic()
    vectors = embedder.embed_passages([row.text.decode(errors="replace") for row in rows]) if rows else []
    seconds = (time.monotonic() - started) * live.chunks / max(1, len(rows))
    report.vectors_sampled, report.cold_rebuild_seconds = (
        len(rows),
        round(report.cold_rebuild_seconds + seconds, 1),
    )
    for row, vector in zip(rows, vectors, strict=True):
        if (
            isinstance(vector, BadDocument)
            or not is_sound(row.vector, len(vector))
            or np.dot(load_vector(row.vector), vector) < _SAME_VECTOR
        ):
            report.add(
                "vector", f"{describe(*row[4:7])}, chunk {row.chunk_id}: the model gives another vector now."
            )
