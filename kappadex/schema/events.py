"""An event: a change as the log keeps it, with its content moved behind `payload_ref`."""

from operator import attrgetter
from typing import Annotated

import orjson
from pydantic import AwareDatetime, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from kappadex.schema.changes import Op, Reason, Version
from kappadex.schema.entities import DEFAULT_TENANT, Acl, Entity, EntityId, Name, SourceName
from kappadex.schema.errors import BadInput
from kappadex.schema.formats import FORMAT, check_format
from kappadex.schema.validation import explain

_CONFIG = ConfigDict(title="kappadex event", extra="forbid", defer_build=True, hide_input_in_errors=True)


# Not a Model: a replay decodes these by the million, and slots are quicker to fill and to read.
@dataclass(slots=True, frozen=True, kw_only=True, config=_CONFIG)
class Event:
    """One record of the log."""

    format: Annotated[int, Field(ge=1, le=FORMAT)] = FORMAT
    tenant: Name = DEFAULT_TENANT
    source: SourceName
    entity_id: EntityId
    op: Op
    version: Version | None = None
    payload_ref: Annotated[
        str | None, Field(pattern=r"^[0-9a-f]{64}$", description="SHA-256 of the payload. Upserts only.")
    ] = None
    acl: Acl | None = None
    event_id: Name | None = None
    occurred_at: Annotated[AwareDatetime, Field(description="When the source changed.")]
    logged_at: Annotated[AwareDatetime | None, Field(description="Defaults to occurred_at.")] = None
    actor: Name | None = None
    reason: Reason | None = None
    bulk: Annotated[bool, Field(description="Part of an import: single writes are built first.")] = False
    traceparent: Annotated[Name | None, Field(description="W3C trace context of the write.")] = None

    @property
    def entity(self) -> Entity:
        return Entity(self.tenant, self.source, self.entity_id)

    def __post_init__(self) -> None:
        if (self.op == "upsert") != (self.payload_ref is not None):
            raise ValueError("an upsert needs a payload_ref, and no other op takes one")
        if self.op == "acl" and self.acl is None:
            raise ValueError("op acl needs an acl list")


EVENT = TypeAdapter(Event)
FIELDS = tuple(Event.__dataclass_fields__)
_values = attrgetter(*FIELDS)


def encode_event(event: Event) -> bytes:
    """One line of JSON."""
    return orjson.dumps(
        {name: value for name, value in zip(FIELDS, _values(event), strict=True) if value is not None}
    )


def decode_event(value: bytes) -> Event:
    """Raise BadInput for a malformed event, and Refused for one of a later format, which is never skipped."""
    try:
        event: Event = EVENT.validator.validate_json(value)
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"] == ("format",) and isinstance(problem["input"], int):
                check_format(problem["input"], "An event in the log")
        raise BadInput(f"Malformed event: {explain(error)}.") from error
    return event
