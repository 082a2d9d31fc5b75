"""Gives each source its way into the log, and keeps it running."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from kappadex.log.payloads import Payload, fetch_payload
from kappadex.log.writer import Logged
from kappadex.projections.catalog.entities import present_entities
from kappadex.projections.catalog.facts import get_fact, set_fact
from kappadex.projections.catalog.failures import printable
from kappadex.projections.catalog.statements import among, fetch, put, sliced
from kappadex.projections.catalog.tables import source_state
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_accepted
from kappadex.replay.rereading import news, rereads
from kappadex.replay.source_state import adopt_state, count_commit
from kappadex.schema.changes import Change
from kappadex.schema.entities import Entity
from kappadex.service.appending import BULK_CHANGES, append, with_defaults
from kappadex.sources.factory import open_source
from kappadex.sources.source import Source

_PAGE = 5000
_PROBLEMS_SHOWN = 100


class CatalogCapture:
    """The Capture that keeps a source's state in the catalog."""

    def __init__(self, index: Index, name: str, epoch: int = 0) -> None:
        self._index = index
        self._mine = source_state.c.source == name
        self._reported: object = None
        self.name = name
        self.epoch = epoch
        self.sent: set[str] | None = None
        """While the source reconciles with the log: the entities that it has changed."""

    def commit(self, changes: Sequence[Change], state: Mapping[str, Any] | None = None) -> list[Logged]:
        filled = [with_defaults(self._index.settings, change, readers=True) for change in changes]
        if filled and rereads(self._index.settings, self.name):
            filled = news(self._index, filled, self.sent)
        logged = list(append(self._index, filled, bulk=len(filled) > BULK_CHANGES))
        if state:
            entries = {_encode(name): value for name, value in state.items()}
            with self._index.catalog.write() as connection:
                for names in sliced((name for name, value in entries.items() if value is None), _PAGE):
                    connection.execute(
                        source_state.delete().where(self._mine, source_state.c.name.in_(names))
                    )
                rows = [
                    (self.name, name, orjson.dumps(value))
                    for name, value in entries.items()
                    if value is not None
                ]
                put(connection, source_state, rows)
                count_commit(connection, self.name)
        return logged

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        query = sa.select(source_state.c.name, source_state.c.value).where(
            self._mine, among(source_state.c.name)
        )
        with self._index.catalog.read() as connection:
            return dict(map(_decode, fetch(connection, query, map(_encode, keys))))

    def items(self, prefix: str = "") -> Iterator[tuple[str, Any]]:
        name, start = source_state.c.name, _encode(prefix)
        query = sa.select(name, source_state.c.value).where(self._mine, name < start + b"\xff").order_by(name)
        while True:
            with self._index.catalog.read() as connection:
                rows = connection.execute(query.where(name >= start).limit(_PAGE)).all()
            yield from map(_decode, rows)
            if len(rows) < _PAGE:
                return
            start = rows[-1][0] + b"\0"

    def entities(self) -> Iterator[Entity]:
        await_accepted(self._index, None, self._index.ends())
        return (folded.entity for folded in present_entities(self._index.catalog, self.name))

    def payload(self, entity: Entity, payload_ref: str) -> Payload:
        return fetch_payload(self._index.store, entity.key, payload_ref)

    def report(self, *, problems: Mapping[str, str], skipped: Mapping[str, int]) -> None:
        shown = {
            printable(item): printable(cause) for item, cause in islice(problems.items(), _PROBLEMS_SHOWN)
        }
        counts = {printable(kind): count for kind, count in skipped.items()}
        report = {"problems": shown, "problem_count": len(problems), "skipped": counts}
        if report != self._reported:
            with self._index.catalog.write() as connection:
                set_fact(connection, f"source/{self.name}", report)
            self._reported = report

    def confirmed(self) -> bool:
        with self._index.catalog.write() as connection:
            given: bool = get_fact(connection, f"held/{self.name}") == "confirmed"
            set_fact(connection, f"held/{self.name}", None if given else "waiting")
        return given


class SourceRunner:
    """One source. An error ends a call, and the next call starts again from the saved state."""

    def __init__(self, index: Index, name: str) -> None:
        self.part = f"source {name}"
        self._index = index
        self._name = name
        self._opened: tuple[Source | None, CatalogCapture] | None = None

    def sync(self) -> None:
        source, capture = self._open()
        if source:
            self._sync(source, capture)
        self._index.report(self.part, None)

    def follow(self) -> None:
        source, capture = self._open()
        if source:
            source.follow(capture, self._index.stop)
        else:
            self._index.stop.wait()

    def _sync(self, source: Source, capture: CatalogCapture) -> None:
        index, fact = self._index, f"reconciled/{self._name}"
        with index.catalog.read() as connection:
            reconciled = get_fact(connection, fact) == capture.epoch
        if not reconciled and rereads(index.settings, self._name):
            await_accepted(index, None, index.ends())
            capture.sent = set() if next(present_entities(index.catalog, self._name), None) else None
        try:
            source.sync(capture, index.stop)
        finally:
            capture.sent = None
        if not index.stop.is_set():
            release_hold(index, self._name)
            if not reconciled:
                with index.catalog.write() as connection:
                    set_fact(connection, fact, capture.epoch)

    def _open(self) -> tuple[Source | None, CatalogCapture]:
        if self._opened is None:
            settings = self._index.settings
            ignore = [settings.data_dir, *([Path(settings.store.url)] if settings.store.url else [])]
            self._opened = (
                open_source(settings.sources[self._name], ignore=ignore),
                CatalogCapture(self._index, self._name, adopt_state(self._index, self._name)),
            )
        return self._opened


def release_hold(index: Index, name: str) -> None:
    """A confirmation that was not needed must not let a later accident through."""
    with index.catalog.read() as connection:
        held = get_fact(connection, f"held/{name}")
    if held:
        with index.catalog.write() as connection:
            set_fact(connection, f"held/{name}", None)


def _encode(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _decode(row: Sequence[bytes]) -> tuple[str, Any]:
    return row[0].decode(errors="surrogatepass"), orjson.loads(row[1])
