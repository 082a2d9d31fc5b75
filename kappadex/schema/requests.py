"""What the operations are asked."""

from typing import Annotated, Self

from pydantic import AwareDatetime, Field, model_validator

from kappadex.schema import limits
from kappadex.schema.answers import GenerationNumber
from kappadex.schema.changes import Reason, Version
from kappadex.schema.entities import EntityId, Name, SourceName
from kappadex.schema.validation import Model

Limit = Annotated[int, Field(ge=1, le=limits.BATCH_CHANGES)]


class Nothing(Model):
    pass


class Audited(Model):
    actor: Name | None = None
    reason: Reason | None = None
    event_id: Name | None = Field(None, description="A repeat with the same id has no second effect.")


class InSource(Model):
    source: SourceName
    tenant: Name | None = Field(None, description="Default: the key's tenant, or else the source's.")


class OfEntity(InSource):
    entity_id: EntityId


class ListHistory(OfEntity):
    limit: Limit = 1000


class Revert(OfEntity, Audited):
    to: Name | None = Field(
        None, description="A revision from `history`. Default: the content before this one."
    )


class OfEntities(InSource, Audited):
    entity_ids: list[EntityId] = Field(min_length=1, max_length=limits.BATCH_CHANGES)


class Reconcile(InSource):
    documents: dict[EntityId, Version | None] = Field(
        description="Every id that the producer has, with its version."
    )
    listed_at: AwareDatetime = Field(
        description="When the listing began. What was written since is no extra."
    )
    delete_extras: bool = False


class ConfirmDeletes(Model):
    source: EntityId = Field(description="As the refusal names it: `SOURCE`, or `SOURCE/TENANT`.")


class InGeneration(Model):
    generation: GenerationNumber | None = Field(None, description="Default: the live one.")


class ListFailures(InGeneration):
    limit: Limit = 1000


class SelectFailures(InGeneration):
    source: SourceName | None = Field(None, description="Default: all.")
    entity_id: EntityId | None = None


class Rebuild(Model):
    switch: bool = True
    until: str | None = Field(
        None, max_length=limits.TOKEN_CHARACTERS, description="A time or a write's token."
    )


class Rollback(Model):
    force: bool = Field(False, description="Even if documents that serve now have failed in that generation.")


class Drop(Model):
    generation: GenerationNumber


class Switch(Drop, Rollback):
    pass


class Verify(InGeneration):
    repair: bool = False


class Judgement(Model):
    """A query, and what a good answer holds."""

    query: str = Field(min_length=1, max_length=limits.QUERY_CHARACTERS)
    relevant: list[EntityId] = Field(default_factory=list, description="The entity ids that answer it.")
    contains: str | None = Field(None, min_length=1, description="Text that a right chunk holds.")
    source: SourceName | None = None
    tenant: Name | None = None
    principals: list[Name] = Field(default_factory=list, max_length=limits.READERS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.relevant and self.contains is None:
            raise ValueError("a query needs `relevant`, `contains` or both")
        return self


class Evaluate(Model):
    queries: list[Judgement] = Field(min_length=1, max_length=limits.BATCH_CHANGES)
    generations: list[GenerationNumber] = Field(
        default_factory=list, max_length=8, description="Default: the live one and the newest other."
    )
    k: int = Field(10, ge=1, le=limits.K)
