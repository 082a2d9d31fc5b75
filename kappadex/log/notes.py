"""Notes: the small JSON objects that the store keeps about the log."""

from typing import TypeVar

import orjson
from pydantic import ValidationError

from kappadex.log.store import Store
from kappadex.schema.errors import Damaged
from kappadex.schema.formats import FORMAT, check_format
from kappadex.schema.validation import Model, explain


class Note(Model, extra="ignore"):
    format: int = FORMAT

    def encode(self) -> bytes:
        return orjson.dumps(self.model_dump(), option=orjson.OPT_APPEND_NEWLINE)


N = TypeVar("N", bound=Note)


def decode_note(kind: type[N], encoded: bytes, key: str) -> N:
    try:
        check_format(Note.model_validate_json(encoded).format, f"The store's {key}")
        return kind.model_validate_json(encoded)
    except ValidationError as error:
        raise Damaged(f"The store's {key} is malformed: {explain(error)}.") from error


def fetch_note(kind: type[N], store: Store, key: str) -> N | None:
    encoded = store.get(key)
    return None if encoded is None else decode_note(kind, encoded, key)
