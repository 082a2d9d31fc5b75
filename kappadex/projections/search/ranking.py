"""Finds the best published and permitted chunks in one catalog snapshot.

Chroma is asked without a filter, since its filters cost a scan, and the catalog sifts what comes back. A caller
who may read little is served by exact scoring of its own chunks instead.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.cache import load_vector
from kappadex.projections.catalog.database import VALUES, Query, Row, fetch, find, sliced
from kappadex.projections.catalog.documents import load_place, row_id, row_of
from kappadex.projections.catalog.entities import folded_of
from kappadex.projections.catalog.generations import Generation
from kappadex.projections.catalog.tables import Tables, cache
from kappadex.projections.catalog.terms import narrowings
from kappadex.projections.embed.embedder import Vector
from kappadex.projections.search.gate import Gate
from kappadex.projections.vectors.collection import Collection
from kappadex.schema.answers import Caller, Hit, Search
from kappadex.schema.filters import fields_of, matches, parse_filter
from kappadex.schema.fold import rank_of, revision_of, version_of

_FIRST_CANDIDATES = 128
_CHEAP_CANDIDATES = 1024
_MOST_CANDIDATES = 16_384
_NARROW_DOCUMENTS = 2000
_NARROW_CHUNKS = 4000

Scored = tuple[int, float, Row]
"""A chunk's row number, its score and its document."""


class Ranking:
    def __init__(
        self, connection: Connection, generation: Generation, gate: Gate, caller: Caller, search: Search
    ) -> None:
        self._connection = connection
        self._generation = generation
        self._tables = generation.tables
        self._gate = gate
        self._caller = caller
        self._search = search
        self._where = parse_filter(search.where) if search.where else None
        self._sifted: dict[str, Row | None] = {}

    def nearest(self, collection: Collection, vector: Vector) -> list[Hit] | None:
        """None where Chroma cannot give a full k, or exact scoring is cheaper."""
        k = self._search.k
        n, asked_narrow = max(_FIRST_CANDIDATES, 4 * k), False
        while n <= _MOST_CANDIDATES:
            candidates = collection.query(vector, n)
            everything = len(candidates) < n
            # The far end of an approximate answer misses the most, so it is left out.
            best = self._best(self._published(candidates if everything else candidates[: n // 2]))
            if len(best) == k:
                return self._hits(best)
            if everything:
                return None
            n = int(n * min(16.0, max(2.0, 1.5 * k / max(len(best), 0.5))))
            if n > _CHEAP_CANDIDATES and not asked_narrow:
                if (keys := self._narrow()) is not None:
                    return self._exact(vector, keys)
                asked_narrow = True
        return None

    def exact(self, vector: Vector) -> list[Hit]:
        """Needs no Chroma."""
        keys = self._narrow()
        if keys is None:
            keys = set(
                self._connection.scalars(sa.intersect(*self._narrowings(), self._narrowings()[0])).all()
            )
        return self._exact(vector, keys)

    def _narrowings(self) -> list[Query]:
        return narrowings(self._tables, self._caller, self._where)

    def _narrow(self) -> set[str] | None:
        """The entities that can be hits, if they are few."""
        found = (
            self._connection.scalars(query.limit(_NARROW_DOCUMENTS)).all() for query in self._narrowings()
        )
        narrow = [set(keys) for keys in found if len(keys) < _NARROW_DOCUMENTS]
        if not narrow:
            return None
        keys = set.intersection(*narrow)
        chunks = sum(row[0] for row in find(self._connection, self._tables.documents.c.key, keys, "chunks"))
        return keys if chunks <= _NARROW_CHUNKS else None

    def _exact(self, vector: Vector, keys: Iterable[str]) -> list[Hit]:
        best: list[Scored] = []
        for page in sliced(keys, 200):
            documents = self._sift(page)
            rows = fetch(self._connection, _vectors(self._tables), documents)
            if rows:
                scores = load_vector(b"".join(row[2] for row in rows)).reshape(len(rows), -1) @ vector
                order = np.argsort(-scores).tolist()
                best += self._best((rows[i][0], float(scores[i]), documents[rows[i][1]]) for i in order)
                best = self._best(sorted(best, key=lambda scored: (-scored[1], scored[0])))
            self._sifted.clear()
        return self._hits(best)

    def _published(self, candidates: list[tuple[str, float]]) -> Iterator[Scored]:
        """Lazily, since the first page is mostly enough."""
        size, start = self._search.k + 4, 0
        while page := candidates[start : start + size]:
            numbers = [row_of(chroma_id) for chroma_id, _ in page]
            rows = find(
                self._connection, self._tables.chunks.c.row, numbers, "row", "chunk_id", "key", "published"
            )
            keys = {row_id(chunk_id, row): key for row, chunk_id, key, published in rows if published}
            documents = self._sift(keys.values())
            for number, (chroma_id, score) in zip(numbers, page, strict=True):
                if document := documents.get(keys.get(chroma_id, "")):
                    yield number, score, document
            start, size = start + size, size * 4

    def _sift(self, keys: Iterable[str]) -> dict[str, Row]:
        """Those of the documents that the caller may read and the filter matches."""
        keys = set(keys)
        unseen = keys - self._sifted.keys()
        rows = fetch(self._connection, _documents(self._tables), unseen)
        if self._where:
            rows = [row for row in rows if matches(self._where, fields_of(orjson.loads(row[11]), row[2]))]
        admitted = self._gate.admit((row[0], folded_of(row), row[9]) for row in rows)
        self._sifted |= dict.fromkeys(unseen) | {row[0]: row for row in rows if row[0] in admitted}
        return {key: row for key in keys if (row := self._sifted[key]) is not None}

    def _best(self, scored: Iterable[Scored]) -> list[Scored]:
        best: dict[object, Scored] = {}
        for item in scored:
            best.setdefault(item[2][0] if self._search.one_per_document else item[0], item)
            if len(best) == self._search.k:
                break
        return list(best.values())

    def _hits(self, best: list[Scored]) -> list[Hit]:
        columns = "row", "chunk_id", "text", "start", "end", "place"
        found = find(self._connection, self._tables.chunks.c.row, [number for number, _, _ in best], *columns)
        chunks = {row[0]: row for row in found}
        return [_hit(chunks[number], score, document) for number, score, document in best]


def _hit(chunk: Row, score: float, document: Row) -> Hit:
    _, chunk_id, text, start, end, place = chunk
    content, title, metadata = document[9:]
    return Hit(
        source=document.source,
        entity_id=document.entity_id,
        version=version_of(rank_of(content)),
        revision=revision_of(rank_of(content)),
        chunk_id=chunk_id,
        text=text.decode(),
        start=start,
        end=end,
        score=score,
        metadata=orjson.loads(metadata),
        title=orjson.loads(title),
        **load_place(place),
    )


@lru_cache(64)
def _documents(tables: Tables) -> Query:
    entities, documents = tables.entities, tables.documents.c
    published = documents.content.label("published"), documents.title, documents.metadata
    return sa.select(entities, *published).where(documents.key == entities.c.key, entities.c.key.in_(VALUES))


@lru_cache(64)
def _vectors(tables: Tables) -> Query:
    chunks = tables.chunks.c
    wanted = chunks.key.in_(VALUES), chunks.published == 1, cache.c.digest == chunks.digest
    return sa.select(chunks.row, chunks.key, cache.c.vector).where(*wanted)
