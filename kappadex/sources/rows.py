"""How a database row becomes a change. Every BadInput here names a column and holds none of its value."""

import base64
import hashlib
import math
from collections.abc import Iterable, Mapping
from datetime import date, time
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from kappadex.schema.changes import Change
from kappadex.schema.entities import Acl, Entity, Readers
from kappadex.schema.errors import BadInput
from kappadex.schema.settings.feeds import RowSettings
from kappadex.schema.validation import explain

Row = Mapping[str, Any]
SEPARATOR = "\n\n"

_ACL: TypeAdapter[Readers] = TypeAdapter(Acl)
_UNSET = {"", "0", "f", "false", "n", "no", "00", "aa=="}  # The last two: a zero byte, in hex and base64.


class Mapped(NamedTuple):
    """What a row says. With a `problem` it may still say who can read it, and where it belongs."""

    entity: Entity | None = None
    change: Change | None = None
    readers: Readers | None = None
    problem: str | None = None


def map_row(settings: RowSettings, source: str, entity_id: str, row: Row, **fields: Any) -> Mapped:
    """An upsert, or a delete if the row is flagged. `fields` are passed on to the change."""
    entity = readers = problem = None
    try:
        entity = entity_of(settings, source, entity_id, row)
        if settings.readers_column:
            readers, problem = readers_of(row, settings.readers_column)
        if is_deleted(settings, row):
            return Mapped(entity, change_of(entity, op="delete", **fields))
        metadata = {name: _plain(value_of(row, name)) for name in settings.metadata_columns}
        change = change_of(entity, acl=readers, metadata=metadata, **_content(settings, row), **fields)
    except BadInput as error:
        return Mapped(entity, None, readers, str(error))
    return Mapped(entity, change, readers, problem)


def change_of(entity: Entity, **fields: Any) -> Change:
    try:
        return Change(**entity._asdict(), **{k: v for k, v in fields.items() if v is not None})
    except ValidationError as error:
        raise BadInput(f"{explain(error)}.") from None


def entity_of(settings: RowSettings, source: str, entity_id: str, row: Row) -> Entity:
    """A row without a tenant never falls to the default one."""
    tenant = text_of(value_of(row, settings.tenant_column)) if settings.tenant_column else settings.tenant
    return change_of(Entity(tenant, source, entity_id), op="delete").entity


def entity_id_of(key: Iterable[Any]) -> str:
    """A key's values, joined by slashes. Within the parts of a composite key, `%` and `/` are escaped."""
    values = list(key)
    if None in values:
        raise BadInput("A key column is NULL.")
    parts = [text_of(value) for value in values]
    if len(parts) > 1:
        parts = [part.replace("%", "%25").replace("/", "%2F") for part in parts]
    return change_of(Entity("any", "any", "/".join(parts)), op="delete").entity_id


def is_deleted(settings: RowSettings, row: Row) -> bool:
    flag = value_of(row, settings.deleted_column) if settings.deleted_column else None
    return text_of(flag).strip().lower() not in _UNSET


def readers_of(row: Row, column: str) -> tuple[Readers, str | None]:
    """The readers, and a problem if they are unreadable. Any doubt gives nobody."""
    try:
        value = value_of(row, column)
        if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
            value = orjson.loads(value)
        if value in (None, "", "null"):
            return (), None
        names = value if isinstance(value, list | tuple) else [value]
        if not any(isinstance(name, dict | list | bool) for name in names):
            return _ACL.validate_python([text_of(name) for name in names]), None
    except (BadInput, ValueError):
        pass
    return (), f"Column {column} holds no list of readers within the limits, so nobody may read the document."


def value_of(row: Row, column: str) -> Any:
    if column not in row:
        raise BadInput(f"The row has no column {column}.")
    return row[column]


def text_of(value: Any) -> str:
    plain = _plain(value)
    if isinstance(plain, str):
        return plain
    return "" if plain is None else _json(plain).decode()


def digest_of(*parts: Any) -> str:
    """A fingerprint of plain values."""
    return hashlib.sha256(ascii(_plain(parts)).encode()).hexdigest()[:32]


def text_spans(settings: RowSettings, row: Row) -> dict[str, list[int]]:
    """Where each text column lies in the document's text."""
    spans, start = {}, 0
    for name in settings.text_columns:
        size = len(text_of(row[name]))
        spans[name] = [start, start + size]
        start += size + len(SEPARATOR) if size else 0
    return spans


def _content(settings: RowSettings, row: Row) -> dict[str, Any]:
    values = [value_of(row, name) for name in settings.text_columns]
    if not any(isinstance(value, bytes) for value in values):
        return {"text": SEPARATOR.join(filter(None, map(text_of, values))), "media_type": settings.media_type}
    if len(values) > 1 or settings.media_type is None:
        raise BadInput("A binary column must be the only one of text_columns, and needs a media_type.")
    return {"content_base64": base64.b64encode(values[0]).decode(), "media_type": settings.media_type}


def _plain(value: Any) -> Any:
    """The value in JSON's types. What has none, such as a decimal or a UUID, becomes its text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def _json(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError as error:
        raise BadInput(f"A column cannot be written as JSON: {error}.") from None
