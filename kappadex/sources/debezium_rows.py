"""What is remembered of each row of a Debezium topic, and the changes that one record makes to it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from kappadex.log.payloads import Payload
from kappadex.schema.changes import Change
from kappadex.schema.entities import Entity
from kappadex.schema.errors import Damaged
from kappadex.schema.settings.feeds import DebeziumSettings
from kappadex.sources.debezium_records import Stamp, is_older, placeholders
from kappadex.sources.parked import narrow
from kappadex.sources.rows import change_of, is_deleted, map_row, text_spans
from kappadex.sources.source import Capture

PREFIX = "row/"
_CLOCK_MARGIN_MILLISECONDS = 1000


@dataclass
class RowState:
    tenant: str | None = None
    """Set while the row may be indexed."""
    table: str | None = None
    streamed: Stamp | None = None
    """Of the last streamed change. No snapshot moves it: a change that overlaps one has a lower position."""
    stamp: Stamp | None = None
    """Of the last record applied, as are the next three."""
    sent: list[int] = field(default_factory=list)
    event: str = ""
    image: str | None = None
    snapshot: Stamp | None = None
    snapshot_sent: int = 0
    snapshot_kept: dict[str, Any] | None = None
    """What the snapshot showed, while changes that it may already hold are being streamed."""
    deletes: int = 0
    after_delete: bool = False
    readers: list[str] | None = None
    """The list in force."""
    kept: dict[str, Any] = field(default_factory=dict)
    """Where the columns' last values are, for when a record leaves them out."""

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "RowState":
        stamps: dict[str, Any] = {
            name: Stamp(*saved[name]) for name in ("streamed", "stamp", "snapshot") if name in saved
        }
        return cls(**saved | stamps)

    def overlaps(self, stamp: Stamp | None) -> bool:
        """Whether the snapshot's row may already hold this change. A snapshot can be ahead of its position."""
        sent = (self.snapshot_sent + _CLOCK_MARGIN_MILLISECONDS) * 1000
        return bool(stamp and self.snapshot and stamp.microseconds <= sent)

    def inherit(self, stamp: Stamp | None, moved: dict[str, Any]) -> dict[str, Any]:
        """What stands in for placeholders when a row moves to this key: what the old key had, unless the
        snapshot already holds the move. The old key may then show another row, and this key the right one."""
        from_snapshot, sent = moved.get("origin", (False, 0))
        if self.snapshot_kept is None or (not from_snapshot and sent >= self.snapshot_sent):
            return moved
        holds_it = not from_snapshot or self.stamp == self.snapshot or is_older(stamp, self.snapshot)
        return self.snapshot_kept if holds_it else {}  # In doubt, a problem is better than the wrong text.

    def save(self) -> dict[str, Any]:
        values = vars(self).items()
        return {name: list(v) if isinstance(v, Stamp) else v for name, v in values if v is not None}


class Rows:
    """One batch. Its changes are logged first, since the state names their payloads."""

    def __init__(self, settings: DebeziumSettings, capture: Capture) -> None:
        self._settings, self._capture = settings, capture
        self._placeholders = placeholders(settings.placeholder)
        self._loaded: dict[str, RowState] = {}
        self._touched: set[str] = set()
        self._changes: list[Change] = []
        self._unlogged: list[dict[str, Any]] = []

    def load(self, entity_ids: Iterable[str]) -> None:
        keys = {PREFIX + entity_id for entity_id in entity_ids}
        saved = self._capture.get(list(keys))
        self._loaded = {key: RowState.load(saved.get(key, {})) for key in keys}

    def __getitem__(self, entity_id: str) -> RowState:
        self._touched.add(PREFIX + entity_id)
        return self._loaded[PREFIX + entity_id]

    def commit(self, state: dict[str, Any]) -> None:
        logged = self._capture.commit(self._changes) if self._changes else []
        for kept in self._unlogged:
            kept["payload_ref"] = logged[kept.pop("change")].event.payload_ref
        self._capture.commit([], state | {key: self._loaded[key].save() for key in self._touched})
        self._touched, self._changes, self._unlogged = set(), [], []

    def lacking(self, row: dict[str, Any]) -> list[str]:
        return [name for name in self._settings.columns if name in row and row[name] in self._placeholders]

    def delete(self, entity_id: str, event_id: str) -> None:
        """What a record's delete does. Where all rows have one tenant, it needs no state."""
        if self._settings.tenant_column:
            self.end(entity_id)
        else:
            self.remove(self._settings.tenant, entity_id, event_id)

    def end(self, entity_id: str) -> None:
        """Delete what the row's last record left. The event id is the same whatever the cause, since on a
        second reading a truncate and a later record may come in the other order."""
        if tenant := (state := self[entity_id]).tenant:
            self.remove(tenant, entity_id, f"{state.event}-end")

    def remove(self, tenant: str, entity_id: str, event_id: str | None) -> None:
        entity, state = Entity(tenant, self._capture.name, entity_id), self[entity_id]
        self._changes.append(change_of(entity, op="delete", event_id=event_id))
        if tenant == state.tenant:
            state.tenant = state.readers = None

    def upsert(self, entity_id: str, row: dict[str, Any], event_id: str, kept: dict[str, Any]) -> str | None:
        """Return the problem, if there is one. `kept` stands in for the columns that the record lacks."""
        settings, state = self._settings, self[entity_id]
        lacking = self.lacking(row)
        found = self._recall(kept, lacking)
        lost = [name for name in lacking if name not in found]
        row = row | dict.fromkeys(lost) | found
        entity, change, readers, problem = map_row(
            settings, self._capture.name, entity_id, row, event_id=event_id
        )
        if lost:
            change = None
            problem = (
                f"Column {lost[0]} arrived as the TOAST placeholder, and its earlier value is not known. "
                "Set REPLICA IDENTITY FULL on the table and update the row."
            )
        # A soft-deleted row may come back with only placeholders, so what is kept of it stays.
        gone = settings.deleted_column in row and is_deleted(settings, row)
        if gone:
            self.delete(entity_id, event_id)
        elif entity is None or state.tenant != entity.tenant:
            self.end(entity_id)
        if gone or entity is None or change is None:
            self._keep_only(state, kept, row, lacking)
        if gone or entity is None:
            return None if gone else problem
        if change:
            state.kept = {"entity": list(entity), "change": len(self._changes)}
            state.kept["columns"] = self._places(row)
            self._unlogged.append(state.kept)
        if change := change or narrow(entity, state.readers, readers, event_id=event_id):
            self._changes.append(change)
            state.readers = None if change.acl is None else list(change.acl)
        state.tenant = entity.tenant
        return problem

    def copy(self, kept: dict[str, Any]) -> dict[str, Any]:
        copied = dict(kept)
        if "change" in copied:
            self._unlogged.append(copied)
        return copied

    def _places(self, row: dict[str, Any]) -> dict[str, Any]:
        """Text and metadata stay in the payload. Readers and tenants are names, which state may hold."""
        settings = self._settings
        places: dict[str, Any] = {name: {"span": span} for name, span in text_spans(settings, row).items()}
        places |= {name: {} for name in settings.metadata_columns}
        for name in filter(None, (settings.tenant_column, settings.readers_column)):
            places[name] = {"value": row.get(name)}
        return places

    def _keep_only(self, state: RowState, kept: dict[str, Any], row: dict[str, Any], same: list[str]) -> None:
        """After a record that stored no payload: forget the columns that it may have changed."""
        columns = kept.get("columns", {})
        earlier = self._recall(kept, [name for name in columns if name not in same])
        same = same + [name for name, value in earlier.items() if name in row and row[name] == value]
        state.kept = self.copy(kept | {"columns": {name: columns[name] for name in same if name in columns}})

    def _recall(self, kept: dict[str, Any], names: list[str]) -> dict[str, Any]:
        places = {name: kept["columns"][name] for name in names if name in kept.get("columns", {})}
        found = {name: place["value"] for name, place in places.items() if "value" in place}
        if len(found) < len(places) and (payload := self._payload(kept)):
            text = payload.content.decode()
            for name in places.keys() - found.keys():
                span = places[name].get("span")
                found[name] = text[span[0] : span[1]] if span else payload.metadata.get(name)
        return found

    def _payload(self, kept: dict[str, Any]) -> Payload | None:
        if "change" in kept:
            change = self._changes[kept["change"]]
            return Payload(change.content(), "", change.metadata)
        try:
            return self._capture.payload(Entity(*kept["entity"]), kept["payload_ref"])
        except Damaged:
            return None
