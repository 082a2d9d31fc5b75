"""A table's Debezium topic, turned into complete upserts and single deletes.

Each applied record is logged under an event id that depends on that record alone, and no two are
merged. Reading a stretch again, after a crash or a restore, therefore only repeats events that the log drops.
What concerns a whole table, a truncate or the end of a snapshot, waits until every partition has caught up.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.settings.feeds import DebeziumSettings
from kappadex.sources.consumer import Handler, KafkaSource, Record
from kappadex.sources.debezium_records import (
    RowEvent,
    Stamp,
    is_news,
    is_older,
    parse,
    precedes,
    row_id,
    shares_place,
)
from kappadex.sources.debezium_rows import PREFIX, Rows, RowState
from kappadex.sources.guard import check_mass_delete
from kappadex.sources.problems import Problems
from kappadex.sources.rows import digest_of
from kappadex.sources.source import Capture

_PAGE = 500


class DebeziumSource(KafkaSource):
    _settings: DebeziumSettings

    def __init__(self, settings: DebeziumSettings) -> None:
        self._settings = settings

    def _handler(self, capture: Capture, problems: Problems) -> Handler:
        return _Table(self._settings, capture, problems)


class _Table(Handler):
    def __init__(self, settings: DebeziumSettings, capture: Capture, problems: Problems) -> None:
        super().__init__(capture, problems)
        self._settings = settings
        self._rows = Rows(settings, capture)
        self._events: dict[str, RowEvent | BadInput | None] = {}
        self._unsaved: dict[str, Any] = {}
        self._moves: dict[str, Any] = {}
        self._floors = {key.removeprefix("floor/"): Stamp(*stamp) for key, stamp in capture.items("floor/")}
        self._owed = dict(capture.items("owed/"))
        self._reconciled = capture.get(["epoch"]).get("epoch") == capture.epoch

    def load(self, records: Sequence[Record]) -> None:
        ids, moves = set(), []
        self._events = {}
        for record in records:
            try:
                event = self._events[record.id] = parse(record)
            except BadInput as error:
                self._events[record.id] = error
                with suppress(BadInput):
                    ids.add(row_id(record.key))
                continue
            if event and event.entity_id:
                ids.add(event.entity_id)
                moves += [_move(event)] if event.old_id else []
        self._rows.load(ids)
        self._moves = self.capture.get(moves) if moves else {}

    def take(self, record: Record, *, may_wait: bool) -> bool:
        event = self._events[record.id]
        if isinstance(event, BadInput):
            self._refuse(record, event)
        elif event and event.op == "t":
            self._note_truncate(record, event)
        elif event:
            return self._take_row(record, event, may_wait)
        return True

    def commit(self, state: dict[str, Any]) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        self._rows.commit(state | unsaved | self.problems.take())

    def deferred(self) -> list[Callable[[], None]]:
        work: list[Callable[[], None]] = [] if self._reconciled else [self._reconcile]
        return work + [partial(self._settle, key, owed) for key, owed in self._owed.items()]

    def _refuse(self, record: Record, error: BadInput) -> None:
        name = record.name
        with suppress(BadInput):
            name = row_id(record.key)
            self._rows[name].kept = {}  # The record may have changed any column.
        self.problems.note(name, f"At {record.name}: {error}")

    def _take_row(self, record: Record, event: RowEvent, may_wait: bool) -> bool:
        state = self._rows[event.entity_id]
        fresh = self._is_fresh(event, state)
        # Without a position of its own, a delete may have been a repeat. Then the row's last change follows.
        undone = not fresh and state.stamp is None and state.deletes > 1 and event.stamp == state.streamed
        if fresh or (undone and event.op in ("c", "u")):
            if event.op == "r" or (event.stamp and not state.overlaps(event.stamp)):
                state.snapshot_kept = None
            elif event.stamp and state.snapshot_kept is None:
                state.snapshot_kept = self._rows.copy(state.kept)
            kept = state.kept if event.op != "c" or undone else {}
            if event.old_id and not undone:
                move = self._move_of(event)
                if not move and may_wait and self._rows.lacking(event.row):
                    return False
                kept = state.inherit(event.stamp, move["kept"] if move else {})
                self._moves[_move(event)] = self._unsaved[_move(event)] = None
            by_position = (
                event.stamp and event.op != "r" and not (undone or shares_place(event, state.streamed))
            )
            self._apply(
                record,
                event,
                digest_of(event.entity_id, event.stamp, event.op) if by_position else record.id,
                kept,
            )
        state.after_delete = event.op == "d"
        if event.ends_snapshot and event.stamp and fresh and self._settings.sweep:
            self._owe("sweep", record, event)
        return True

    def _move_of(self, event: RowEvent) -> dict[str, Any] | None:
        """What the delete of a key change left for its create."""
        move: dict[str, Any] | None = self._moves.get(_move(event))
        return (
            None if move and move["stamp"] and event.stamp and Stamp(*move["stamp"]) != event.stamp else move
        )

    def _is_fresh(self, event: RowEvent, state: RowState) -> bool:
        floor = self._floors.get(event.table)
        if event.op == "r":
            return not is_older(event.stamp, state.streamed) and not is_older(event.stamp, floor)
        if event.op == "tombstone":
            return not state.after_delete  # Alone, it is all that compaction or flattening left of a delete.
        truncated = event.op != "d" and event.stamp and floor and precedes(event.stamp, floor)
        if event.images and shares_place(event, state.streamed):
            return event.images[0] == state.image and state.stamp == state.streamed and not truncated
        return is_news(event.stamp, state.streamed) and not truncated

    def _apply(self, record: Record, event: RowEvent, event_id: str, kept: dict[str, Any]) -> None:
        state, problem = self._rows[event.entity_id], None
        if event.op in ("d", "tombstone"):
            self._rows.delete(event.entity_id, event_id)
            state.deletes += 1
            if event.new_id:
                move = {"stamp": event.stamp and list(event.stamp), "kept": self._rows.copy(state.kept)}
                self._moves[_move(event)] = self._unsaved[_move(event)] = move
            if event.stamp:
                state.kept = {}
        else:
            problem = self._rows.upsert(event.entity_id, event.row, event_id, kept)
            state.table = event.table
            own = [event.op == "r", record.timestamp]
            state.kept["origin"] = kept.get("origin", [False, 0]) if self._rows.lacking(event.row) else own
        self.problems.note(event.entity_id, problem)
        state.stamp, state.sent, state.event = event.stamp, list(record[:3]), event_id
        state.image = event.images[1] if event.images else None
        if event.stamp and event.op == "r":
            state.snapshot, state.snapshot_sent = event.stamp, record.timestamp
        elif event.stamp:
            state.streamed = event.stamp

    def _note_truncate(self, record: Record, event: RowEvent) -> None:
        floor = self._floors.get(event.table)
        if event.stamp and floor and not precedes(floor, event.stamp):
            return
        if event.stamp:
            self._floors[event.table] = event.stamp
            self._unsaved[f"floor/{event.table}"] = list(event.stamp)
        self._owe("truncate", record, event)

    def _owe(self, kind: str, record: Record, event: RowEvent) -> None:
        stamp = event.stamp and list(event.stamp)
        owed = {"kind": kind, "table": event.table, "stamp": stamp, "sent": list(record[:3])}
        key = f"owed/{kind} of {event.table}"
        self._owed[key] = self._unsaved[key] = owed

    def _settle(self, key: str, owed: dict[str, Any]) -> None:
        if self._owed.get(key) is not owed:
            return  # A later one took its place, and has its own wait.
        known, gone = 0, []
        for row_key, saved in self.capture.items(PREFIX):
            state = RowState.load(saved)
            entity_id = row_key.removeprefix(PREFIX)
            if state.table in (None, owed["table"]) and (state.tenant or entity_id in self.problems.causes):
                known += 1
                gone += [entity_id] if _is_gone(state, owed) else []
        name = key.removeprefix("owed/")
        if owed["kind"] == "sweep":
            try:
                cause = f"the last snapshot of {owed['table']} lacks their rows"
                check_mass_delete(self.capture, deleting=len(gone), known=known, cause=cause)
            except Refused as error:
                self.problems.hold(name, error)
                return
        for start in range(0, len(gone), _PAGE):
            self._rows.load(page := gone[start : start + _PAGE])
            for entity_id in page:
                self._rows.end(entity_id)
                self.problems.clear(entity_id)
            self.commit({})
        del self._owed[key]
        self.problems.clear(name)
        self.commit({key: None})

    def _reconcile(self) -> None:
        """In a new epoch, square the log's documents with the state that reading the topic has rebuilt."""
        entities = list(self.capture.entities())
        for start in range(0, len(entities), _PAGE):
            self._rows.load(entity.entity_id for entity in entities[start : start + _PAGE])
            for tenant, _, entity_id in entities[start : start + _PAGE]:
                state = self._rows[entity_id]
                if not state.sent:  # Its records have left the topic. A later delete must still find it.
                    state.tenant, state.event = tenant, digest_of(entity_id, self.capture.epoch)
                elif state.tenant != tenant:
                    self._rows.remove(tenant, entity_id, None)
            self.commit({})
        self.commit({"epoch": self.capture.epoch})
        self._reconciled = True


def _move(event: RowEvent) -> str:
    """The same for both halves of a key change."""
    return f"move/{digest_of(event.old_id or event.entity_id, event.new_id or event.entity_id)}"


def _is_gone(state: RowState, owed: dict[str, Any]) -> bool:
    stamp = Stamp(*owed["stamp"]) if owed["stamp"] else None
    if owed["kind"] == "truncate" and stamp and state.stamp:
        return precedes(state.stamp, stamp)
    if owed["kind"] == "sweep" and stamp and state.snapshot and state.snapshot.position == stamp.position:
        return False
    return not state.sent or _sent_before(state.sent, owed["sent"])


def _sent_before(first: list[int], second: list[int]) -> bool:
    """Each is a timestamp, a partition and an offset."""
    return first[2] < second[2] if first[1] == second[1] else first[0] < second[0]
