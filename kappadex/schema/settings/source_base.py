"""The keys that every source takes."""

from typing import Literal

from pydantic import Field

from kappadex.schema.changes import Metadata
from kappadex.schema.entities import DEFAULT_TENANT, Acl, Name
from kappadex.schema.validation import Model


class BaseSourceSettings(Model):
    priority: Literal["normal", "low"] = Field("normal", description="`low` pauses under a backlog.")
    tenant: Name = Field(DEFAULT_TENANT, description="For changes that name none.")
    acl: Acl | None = Field(None, description="Readers for upserts that name none.")
    metadata: Metadata = Field(default_factory=dict, description="Added to every document.")
    require_readers: bool = Field(False, description="Nobody may read a document that never had readers.")

    @property
    def uses_readers(self) -> bool:
        return self.require_readers or self.acl is not None
