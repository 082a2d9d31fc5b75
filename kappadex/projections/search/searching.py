"""A search: one snapshot, one generation, and that generation's model."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kappadex.projections.catalog.generations import (
    get_generation,
    list_generations,
    live_of,
    published_offsets,
)
from kappadex.projections.embed.embedder import Vector
from kappadex.projections.index import Index
from kappadex.projections.search.gate import Gate
from kappadex.projections.search.ranking import Ranking
from kappadex.projections.search.waiting import await_writes
from kappadex.schema.answers import Answer, Caller, Hit, Search, Writes
from kappadex.schema.errors import Damaged, Outage
from kappadex.schema.positions import decode_token, dump_offsets

_ATTEMPTS = 3
_TURNS = threading.Semaphore(2)


def search(index: Index, request: Search, caller: Caller) -> Answer:
    writes = Writes()
    if request.after is not None:
        writes = await_writes(index, decode_token(request.after), caller, request.wait_seconds)
    vectors: dict[int, Vector] = {}
    for _ in range(_ATTEMPTS):
        if answer := _attempt(index, request, caller._replace(reads_all=False), vectors, writes):
            return answer
    raise Outage("Chroma answers too slowly for a search to see whole documents.", hint="Try again.")


def _attempt(
    index: Index, request: Search, caller: Caller, vectors: dict[int, Vector], writes: Writes
) -> Answer | None:
    """None if rows of the snapshot may have left Chroma before it answered."""
    started = time.monotonic()
    with index.catalog.read() as connection:
        known = list_generations(connection)
        live = live_of(known)
        generation = get_generation(connection, request.generation) if request.generation else live
        spec, name = generation.record.spec, generation.record.collection
        hits: list[Hit] | None = []
        if spec and generation.chunks:
            if generation.number not in vectors:
                vectors[generation.number] = index.embedder(spec).embed_query(request.query)
            vector = vectors[generation.number]
            gate = Gate(connection, index.settings, caller, generation, live)
            ranking = Ranking(connection, generation, gate, caller, request)
            try:
                with _turn():
                    hits = ranking.nearest(index.vectors.collection(name), vector) if name else None
            except (Damaged, Outage) as error:
                if _replaced(index, generation.number, name):
                    return None
                if isinstance(error, Outage):
                    raise
                index.suspect.set()
                hits = None
            if hits is None:
                hits = ranking.exact(vector)
            elif time.monotonic() - started > index.settings.index.grace_seconds:
                return None
        position = dump_offsets(published_offsets(connection, generation.number))
    return Answer(hits=hits or [], generation=generation.number, published_position=position, **dict(writes))


@contextmanager
def _turn() -> Iterator[None]:
    """Many threads that read rows at once spend their time handing the GIL over. Turns only help speed."""
    taken = _TURNS.acquire(timeout=0.5)
    try:
        yield
    finally:
        if taken:
            _TURNS.release()


def _replaced(index: Index, number: int, collection: str | None) -> bool:
    generation = index.generations().get(number)
    return generation is None or generation.record.collection != collection
