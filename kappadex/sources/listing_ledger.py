"""What a folder or bucket source has put in the log, kept in its saved state."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kappadex.schema.changes import Change
from kappadex.schema.entities import Entity
from kappadex.sources.source import Capture

_HEADER = "header"
_ENTRY = "entry/"
UNKNOWN = "?"


class Entry(NamedTuple):
    """One document. A field that is UNKNOWN equals nothing, so what it stands for is sent again."""

    tenant: str
    entity_id: str
    place: str
    """The folder or bucket that it was last seen in."""
    stamp: str = UNKNOWN
    digest: str = UNKNOWN
    metadata: str = UNKNOWN
    readers: str = UNKNOWN
    episode: int = 0
    """The header's episode, if the document arrived while deletes were waiting."""


class Header(NamedTuple):
    epoch: int | None = None
    had_readers: bool = False
    episode: int = 1
    """Rises whenever deletes that waited are done with."""
    just_deleted: int = 0
    """Documents that went shortly before the deletes that are now held."""


class Ledger:
    def __init__(self, capture: Capture, tenant: str, place: str) -> None:
        self._capture = capture
        self._tenant = tenant
        self.header = Header(**capture.get([_HEADER]).get(_HEADER, {}))
        saved = [Entry(*fields) for _, fields in capture.items(_ENTRY)]
        if self.header.epoch != capture.epoch:
            saved = self._enter_epoch(saved, place)
        self.entries = {entry.entity_id: entry for entry in saved if entry.tenant == tenant}
        self.other_tenants = [entry for entry in saved if entry.tenant != tenant]

    def _enter_epoch(self, saved: list[Entry], place: str) -> list[Entry]:
        """The state may be behind the log or ahead of it, so only the log says which documents exist."""
        before = {(entry.tenant, entry.entity_id): entry for entry in saved}
        live = [
            _doubted(before.get((tenant, entity_id)) or Entry(tenant, entity_id, place))
            for tenant, _, entity_id in self._capture.entities()
        ]
        state = dict.fromkeys(map(self._key, saved)) | self._dump(live)
        self.header = self.header._replace(epoch=self._capture.epoch)
        self._capture.commit([], state | {_HEADER: self.header._asdict()})
        return live

    def update_header(self, **fields: Any) -> None:
        header = self.header._replace(**fields)
        if header != self.header:
            self._capture.commit([], {_HEADER: header._asdict()})
            self.header = header

    def save(self, entries: Sequence[Entry], changes: Sequence[Change] = ()) -> None:
        """Append the changes, and save the entries, among them one for each change."""
        changed = {change.entity_id for change in changes}
        self._commit(changes, [entry for entry in entries if entry.entity_id in changed], self._dump(entries))
        self.entries.update((entry.entity_id, entry) for entry in entries)

    def delete(self, entries: Sequence[Entry]) -> None:
        changes = [
            Change(source=self._capture.name, entity_id=entry.entity_id, op="delete", tenant=entry.tenant)
            for entry in entries
        ]
        self._commit(changes, entries, dict.fromkeys(map(self._key, entries)))
        for entry in entries:
            if entry.tenant == self._tenant:
                del self.entries[entry.entity_id]

    def _commit(self, changes: Sequence[Change], changed: Sequence[Entry], state: Mapping[str, Any]) -> None:
        # Intent first. Otherwise a crash after the append would leave a state that still matches a file
        # that is then changed back, or that never heard of a file that is then deleted.
        if changes:
            self._capture.commit([], self._dump([_doubted(entry) for entry in changed]))
        if state:
            self._capture.commit(changes, state)

    def _key(self, entry: Entry) -> str:
        return _ENTRY + Entity(entry.tenant, self._capture.name, entry.entity_id).key

    def _dump(self, entries: Sequence[Entry]) -> dict[str, Any]:
        return {self._key(entry): list(entry) for entry in entries}


def _doubted(entry: Entry) -> Entry:
    """Keeps the digest, by which a moved file is known."""
    return entry._replace(metadata=UNKNOWN, readers=UNKNOWN)
