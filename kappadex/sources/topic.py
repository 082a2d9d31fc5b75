"""A topic of changes: each record is a change in JSON, with its content inline or in a bucket."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Annotated, Any

import orjson
from minio.error import S3Error
from pydantic import Field, ValidationError

from kappadex.log.s3_client import s3_client, s3_errors
from kappadex.schema import limits
from kappadex.schema.changes import Change
from kappadex.schema.entities import Entity, Name
from kappadex.schema.errors import BadInput, TooLarge
from kappadex.schema.media_types import media_type_of
from kappadex.schema.settings.feeds import TopicSettings
from kappadex.schema.validation import Model, explain
from kappadex.sources.consumer import Handler, KafkaSource, Record
from kappadex.sources.parked import Reached
from kappadex.sources.problems import Problems
from kappadex.sources.rows import change_of, digest_of, readers_of
from kappadex.sources.source import Capture

_BATCH_CHARACTERS = 8 * limits.MIB
_ABOUT_THE_OBJECT = {"NoSuchKey", "NoSuchVersion", "InvalidArgument", "MethodNotAllowed", "AccessDenied"}
_ABOUT_THE_NAME = {"KeyTooLongError", "XMinioInvalidObjectName", "XMinioInvalidResourceName", "InvalidURI"}


class Reference(Model):
    """An object that stands in for `text`."""

    content_url: Annotated[str, Field(pattern=r"^s3://[^/]+/[^\x00-\x1f]+$", max_length=1100)]
    content_sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None = None
    content_version: Name | None = None


class TopicSource(KafkaSource):
    _settings: TopicSettings

    def __init__(self, settings: TopicSettings) -> None:
        self._settings = settings

    def _handler(self, capture: Capture, problems: Problems) -> Handler:
        return _Changes(self._settings, capture, problems)


class _Changes(Handler):
    def __init__(self, settings: TopicSettings, capture: Capture, problems: Problems) -> None:
        super().__init__(capture, problems)
        self._settings = settings
        if settings.buckets:  # Made now, so that missing keys stop the source instead of parking its records.
            self._s3 = s3_client(settings)
        self._reached = Reached(capture, settings, [])
        self._parsed: dict[str, tuple[Entity, dict[str, Any]] | BadInput] = {}
        self._changes: list[Change] = []
        self._characters = 0

    def load(self, records: Sequence[Record]) -> None:
        self._parsed = {record.id: self._parse(record) for record in records}
        entities = [parsed[0] for parsed in self._parsed.values() if isinstance(parsed, tuple)]
        self._reached = Reached(self.capture, self._settings, entities)

    def take(self, record: Record, *, may_wait: bool) -> bool:
        parsed = self._parsed[record.id]
        # A record that names no document is put right by a later one under the same key.
        unnamed = f"key {digest_of(record.key)[:12]}" if record.key else record.name
        if isinstance(parsed, BadInput):
            self.problems.note(unnamed, f"At {record.name}: {parsed}")
            return True
        self.problems.clear(unnamed)
        entity, fields = parsed
        name = f"{entity.tenant}/{entity.entity_id}"
        try:
            change = self._change(entity, fields, record)
        except BadInput as error:
            version = fields["version"] if type(fields.get("version")) is int else None
            if not self._reached.superseded(entity, version):
                self.problems.note(name, f"At {record.name}: {error}")
                readers = None if fields.get("acl") is None else readers_of(fields, "acl")[0]
                self._changes += self._reached.park(entity, version, readers, f"{record.id}-parked")
            return True
        self._changes.append(change)
        self._characters += len(change.text or change.content_base64 or "")
        if self._reached.captured(change):
            self.problems.clear(name)
        return True

    def full(self) -> bool:
        return self._characters > _BATCH_CHARACTERS

    def commit(self, state: dict[str, Any]) -> None:
        self.capture.commit(self._changes, state | self._reached.take() | self.problems.take())
        self._changes, self._characters = [], 0

    def _parse(self, record: Record) -> tuple[Entity, dict[str, Any]] | BadInput:
        try:
            fields = orjson.loads(record.value or b"")
        except orjson.JSONDecodeError:
            fields = None
        if not isinstance(fields, dict):
            return BadInput("the record is not a JSON object.")
        if fields.pop("source", self.capture.name) != self.capture.name:
            return BadInput(f"source: must be {self.capture.name}, or left out.")
        tenant, entity_id = fields.pop("tenant", self._settings.tenant), fields.pop("entity_id", None)
        try:
            return change_of(Entity(tenant, self.capture.name, entity_id), op="delete").entity, fields
        except BadInput as error:
            return error

    def _change(self, entity: Entity, fields: dict[str, Any], record: Record) -> Change:
        given = {name: value for name, value in fields.items() if value is not None}
        pointer = {name: given.pop(name) for name in Reference.model_fields if name in given}
        try:
            if pointer:
                if given.keys() & {"text", "content_base64"}:
                    raise BadInput("content_url takes the place of text and content_base64.")
                given |= self._copy(Reference.model_validate(pointer), given.get("media_type"))
            return Change.model_validate({"event_id": record.id} | given | entity._asdict())
        except ValidationError as error:
            raise BadInput(f"{explain(error)}.") from None

    def _copy(self, reference: Reference, media_type: Any) -> dict[str, Any]:
        url = reference.content_url
        path = url.removeprefix("s3://")
        inside = any(path.startswith(f"{allowed.rstrip('/')}/") for allowed in self._settings.buckets)
        if not inside or {".", ".."} & {*path.replace("\\", "/").split("/")}:
            raise BadInput(f"{url} is outside the source's `buckets`.")
        content, served_as = self._fetch(path, reference.content_version)
        if (digest := reference.content_sha256) and hashlib.sha256(content).hexdigest() != digest.lower():
            raise BadInput(f"{url} does not match content_sha256.")
        media_type = media_type or media_type_of(path) or served_as
        return {"content_base64": base64.b64encode(content).decode(), "media_type": media_type}

    def _fetch(self, path: str, version: str | None) -> tuple[bytes, str | None]:
        bucket, _, key = path.partition("/")
        with s3_errors(f"bucket {bucket}"):
            try:
                response = self._s3.get_object(bucket_name=bucket, object_name=key, version_id=version)
            except S3Error as error:
                if error.code in _ABOUT_THE_OBJECT | _ABOUT_THE_NAME:
                    raise BadInput(f"s3://{path} cannot be read: {error.code}.") from None
                raise
            except ValueError:
                raise BadInput(f"s3://{path} is no valid object name.") from None
            with response:
                # A server without versions may ignore the request for one.
                if version not in (None, response.headers.get("x-amz-version-id", "null")):
                    raise BadInput(f"s3://{path} does not have that content_version.")
                if int(response.headers.get("content-length", 0)) > limits.DOCUMENT_BYTES:
                    raise TooLarge(f"s3://{path} is over the limit of {limits.DOCUMENT_BYTES:,} bytes.")
                return response.read(limits.DOCUMENT_BYTES + 1), response.headers.get("content-type")
