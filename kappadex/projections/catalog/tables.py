"""The catalog's tables. Each generation has a set of its own, so dropping one is quick.

`key` is an entity's key. JSON and document text are kept as UTF-8 bytes, since PostgreSQL's text has no NUL.
"""

from typing import Any

import sqlalchemy as sa

# Ranks and terms compare byte by byte.
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INT = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
REAL = sa.Double[float]()
BYTES = sa.LargeBinary()


def define(
    metadata: sa.MetaData, name: str, key: dict[str, Any], columns: dict[str, Any], *, narrow: bool = True
) -> sa.Table:
    """A narrow table is stored in the order of its key, which suits only short rows."""
    return sa.Table(
        name,
        metadata,
        *(sa.Column(column, kind, primary_key=True, autoincrement=False) for column, kind in key.items()),
        *(sa.Column(column, kind) for column, kind in columns.items()),
        sqlite_with_rowid=not narrow,
    )


SHARED = sa.MetaData()
_POSITION = {"epoch": INT, "partition": INT, "offset": INT}
_ENTITY = {"tenant": TEXT, "source": TEXT, "entity_id": TEXT}

facts = define(SHARED, "facts", {"name": TEXT}, {"value": BYTES}, narrow=False)
generations = define(
    SHARED,
    "generations",
    {"number": INT},
    {"documents": INT, "chunks": INT, "dead": INT, "next_row": INT, "record": BYTES},
    narrow=False,
)
positions = define(SHARED, "positions", {"generation": INT, "epoch": INT, "partition": INT}, {"offset": INT})
cache = define(
    SHARED,
    "cache",
    {"digest": BYTES},
    {"key": TEXT, "tokens": INT, "unused_since": REAL, "vector": BYTES},
    narrow=False,
)
erasures = define(SHARED, "erasures", {"key": TEXT}, {"floor": TEXT, "remaining": INT, "marked_at": REAL})
parked_events = define(SHARED, "parked_events", _POSITION, {"reason": TEXT, "at": REAL, "dismissed": INT})
source_state = define(SHARED, "source_state", {"source": TEXT, "name": BYTES}, {"value": BYTES})
leases = define(SHARED, "leases", {"slot": INT}, {"slots": INT, "holder": TEXT, "expires_at": REAL})
feed = define(
    SHARED,
    "feed",
    {"sequence": INT},
    {"kind": TEXT, "at": REAL, "generation": INT, "key": TEXT, "rank": TEXT, "readers": BYTES},
    narrow=False,
)
queries = define(SHARED, "queries", {"number": INT}, {"at": REAL, "record": BYTES}, narrow=False)
api_keys = define(SHARED, "api_keys", {"digest": TEXT}, {"record": BYTES})
sa.Index("erasures_remaining", erasures.c.remaining)


class Tables:
    """One generation's state."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.metadata = sa.MetaData()
        key = {"key": TEXT}
        # Every accepted event. `content` is empty unless it is an upsert.
        self.history = self._define(
            "history",
            _POSITION,
            key
            | {"rank": TEXT, "op": TEXT, "content": TEXT, "readers": BYTES, "outcome": TEXT, "event_id": TEXT}
            | {"occurred_at": REAL, "logged_at": REAL, "actor": TEXT, "reason": TEXT},
            narrow=False,
        )
        # The fold of each entity's history.
        self.entities = self._define(
            "entities",
            key,
            _ENTITY
            | {"content": TEXT, "delete_floor": TEXT, "erase_floor": TEXT}
            | {"readers_rank": TEXT, "readers": BYTES},
        )
        # Entities that may have something to build, with the position of their oldest such event.
        self.due = self._define(
            "due",
            key,
            {
                "lane": INT,
                "priority": INT,
                "since": REAL,
                "changed_at": REAL,
                "traceparent": TEXT,
                "shard": INT,
            }
            | _POSITION,
        )
        self.documents = self._define(
            "documents",
            key,
            {"content": TEXT, "chunks": INT, "title": BYTES, "metadata": BYTES},
            narrow=False,
        )
        # One for each Chroma row that is published, or staged for publication.
        self.chunks = self._define(
            "chunks",
            {"row": INT},
            key
            | {"chunk_id": TEXT, "digest": BYTES, "published": INT}
            | {"start": INT, "end": INT, "place": BYTES, "text": BYTES},
            narrow=False,
        )
        # Chroma rows that wait out the grace period.
        self.retired = self._define("retired", {"row": INT}, {"chunk_id": TEXT, "at": REAL})
        self.failures = self._define(
            "failures", key | {"content": TEXT}, {"reason": TEXT, "attempts": INT, "at": REAL, "retry": INT}
        )
        # Finds the entities of a reader or of a metadata value.
        self.terms = self._define("terms", {"name": TEXT, "value": TEXT} | key, {})

        self._index(self.history, "key", "rank")
        # As text, since asking for PostgreSQL's partial index would have every command import its dialect.
        named = "CREATE INDEX %(table)s_event_id ON %(table)s (event_id) WHERE event_id IS NOT NULL"
        sa.event.listen(self.history, "after_create", sa.DDL(named))  # type: ignore[no-untyped-call]
        self._index(self.due, "lane", "priority", "since")
        self._index(self.due, "epoch", "partition", "offset")
        self._index(self.chunks, "key")
        self._index(self.chunks, "digest")
        self._index(self.retired, "at")

    def _define(
        self, name: str, key: dict[str, Any], columns: dict[str, Any], narrow: bool = True
    ) -> sa.Table:
        return define(self.metadata, f"g{self.number}_{name}", key, columns, narrow=narrow)

    def _index(self, table: sa.Table, *columns: str) -> None:
        sa.Index(f"{table.name}_{columns[0]}", *(table.c[column] for column in columns))


_DEFINED: dict[int, Tables] = {}


def tables_of(number: int) -> Tables:
    """Always the same objects, in every thread: SQLAlchemy tells tables apart by identity."""
    return _DEFINED.get(number) or _DEFINED.setdefault(number, Tables(number))
