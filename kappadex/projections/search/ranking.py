"""Finds the best published and permitted chunks in one catalog snapshot.

Chroma is asked without a filter, since its filters cost a scan, and the catalog sifts what comes back. A caller
who may read little is served by exact scoring of its own chunks instead.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TypeVar

import numpy as np
import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.cache import load_vector
from kappadex.projections.catalog.documents import load_place, row_id, row_of
from kappadex.projections.catalog.entities import folded_of
from kappadex.projections.catalog.generations import Generation
from kappadex.projections.catalog.statements import Query, Row, among, fetch, find, sliced
from kappadex.projections.catalog.tables import Tables, cache
from kappadex.projections.catalog.terms import narrowings
from kappadex.projections.embed.embedder import Vector
from kappadex.projections.search.gate import Gate
from kappadex.projections.vectors.collection import Collection
from kappadex.schema.answers import Caller, Hit, Search
from kappadex.schema.filters import fields_of, matches, parse_filter
from kappadex.schema.fold import rank_of, revision_of, version_of

FIRST_CANDIDATES = 320
_CHEAP_CANDIDATES = 1024
_MOST_CANDIDATES = 16_384
_NARROW_DOCUMENTS = 2000
_NARROW_CHUNKS = 4000

T = TypeVar("T")
Keyed = tuple[int, float, str]
Scored = tuple[int, float, Row]
"""A chunk's row number, its score, and its entity's key or its document."""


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
        n, asked_narrow = max(FIRST_CANDIDATES, 4 * k), False
        while n <= _MOST_CANDIDATES:
            candidates = collection.query(vector, n)
            everything = len(candidates) < n
            if everything and len(list(self._rows(candidates))) < self._generation.chunks:
                return None  # deletes can cut a small graph in two
            # The far end of an approximate answer misses the most, so it is left out.
            best = self._best(self._permitted(candidates if everything else candidates[: n // 2], self._rows))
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
        chunks = sum(row[0] or 0 for row in fetch(self._connection, _chunk_count(self._tables), keys))
        return keys if chunks <= _NARROW_CHUNKS else None

    def _exact(self, vector: Vector, keys: Iterable[str]) -> list[Hit]:
        best: list[Scored] = []
        for page in sliced(keys, 500):
            if rows := fetch(self._connection, _vectors(self._tables), page):
                scores = load_vector(b"".join(row[2] for row in rows)).reshape(len(rows), -1) @ vector
                least = best[-1][1] if len(best) == self._search.k else -np.inf
                order = [at for at in np.argsort(-scores).tolist() if scores[at] >= least]
                best += self._best(
                    self._permitted([(rows[at][0], float(scores[at]), rows[at][1]) for at in order], list)
                )
                best = self._best(sorted(best, key=lambda scored: (-scored[1], scored[0])))
            self._sifted.clear()
        return self._hits(best)

    def _permitted(self, ranked: list[T], resolve: Callable[[list[T]], Iterable[Keyed]]) -> Iterator[Scored]:
        """Lazily, since the first page is mostly enough."""
        size, start = self._search.k + 4, 0
        while page := ranked[start : start + size]:
            rows = list(resolve(page))
            documents = self._sift(key for _, _, key in rows)
            yield from ((number, score, documents[key]) for number, score, key in rows if key in documents)
            start, size = start + size, size * 2

    def _rows(self, candidates: list[tuple[str, float]]) -> Iterator[Keyed]:
        """The published ones, each with its row number and its entity's key."""
        numbers, columns = (
            [row_of(chroma_id) for chroma_id, _ in candidates],
            ("row", "chunk_id", "key", "published"),
        )
        rows = find(self._connection, self._tables.chunks.c.row, numbers, *columns)
        keys = {row_id(chunk_id, row): key for row, chunk_id, key, published in rows if published}
        return (
            (n, score, keys[name])
            for n, (name, score) in zip(numbers, candidates, strict=True)
            if name in keys
        )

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
    return sa.select(entities, *published).where(documents.key == entities.c.key, among(entities.c.key))


@lru_cache(64)
def _vectors(tables: Tables) -> Query:
    chunks = tables.chunks.c
    wanted = among(chunks.key), chunks.published == 1, cache.c.digest == chunks.digest
    return sa.select(chunks.row, chunks.key, cache.c.vector).where(*wanted)


@lru_cache(64)
def _chunk_count(tables: Tables) -> Query:
    return sa.select(sa.func.sum(tables.documents.c.chunks)).where(among(tables.documents.c.key))
