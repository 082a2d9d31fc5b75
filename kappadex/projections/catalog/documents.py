"""What a generation has published, and the Chroma rows behind it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection

from kappadex.projections.catalog.generations import tally
from kappadex.projections.catalog.statements import find, put, remove
from kappadex.projections.catalog.tables import Tables
from kappadex.projections.catalog.terms import Term, field_terms, replace_terms
from kappadex.schema.filters import fields_of


class Document(NamedTuple):
    key: str
    content: str
    chunks: int
    title: bytes
    metadata: bytes

    def terms(self, source: str) -> set[Term]:
        return field_terms(self.key, fields_of(orjson.loads(self.metadata), source))


class Stored(NamedTuple):
    """A chunk's row, without its text."""

    row: int
    key: str
    chunk_id: str
    published: int
    start: int
    end: int
    place: bytes


def row_id(chunk_id: str, row: int) -> str:
    """Chroma's id. Row numbers only rise, so a late removal of a retired row hits nothing else."""
    return f"{chunk_id}-{row}"


def row_of(chroma_id: str) -> int:
    """0 for an id that is not ours."""
    number = chroma_id.rpartition("-")[2]
    return int(number) if number.isdecimal() and len(number) < 19 else 0


def dump_place(headings: Iterable[str], page: int | None) -> bytes:
    return orjson.dumps([tuple(headings), page])


def load_place(place: bytes) -> dict[str, Any]:
    return dict(zip(("headings", "page"), orjson.loads(place), strict=True))


def load_documents(connection: Connection, tables: Tables, keys: Iterable[str]) -> dict[str, Document]:
    return {row[0]: Document(*row) for row in find(connection, tables.documents.c.key, keys)}


def load_stored(connection: Connection, tables: Tables, keys: Iterable[str]) -> dict[str, dict[str, Stored]]:
    """Published and staged rows, by entity and chunk id."""
    stored: dict[str, dict[str, Stored]] = defaultdict(dict)
    for row in find(connection, tables.chunks.c.key, keys, *Stored._fields):
        stored[row[1]][row[2]] = Stored(*row)
    return stored


def retire(connection: Connection, tables: Tables, rows: list[Stored]) -> None:
    """Searches stop showing these rows now. They leave Chroma after the grace period."""
    now = time.time()
    remove(connection, tables.chunks.c.row, [stored.row for stored in rows])
    put(connection, tables.retired, [(stored.row, stored.chunk_id, now) for stored in rows])


def withdraw(
    connection: Connection, tables: Tables, documents: list[Document], sources: Mapping[str, str]
) -> None:
    """Unpublish documents. Staged rows are left to the build that is writing them."""
    if not documents:
        return
    keys = [document.key for document in documents]
    stored = load_stored(connection, tables, keys)
    retire(connection, tables, [row for rows in stored.values() for row in rows.values() if row.published])
    remove(connection, tables.documents.c.key, keys)
    terms = {term for document in documents for term in document.terms(sources[document.key])}
    replace_terms(connection, tables, terms, set())
    tally(
        connection,
        tables.number,
        documents=-len(keys),
        chunks=-sum(document.chunks for document in documents),
    )
