"""A change that cannot be captured still takes readers away. It grants none, since the older text stays."""

from collections.abc import Iterable
from typing import Any

from kappadex.schema.changes import Change
from kappadex.schema.entities import EVERYONE, Entity, Readers
from kappadex.schema.fold import intersect
from kappadex.schema.settings.source_base import BaseSourceSettings
from kappadex.sources.rows import change_of
from kappadex.sources.source import Capture


def narrow(entity: Entity, old: Iterable[str] | None, new: Readers | None, **fields: Any) -> Change | None:
    """The change that leaves only the readers in both lists, if that is fewer. Unknown readers are none."""
    if new is None:
        return None
    both = intersect(tuple(old or ()), new)
    return None if old is not None and both == tuple(old) else change_of(entity, op="acl", acl=both, **fields)


class Reached:
    """For a feed of changes: the version and readers that each entity has reached, and the version parked."""

    def __init__(self, capture: Capture, settings: BaseSourceSettings, entities: Iterable[Entity]) -> None:
        self._default = settings.acl if settings.uses_readers else (EVERYONE,)
        self._saved = capture.get([f"entity/{entity.key}" for entity in {*entities}])
        self._unsaved: dict[str, Any] = {}

    def take(self) -> dict[str, Any]:
        """The state entries to commit."""
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def captured(self, change: Change) -> bool:
        """Note the change. Return whether it takes the place of whatever is parked for its entity."""
        entry = self._entry(change.entity)
        if self.superseded(change.entity, change.version):
            return False
        if change.version is not None:
            entry["version"] = change.version
        if change.acl is not None:
            entry["readers"] = change.acl
        if change.op == "acl" and entry.get("lacks_content"):
            return False
        if not _reaches(change.version, entry.get("parked")):
            return False
        entry.pop("parked", None)
        entry.pop("lacks_content", None)
        return True

    def superseded(self, entity: Entity, version: int | None) -> bool:
        return not _reaches(version, self._entry(entity).get("version"))

    def park(
        self, entity: Entity, version: int | None, readers: Readers | None, event_id: str
    ) -> list[Change]:
        """Note the failure, and return what can be logged in the change's place."""
        entry = self._entry(entity)
        entry.update(parked=version, lacks_content=True)
        change = narrow(entity, entry.get("readers", self._default), readers, event_id=event_id)
        if change is None:
            return []
        entry["readers"] = change.acl
        return [change]

    def _entry(self, entity: Entity) -> dict[str, Any]:
        key = f"entity/{entity.key}"
        entry: dict[str, Any] = self._saved.setdefault(key, {})
        self._unsaved[key] = entry
        return entry


def _reaches(version: int | None, other: int | None) -> bool:
    return version is None or other is None or version >= other
