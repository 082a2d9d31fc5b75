"""An outbox table: each row is a change, and its sequence number is the version.

Numbers are handed out before their transactions commit, so one that the cursor has passed may appear at any
later time. Each such gap is remembered and read again: the newest at each poll, all at each reconcile.
"""

from bisect import bisect_right
from collections.abc import Sequence
from threading import Event
from typing import Any

import sqlalchemy as sa

from kappadex.schema.changes import Change
from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.settings.feeds import OutboxSettings
from kappadex.sources.database import DatabaseSource, Reader, Table, bound
from kappadex.sources.parked import Reached
from kappadex.sources.problems import Problems
from kappadex.sources.rows import (
    Mapped,
    Row,
    change_of,
    digest_of,
    entity_id_of,
    entity_of,
    map_row,
    readers_of,
    text_of,
)
from kappadex.sources.source import Capture

_UPSERTS = {"upsert", "insert", "create", "update"}
_GAPS_AT_ONCE = 100
_REMEMBERED = 100
_LOWEST = -(2**63)


class OutboxSource(DatabaseSource):
    def __init__(self, settings: OutboxSettings) -> None:
        own = [settings.sequence_column, *settings.id_columns, settings.op_column, settings.version_column]
        super().__init__(settings, own)
        self._settings = settings

    def _reader(self, table: Table, capture: Capture, stop: Event) -> Reader:
        return _Reader(self._settings, table, capture, stop)


class _Reader:
    def __init__(self, settings: OutboxSettings, table: Table, capture: Capture, stop: Event) -> None:
        self._settings, self._table, self._capture, self._stop = settings, table, capture, stop
        self._sequence = table.c[settings.sequence_column]
        self.problems = Problems(capture, settings.dismiss)
        self._mapping = digest_of(settings.columns, settings.id_columns, settings.version_column)
        saved = capture.get(["cursor"]).get("cursor") or {}
        self._cursor: int = saved.get("last", _LOWEST)
        # Fingerprints of the highest and the latest rows, to notice a number that is used again.
        self._newest: dict[int, str | None] = {
            number: digest if saved["mapping"] == self._mapping else None
            for number, digest in saved.get("newest", [])
        }
        self._gaps = sorted((int(key.removeprefix("gap/")), last) for key, last in capture.items("gap/"))
        self._parked = {int(key.removeprefix("parked/")): name for key, name in capture.items("parked/")}
        self._unsaved: dict[str, Any] = {}
        self._suspect = False
        if saved.get("epoch", capture.epoch) != capture.epoch and self._cursor > _LOWEST:
            # Versions make a repeat harmless, so all that the table still holds is read again.
            self._unsaved = {f"gap/{first}": None for first, _ in self._gaps}
            self._gaps, self._newest = [], {}
            self._add_gap(_LOWEST + 1, self._cursor)

    def poll(self) -> None:
        self._check_numbers()
        newest = self._table.scalar(sa.func.max(self._sequence))
        if newest is not None and not isinstance(newest, int):
            raise BadInput(f"Column {self._settings.sequence_column} must hold only integers.")
        fresh = [(self._cursor + 1, newest)] if newest is not None and newest > self._cursor else []
        self._read(self._gaps[-_GAPS_AT_ONCE:] + fresh)

    def reconcile(self) -> None:
        self.poll()
        oldest = self._table.scalar(sa.func.min(self._sequence))
        ranges = [] if oldest is None else [gap for gap in self._gaps if gap[1] >= oldest]
        for number, name in list(self._parked.items()):
            gone = self._table.scalar(self._sequence, self._sequence == bound(number)) is None
            if gone and name == _row_name(number):
                self.problems.clear(name)
            if gone or name not in self.problems.causes:
                self._park(number, None)
        ranges += [(number, number) for number in self._parked]
        for start in range(0, len(ranges), _GAPS_AT_ONCE):
            self._read(ranges[start : start + _GAPS_AT_ONCE])
        if self._unsaved:
            self._commit([])
        self.problems.report()

    def _read(self, ranges: Sequence[tuple[int, int]]) -> None:
        if ranges and not self._stop.is_set():
            within = sa.or_(*(self._sequence.between(bound(first), bound(last)) for first, last in ranges))
            for page in self._table.pages([self._settings.sequence_column], within):
                self._capture_page(page)
                if self._stop.is_set():
                    break
        self.problems.report()

    def _capture_page(self, page: Sequence[Row]) -> None:
        rows = [(row, self._map(row)) for row in page]
        reached = Reached(
            self._capture, self._settings, [mapped.entity for _, mapped in rows if mapped.entity]
        )
        changes = []
        for row, (entity, change, readers, problem) in rows:
            number, version = row[self._settings.sequence_column], self._version(row)
            version = version if isinstance(version, int) else None
            name = f"{entity.tenant}/{entity.entity_id}" if entity else _row_name(number)
            self._pass(number, None if problem else self._digest(row))
            self.problems.clear(_row_name(number))
            if change:
                changes.append(change)
                if reached.captured(change):
                    self.problems.clear(name)
                elif self._suspect and number < self._cursor and reached.superseded(change.entity, version):
                    cause = f"Outbox row {number} is new, but lost to one with a higher number."
                    self.problems.note(name, f"{cause} If the numbering started again: {self._remedy()}")
            if problem and not (entity and reached.superseded(entity, version)):
                self.problems.note(name, f"Outbox row {number}: {problem}")
                if entity and not change:
                    changes += reached.park(entity, version, readers, f"outbox-{number}-parked")
            self._park(number, name if problem and not change else None)
        self._unsaved |= reached.take()
        self._commit(changes)

    def _map(self, row: Row) -> Mapped:
        settings, source = self._settings, self._capture.name
        op = text_of(row[settings.op_column]).strip().lower()
        entity = readers = problem = None
        try:
            entity_id = entity_id_of(row[name] for name in settings.id_columns)
            entity = entity_of(settings, source, entity_id, row)
            if settings.readers_column and op not in ("delete", "erase"):
                readers, problem = readers_of(row, settings.readers_column)
            if (version := self._version(row)) is None:
                raise BadInput(f"Column {settings.version_column} is NULL.")
            if op in _UPSERTS:
                return map_row(settings, source, entity_id, row, version=version)
            if op not in ("delete", "acl", "erase"):
                raise BadInput(f"Column {settings.op_column} holds no known operation.")
            return Mapped(entity, change_of(entity, op=op, acl=readers, version=version), readers, problem)
        except BadInput as error:
            return Mapped(entity, None, readers, str(error))

    def _version(self, row: Row) -> Any:
        return row[self._settings.version_column or self._settings.sequence_column]

    def _digest(self, row: Row) -> str:
        return digest_of(list(row.values()))[:12]

    def _pass(self, number: int, digest: str | None) -> None:
        """Move the cursor to a row, or take the row out of its gap."""
        if number > self._cursor:
            self._add_gap(self._cursor + 1, number - 1)
            self._cursor = number
        elif (index := self._gap_index(number)) is not None:
            first, last = self._gaps.pop(index)
            self._unsaved[f"gap/{first}"] = None
            self._add_gap(first, number - 1)
            self._add_gap(number + 1, last)
        self._newest.pop(number, None)
        self._newest[number] = digest

    def _add_gap(self, first: int, last: int) -> None:
        if first <= last:
            self._gaps.insert(bisect_right(self._gaps, (first, last)), (first, last))
            self._unsaved[f"gap/{first}"] = last

    def _gap_index(self, number: int) -> int | None:
        index = bisect_right(self._gaps, number, key=lambda gap: gap[0]) - 1
        return index if index >= 0 and number <= self._gaps[index][1] else None

    def _park(self, number: int, name: str | None) -> None:
        """A parked row is read again at each reconcile, in case it was corrected."""
        if self._parked.pop(number, None) != name:
            self._unsaved[f"parked/{number}"] = name
        if name is not None:
            self._parked[number] = name

    def _commit(self, changes: Sequence[Change]) -> None:
        recent = {*sorted(self._newest)[-_REMEMBERED:], *list(self._newest)[-_REMEMBERED:]}
        newest = [(number, digest) for number, digest in self._newest.items() if number in recent]
        self._newest = dict(newest)
        cursor = {"last": self._cursor, "newest": newest, "mapping": self._mapping}
        state, self._unsaved = self._unsaved | self.problems.take(), {}
        self._capture.commit(changes, state | {"cursor": cursor | {"epoch": self._capture.epoch}})

    def _check_numbers(self) -> None:
        """Refuse a table whose numbering started again: its rows would be missed, or lose to older ones."""
        number = self._table.scalar(sa.func.max(self._sequence), self._sequence <= bound(self._cursor))
        in_gap = number is not None and self._gap_index(number) is not None
        # All above an unseen row is gone: a late commit after pruning, or numbering that started far below.
        self._suspect = in_gap and bool(self._newest) and not self._settings.version_column
        if number is None or number in self._parked or in_gap:
            return
        for page in self._table.pages([self._settings.sequence_column], self._sequence == bound(number)):
            if self._newest.get(number, "") not in (None, self._digest(page[0])):
                raise Refused(
                    f"Row {number} of {self._settings.table} is not the row that was captured under that "
                    "number: the numbering has started again, or the row was edited.",
                    hint=self._remedy(),
                )

    def _remedy(self) -> str:
        return (
            f"Renumber the rows that are new, and the sequence, to above {self._cursor}, and delete "
            "the rest. On SQLite, declare the column with AUTOINCREMENT."
        )


def _row_name(number: int) -> str:
    return f"row {number}"
