"""A change: what a source or an application says happened to a document."""

import base64
import binascii
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import AfterValidator, AwareDatetime, Field, JsonValue, model_validator

from kappadex.schema import limits
from kappadex.schema.entities import DEFAULT_TENANT, Acl, Entity, EntityId, Name, SourceName
from kappadex.schema.validation import Model

Op = Literal["upsert", "delete", "acl", "erase"]
Version = Annotated[int, Field(strict=True, ge=0, le=limits.VERSION)]
Reason = Annotated[str, Field(max_length=limits.REASON_CHARACTERS, pattern=r"^[^\x00]*$")]


def _depth(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _values(value: dict[str, Any] | list[Any]) -> int:
    items = value.values() if isinstance(value, dict) else value
    return len(items) + sum(_values(item) for item in items if isinstance(item, dict | list))


def _check_metadata(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if _values(metadata) > limits.METADATA_BYTES:  # orjson reserves far more memory for each than it writes
        raise ValueError(f"is over the limit of {limits.METADATA_BYTES:,} bytes as JSON")
    try:
        encoded = orjson.dumps(metadata)
    except orjson.JSONEncodeError as error:
        raise ValueError(str(error)) from error
    if len(encoded) > limits.METADATA_BYTES:
        raise ValueError(f"is {len(encoded):,} bytes as JSON; the limit is {limits.METADATA_BYTES:,}")
    if _depth(metadata) > limits.NESTING:
        raise ValueError(f"is nested more than {limits.NESTING} deep")
    if b"null" in encoded and orjson.loads(encoded) != metadata:
        raise ValueError("holds NaN or an infinity, which JSON cannot")
    return metadata


Metadata = Annotated[dict[str, JsonValue], AfterValidator(_check_metadata)]


class Content(Model):
    text: str | None = Field(None, description="The document. An upsert needs this or content_base64.")
    content_base64: str | None = Field(None, description="A file's bytes, in base64.")
    media_type: Name | None = Field(None, description="Bytes need one. Default: text/plain.")
    metadata: Metadata = Field(default_factory=dict, description="Comes with each hit, and filters see it.")
    acl: Acl | None = Field(None, description="Who may read it. Left out, the list stays as it is.")


class Stamp(Model):
    tenant: Name = Field(DEFAULT_TENANT, description="Left out, it is the key's or the source's.")
    version: Version | None = Field(None, description="Without one, its place in the log orders the change.")
    event_id: Name | None = Field(None, description="A repeat with the same id has no second effect.")
    occurred_at: AwareDatetime | None = Field(None, description="When it happened, with a time zone.")
    actor: Name | None = Field(None, description="Who did it, for the history.")
    reason: Reason | None = Field(None, description="Why, for the history.")


class Change(Content, Stamp):
    """One write to one document."""

    source: SourceName = Field(description="Any name without a slash. It need not be configured.")
    entity_id: EntityId = Field(description="The document's id within its source and tenant.")
    op: Op = Field("upsert", description="`acl` changes only the readers. `erase` removes content for good.")

    @property
    def entity(self) -> Entity:
        return Entity(self.tenant, self.source, self.entity_id)

    def content(self) -> bytes:
        """The document's bytes: text as UTF-8."""
        if self.content_base64 is not None:
            return base64.b64decode(self.content_base64, validate=True)
        return (self.text or "").encode()

    @model_validator(mode="after")
    def _check(self) -> Self:
        contents = (self.text is not None) + (self.content_base64 is not None)
        if self.op != "upsert":
            if contents or self.metadata:
                raise ValueError(f"op {self.op} takes no content and no metadata")
            if self.op == "acl" and self.acl is None:
                raise ValueError("op acl needs an acl list")
            return self
        if contents != 1:
            raise ValueError("an upsert needs either text or content_base64")
        if self.content_base64 is not None and self.media_type is None:
            raise ValueError("content_base64 needs a media_type")
        try:
            size = len(self.content())
        except binascii.Error as error:
            raise ValueError(f"content_base64 is not base64: {error}") from error
        except UnicodeEncodeError as error:
            raise ValueError(f"text holds a lone surrogate at character {error.start}") from error
        if size > limits.DOCUMENT_BYTES:
            raise ValueError(f"the document is {size:,} bytes; the limit is {limits.DOCUMENT_BYTES:,}")
        return self
