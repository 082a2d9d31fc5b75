"""What kappadex asks of one Chroma collection, embedded or served."""

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from kappadex.projections.embed.embedder import Vector
from kappadex.projections.vectors.collection import Row
from kappadex.projections.vectors.turns import Pace, Turns
from kappadex.schema.errors import BadInput, Damaged, KappadexError, Outage, Refused

CONFIGURATION = {
    # A wide search gives the recall, since a denser graph would slow every write.
    "hnsw": {"space": "cosine", "max_neighbors": 32, "ef_construction": 100, "ef_search": 400},
    # Chroma's word for "the caller brings the vectors". Without it, clients attach their default model.
    "embedding_function": {"type": "legacy"},
}
RETRY_PAUSES = (0.02, 0.2, 0.6)
GET_ROWS = 500
LISTED_ROWS, LISTING_PAGES = 20_000, 16
UNIT_BYTES = 500  # of text, which cost Chroma's full-text index about as much as a row costs the rest

# NUL corrupts Chroma's full-text index, and a lone surrogate is refused.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
EXACT_TEXT = "kappadex:text"
DAMAGE = re.compile(
    "finding id|segment reader|loading hnsw|pickle|malformed|not a database|no such table", re.IGNORECASE
)

Item = TypeVar("Item")


class Fault(Exception):
    """One attempt at a call failed. The message is Chroma's."""

    def __init__(self, message: str, *, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        """Chroma's name for the error, or "Unreadable" if the collection's files could not be loaded."""


class Link(Protocol):
    """Carries calls to one collection."""

    place: str
    slice_seconds: tuple[float, float]
    """See `Turns`."""

    def call(self, operation: str, arguments: dict[str, Any]) -> Any:
        """Operations, arguments and answers are those of Chroma's HTTP API, with vectors as arrays."""

    def obstacle(self) -> Outage | None:
        """What, other than the collection itself, explains a lasting fault."""


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}(?<![_-])", name):
        raise BadInput(f"{name!r} cannot name a collection.", hint="Use letters, digits and hyphens.")
    return name


def probe(call: Callable[[str, dict[str, Any]], Any]) -> None:
    """Fetch the oldest vectors. Chroma takes a lost vector index for an empty one, and queries find none."""
    call("get", {"limit": 10, "include": ["embeddings"]})


def persist(link: Link, operation: str, **arguments: Any) -> Any:
    """Make a call, again if need be: all are idempotent, and reads can fail beside another's write."""
    pauses = iter(RETRY_PAUSES)
    while True:
        try:
            return link.call(operation, arguments)
        except Fault as fault:
            if fault.kind == "InvalidArgumentError":
                raise Refused(f"Chroma refused a call to {link.place}: {fault}.") from None
            if (pause := next(pauses, None)) is None:
                raise link.obstacle() or _judge(link.place, fault) from None
            time.sleep(pause)


def damaged(place: str, cause: str) -> Damaged:
    return Damaged(
        f"The Chroma collection {place} is damaged: {cause}.",
        hint="`kappadex verify --repair` fills it again from the log.",
    )


def _judge(place: str, fault: Fault) -> KappadexError:
    if fault.kind in ("Unreadable", "NotFoundError") or DAMAGE.search(str(fault)):
        return damaged(place, str(fault))
    return Outage(f"Cannot use the Chroma collection {place}: {fault}.", hint="Check Chroma and its disk.")


class ChromaCollection:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._turns = Turns(*link.slice_seconds)
        self._write_pace, self._remove_pace = Pace(), Pace()

    def write(self, rows: Sequence[Row]) -> None:
        distinct = list({row.id: row for row in rows}.values())
        self._in_slices(distinct, _units, self._upsert, self._write_pace)

    def remove(self, ids: Sequence[str]) -> None:
        self._in_slices(list(dict.fromkeys(ids)), lambda _: 1, self._delete, self._remove_pace)

    def query(self, vector: Vector, n: int, *, search: bool = True) -> list[tuple[str, float]]:
        if n < 1:
            return []
        with self._turns.read(search=search):
            if n > 10_000:  # Chroma reserves memory for n results, however few rows it has
                n = min(n, max(persist(self._link, "count"), 1))
            answer = persist(
                self._link, "query", query_embeddings=_matrix([vector]), n_results=n, include=["distances"]
            )
        return [
            (id, min(1 - far, 1.0)) for id, far in zip(answer["ids"][0], answer["distances"][0], strict=True)
        ]

    def get(self, ids: Sequence[str]) -> list[Row]:
        distinct, rows = list(dict.fromkeys(ids)), list[Row]()
        parts = ["documents", "metadatas", "embeddings"]
        for start in range(0, len(distinct), GET_ROWS):
            with self._turns.read(search=False):
                answer = persist(self._link, "get", ids=distinct[start : start + GET_ROWS], include=parts)
            rows += map(_row, answer["ids"], *(answer[part] for part in parts))
        return rows

    def ids(self) -> Iterator[str]:
        # From the end, since a removal moves the later rows up. An offset costs a scan, so the pages are few.
        count = self.count()
        size = max(LISTED_ROWS, count // LISTING_PAGES)
        for offset in reversed(range(0, count, size)):
            yield from persist(self._link, "get", include=[], offset=offset, limit=size)["ids"]

    def count(self) -> int:
        with self._turns.read(search=False):
            return int(persist(self._link, "count"))

    def _in_slices(
        self, items: list[Item], weigh: Callable[[Item], float], act: Callable[[list[Item]], None], pace: Pace
    ) -> None:
        end = 0
        while end < len(items):
            with self._turns.write() as seconds:
                start, units, allowance = end, 0.0, pace.allowance(seconds)
                while end < len(items) and units < allowance:
                    units += weigh(items[end])
                    end += 1
                began = time.monotonic()
                act(items[start:end])
                if units > allowance / 2:  # a small call's time is mostly overhead
                    pace.learn(units, time.monotonic() - began)

    def _upsert(self, rows: list[Row]) -> None:
        ids = [row.id for row in rows]
        documents = [_storable(row.text) for row in rows]
        metadatas = [
            (row.metadata or None) if text == row.text else row.metadata | {EXACT_TEXT: json.dumps(row.text)}
            for row, text in zip(rows, documents, strict=True)
        ]
        embeddings = _matrix([row.vector for row in rows])
        persist(
            self._link, "upsert", ids=ids, embeddings=embeddings, metadatas=metadatas, documents=documents
        )
        held = len(persist(self._link, "get", ids=ids, include=[])["ids"])
        if held != len(ids):
            raise damaged(self._link.place, f"it holds {held} of the {len(ids)} rows just written")

    def _delete(self, ids: list[str]) -> None:
        persist(self._link, "delete", ids=ids)


def _units(row: Row) -> float:
    return 1 + len(row.text.encode(errors="replace")) / UNIT_BYTES


def _matrix(vectors: list[Vector]) -> Vector:
    return np.array(vectors, dtype=np.float32)


def _storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def _row(id: str, document: str | None, stored: dict[str, str] | None, vector: Sequence[float]) -> Row:
    text, metadata = document or "", dict(stored or {})
    # An upsert merges metadata, so the exact text may be that of an earlier write.
    if (kept := metadata.pop(EXACT_TEXT, None)) and _storable(exact := json.loads(kept)) == text:
        text = exact
    return Row(id, text, metadata, np.asarray(vector, dtype=np.float32))
