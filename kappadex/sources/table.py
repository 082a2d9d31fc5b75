"""Table polling: each row is a document.

Polling by `updated_column` is only the fast path. The reconciling scan makes the index equal the table:
it compares every row with its fingerprint, and so finds hard deletes and commits however late.
"""

import secrets
import time
from collections import deque
from collections.abc import Iterable, Sequence
from threading import Event
from typing import Any

import sqlalchemy as sa

from kappadex.schema.changes import Change
from kappadex.schema.entities import Entity
from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.settings.feeds import TableSettings
from kappadex.sources.database import DatabaseSource, Reader, Table, bound
from kappadex.sources.guard import check_mass_delete
from kappadex.sources.parked import narrow
from kappadex.sources.problems import Problems
from kappadex.sources.rows import Row, change_of, digest_of, entity_id_of, is_deleted, map_row
from kappadex.sources.source import Capture

_LOOK_BACK_SECONDS = 10
"""Each poll reads again what was written this long ago, which catches the usual late commit at once."""
_HELD = "held deletes"
_KEYS = "keys"


class TableSource(DatabaseSource):
    def __init__(self, settings: TableSettings) -> None:
        super().__init__(settings, [*settings.id_columns, settings.updated_column])
        self._settings = settings
        self._marks: deque[tuple[float, Any]] = deque()  # when `updated_column` had reached which value

    def _reader(self, table: Table, capture: Capture, stop: Event) -> Reader:
        return _Reader(self._settings, table, capture, stop, self._marks)


class _Reader:
    """A row's state: `digest`, `event` id, `tenant` while indexed, `readers`, and `epoch` once logged."""

    def __init__(
        self,
        settings: TableSettings,
        table: Table,
        capture: Capture,
        stop: Event,
        marks: deque[tuple[float, Any]],
    ) -> None:
        self._settings, self._table, self._capture, self._stop = settings, table, capture, stop
        self._marks = marks
        self.problems = Problems(capture, settings.dismiss)
        self._key = list(settings.id_columns or table.primary_key)
        if not self._key:
            raise BadInput(f"Table {settings.table} has no primary key.", hint="Set `id_columns`.")
        shaping = {"tenant", "acl", "metadata", "media_type", *(n for n in vars(settings) if "_column" in n)}
        self._mapping = digest_of(settings.model_dump(include=shaping))

    def poll(self) -> None:
        if not (name := self._settings.updated_column):
            return
        self._mark()
        horizon = time.monotonic() - _LOOK_BACK_SECONDS
        (marked_at, floor), column = self._marks[0], self._table.c[name]
        where = []
        if floor is not None:
            # A first mark may be shared by rows still to come; an old one has had its look back.
            where = [column > bound(floor) if marked_at < horizon else column >= bound(floor)]
        for page in self._table.pages([name, *self._key], *where):
            self._capture_page(page)
            if self._stop.is_set():
                break
        self.problems.report()

    def reconcile(self) -> None:
        self._mark()
        seen: dict[str, str | None] = {}
        rows = 0
        for page in self._table.pages(self._key):
            if self._stop.is_set():
                return
            seen |= self._capture_page(page)
            rows += len(page)
        self._check_keys(rows - len(seen))
        for name in [name for name in self.problems.causes if name not in seen and name != _KEYS]:
            self.problems.clear(name)
        self._sweep(seen)
        self.problems.report()

    def _mark(self) -> None:
        if name := self._settings.updated_column:
            self._marks.append((time.monotonic(), self._table.scalar(sa.func.max(self._table.c[name]))))
        while len(self._marks) > 2 and self._marks[1][0] < time.monotonic() - _LOOK_BACK_SECONDS:
            self._marks.popleft()

    def _capture_page(self, page: Sequence[Row]) -> dict[str, str | None]:
        """Capture the rows that changed. Return the tenant of each row, or None if it is not indexed."""
        rows = dict(self._identify(page))
        saved = self._capture.get([f"row/{entity_id}" for entity_id in rows])
        changes: list[Change] = []
        intent, state = {}, {}
        for entity_id, row in rows.items():
            key, digest = f"row/{entity_id}", digest_of(self._mapping, list(row.values()))
            old = saved.get(key, {})
            same = old.get("digest") == digest
            if same and old.get("epoch") == self._capture.epoch:
                continue
            # After a restore, only an unchanged time proves that the row was not something else in between.
            repeat = same and ("epoch" not in old or self._settings.updated_column)
            new = {"digest": digest, "event": old["event"] if repeat else secrets.token_hex(12)}
            intent[key] = new | {"tenant": old.get("tenant")}
            changes += self._changes(entity_id, row, old, new)
            state[key] = new | {"epoch": self._capture.epoch}
        if state:
            # Saved first: after a crash, a row that is back at its old value must not pass for unchanged.
            self._capture.commit([], intent)
            self._capture.commit(changes, state | self.problems.take())
        saved |= state
        return {entity_id: saved[f"row/{entity_id}"].get("tenant") for entity_id in rows}

    def _identify(self, page: Sequence[Row]) -> Iterable[tuple[str, Row]]:
        for row in page:
            try:
                yield entity_id_of(row[name] for name in self._key), row
            except BadInput:
                continue  # Counted by the next reconcile.

    def _changes(self, entity_id: str, row: Row, old: dict[str, Any], new: dict[str, Any]) -> list[Change]:
        """The changes that take a row from its old state to this one. Fills in the new state."""
        source, event_id = self._capture.name, new["event"]
        entity, change, readers, problem = map_row(self._settings, source, entity_id, row, event_id=event_id)
        if is_deleted(self._settings, row):
            entity = change = problem = None
        self.problems.note(entity_id, problem)
        changes = []
        if old.get("tenant") and (entity is None or entity.tenant != old["tenant"]):
            changes.append(
                change_of(Entity(old["tenant"], source, entity_id), op="delete", event_id=event_id)
            )
        if entity is not None:
            sure = old.get("epoch") == self._capture.epoch and old.get("tenant") == entity.tenant
            current = old.get("readers") if sure else None
            change = change or narrow(entity, current, readers, event_id=f"{event_id}-parked")
            new.update(tenant=entity.tenant, readers=change.acl if change else current)
            changes += filter(None, [change])
        return changes

    def _check_keys(self, unusable: int) -> None:
        nulls = sa.or_(*(self._table.c[name].is_(None) for name in self._key))
        unusable += self._table.scalar(sa.func.count(), nulls)
        cause = (
            f"{unusable:,} rows have a key ({', '.join(self._key)}) that is NULL, repeated or no valid id."
        )
        self.problems.note(_KEYS, cause if unusable else None)

    def _sweep(self, seen: dict[str, str | None]) -> None:
        """Delete what the log holds and the table does not. The state may be behind, so it is not asked."""
        known, extra = 0, []
        for entity in self._capture.entities():
            known += 1
            if seen.get(entity.entity_id) != entity.tenant:
                extra.append(entity)
        try:
            missing = sum(entity.entity_id not in seen for entity in extra)
            cause = f"table {self._settings.table} no longer has their rows"
            check_mass_delete(self._capture, deleting=missing, known=known, cause=cause)
        except Refused as error:
            self.problems.hold(_HELD, error)
            extra = [entity for entity in extra if entity.entity_id in seen]
        # Forgotten first, so that a row that comes back unchanged after a crash is captured.
        keys = (key for key, _ in self._capture.items("row/") if key.removeprefix("row/") not in seen)
        if _HELD not in self.problems.causes and (forgotten := dict.fromkeys(keys)):
            self._capture.commit([], forgotten)
        for start in range(0, len(extra), self._settings.page_size):
            page = extra[start : start + self._settings.page_size]
            self._capture.commit([change_of(entity, op="delete") for entity in page])
