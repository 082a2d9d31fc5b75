"""Compares a generation's log, catalog and Chroma collection, and repairs what it can. Safe beside the flows."""

import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from kappadex.log.mirror_repair import repair_mirror
from kappadex.log.replay_reader import open_replay
from kappadex.projections.catalog.cache import digest_of
from kappadex.projections.catalog.documents import row_id, row_of
from kappadex.projections.catalog.generations import Generation, accepted_offsets, get_generation
from kappadex.projections.catalog.statements import Row, count_rows, find, sliced
from kappadex.projections.catalog.tables import parked_events
from kappadex.projections.index import Index
from kappadex.projections.search.ranking import FIRST_CANDIDATES
from kappadex.projections.vectors import collection as chroma
from kappadex.replay.auditing import audit_catalog, describe, rebuild_documents
from kappadex.replay.collections import PAGE_ROWS, chroma_row, is_sound, refill, rows_query
from kappadex.schema.errors import Damaged, Outage, Stopped
from kappadex.schema.positions import Offsets, Stream, lag
from kappadex.schema.reports import Verification

SAMPLE = 2000
_UNFOUND_SHARE = 0.01
"""An approximate index misses a few chunks even when it is sound."""
_UNFOUND_SHARE_OF_FRESH = 0.1
"""Among near copies it misses more. With nothing deleted, a fresh collection would miss as many."""


@dataclass
class _Repairs:
    documents: set[str] = field(default_factory=set)
    rows: list[int] = field(default_factory=list)
    orphans: set[str] = field(default_factory=set)
    refill: bool = False


def verify(
    index: Index, number: int, *, repair: bool = False, sample: int = SAMPLE, gently: bool = False
) -> Verification:
    """With `repair`, the report is of what is left afterwards. `gently` leaves most of the time to other work."""
    report, repairs = _check(index, number, sample, gently)
    if report.passed or not repair:
        return report
    if "log" in report.counts:
        repair_mirror(index.log, index.store)
    _repair(index, number, repairs)
    after, _ = _check(index, number, sample, gently)
    after.repaired = dict(Counter(report.counts) - Counter(after.counts))
    return after


def _check(index: Index, number: int, sample: int, gently: bool) -> tuple[Verification, _Repairs]:
    while True:
        generation = index.generation(number)
        report = Verification(generation=number, documents=generation.documents, chunks=generation.chunks)
        repairs, name = _Repairs(), generation.record.collection
        _check_log(index, generation, report)
        repairs.documents = audit_catalog(index, number, report)
        try:
            if name is not None:
                collection = index.vectors.collection(name)
                _check_rows(index, generation, collection, report, repairs, sample, gently)
                if not (report.passed and _holds_no_more(index, generation, collection)):
                    _check_orphans(index, generation, collection, report, repairs)
            elif generation.chunks:
                raise Damaged("The generation has no sound collection.")
        except (Damaged, Outage) as error:
            if index.generation(number).record.collection != name:
                continue  # compacted meanwhile
            if isinstance(error, Outage):
                raise
            report.add("collection", error.message)
            repairs.refill = True
        if report.passed or index.generation(number).record.collection == name:
            return report, repairs


def _check_log(index: Index, generation: Generation, report: Verification) -> None:
    """Every record up to the accepted position is in the history, or is parked."""
    with index.catalog.read() as connection:
        accepted, known = accepted_offsets(connection, generation.number), Counter[Stream]()
        for stream, end in accepted.items():
            for table in generation.tables.history, parked_events:
                within = (
                    table.c.epoch == stream.epoch,
                    table.c.partition == stream.partition,
                    table.c.offset < end,
                )
                known[stream] += count_rows(connection, table, *within)
    if lag(index.ends(), accepted):
        report.add("log", "The catalog has accepted events that the log does not hold.")
        return
    try:
        for stream, count in _count_records(index, accepted).items():
            if count != known[stream]:
                report.add("log", f"Stream {stream} has {count:,} events, and the catalog {known[stream]:,}.")
    except Damaged as error:
        report.add("log", str(error))


def _count_records(index: Index, until: Offsets) -> Counter[Stream]:
    counts, offsets = Counter[Stream](), {stream: 0 for stream, end in until.items() if end}
    with closing(open_replay(index.log, index.store, offsets)) as reader:
        while lag(offsets, until):
            if not (pages := reader.read(10_000, 30)):
                raise Outage("The log gave none of the events that it holds.")
            for page in pages:
                counts[page.stream] += sum(record.offset < until[page.stream] for record in page.records)
                offsets[page.stream] = page.end
    return counts


def _check_rows(
    index: Index,
    generation: Generation,
    collection: chroma.Collection,
    report: Verification,
    repairs: _Repairs,
    sample: int,
    gently: bool,
) -> None:
    chunks, unfound = generation.tables.chunks.c, []
    for rows, held in _pages(index, generation, collection, gently):
        faults = _faults(generation, rows, held)
        for row in rows:
            if row.row not in faults and random.random() * generation.chunks < sample:
                report.sampled += 1
                wanted = chroma_row(row)
                nearest = collection.query(wanted.vector, FIRST_CANDIDATES, search=False)
                # Copies of one text share a vector, so any of them will do.
                if not nearest or nearest[0][1] < 0.9999:
                    faults[row.row] = "unfound"
        with index.catalog.read() as connection:  # a row that was retired meanwhile is no fault
            current = {row[0] for row in find(connection, chunks.row, faults, "row")}
        for row in (row for row in rows if row.row in current):
            kind, detail = faults[row.row], f"{describe(*row[4:7])}, chunk {row.chunk_id}"
            if kind == "unfound":
                unfound.append(detail)
                continue
            report.add(kind, detail)
            if kind in ("catalog text", "model"):
                repairs.documents.add(row.key)
            else:
                repairs.rows.append(row.row)
                repairs.refill |= kind == "dimension"
    report.unfound = len(unfound)
    if generation.chunks < FIRST_CANDIDATES:
        return  # a search notices the gap in so small a collection, and scores exactly
    if len(unfound) > report.sampled * (_UNFOUND_SHARE if generation.dead else _UNFOUND_SHARE_OF_FRESH):
        repairs.refill = True
        for detail in unfound:
            report.add("unfound", detail)


def _pages(
    index: Index, generation: Generation, collection: chroma.Collection, gently: bool
) -> Iterator[tuple[Sequence[Row], dict[str, chroma.Row]]]:
    """The published rows, and what Chroma holds for them. In a hurry, it fetches a page while the last is checked."""
    chunks = generation.tables.chunks.c
    # Only the rows that exist now, or steady writes would keep it going for ever.
    existing = chunks.published == 1, chunks.row < generation.next_row
    published = rows_query(generation.tables).where(*existing).limit(PAGE_ROWS)

    def fetch(after: int) -> tuple[Sequence[Row], dict[str, chroma.Row]]:
        with index.catalog.glance() as connection:
            rows = connection.execute(published.where(chunks.row > after)).all()
        return rows, {row.id: row for row in collection.get([row_id(row.chunk_id, row.row) for row in rows])}

    with ThreadPoolExecutor(1, "verify") as thread:
        page = fetch(0)
        while page[0]:
            started, after = time.monotonic(), page[0][-1].row
            coming = None if gently else thread.submit(fetch, after)
            yield page
            page = coming.result() if coming else fetch(after)
            if index.stop.wait(4 * (time.monotonic() - started) if gently else 0):
                raise Stopped


def _faults(generation: Generation, rows: Sequence[Row], held: dict[str, chroma.Row]) -> dict[int, str]:
    spec, faults = generation.record.spec, {}
    fingerprint, dimension = (spec.embedder.fingerprint, spec.embedder.dimension) if spec else ("", 0)
    for row in rows:
        found = held.get(row_id(row.chunk_id, row.row))
        if digest_of(fingerprint, row.text) != row.digest:
            faults[row.row] = "catalog text"
        elif not is_sound(row.vector, dimension):
            faults[row.row] = "model"  # the cache has no sound vector of this model for it
        elif found is None:
            faults[row.row] = "missing"
        elif len(found.vector) != dimension:
            faults[row.row] = "dimension"
        elif (wanted := chroma_row(row))[1:3] != found[1:3]:
            faults[row.row] = "text"
        elif not np.dot(wanted.vector, found.vector) > 0.9999:
            faults[row.row] = "vector"
    return faults


def _holds_no_more(index: Index, generation: Generation, collection: chroma.Collection) -> bool:
    """Where every chunk was found and nothing has changed since, a count spares listing all the ids."""
    if collection.count() != generation.chunks:
        return False
    with index.catalog.read() as connection:
        unchanged = get_generation(connection, generation.number) == generation
        return unchanged and count_rows(connection, generation.tables.chunks) == generation.chunks


def _check_orphans(
    index: Index,
    generation: Generation,
    collection: chroma.Collection,
    report: Verification,
    repairs: _Repairs,
) -> None:
    tables = generation.tables
    for ids in sliced(collection.ids(), PAGE_ROWS):
        numbers = [row_of(chroma_id) for chroma_id in ids]
        with index.catalog.read() as connection:
            found = [
                find(connection, t.c.row, numbers, "chunk_id", "row") for t in (tables.chunks, tables.retired)
            ]
        unknown = set(ids) - {row_id(*row) for rows in found for row in rows} - repairs.orphans
        for row in collection.get(list(unknown)):  # one that was swept meanwhile is gone by now
            report.add("orphan", f"Chroma row {row.id!a}")
            repairs.orphans.add(row.id)


def _repair(index: Index, number: int, repairs: _Repairs) -> None:
    generation = index.generation(number)
    if repairs.refill or generation.record.collection is None:
        refill(index, number)
    else:
        collection = index.vectors.collection(generation.record.collection)
        for numbers in sliced(repairs.rows, PAGE_ROWS):
            with index.catalog.read() as connection:
                wanted = rows_query(generation.tables).where(generation.tables.chunks.c.row.in_(numbers))
                rows = [chroma_row(row) for row in connection.execute(wanted)]
            collection.remove([row.id for row in rows])  # an upsert would keep stray metadata
            collection.write(rows)
        collection.remove(list(repairs.orphans))
    rebuild_documents(index, number, repairs.documents)
