"""Who a document is, and who may read it."""

import hashlib
from typing import Annotated, NamedTuple

import orjson
from pydantic import AfterValidator, Field

from kappadex.schema import limits

DEFAULT_TENANT = "default"
EVERYONE = "*"

Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARACTERS, pattern=r"^[^\x00-\x1f]*$")]
SourceName = Annotated[Name, Field(pattern=r"^[^\x00-\x1f/]*$")]
EntityId = Annotated[str, Field(min_length=1, max_length=limits.ENTITY_ID_CHARACTERS, pattern=r"^[^\x00]*$")]
Readers = tuple[str, ...]


def _normalise(readers: Readers) -> Readers:
    return (EVERYONE,) if EVERYONE in readers else tuple(sorted(set(readers)))


Acl = Annotated[
    tuple[Name, ...], Field(max_length=limits.READERS, fail_fast=True), AfterValidator(_normalise)
]


class Entity(NamedTuple):
    """A document's identity, which outlives any of its versions."""

    tenant: str
    source: str
    entity_id: str

    @property
    def partition_key(self) -> bytes:
        """The compact JSON array `[tenant, source, entity_id]`."""
        return orjson.dumps(tuple(self))

    @property
    def key(self) -> str:
        """32 hex digits that name the entity in the catalog and the store."""
        return hashlib.sha256(self.partition_key).hexdigest()[:32]
