"""Decides whether a caller may see a version of a document."""

from collections.abc import Iterable

from sqlalchemy import Connection

from kappadex.projections.catalog.entities import Folded, load_entities, readers_before_next
from kappadex.projections.catalog.generations import Generation
from kappadex.projections.catalog.tables import Tables
from kappadex.schema.answers import Caller
from kappadex.schema.entities import EVERYONE, Entity, Readers
from kappadex.schema.settings import Settings


def readers_in_effect(settings: Settings, entity: Entity, readers: Readers | None) -> Readers:
    """An entity that never had a list has its source's, and is its tenant's if the source uses none."""
    if readers is not None:
        return readers
    source = settings.sources.get(entity.source)
    return (source.acl or ()) if source and source.uses_readers else (EVERYONE,)


def may_know(settings: Settings, caller: Caller, folded: Folded) -> bool:
    """Whether the caller is on the newest reader list. One who is not learns nothing of the entity."""
    entity, fold = folded
    return entity.tenant == caller.tenant and caller.among(readers_in_effect(settings, entity, fold.readers))


def may_read(
    connection: Connection, settings: Settings, tables: Tables, caller: Caller, folded: Folded, content: str
) -> bool:
    """Superseded text also needs the list in force just before the version that superseded it."""
    entity, fold = folded
    if not may_know(settings, caller, folded) or not fold.allows(content):
        return False
    if content == fold.content:
        return True
    earlier = readers_before_next(connection, tables, entity.key, content)
    return caller.among(readers_in_effect(settings, entity, earlier))


class Gate:
    """The live generation's floors and readers hold on every generation, on top of its own."""

    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        caller: Caller,
        generation: Generation,
        live: Generation,
    ) -> None:
        self._connection = connection
        self._settings = settings
        self._caller = caller
        self._generation = generation
        self._live = live

    def admit(self, published: Iterable[tuple[str, Folded, str]]) -> set[str]:
        """The keys that pass, of (key, the generation's own fold, its published content)."""
        passed = {
            key: content
            for key, folded, content in published
            if self._reads(self._generation, folded, content)
        }
        if self._generation.live:
            return set(passed)
        now = load_entities(self._connection, self._live.tables, passed)
        return {key for key, folded in now.items() if self._reads(self._live, folded, passed[key])}

    def _reads(self, generation: Generation, folded: Folded, content: str) -> bool:
        return may_read(self._connection, self._settings, generation.tables, self._caller, folded, content)
