"""Debezium's JSON in its several shapes, and the order of its changes."""

import base64
import hashlib
import uuid
from typing import Any, NamedTuple

import orjson

from kappadex.schema.errors import BadInput
from kappadex.sources.consumer import Record
from kappadex.sources.rows import digest_of, entity_id_of, text_of

_SNAPSHOT_ENDS = ("last", "last_in_data_collection")
_CLOCK_MARGIN_MICROSECONDS = 600 * 10**6


class Stamp(NamedTuple):
    """Where and when the database made a change: PostgreSQL's LSN, or MySQL's file number, offset and row."""

    position: list[int]
    microseconds: int


class RowEvent(NamedTuple):
    op: str
    """Debezium's: r, c, u, d or t. A null record is a `tombstone`."""
    entity_id: str
    row: dict[str, Any]
    table: str
    stamp: Stamp | None
    ends_snapshot: bool
    old_id: str | None
    new_id: str | None
    """The other half of a key change."""
    images: tuple[str, str] | None
    """MySQL only: fingerprints of the row before and after."""


def parse(record: Record) -> RowEvent | None:
    """None for a record that is about no row. Raises BadInput."""
    value = _unwrap(record.value, "value")
    if value is not None and not isinstance(value, dict):
        raise BadInput("The value is not a JSON object.")
    images = None
    if value and "op" in value and isinstance(value.get("source"), dict) and _is_envelope(value):
        op, row, source = value["op"], value.get("after"), value["source"]
        if source.get("file"):
            images = digest_of(value.get("before")), digest_of(row)
    else:
        row, source = value, _added_fields(value or {}, record.headers)
        op = source.get("op") or ("tombstone" if value is None else "u")
        if text_of(source.get("deleted")) == "true":
            op = "d"
    if op == "m":
        return None
    if op not in ("r", "c", "u", "d", "t", "tombstone") or (
        op in ("r", "c", "u") and not isinstance(row, dict)
    ):
        raise BadInput("The value is no change that Debezium writes.")
    old_id, new_id = (
        row_id(key) if (key := record.headers.get(f"__debezium.{name}")) else None
        for name in ("oldkey", "newkey")
    )
    table = ".".join(text_of(source[name]) for name in ("db", "schema", "table") if source.get(name))
    ends = op == "r" and source.get("snapshot") in _SNAPSHOT_ENDS
    entity_id = "" if op == "t" else row_id(record.key)
    return RowEvent(op, entity_id, row or {}, table, _stamp(source), ends, old_id, new_id, images)


def row_id(key: bytes | None) -> str:
    columns = _unwrap(key, "key")
    if columns is None:
        raise BadInput("The record has no key.", hint="The table needs a primary key.")
    return entity_id_of(columns.values() if isinstance(columns, dict) else [columns])


def is_news(stamp: Stamp | None, last: Stamp | None) -> bool:
    """Whether a streamed change follows the row's last one, and so is not being delivered again.

    A later time with a lower position is news too: an insert that waited for a delete to commit, or the first
    change after a failover or an upgrade reset the positions.
    """
    return not stamp or not last or stamp.position > last.position or stamp.microseconds > last.microseconds


def shares_place(event: RowEvent, last: Stamp | None) -> bool:
    """Whether a MySQL change is at the row's last binlog offset, as all of a compressed transaction are."""
    stamp = event.stamp
    if not (event.images and stamp and last):
        return False
    return stamp.position[:2] == last.position[:2] and stamp.microseconds == last.microseconds


def is_older(stamp: Stamp | None, other: Stamp | None) -> bool:
    """Whether both position and time say so. This is the only way that a snapshot's row can be stale."""
    return bool(stamp and other and stamp.position < other.position and not is_news(stamp, other))


def precedes(stamp: Stamp, truncate: Stamp) -> bool:
    """A truncate locks its table, so positions decide, unless the times show that they were reset."""
    apart = truncate.microseconds - stamp.microseconds
    if stamp.microseconds and truncate.microseconds and abs(apart) > _CLOCK_MARGIN_MICROSECONDS:
        return apart > 0
    return stamp.position < truncate.position


def placeholders(placeholder: str) -> list[Any]:
    """The forms that the TOAST placeholder takes in text, binary, array and hstore columns."""
    raw = placeholder.encode()
    texts = [placeholder, base64.b64encode(raw).decode(), raw.hex()]
    name = str(uuid.UUID(bytes=hashlib.md5(raw, usedforsecurity=False).digest(), version=3))
    mapping = {placeholder: placeholder}
    return [*texts, *([text] for text in texts), [name], list(raw), mapping, orjson.dumps(mapping).decode()]


def _is_envelope(value: dict[str, Any]) -> bool:
    return "after" in value or "before" in value or value["op"] in ("t", "m")


def _unwrap(raw: bytes | None, what: str) -> Any:
    try:
        value = orjson.loads(raw) if raw else None
    except orjson.JSONDecodeError:
        raise BadInput(f"The {what} is not JSON.", hint="Use Kafka Connect's JsonConverter.") from None
    if isinstance(value, dict) and value.keys() == {"schema", "payload"}:
        return value["payload"] if isinstance(value["schema"], dict | None) else value
    return value


def _added_fields(row: dict[str, Any], headers: dict[str, bytes | None]) -> dict[str, Any]:
    """What `add.headers` and `add.fields` kept of the envelope. A bare `ts_ms` is not the database's time."""
    added = {name: value.decode(errors="replace") for name, value in headers.items() if value} | row
    return {
        name.removeprefix("__").removeprefix("source_"): value
        for name, value in added.items()
        if name.startswith("__") and not name.startswith("__ts_")
    }


def _stamp(source: dict[str, Any]) -> Stamp | None:
    try:
        if source.get("lsn") is not None:
            position = [int(source["lsn"])]
        elif source.get("file") and "row" in source:
            position = [int(str(source["file"]).rpartition(".")[2]), int(source["pos"]), int(source["row"])]
        else:
            return None
        stamp = Stamp(position, int(source.get("ts_us") or 0) or int(source.get("ts_ms") or 0) * 1000)
        orjson.dumps(list(stamp))  # It must fit the state.
    except (KeyError, TypeError, ValueError):
        raise BadInput("The record's source position is malformed.") from None
    return stamp
