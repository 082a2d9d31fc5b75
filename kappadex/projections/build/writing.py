"""Stages a batch's new rows in the catalog, then writes them to Chroma. Searches see none of them yet."""

from sqlalchemy import Connection

from kappadex.projections.build.work import Batch, Piece, Plan
from kappadex.projections.catalog.cache import load_entries
from kappadex.projections.catalog.documents import Stored, load_stored, row_id
from kappadex.projections.catalog.due import Lane
from kappadex.projections.catalog.erasures import erase_floors
from kappadex.projections.catalog.generations import Generation, get_generation, tally
from kappadex.projections.catalog.leases import Lease
from kappadex.projections.catalog.statements import put, sliced
from kappadex.projections.index import Index
from kappadex.projections.vectors.collection import Row
from kappadex.schema.errors import Damaged, Outage
from kappadex.schema.fold import rank_of

_SLICE_ROWS = 1024
_CREATION_SECONDS = 10


def write(index: Index, lease: Lease, batch: Batch) -> None:
    """The catalog knows each row before Chroma has it, so a crash leaves no row that nobody would remove."""
    unwritten = [(plan, piece) for plan in batch.sound for piece in plan.unwritten]
    if not unwritten:
        return
    batch.writing = True
    if batch.generation.record.collection is None:
        _await_collection(index, batch.generation.number)
    with index.catalog.glance() as connection:
        stored = load_stored(connection, batch.generation.tables, {plan.key for plan, _ in unwritten})
    for pieces in sliced(unwritten, _SLICE_ROWS):
        if index.stop.is_set():
            for plan, _ in pieces:
                plan.lane = Lane(plan.due.lane)
            continue
        with index.catalog.write() as connection:
            lease.check(connection)
            generation = get_generation(connection, batch.generation.number)
            rows = _stage(connection, generation, pieces, stored)
        name = generation.record.collection
        if name is None:
            raise Outage("The Chroma collection is being filled again.")
        try:
            index.vectors.collection(name).write(rows)
        except (Damaged, Outage) as error:
            # A compaction that has replaced the collection meanwhile copied the staged rows too.
            if index.generation(generation.number).record.collection in (name, None):
                index.suspect_if(error)
                raise


def chroma_metadata(tenant: str, source: str, entity_id: str) -> dict[str, str]:
    """Only what never changes, since versions share rows."""
    return {"tenant": tenant, "source": source, "entity_id": entity_id}


def _stage(
    connection: Connection,
    generation: Generation,
    pieces: list[tuple[Plan, Piece]],
    stored: dict[str, dict[str, Stored]],
) -> list[Row]:
    entries = load_entries(connection, {piece.digest for _, piece in pieces})
    floors = erase_floors(connection, {plan.key for plan, _ in pieces})
    staged, rows = list[tuple[object, ...]](), list[Row]()
    for plan, piece in pieces:
        if piece.digest not in entries or rank_of(plan.content or "") <= floors.get(plan.key, ""):
            plan.lane = Lane.MAIN  # pruned or erased meanwhile: it is looked at again
            continue
        if known := stored[plan.key].get(piece.chunk_id):
            number = known.row
        else:
            number = generation.next_row + len(staged)
            content = piece.start, piece.end, piece.place, piece.text
            staged.append((number, plan.key, piece.chunk_id, piece.digest, 0, *content))
        metadata = chroma_metadata(plan.tenant, plan.source, plan.entity_id)
        rows.append(
            Row(row_id(piece.chunk_id, number), piece.text.decode(), metadata, entries[piece.digest].vector)
        )
    put(connection, generation.tables.chunks, staged)
    tally(connection, generation.number, next_row=len(staged))
    return rows


def _await_collection(index: Index, number: int) -> None:
    """A new index embeds its first documents while Chroma is still starting."""
    for _ in range(_CREATION_SECONDS * 20):
        if index.generation(number).record.collection or index.stop.wait(0.05):
            return
